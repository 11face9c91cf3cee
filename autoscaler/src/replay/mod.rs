//! Plays a trace of load to the real policy, and to the Kubernetes HPA's, on a model of a service.

mod chart;
mod hpa;
mod plant;

use std::{thread, time::Duration};

pub use chart::chart;
pub use plant::{Trace, WARM_UP};
use watchpot_model::{
    Time,
    group::{Group, Metric, Strategy},
};

use self::{
    hpa::Hpa,
    plant::{Gauges, LARGEST, Plant, SMALLEST, TICK},
};
use crate::policy::{Observation, Reading, Scaler, State};

/// Without a forecast to see load coming, Ark needs more room.
const ARK_CPU: f64 = 0.65;

pub struct Outcome {
    pub policy: &'static str,
    /// After the warm-up.
    pub ticks: Vec<Tick>,
}

#[derive(Clone, Copy)]
pub struct Tick {
    /// In busy replicas.
    pub load: f32,
    /// Ready or starting.
    pub paid: u32,
    pub is_violation: bool,
}

impl Outcome {
    /// The mean number that is paid for.
    pub fn replicas(&self) -> f64 {
        self.ticks.iter().map(|tick| f64::from(tick.paid)).sum::<f64>() / self.ticks.len() as f64
    }

    pub fn violation_minutes_per_day(&self) -> f64 {
        1440.0 * self.ticks.iter().filter(|tick| tick.is_violation).count() as f64 / self.ticks.len() as f64
    }
}

/// Each policy meets the same noise, which `seed` chooses.
pub fn replay(trace: &Trace, startup: Duration, seed: u64) -> [Outcome; 3] {
    let group =
        Group { min: Some(SMALLEST), max: LARGEST, startup: Some(startup), interval: Some(TICK), ..Group::default() };
    let strategies = Strategy::NAMES.into_iter().map(|(_, strategy)| strategy).filter(|&own| own != Strategy::Forecast);
    let thresholds = [(Metric::Cpu.name().to_owned(), ARK_CPU)].into();
    let ark = Group { strategies: Some(strategies.collect()), thresholds, ..group.clone() };

    let plant = Plant::new(trace, startup, seed);
    thread::scope(|scope| {
        let own = scope.spawn(|| plant.run("watchpot", policy(group)));
        let (ark, mut hpa) = (plant.run("ark", policy(ark)), Hpa::default());
        let hpa = plant.run("hpa", |_, gauges| hpa.decide(gauges));
        [own.join().expect("the policy does not panic"), ark, hpa]
    })
}

fn policy(group: Group) -> impl FnMut(Time, Gauges) -> u32 {
    let mut scaler = Scaler::new(group, State::default(), &[]);
    move |now, Gauges { replicas, ready, cpu, response_time }| {
        let reading =
            |(metric, value)| Reading { service: String::new(), metric, value, is_whole: true, age: Duration::ZERO };
        let readings = &[(Metric::Cpu, cpu), (Metric::ResponseTime, response_time)].map(reading);
        scaler.observe(now, Observation { replicas, ready, readings, work: None });
        let decision = scaler.decide_quietly(now);
        scaler.adopt(&decision);
        decision.to
    }
}
