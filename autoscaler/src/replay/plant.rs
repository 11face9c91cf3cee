//! A service under a trace of load. `docs/autoscaling.md` states the model.

use std::{collections::VecDeque, time::Duration};

use fastrand_contrib::RngExt;
use watchpot_model::{Time, format_duration};

use super::{Outcome, Tick};
use crate::policy::quantile;

pub const TICK: Duration = Duration::from_secs(15);
pub const WARM_UP: Duration = Duration::from_secs(3 * 86_400);
pub const SMALLEST: u32 = 2;
pub const LARGEST: u32 = 1000;
const LONGEST: Duration = Duration::from_secs(800 * 86_400);
/// Busy replicas at the 99.5th percentile of a trace.
const SCALE: f64 = 50.0;
const NOISE: f64 = 0.03;
const NOISE_MEMORY: f64 = 0.8;
/// A busier service is out of its SLO.
const SLO: f64 = 0.8;
const IDLE_RESPONSE_TIME: f64 = 0.02;

/// Load in busy replicas, in the order of time.
pub struct Trace(Vec<(Time, f64)>);

pub struct Plant {
    start: Time,
    /// For each tick.
    loads: Vec<f64>,
    startup: Duration,
}

/// What a policy can see.
#[derive(Clone, Copy)]
pub struct Gauges {
    pub replicas: u32,
    pub ready: u32,
    pub cpu: f64,
    pub response_time: f64,
}

impl Trace {
    /// `samples` are in any unit, and in the order of their times, which differ.
    pub fn new(mut samples: Vec<(Time, f64)>) -> Result<Trace, String> {
        let span = samples.last().map_or(Duration::ZERO, |last| last.0.since(samples[0].0));
        if span <= WARM_UP {
            return Err(format!("it spans {}, and the first 3 days are not scored", format_duration(span)));
        } else if span > LONGEST {
            return Err(format!("it runs from {} to {}, and the limit is 800 days", samples[0].0, samples[0].0 + span));
        }
        let top =
            quantile(&mut samples.iter().map(|&(_, load)| load).collect::<Vec<_>>(), 0.995).filter(|&top| top > 0.0);
        let top = top.ok_or("its load is zero nearly throughout")?;
        samples.iter_mut().for_each(|(_, load)| *load = *load / top * SCALE);
        Ok(Trace(samples))
    }

    pub(super) fn scored_from(&self) -> Time {
        self.0[0].0 + WARM_UP
    }
}

impl Plant {
    pub fn new(Trace(samples): &Trace, startup: Duration, seed: u64) -> Plant {
        let (start, mut random, mut noise, mut loads) = (samples[0].0, fastrand::Rng::with_seed(seed), 0.0, Vec::new());
        let jolt = NOISE * (1.0 - NOISE_MEMORY * NOISE_MEMORY).sqrt();
        for &[(from, first), (to, last)] in samples.array_windows() {
            while let Some(time) = Some(start + TICK * loads.len() as u32).filter(|&time| time < to) {
                noise = NOISE_MEMORY * noise + random.f64_normal(0.0, jolt);
                loads
                    .push((first + (last - first) * time.since(from).div_duration_f64(to.since(from))) * (1.0 + noise));
            }
        }
        Plant { start, loads, startup }
    }

    /// `decide` returns the size that it wants.
    pub fn run(&self, policy: &'static str, mut decide: impl FnMut(Time, Gauges) -> u32) -> Outcome {
        let mut ready = ((self.loads[0] / 0.6).ceil() as u32).clamp(SMALLEST, LARGEST);
        // When each will be ready, oldest first.
        let (mut starting, mut ticks) = (VecDeque::new(), Vec::with_capacity(self.loads.len()));
        for (index, &load) in self.loads.iter().enumerate() {
            let now = self.start + TICK * index as u32;
            while starting.pop_front_if(|&mut time| time <= now).is_some() {
                ready += 1;
            }
            let (rho, replicas) = (load / f64::from(ready), ready + starting.len() as u32);
            if now >= self.start + WARM_UP {
                ticks.push(Tick { load: load as f32, paid: replicas, is_violation: rho > SLO });
            }
            let response_time = IDLE_RESPONSE_TIME / (1.0 - rho.min(0.99));
            // A policy learns of a tick at its end.
            let size = decide(now + TICK, Gauges { replicas, ready, cpu: rho.min(1.0), response_time })
                .clamp(SMALLEST, LARGEST);
            ready = ready.min(size);
            starting.resize((size - ready) as usize, now + TICK + self.startup);
        }
        Outcome { policy, ticks }
    }
}
