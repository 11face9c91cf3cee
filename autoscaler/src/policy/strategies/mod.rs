//! The strategies, a file for each. One looks at the situation, and returns its vote with a reason.

mod forecast;
mod resource_optimisation;
mod resource_safety;
mod schedule;
mod service_safety;
mod time;

use std::{fmt, time::Duration};

use watchpot_model::{
    Schedule, Time,
    group::{Group, Metric, Strategy},
};

use super::{
    Ballot, Source, State, Threshold, Vote,
    series::{Level, Pace, Series},
    thresholds,
};

pub struct Situation<'a> {
    pub now: Time,
    pub group: &'a Group,
    pub state: &'a State,
    pub schedules: &'a [Schedule],
    pub size: u32,
    pub pace: Pace,
    /// Whether anyone will read the reasons.
    pub explains: bool,
}

type Reasoned = (Vote, String);

/// A strategy that is turned off, or is not for this kind of group, casts no ballot.
pub fn vote(situation: &Situation) -> Vec<Ballot> {
    let (group, mut ballots) = (situation.group, Vec::with_capacity(Strategy::NAMES.len()));
    for (_, strategy) in Strategy::NAMES.into_iter().filter(|&(_, strategy)| group.uses(strategy)) {
        let (vote, reason) = match strategy {
            Strategy::ResourceSafety => resource_safety::vote(situation),
            Strategy::ResourceOptimisation => resource_optimisation::vote(situation),
            Strategy::ServiceSafety => service_safety::vote(situation),
            Strategy::Time => time::vote(situation),
            Strategy::Forecast if group.runners.is_none() => forecast::vote(situation),
            Strategy::Schedule if group.runners.is_some() => schedule::vote(situation),
            Strategy::Forecast | Strategy::Schedule => continue,
        };
        ballots.push(Ballot { strategy, vote, reason });
    }
    ballots
}

impl Situation<'_> {
    pub fn say(&self, text: fmt::Arguments) -> String {
        if self.explains { text.to_string() } else { String::new() }
    }

    /// How long before a known time its replicas are started.
    pub fn lead(&self) -> Duration {
        self.group.startup() + self.pace.minutes(1)
    }

    fn cast(&self, vote: Vote, reason: fmt::Arguments) -> Reasoned {
        (vote, self.say(reason))
    }

    fn threshold(&self, service: &str, metric: Metric) -> Threshold {
        thresholds::threshold(self.group, self.state, service, metric)
    }

    /// Those that the group reports. Runners are meant to be busy, and share machines with other work, so theirs
    /// count only where the file sets a threshold, and only while they have work.
    fn resources(&self) -> impl Iterator<Item = (Metric, &Series)> {
        let reported =
            Metric::RESOURCES.into_iter().filter_map(|metric| Some((metric, self.state.series("", metric)?)));
        reported.filter(|&(metric, _)| {
            self.group.runners.is_none()
                || (self.threshold("", metric).source == Source::File && self.state.demand.latest() > Some(0.0))
        })
    }

    /// For a strategy that has no resources to go by.
    fn without_resources(&self) -> Reasoned {
        match self.group.runners {
            Some(_) => self.cast(
                Vote::Abstain,
                format_args!("runners go by resources only while they have work and `thresholds`"),
            ),
            None => self.cast(Vote::Abstain, format_args!("there are no samples of cpu, load1 or run_queue")),
        }
    }

    /// Asks for `wanted`, unless an earlier step has already.
    fn expansion(&self, wanted: u32, cause: fmt::Arguments) -> Reasoned {
        if wanted > self.size {
            self.cast(Vote::Expand(wanted), cause)
        } else {
            self.cast(Vote::Hold, format_args!("{cause}, which calls for {wanted}"))
        }
    }
}

/// The size that a metric past its limit calls for: up to half more than the replicas that produced it, on a sigmoid.
fn step(metric: Metric, Level { value, ready }: Level, limit: f64) -> u32 {
    let excess = match metric {
        Metric::Cpu => 2.0 * (value - limit) / (1.0 - limit),
        Metric::SuccessRate => 2.0 * (limit - value) / limit,
        _ => (value / limit).ln(),
    };
    let share = 1.0 / (1.0 + (-excess).exp()) - 0.5;
    ready.round() as u32 + ((ready * share).round() as u32).clamp(1, (ready as u32 / 2).max(1))
}
