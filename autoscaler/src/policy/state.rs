//! All that a group's next decision depends on, beside its settings. It is stored after each.

use std::{collections::BTreeMap, time::Duration};

use serde::{Deserialize, Serialize};
use watchpot_model::{
    Period, Time,
    group::{Group, Metric, Mode},
    limits,
};

use super::{
    Action, Decision, MINUTE, Minute, Reading,
    forecaster::Expectation,
    series::{Pace, Series, highest, mean},
};

/// A metric that has gone missing keeps the group from contracting, until it has been gone this long.
const MISSED: Duration = Duration::from_secs(86_400);

/// Far longer than a takeover, after which a step that was cut off must still be finished.
const OUTAGE: Duration = Duration::from_secs(600);

/// By service. The resources are under the empty name.
pub type ByService<T> = BTreeMap<String, BTreeMap<Metric, T>>;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct State {
    /// How many replicas should serve. `None` until the actuator has said how many there are.
    pub size: Option<u32>,
    pub ready: u32,
    /// When the size last changed, and since when replicas have been starting with none becoming ready.
    pub(super) stepped: Option<Time>,
    pub(super) starting: Option<Time>,
    /// From the first to the last of a row of decisions that wanted more than `max`.
    pub(super) at_max: Option<Period>,
    pub pin: Option<Pin>,
    /// The size of a service before its pin, until it has been returned to.
    pub(super) unpinned: Option<u32>,
    pub plans: BTreeMap<String, EventPlan>,
    pub(super) tuned: ByService<f64>,

    pub(super) samples: ByService<Series>,
    pub(super) readiness: Series,
    /// In busy replicas or, for runners, in slots.
    pub(super) demand: Series,
    pub(super) unforeseen: Series,
    /// The demand that the forecast has said to be ready for, and what it expects at present.
    pub(super) cover: Series,
    pub(super) expected: Option<Expectation>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pin {
    pub replicas: u32,
    pub end: Time,
    pub by: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct EventPlan {
    pub period: Period,
    pub replicas: u32,
    pub approve_expansion: bool,
    pub by: String,
}

impl State {
    /// Each service with each metric that it reports.
    pub fn signals(&self) -> impl Iterator<Item = (&str, Metric)> {
        self.samples.iter().flat_map(|(service, all)| all.keys().map(move |&metric| (service.as_str(), metric)))
    }

    /// Stops waiting for a metric whose source has been removed.
    pub fn forget(&mut self, metric: Metric) {
        self.retain_samples(|own, _| own != metric);
    }

    fn retain_samples(&mut self, is_kept: impl Fn(Metric, &Series) -> bool) {
        self.samples.values_mut().for_each(|all| all.retain(|&metric, series| is_kept(metric, series)));
        self.samples.retain(|_, all| !all.is_empty());
    }

    /// How many replicas were ready when a reading was measured.
    pub(super) fn producers(&self, now: Time, reading: &Reading) -> u32 {
        self.readiness.at(now - reading.age).map_or(self.ready, |ready| ready as u32)
    }

    pub(super) fn series(&self, service: &str, metric: Metric) -> Option<&Series> {
        self.samples.get(service)?.get(&metric)
    }

    pub(super) fn count(&mut self, now: Time, replicas: u32, ready: u32, group: &Group) {
        // After an outage or a restore, someone may have had good reason to add replicas.
        let is_stale = self.readiness.last_time().is_some_and(|last| now.since(last) > OUTAGE);
        let size = self
            .size
            .filter(|_| group.mode != Mode::Observe)
            .map_or(replicas, |size| if is_stale { size.max(replicas) } else { size });
        // On a ramp some are always starting. A clock that was set back must not leave these times in the future.
        self.starting =
            (ready < size).then(|| self.starting.filter(|_| ready <= self.ready).map_or(now, |since| since.min(now)));
        self.stepped = self.stepped.map(|stepped| stepped.min(now));
        (self.size, self.ready) = (Some(size), ready);
        self.readiness.push(now, ready.into(), ready, true, Pace::of(group));
        self.pin.take_if(|pin| pin.end <= now || group.mode == Mode::Observe);
        self.plans.retain(|_, plan| plan.period.end > now);
    }

    pub(super) fn sample(&mut self, now: Time, reading: &Reading, pace: Pace) {
        let (Reading { service, metric, value, is_whole, .. }, ready) = (reading, self.producers(now, reading));
        if !self.samples.contains_key(service) && self.samples.len() <= limits::GROUP_PARTS {
            self.samples.insert(service.clone(), BTreeMap::new());
        }
        if let Some(all) = self.samples.get_mut(service) {
            all.entry(*metric).or_default().push(now, *value, ready, *is_whole, pace);
        }
    }

    /// The minute of the last observation, if `now` is in a later one.
    pub(super) fn ended_minute(&mut self, now: Time) -> Option<Minute> {
        let time = self.readiness.last_time()?.floor(MINUTE);
        let span = Some(Period { start: time, end: time + MINUTE }).filter(|span| span.end <= now)?;
        self.retain_samples(|_, series| series.last_time() >= Some(now - MISSED));
        let average = |series: &Series| mean(series.within(span)).map(|value| value as f32);
        let value =
            |(service, metric): (&str, _)| Some((service.to_owned(), metric, average(self.series(service, metric)?)?));
        Some(Minute {
            time,
            ready: average(&self.readiness),
            demand: average(&self.demand),
            peak: highest(self.demand.within(span)).map(|peak| peak as f32),
            expected: None,
            values: self.signals().filter_map(value).collect(),
        })
    }

    pub(super) fn adopt(&mut self, &Decision { time, action, from, to, is_capped, .. }: &Decision, group: &Group) {
        self.unpinned = match self.pin {
            Some(_) => self.unpinned.or(group.follows_load().then_some(from)),
            None => self.unpinned.filter(|_| action == Action::Proposed),
        };
        if matches!(action, Action::Expanded | Action::Contracted) {
            (self.size, self.stepped) = (Some(to), Some(time));
            self.starting = (self.ready < to).then(|| self.starting.unwrap_or(time));
        }
        let row = self.at_max.filter(|row| time.since(row.end) < Pace::of(group).minutes(5));
        self.at_max =
            if is_capped { Some(Period { start: row.map_or(time, |row| row.start), end: time }) } else { row };
    }
}
