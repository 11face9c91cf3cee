//! How many replicas a group should have. There is no clock, socket or database here.
//!
//! A [`Scaler`] is shown what was sampled, and then decides in three layers: the `strategies` vote, the `ballot` is
//! counted, and the rules of `execution` say what becomes of the result. `placement` spreads that over zones and runners.

mod ballot;
mod execution;
mod forecaster;
mod minute;
mod placement;
mod series;
mod state;
mod strategies;
#[cfg(test)]
mod tests;
mod thresholds;
mod tuning;

use std::time::Duration;

pub use ballot::{Ballot, Vote};
pub use execution::{Action, Approval, Decision};
pub use minute::{MINUTE, Minute};
pub use placement::{Headcount, Placement, Runner};
pub use series::quantile;
pub use state::{EventPlan, Pin, State};
pub use thresholds::{Source, Threshold};
pub use tuning::propose_bounds;
use watchpot_model::{
    Schedule, Time,
    group::{Group, Metric, Strategy},
};

use self::{
    forecaster::Forecaster,
    series::{Pace, Series},
    strategies::Situation,
};

/// One group.
pub struct Scaler {
    pub group: Group,
    pub state: State,
    /// Derived from the history.
    forecaster: Forecaster,
    /// Those of the group's time windows.
    schedules: Vec<Schedule>,
}

/// What is known of a group at one time.
#[derive(Default)]
pub struct Observation<'a> {
    /// How many replicas the actuator has, and how many of them serve.
    pub replicas: u32,
    pub ready: u32,
    pub readings: &'a [Reading],
    pub work: Option<Work>,
}

/// The mean of one metric over the replicas.
#[derive(Clone, Debug, PartialEq)]
pub struct Reading {
    /// Empty for a resource, and for a service that has no name.
    pub service: String,
    pub metric: Metric,
    pub value: f64,
    /// Every ready replica is in it.
    pub is_whole: bool,
    /// How long ago it was measured. The replicas may have changed since.
    pub age: Duration,
}

/// What the scheduler sees ahead for a group of runners, in slots.
#[derive(Clone, Copy, Debug, Default)]
pub struct Work {
    pub peak: f64,
    /// Wanted now, for work that no schedule announced.
    pub unforeseen: f64,
}

impl Scaler {
    /// How much history it takes to restore a forecast.
    pub const MEMORY: Duration = Duration::from_secs(8 * 86_400);

    /// `group` has been checked. `history` is oldest first.
    pub fn new(group: Group, state: State, history: &[Minute]) -> Scaler {
        let schedules = group.windows.iter().filter_map(|window| window.schedule().ok()).collect();
        let mut scaler = Scaler { forecaster: Forecaster::new(group.startup()), schedules, group, state };
        if scaler.forecasts() {
            history.iter().for_each(|minute| scaler.forecaster.learn(minute));
        }
        scaler
    }

    /// Returns the minute of history that has just ended, if one has.
    pub fn observe(
        &mut self,
        now: Time,
        Observation { replicas, ready, readings, work }: Observation,
    ) -> Option<Minute> {
        let mut ended = self.state.ended_minute(now);
        if let Some(minute) = ended.as_mut().filter(|_| self.forecasts()) {
            self.forecaster.learn(minute);
            self.state.expected = minute.demand.and(self.forecaster.expect());
            minute.expected = self.state.expected.map(|expected| expected.peak as f32);
        }
        let (pace, state) = (Pace::of(&self.group), &mut self.state);
        state.count(now, replicas, ready, &self.group);
        readings.iter().for_each(|reading| state.sample(now, reading, pace));

        let cpu = readings.iter().find(|reading| reading.metric == Metric::Cpu && ready > 0);
        let demand = if self.group.runners.is_some() {
            work.map(|work| work.peak)
        } else {
            cpu.map(|cpu| cpu.value * f64::from(state.producers(now, cpu).max(1)))
        };
        if let Some(demand) = demand {
            state.demand.push(now, demand, ready, true, pace);
            match work {
                Some(work) => state.unforeseen.push(now, work.unforeseen, ready, true, pace),
                None => state.cover.push(now, state.expected.unwrap_or_default().cover(demand), ready, true, pace),
            }
        }
        ended
    }

    /// A pure function of the group, the state and `now`. Call it once the group has been observed.
    pub fn decide(&self, now: Time, approval: Option<&Approval>) -> Decision {
        self.situation(now, true).decide(approval)
    }

    /// Likewise, with no reasons, which take most of the time.
    pub fn decide_quietly(&self, now: Time) -> Decision {
        self.situation(now, false).decide(None)
    }

    pub fn adopt(&mut self, decision: &Decision) {
        self.state.adopt(decision, &self.group);
    }

    /// For how long the group has wanted more than its `max`, once that is long enough to tell someone.
    pub fn time_at_max(&self, now: Time) -> Option<Duration> {
        let span = self.state.at_max?;
        (span.end.since(span.start) >= Pace::of(&self.group).minutes(5)).then(|| now.since(span.start))
    }

    /// For how long replicas have been starting, once that is longer than they can take.
    pub fn time_stalled(&self, now: Time) -> Option<Duration> {
        self.situation(now, false).time_stalled()
    }

    /// The metrics that a service has stopped reporting.
    pub fn missing(&self, now: Time) -> impl Iterator<Item = (&str, Metric)> {
        let is_gone = move |series: &Series| series.lately(now, 2 * self.group.interval()).next().is_none();
        self.state.signals().filter(move |&(service, metric)| self.state.series(service, metric).is_some_and(is_gone))
    }

    fn forecasts(&self) -> bool {
        self.group.uses(Strategy::Forecast) && self.group.runners.is_none()
    }

    fn situation(&self, now: Time, explains: bool) -> Situation<'_> {
        let Scaler { group, state, schedules, .. } = self;
        Situation { now, group, state, schedules, explains, size: state.size.unwrap_or(0), pace: Pace::of(group) }
    }
}
