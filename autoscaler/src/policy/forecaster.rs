//! Learns how demand rises, from its last hour and from this time of the day and of the hour.

use std::{collections::VecDeque, time::Duration};

use nalgebra::{Matrix4, Vector4};
use serde::{Deserialize, Serialize};
use watchpot_model::Time;

use super::{
    MINUTE, Minute,
    series::{highest, mean, quantile},
};

const HOUR: usize = 60;
const DAY: usize = 24 * HOUR;
/// How many days and hours it looks back, and how many minutes either way count as the same time of day.
const SEASONS: usize = 7;
const SAME_TIME: usize = 10;
const HALF_LIFE: f64 = 72.0 * HOUR as f64;
const RIDGE: f64 = 0.01;
/// Headroom, in mean errors.
const CAUTION: f64 = 3.25;

/// What is expected of the demand until a replica that is started now could serve.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Expectation {
    pub peak: f64,
    pub headroom: f64,
}

pub struct Forecaster {
    /// In minutes.
    horizon: usize,
    latest: Option<Time>,
    /// Both newest first, with an entry for every minute.
    recent: VecDeque<Option<Recent>>,
    outcomes: VecDeque<Outcome>,
    /// The regression's sums, and its result.
    squares: Matrix4<f64>,
    products: Vector4<f64>,
    weights: Vector4<f64>,
}

#[derive(Clone, Copy)]
struct Recent {
    demand: f64,
    inputs: Vector4<f64>,
    predicted_rise: f64,
}

/// How far demand rose within the horizon after a minute, and how far that was from the prediction. NaN if unknown.
#[derive(Clone, Copy)]
struct Outcome {
    rise: f32,
    error: f32,
}

impl Expectation {
    /// The demand to be ready for, when it is `now` at present.
    pub fn cover(self, now: f64) -> f64 {
        self.peak.max(now) + self.headroom
    }
}

impl Forecaster {
    pub fn new(startup: Duration) -> Forecaster {
        let horizon = startup.div_duration_f64(MINUTE).ceil() as usize + 2;
        let (latest, recent, outcomes, squares, products, weights) = Default::default();
        Forecaster { horizon, latest, recent, outcomes, squares, products, weights }
    }

    pub fn learn(&mut self, minute: &Minute) {
        let Some(demand) = minute.demand.filter(|_| self.latest < Some(minute.time)) else {
            return;
        };
        let passed = self.latest.map_or(1, |latest| minute.time.since(latest).as_secs() as usize / 60);
        for _ in 0..passed.min(SEASONS * DAY + HOUR) {
            self.recent.push_front(None);
            self.outcomes.push_front(Outcome { rise: f32::NAN, error: f32::NAN });
        }
        self.recent.truncate(HOUR.max(self.horizon + 1));
        self.outcomes.truncate(SEASONS * DAY + SAME_TIME + 1);

        let demand = f64::from(demand);
        let mut now = Recent { demand, inputs: Vector4::zeros(), predicted_rise: 0.0 };
        self.recent[0] = Some(now);
        self.score();
        let hour = Duration::from_secs(3600);
        if self.latest.replace(minute.time).is_some_and(|last| last.floor(hour) != minute.time.floor(hour)) {
            self.refit();
        }
        now.inputs = self.inputs(demand);
        now.predicted_rise = self.weights.dot(&now.inputs);
        self.recent[0] = Some(now);
    }

    pub fn expect(&self) -> Option<Expectation> {
        let now = (*self.recent.front()?)?;
        let error = |age: usize| known(self.outcomes.get(age)?.error);
        let last = |minutes: usize| mean((self.horizon..self.horizon + minutes).filter_map(error));
        let same_time = (1..=SEASONS).flat_map(|days| days * DAY - SAME_TIME..=days * DAY + SAME_TIME);
        let daily = last(DAY).unwrap_or(0.0);
        let usual =
            0.3 * last(HOUR).unwrap_or(daily) + 0.3 * daily + 0.4 * mean(same_time.filter_map(error)).unwrap_or(daily);
        Some(Expectation { peak: now.demand + now.predicted_rise, headroom: CAUTION * usual })
    }

    /// Learns from the minute whose horizon has just ended.
    fn score(&mut self) {
        let Some(&Some(then)) = self.recent.get(self.horizon) else { return };
        let since = self.recent.range(..self.horizon).flatten();
        let rise = highest(since.map(|minute| minute.demand)).unwrap_or(then.demand) - then.demand;
        self.outcomes[self.horizon] = Outcome { rise: rise as f32, error: (rise - then.predicted_rise).abs() as f32 };
        let decay = 0.5_f64.powf(1.0 / HALF_LIFE);
        self.squares = decay * self.squares + then.inputs * then.inputs.transpose();
        self.products = decay * self.products + then.inputs * rise;
    }

    fn refit(&mut self) {
        // An input that has always been zero must not make the system singular.
        let ridge = Matrix4::from_diagonal(&self.squares.diagonal().map(|square| RIDGE * square + 1e-9));
        self.weights = (self.squares + ridge).cholesky().map_or(self.weights, |system| system.solve(&self.products));
    }

    fn inputs(&self, demand: f64) -> Vector4<f64> {
        let above = |minutes| {
            mean(self.recent.iter().take(minutes).flatten().map(|minute| minute.demand))
                .map_or(0.0, |mean| mean - demand)
        };
        let usual_rise = |season: usize| {
            let rises = (1..=SEASONS).filter_map(|count| known(self.outcomes.get(count * season)?.rise));
            quantile(&mut rises.collect::<Vec<_>>(), 0.5).unwrap_or(0.0)
        };
        Vector4::new(above(10), above(HOUR), usual_rise(DAY), usual_rise(HOUR))
    }
}

fn known(value: f32) -> Option<f64> {
    (!value.is_nan()).then_some(value.into())
}
