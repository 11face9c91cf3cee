//! The last minutes of one metric, and the trimmed means that strategies go by.

use std::{collections::VecDeque, time::Duration};

use serde::{Deserialize, Serialize};
use watchpot_model::{Period, Time, group::Group};

use super::MINUTE;

/// Minutes of samples that an expansion looks at, of which it needs three; and that a contraction needs.
const RECENT: usize = 5;
pub const SUSTAINED: usize = 10;

/// The policy counts in minutes of four decisions each, so a shorter interval shortens every window with it.
#[derive(Clone, Copy)]
pub struct Pace {
    pub interval: Duration,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Series(VecDeque<Point>);

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Point {
    time: Time,
    value: f32,
    ready: u32,
    is_whole: bool,
}

/// A mean value, and the mean number of replicas that produced it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Level {
    pub value: f64,
    pub ready: f64,
}

impl Pace {
    pub fn of(group: &Group) -> Pace {
        Pace { interval: group.interval() }
    }

    pub fn minutes(self, count: usize) -> Duration {
        self.interval * 4 * count as u32
    }
}

impl Series {
    /// A clock that was set back must not leave points in the future.
    pub fn push(&mut self, time: Time, value: f64, ready: u32, is_whole: bool, pace: Pace) {
        let oldest = time - pace.minutes(SUSTAINED).max(MINUTE + pace.interval);
        while self.0.pop_front_if(|point| point.time <= oldest).is_some() {}
        while self.0.pop_back_if(|point| point.time >= time).is_some() {}
        self.0.push_back(Point { time, value: value as f32, ready, is_whole });
    }

    pub fn last_time(&self) -> Option<Time> {
        self.0.back().map(|point| point.time)
    }

    /// Whether the last round added to it.
    pub fn is_current(&self, now: Time, pace: Pace) -> bool {
        self.0.back().is_some_and(|last| last.is_whole && now.since(last.time) < 2 * pace.interval)
    }

    pub fn latest(&self) -> Option<f64> {
        self.0.back().map(|point| point.value.into())
    }

    /// The value as of `time` or, if it goes back less far, its first.
    pub fn at(&self, time: Time) -> Option<f64> {
        self.0.iter().rfind(|point| point.time <= time).or(self.0.front()).map(|point| point.value.into())
    }

    pub fn within(&self, span: Period) -> impl Iterator<Item = f64> + Clone {
        let points = self.0.iter().rev().skip_while(move |point| point.time >= span.end);
        points.take_while(move |point| point.time >= span.start).map(|point| point.value.into())
    }

    /// Those of the last `length` of time.
    pub fn lately(&self, now: Time, length: Duration) -> impl Iterator<Item = f64> + Clone {
        self.within(Period { start: (now - length).just_after(), end: Time::LATEST })
    }

    /// What an expansion goes by.
    pub fn recent(&self, now: Time, pace: Pace) -> Option<Level> {
        self.trimmed::<RECENT>(now, pace, 3, |_| true)
    }

    /// What a contraction goes by. Every replica must have reported in every minute, and just now.
    pub fn sustained(&self, now: Time, pace: Pace) -> Option<Level> {
        self.is_current(now, pace).then(|| self.trimmed::<SUSTAINED>(now, pace, SUSTAINED, |point| point.is_whole))?
    }

    /// The mean of the last one-minute means, without the highest and the lowest.
    fn trimmed<const MINUTES: usize>(
        &self,
        now: Time,
        pace: Pace,
        needed: usize,
        counts: impl Fn(&Point) -> bool,
    ) -> Option<Level> {
        let (minute, mut sums) = (pace.minutes(1).as_millis() as i64, [(0.0, 0.0, 0.0); MINUTES]);
        let (mut index, mut start) = (0, now.0 - minute);
        for point in self.0.iter().rev().filter(|point| counts(point)) {
            while point.time.0 <= start && index < MINUTES {
                (index, start) = (index + 1, start - minute);
            }
            let Some((value, ready, count)) = sums.get_mut(index) else { break };
            (*value, *ready, *count) = (*value + f64::from(point.value), *ready + f64::from(point.ready), *count + 1.0);
        }
        let (mut means, mut present) = ([Level::default(); MINUTES], 0);
        for (value, ready, count) in sums.into_iter().filter(|&(.., count)| count > 0.0) {
            means[present] = Level { value: value / count, ready: ready / count };
            present += 1;
        }
        means[..present].sort_unstable_by(|a, b| a.value.total_cmp(&b.value));
        let kept = (present >= needed).then(|| &means[1..present - 1])?;
        Some(Level {
            value: mean(kept.iter().map(|level| level.value))?,
            ready: mean(kept.iter().map(|level| level.ready))?,
        })
    }
}

pub fn mean(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let (sum, count) = values.into_iter().fold((0.0, 0), |(sum, count), value| (sum + value, count + 1));
    (count > 0).then(|| sum / f64::from(count))
}

pub fn highest(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    values.into_iter().reduce(f64::max)
}

/// The value below which `share` of them lie, between two if need be.
pub fn quantile(values: &mut [f64], share: f64) -> Option<f64> {
    values.sort_unstable_by(f64::total_cmp);
    let position = values.len().checked_sub(1)? as f64 * share;
    let (below, above) = (values[position.floor() as usize], values[position.ceil() as usize]);
    Some(below + (above - below) * position.fract())
}
