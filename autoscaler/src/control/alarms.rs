//! When people must be told: the group sits at its `max`, or its actuator keeps failing.

use std::time::Duration;

use watchpot_model::{Time, Trouble, format_duration};

use super::{round::Control, sight::Sight};

/// Rounds in a row.
const KEEPS_FAILING: u32 = 3;

impl Control {
    /// Replicas that end at once, or something else that scales them, undo an order without any error.
    pub(super) fn check_last_order(&mut self, Sight { zones, .. }: &Sight) {
        let counts = self.record.placement.counts.iter().zip(zones);
        let mut unmet =
            counts.map(|(&count, zone)| (count, zone.headcount.replicas)).filter(|(count, found)| count != found);
        self.failure =
            unmet.next().map(|(count, found)| self.advised(format!("it was told to have {count}, and has {found}")));
    }

    pub(super) async fn raise_alarms(&mut self) {
        let (key, failures) = (&self.handle.key, &mut self.record.failures);
        *failures = if self.failure.is_some() { failures.saturating_add(1) } else { 0 };
        if let Some(failure) = self.failure.as_ref().filter(|_| *failures == KEEPS_FAILING) {
            tracing::warn!(namespace = key.namespace, "the actuator of {} keeps failing: {failure}", key.name);
        }

        let mut alarms = self.troubles();
        let is_early =
            (1..KEEPS_FAILING).contains(&self.record.failures) && self.scaler.time_stalled(Time::now()).is_none();
        alarms.retain(|&(trouble, _)| trouble != Trouble::ActuatorFailing || !is_early);
        // Those that stand are raised again and again, for any rule that has been added since.
        let is_clear = alarms.is_empty();
        if !(is_clear && self.is_known_clear) {
            self.is_known_clear = self.scheduler.alarm(&key.name, alarms).await.is_ok() && is_clear;
        }
    }

    /// Each with a sentence for people.
    pub(super) fn troubles(&self) -> Vec<(Trouble, String)> {
        let (now, scaler, name) = (Time::now(), &self.scaler, &self.handle.key.name);
        let show = |time: Duration| format_duration(Duration::from_secs(time.as_secs()));
        let at_max = scaler.time_at_max(now).map(|time| {
            (Trouble::AtMax, format!("{name} has wanted more than its max of {} for {}", scaler.group.max, show(time)))
        });
        let stalled = scaler.time_stalled(now).map(|time| {
            self.advised(format!(
                "only {} of {} are ready after {}",
                scaler.state.ready,
                scaler.state.size.unwrap_or(0),
                show(time)
            ))
        });
        let failing = self.failure.clone().or(stalled);
        let failing = failing.map(|cause| (Trouble::ActuatorFailing, format!("the actuator of {name} fails: {cause}")));
        at_max.into_iter().chain(failing).collect()
    }

    fn advised(&self, cause: String) -> String {
        self.actuator().map(|actuator| format!("{cause}; {}", actuator.advice())).unwrap_or(cause)
    }
}
