//! Fits the thresholds that the file leaves unset to a group's history. That only ever relaxes a limit on time or
//! load that the group can't meet at ease, and tightens the one on CPU where services suffer below it.

use std::collections::BTreeSet;

use watchpot_model::group::Metric;

use super::{
    Minute, Scaler, Source,
    series::{highest, quantile},
    thresholds::{default, lower, threshold},
};

/// Fewer minutes than this show nothing.
const EVIDENCE: usize = 30;
/// CPU is judged in steps of a twentieth, and from 0.4 on: what is slow below that is not slow for want of CPU.
const STEPS: f64 = 20.0;
const LEAST_SAFE_STEP: u32 = 8;

impl Scaler {
    /// Returns what it has changed, for people.
    pub fn tune(&mut self, history: &[Minute]) -> Vec<String> {
        let values = history.iter().flat_map(|minute| &minute.values);
        let signals: BTreeSet<(&str, Metric)> =
            values.map(|(service, metric, _)| (service.as_str(), *metric)).collect();
        let mut changes = Vec::new();
        // The safe CPU follows from the limits on time, and those on load follow from it.
        for metric in [Metric::ResponseTime, Metric::QueueTime, Metric::Cpu, Metric::Load1, Metric::RunQueue] {
            for &(service, _) in signals.iter().filter(|&&(_, own)| own == metric) {
                let before = threshold(&self.group, &self.state, service, metric);
                let is_tuned = before.source != Source::File && (self.group.runners.is_none() || !metric.is_resource());
                let Some(value) = is_tuned.then(|| self.fit(history, service, metric, before.value)).flatten() else {
                    continue;
                };
                // Less than this is noise.
                let is_news = (value / before.value - 1.0).abs() > 0.05;
                let tuned = self.state.tuned.entry(service.to_owned()).or_default();
                tuned.insert(metric, if is_news { value } else { before.value });
                let (name, from, to) = (metric.of(service), metric.show(before.value), metric.show(value));
                changes.extend(is_news.then(|| format!("{name} from {from} to {to}")));
            }
        }
        self.state.tuned.retain(|service, _| signals.iter().any(|&(own, _)| own == service));
        changes
    }

    fn fit(&self, history: &[Minute], service: &str, metric: Metric, present: f64) -> Option<f64> {
        let median = |mut values: Vec<f64>| (values.len() >= EVIDENCE).then(|| quantile(&mut values, 0.5))?;
        let cpu = |minute: &Minute| minute.value("", Metric::Cpu);
        let fitted = match metric {
            Metric::Cpu => return self.fit_cpu(history, present),
            // A quarter above what goes with the safe CPU.
            Metric::Load1 | Metric::RunQueue => {
                let ratio = |minute: &Minute| Some(minute.value("", metric)? / cpu(minute).filter(|&cpu| cpu > 0.2)?);
                let safe = threshold(&self.group, &self.state, "", Metric::Cpu).value;
                1.25 * safe * median(history.iter().filter_map(ratio).collect())?
            }
            // Twice what is usual in the calmer half of the minutes with CPU to spare.
            _ => {
                let easy = lower(&self.group, &self.state, Metric::Cpu);
                let middle = median(history.iter().filter_map(cpu).filter(|&cpu| cpu < easy).collect());
                let is_calm = |minute: &&Minute| cpu(minute).is_none_or(|cpu| Some(cpu) <= middle);
                2.0 * median(
                    history.iter().filter(is_calm).filter_map(|minute| minute.value(service, metric)).collect(),
                )?
            }
        };
        Some(fitted.max(default(metric)))
    }

    /// The lowest CPU at which services are mostly slow. It rises again only as far as they have been seen to cope.
    fn fit_cpu(&self, history: &[Minute], present: f64) -> Option<f64> {
        let mut steps = [(0, 0); STEPS as usize + 1];
        for (cpu, is_slow) in
            history.iter().filter_map(|minute| minute.value("", Metric::Cpu).zip(self.is_slow(minute)))
        {
            let (minutes, slow) = &mut steps[(cpu.min(1.0) * STEPS) as usize];
            (*minutes, *slow) = (*minutes + 1, *slow + usize::from(is_slow));
        }
        let seen = (0..).zip(steps).filter(|&(_, (minutes, _))| minutes >= EVIDENCE);
        let seen: Vec<(u32, bool)> = seen.map(|(step, (minutes, slow))| (step, 2 * slow > minutes)).collect();
        let (coped, _) = *seen.iter().rfind(|(_, is_slow)| !is_slow)?;
        let safe = match seen.iter().find(|&&(step, _)| step > coped) {
            Some(&(step, _)) => f64::from(step.max(LEAST_SAFE_STEP)) / STEPS,
            None => present.max(f64::from(coped + 1) / STEPS),
        };
        Some(safe.min(default(Metric::Cpu)))
    }

    /// Whether most services were too slow by themselves, if any was timed.
    fn is_slow(&self, minute: &Minute) -> Option<bool> {
        let timed = minute.values.iter().filter(|&&(_, metric, _)| metric == Metric::ResponseTime);
        let (count, slow) = timed.fold((0, 0), |(count, slow), (service, metric, time)| {
            let own = f64::from(*time) - minute.value(service, Metric::DownstreamTime).unwrap_or(0.0);
            (count + 1, slow + u32::from(own > threshold(&self.group, &self.state, service, *metric).value))
        });
        (count > 0).then_some(2 * slow >= count)
    }
}

/// A `min` for the quietest hours, and a `max` half above the busiest minute.
pub fn propose_bounds(scaler: &Scaler, history: &[Minute]) -> Option<(u32, u32)> {
    let (capacity, least) = match &scaler.group.runners {
        Some(runners) => (f64::from(runners.slots), 0),
        None => {
            (threshold(&scaler.group, &scaler.state, "", Metric::Cpu).value, scaler.group.zones().len().max(2) as u32)
        }
    };
    let mut demands: Vec<f64> = history.iter().filter_map(|minute| minute.peak).map(f64::from).collect();
    let min = ((quantile(&mut demands, 0.05)? / capacity) as u32).max(least);
    let max = ((1.5 * highest(demands.iter().copied())? / capacity).ceil() as u32).max(min + 1);
    (demands.len() >= EVIDENCE).then_some((min, max))
}
