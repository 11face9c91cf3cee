//! The policy under a simulated clock.

mod execution;
mod placement;
mod strategies;
mod tuning;

use watchpot_model::group::{Group, Metric::*};

use super::*;

const TICK: Duration = Duration::from_secs(15);
/// A Monday, at midnight.
const MONDAY: Time = Time(1_772_409_600_000);

/// A group whose actuator does as it is told.
struct Rig {
    scaler: Scaler,
    now: Time,
    size: u32,
    /// No more than this many become ready.
    most_ready: u32,
    decisions: Vec<Decision>,
    history: Vec<Minute>,
}

/// Ark's strategies, without the forecast.
fn ark() -> Group {
    let strategies = Strategy::NAMES.into_iter().map(|(_, own)| own).filter(|&own| own != Strategy::Forecast);
    Group { strategies: Some(strategies.collect()), ..everything() }
}

fn everything() -> Group {
    Group { max: 1000, ..Group::default() }
}

/// `"api/response_time"`, or a metric's name alone.
fn reading(name: &str, value: f64) -> Reading {
    let (service, metric) = name.split_once('/').unwrap_or(("", name));
    Reading {
        service: service.to_owned(),
        metric: Metric::named(metric).unwrap(),
        value,
        is_whole: true,
        age: Duration::ZERO,
    }
}

impl Rig {
    fn new(group: Group, size: u32) -> Rig {
        let scaler = Scaler::new(group, State::default(), &[]);
        Rig { scaler, now: MONDAY, size, most_ready: u32::MAX, decisions: Vec::new(), history: Vec::new() }
    }

    fn tick(&mut self, readings: &[Reading], work: Option<Work>) -> u32 {
        self.now = self.now + TICK;
        let observation = Observation { replicas: self.size, ready: self.size.min(self.most_ready), readings, work };
        self.history.extend(self.scaler.observe(self.now, observation));
        self.decide(None)
    }

    fn decide(&mut self, approval: Option<u32>) -> u32 {
        let approval = approval.map(|replicas| Approval { replicas, by: "ops".to_owned() });
        let decision = self.scaler.decide(self.now, approval.as_ref());
        self.scaler.adopt(&decision);
        self.decisions.push(decision);
        self.size = self.scaler.state.size.unwrap();
        self.size
    }

    /// Returns the size afterwards.
    fn run(&mut self, minutes: u32, values: &[(&str, f64)]) -> u32 {
        let readings = Vec::from_iter(values.iter().map(|&(name, value)| reading(name, value)));
        (0..4 * minutes).map(|_| self.tick(&readings, None)).last().unwrap()
    }

    /// Likewise under a demand, in busy replicas.
    fn load(&mut self, minutes: u32, demand: f64) -> u32 {
        (0..4 * minutes)
            .map(|_| self.tick(&[reading("cpu", (demand / f64::from(self.size)).min(1.0))], None))
            .last()
            .unwrap()
    }

    /// The size after the first step, within an hour.
    fn first_step(&mut self, values: &[(&str, f64)]) -> Option<u32> {
        self.run(60, values);
        self.decisions.iter().find(|own| own.to != own.from).map(|own| own.to)
    }

    fn last(&self) -> &Decision {
        self.decisions.last().unwrap()
    }

    fn said(&self, strategy: Strategy) -> &str {
        &self.last().ballots.iter().find(|ballot| ballot.strategy == strategy).unwrap().reason
    }
}
