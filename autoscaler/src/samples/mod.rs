//! Turns the samples of single replicas into one reading of each metric. What can't be trusted counts as missing.

mod prometheus;
#[cfg(test)]
mod tests;

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::RangeInclusive,
    time::Duration,
};

pub use prometheus::Queries;
use watchpot_model::{Time, check_name, group::Metric, limits};

use crate::policy::Reading;

/// A sample counts for this many intervals.
const LIFETIME: u32 = 4;
/// How far a sender's clock may be ahead.
const SKEW: Duration = Duration::from_secs(5);

#[derive(Clone, Copy)]
pub struct Sample<'a> {
    /// Empty for a mean over all.
    pub replica: &'a str,
    pub service: &'a str,
    pub metric: Metric,
    pub time: Time,
    pub value: f64,
}

/// The latest sample of each replica.
pub struct Inbox {
    lifetime: Duration,
    /// By service and metric, and then by replica.
    latest: BTreeMap<(String, Metric), BTreeMap<String, (Time, f64)>>,
}

impl Sample<'_> {
    /// Finds the mistakes that its sender would go on making.
    pub fn check(&self) -> Result<(), String> {
        let &Sample { replica, service, metric, value, .. } = self;
        if !service.is_empty() {
            check_name(service).map_err(|why| format!("a service's name: {why}"))?;
        }
        if replica.len() > limits::NAME {
            Err(format!("a replica's name has up to {} bytes", limits::NAME))
        } else if metric.is_share() && value > 2.0 && value.is_finite() {
            // A measured share overshoots now and then, but not this far.
            Err(format!("`{}` is a share, from 0 to 1, and {value} is not: is it a percentage?", metric.name()))
        } else {
            Ok(())
        }
    }

    /// Its service, which a resource has not, and its value, if that is one.
    fn usable(&self) -> Option<(String, f64)> {
        let service = if self.metric.is_resource() { "" } else { self.service };
        let value = self.value.min(if self.metric.is_share() { 1.0 } else { 1e9 });
        (self.value.is_finite() && self.value >= 0.0).then(|| (service.to_owned(), value))
    }
}

impl Inbox {
    pub fn new(interval: Duration) -> Inbox {
        Inbox { lifetime: interval * LIFETIME, latest: BTreeMap::new() }
    }

    /// Returns whether it counts.
    pub fn take(&mut self, now: Time, sample: Sample) -> bool {
        let Some((service, value)) = sample.usable().filter(|_| self.timely(now).contains(&sample.time)) else {
            return false;
        };
        let key = (service, sample.metric);
        let services = || BTreeSet::from_iter(self.latest.keys().chain([&key]).map(|(service, _)| service));
        if !self.latest.contains_key(&key)
            && services().iter().filter(|name| !name.is_empty()).count() > limits::GROUP_PARTS
        {
            return false;
        }
        let replicas = self.latest.entry(key).or_default();
        let has_room = replicas.len() < 2 * limits::REPLICAS as usize;
        let is_new = replicas.get(sample.replica).map_or(has_room, |&(last, _)| sample.time > last);
        if is_new {
            replicas.insert(sample.replica.to_owned(), (sample.time, value));
        }
        is_new
    }

    pub fn readings(&mut self, now: Time, ready: u32) -> Vec<Reading> {
        let timely = self.timely(now);
        self.latest.retain(|_, replicas| {
            replicas.retain(|_, (time, _)| timely.contains(time));
            !replicas.is_empty()
        });
        let readings = self.latest.iter().map(|((service, metric), replicas)| {
            let counted = replicas.get("").map_or_else(|| replicas.values().collect(), |all| vec![all]);
            let value = counted.iter().map(|(_, value)| value).sum::<f64>() / counted.len() as f64;
            let age = counted.iter().map(|&&(time, _)| now.since(time)).sum::<Duration>() / counted.len() as u32;
            let is_whole = replicas.contains_key("") || replicas.len() >= ready as usize;
            Reading { service: service.clone(), metric: *metric, value, is_whole, age }
        });
        readings.collect()
    }

    /// The end matters for what is stored too, should the clock be set back.
    fn timely(&self, now: Time) -> RangeInclusive<Time> {
        (now - self.lifetime).just_after()..=now + SKEW
    }
}
