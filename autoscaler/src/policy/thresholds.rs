//! Each threshold is the file's, or else tuned, or else a default.

use watchpot_model::group::{Group, Metric};

use super::{Scaler, State};

/// A resource's lower threshold, as a share of the upper.
const LOWER: f64 = 0.85;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Threshold {
    pub value: f64,
    pub source: Source,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    Default,
    Tuned,
    File,
}

pub fn default(metric: Metric) -> f64 {
    match metric {
        Metric::Cpu => 0.8,
        Metric::Load1 => 1.0,
        Metric::RunQueue => 2.0,
        Metric::ResponseTime => 0.1,
        Metric::SuccessRate => 0.99,
        Metric::QueueTime => 30.0,
        Metric::DownstreamTime | Metric::DownstreamFailures => f64::INFINITY,
    }
}

pub fn threshold(group: &Group, state: &State, service: &str, metric: Metric) -> Threshold {
    let own = group.services.get(service).and_then(|thresholds| thresholds.get(metric.name()));
    let set = own.or_else(|| group.thresholds.get(metric.name())).map(|&value| (value, Source::File));
    let tuned = || Some((*state.tuned.get(service)?.get(&metric)?, Source::Tuned));
    let (value, source) = set.or_else(tuned).unwrap_or((default(metric), Source::Default));
    Threshold { value, source }
}

pub fn lower(group: &Group, state: &State, metric: Metric) -> f64 {
    let set = group.lower_thresholds.get(metric.name()).copied();
    set.unwrap_or_else(|| LOWER * threshold(group, state, "", metric).value)
}

impl Scaler {
    /// Those that are in force, by service and metric.
    pub fn thresholds(&self) -> impl Iterator<Item = (&str, Metric, Threshold)> {
        let signals = self.state.signals().filter(|&(_, metric)| default(metric).is_finite());
        let all =
            signals.map(|(service, metric)| (service, metric, threshold(&self.group, &self.state, service, metric)));
        all.filter(|(_, metric, own)| {
            self.group.runners.is_none() || !metric.is_resource() || own.source == Source::File
        })
    }
}
