//! What a group's samples measure.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Metric {
    Cpu,
    Load1,
    RunQueue,
    ResponseTime,
    SuccessRate,
    QueueTime,
    DownstreamTime,
    DownstreamFailures,
}

impl Metric {
    pub const NAMES: [(&str, Metric); 8] = [
        ("cpu", Metric::Cpu),
        ("load1", Metric::Load1),
        ("run_queue", Metric::RunQueue),
        ("response_time", Metric::ResponseTime),
        ("success_rate", Metric::SuccessRate),
        ("queue_time", Metric::QueueTime),
        ("downstream_time", Metric::DownstreamTime),
        ("downstream_failures", Metric::DownstreamFailures),
    ];
    /// Those of a replica. The others are of a service that it offers.
    pub const RESOURCES: [Metric; 3] = [Metric::Cpu, Metric::Load1, Metric::RunQueue];
    /// Those of a service that have a threshold.
    pub const OBJECTIVES: [Metric; 3] = [Metric::ResponseTime, Metric::SuccessRate, Metric::QueueTime];

    pub fn name(self) -> &'static str {
        Metric::NAMES[self as usize].0
    }

    pub fn named(name: &str) -> Option<Metric> {
        Metric::NAMES.into_iter().find(|&(own, _)| own == name).map(|(_, metric)| metric)
    }

    /// The one of `known` that has this name, or a message for the user.
    pub fn among(known: impl IntoIterator<Item = Metric> + Clone, name: &str) -> Result<Metric, String> {
        known.clone().into_iter().find(|metric| metric.name() == name).ok_or_else(|| {
            let names: Vec<&str> = known.into_iter().map(Metric::name).collect();
            format!("`{name}` is not one of {}", names.join(", "))
        })
    }

    pub fn all() -> [Metric; 8] {
        Metric::NAMES.map(|(_, metric)| metric)
    }

    pub fn is_resource(self) -> bool {
        Metric::RESOURCES.contains(&self)
    }

    /// From 0 to 1.
    pub fn is_share(self) -> bool {
        matches!(self, Metric::Cpu | Metric::SuccessRate | Metric::DownstreamFailures)
    }

    /// In seconds.
    pub fn is_time(self) -> bool {
        matches!(self, Metric::ResponseTime | Metric::QueueTime | Metric::DownstreamTime)
    }

    /// `api/response_time`, or the name alone for a service that has none.
    pub fn of(self, service: &str) -> impl std::fmt::Display {
        std::fmt::from_fn(move |f| write!(f, "{service}{}{}", if service.is_empty() { "" } else { "/" }, self.name()))
    }

    /// A value, for people.
    pub fn show(self, value: f64) -> impl std::fmt::Display {
        std::fmt::from_fn(move |f| match self {
            _ if self.is_time() && value < 10.0 => write!(f, "{:.0}ms", value * 1000.0),
            _ if self.is_time() => write!(f, "{value:.0}s"),
            Metric::SuccessRate | Metric::DownstreamFailures => write!(f, "{value:.4}"),
            _ => write!(f, "{value:.2}"),
        })
    }
}
