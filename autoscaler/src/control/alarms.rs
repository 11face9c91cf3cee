//! When people must be told: the group sits at its `max`, its actuator keeps failing, or its samples have stopped.

use std::time::Duration;

use watchpot_model::{Time, Trouble, format_duration};

use super::{round::Control, sight::Sight};

const KEEPS_FAILING: u32 = 3;
/// Intervals without a failure after which the actuator is well again. Replicas may crash a while after each start.
const RECOVERY: u32 = 8;
/// Intervals without samples before an alert.
const BLINDNESS: u32 = 20;

impl Control {
    /// Replicas that end, or something else that scales them, undo an order without any error.
    pub(super) fn check_last_order(&mut self, Sight { headcounts, .. }: &Sight) {
        let mut counts = self.record.placement.counts.iter().zip(headcounts);
        let unmet = counts.find(|(count, found)| **count != found.replicas);
        let unmet = unmet
            .map(|(count, found)| self.advised(format!("it was told to have {count}, and has {}", found.replicas)));
        self.failure = self.failure.take().or(unmet);
    }

    pub(super) fn check_samples(&mut self, now: Time) {
        let scaler = &self.scaler;
        if self.blindness.is_empty() && scaler.group.follows_load() && scaler.state.ready > 0 {
            self.blindness.extend(match scaler.missing(now).next() {
                Some((service, metric)) => Some(format!("{} is no longer reported", metric.of(service))),
                None => scaler.state.signals().next().is_none().then(|| "no samples have come".to_owned()),
            });
        }
        self.record.blind_since =
            self.blindness.first().map(|_| self.record.blind_since.map_or(now, |since| since.min(now)));
    }

    pub(super) async fn raise_alarms(&mut self) {
        let (now, key, record) = (Time::now(), &self.handle.key, &mut self.record);
        if let Some(failure) = &self.failure {
            (record.failures, record.last_failure) = (record.failures.saturating_add(1), (now, failure.clone()));
            if record.failures <= KEEPS_FAILING {
                tracing::warn!(namespace = key.namespace, "the actuator of {} fails: {failure}", key.name);
            }
        } else if now.since(record.last_failure.0) >= self.scaler.group.interval() * RECOVERY {
            record.failures = 0;
        }
        // Those that stand are raised again and again, for any rule that has been added since.
        let alarms = self.alarms();
        let is_clear = alarms.is_empty();
        if !(is_clear && self.is_known_clear) {
            self.is_known_clear = self.scheduler.alarm(&key.name, alarms).await.is_ok() && is_clear;
        }
    }

    /// The alarms, and what is too new for one.
    pub(super) fn all_problems(&self) -> Vec<String> {
        let alarms = self.alarms().into_iter().filter(|&(trouble, _)| trouble != Trouble::NoSamples);
        let is_new = |_: &&String| self.record.failures < KEEPS_FAILING;
        let failure = self.failure.iter().filter(is_new).map(|cause| format!("the actuator has failed: {cause}"));
        alarms
            .map(|(_, summary)| summary)
            .chain(failure)
            .chain(self.blindness.iter().chain(&self.problems).cloned())
            .collect()
    }

    /// Each with a sentence for people.
    fn alarms(&self) -> Vec<(Trouble, String)> {
        let (now, Control { scaler, record, .. }, name) = (Time::now(), self, &self.handle.key.name);
        let show = |time: Duration| format_duration(Duration::from_secs(time.as_secs()));
        let (max, ready, size) = (scaler.group.max, scaler.state.ready, scaler.state.size.unwrap_or(0));

        let at_max = scaler
            .time_at_max(now)
            .map(|time| format!("{name} has wanted more than its max of {max} for {}", show(time)));
        let stalled = scaler
            .time_stalled(now)
            .map(|time| self.advised(format!("only {ready} of {size} are ready after {}", show(time))));
        let failing = (record.failures >= KEEPS_FAILING).then(|| record.last_failure.1.clone()).or(stalled);
        let failing = failing.map(|cause| format!("the actuator of {name} keeps failing: {cause}"));
        let blind = record
            .blind_since
            .map(|since| now.since(since))
            .filter(|&time| time >= scaler.group.interval() * BLINDNESS);
        let blind =
            blind.map(|time| format!("{name} has lacked samples for {}: {}", show(time), self.blindness.join("; ")));

        let all = [(Trouble::AtMax, at_max), (Trouble::ActuatorFailing, failing), (Trouble::NoSamples, blind)];
        all.into_iter().filter_map(|(trouble, summary)| Some((trouble, summary?))).collect()
    }

    fn advised(&self, cause: String) -> String {
        self.actuator.as_ref().map(|actuator| format!("{cause}; {}", actuator.advice())).unwrap_or(cause)
    }
}
