//! What becomes of the votes: pins, event plans, bounds, steps in progress and approvals, in that order.

use std::{fmt, time::Duration};

use watchpot_model::{
    Time, format_duration,
    group::{Mode, Strategy},
};

use super::{
    Ballot, EventPlan, Vote,
    ballot::count,
    strategies::{self, Situation},
};

/// Minutes between a step and the next contraction of a service.
const PAUSE: usize = 3;
/// A floor from the forecast makes it safe to come down faster.
const PAUSE_ON_A_FLOOR: usize = 1;

#[derive(Clone, Debug, PartialEq)]
pub struct Decision {
    pub time: Time,
    pub action: Action,
    pub from: u32,
    pub ready: u32,
    /// The size after it or, if that is only proposed or observed, the size that it would be.
    pub to: u32,
    /// The votes asked for more than `max`.
    pub is_capped: bool,
    pub reason: String,
    pub ballots: Vec<Ballot>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Kept,
    Expanded,
    Contracted,
    Proposed,
    Observed,
}

/// Someone agrees to go as far as `replicas`.
pub struct Approval {
    pub replicas: u32,
    pub by: String,
}

/// A size, and why.
type Ruling = (u32, String);

impl Situation<'_> {
    pub(super) fn decide(&self, approval: Option<&Approval>) -> Decision {
        let ballots = strategies::vote(self);
        let (is_capped, (action, (to, reason))) = match self.state.pin.as_ref().filter(|pin| pin.end > self.now) {
            Some(pin) => {
                let reason = self.say(format_args!("{} has pinned it until {}", pin.by, pin.end.to_the_second()));
                (false, self.step((pin.replicas, reason)))
            }
            None => {
                let wanted = self.raised_by_plan(self.restored(self.voted(&ballots)));
                let is_capped = wanted.0 > self.group.max && self.size >= self.group.max;
                (is_capped, self.authorised(self.paced(self.bounded(wanted), &ballots), approval))
            }
        };
        Decision { time: self.now, action, from: self.size, ready: self.state.ready, to, is_capped, reason, ballots }
    }

    pub(super) fn time_stalled(&self) -> Option<Duration> {
        let patience = 2 * self.group.startup() + self.pace.minutes(5);
        self.state.starting.map(|since| self.now.since(since)).filter(|&time| time >= patience)
    }

    fn voted(&self, ballots: &[Ballot]) -> Ruling {
        let size = if self.group.is_fixed() { self.group.min() } else { self.size };
        match count(ballots, size) {
            (to, Some(Ballot { strategy, vote, .. })) => {
                let name = strategy.name();
                let reason = match vote {
                    Vote::Hold => self.say(format_args!("{name} is against a contraction")),
                    Vote::Floor(_) if to < size => self.say(format_args!("{name} allows no fewer than {to}")),
                    Vote::Floor(_) => self.say(format_args!("{name} needs at least {to}")),
                    _ => self.say(format_args!("{name} asks for {to}")),
                };
                (to, reason)
            }
            (to, None) if self.group.is_fixed() => (to, self.say(format_args!("its size is fixed at {to}"))),
            (to, None) => (to, self.say(format_args!("no strategy asks for a change"))),
        }
    }

    /// A pin that held it down leaves no samples to say how many it needs.
    fn restored(&self, wanted: Ruling) -> Ruling {
        let before = self.state.unpinned.filter(|&before| before > wanted.0.max(self.size));
        before.map_or(wanted, |before| (before, self.say(format_args!("it had {before} before its pin"))))
    }

    fn raised_by_plan(&self, wanted: Ruling) -> Ruling {
        match self.booking().filter(|(_, plan)| plan.replicas > wanted.0) {
            Some((name, plan)) => {
                (plan.replicas, self.say(format_args!("the event {name} has booked {}", plan.replicas)))
            }
            None => wanted,
        }
    }

    fn bounded(&self, (wanted, reason): Ruling) -> Ruling {
        let to = wanted.clamp(self.group.min(), self.group.max);
        let bound = if to > wanted { "min" } else { "max" };
        (to, if to == wanted { reason } else { self.but(&reason, format_args!("`{bound}` is {to}")) })
    }

    fn paced(&self, (to, reason): Ruling, ballots: &[Ballot]) -> Ruling {
        let (state, held) = (self.state, self.size.min(self.group.max));
        let has_a_floor = ballots.iter().any(|own| own.strategy == Strategy::Forecast && own.vote != Vote::Abstain);
        let pause = self.pace.minutes(if has_a_floor { PAUSE_ON_A_FLOOR } else { PAUSE });
        let rest = state.stepped.map(|stepped| (stepped + pause).since(self.now));
        if to >= held || self.group.is_fixed() {
            (to, reason)
        } else if state.starting.is_some() && self.time_stalled().is_none() {
            (held, self.but(&reason, format_args!("only {} of {} are ready", state.ready, self.size)))
        } else if let Some(rest) = rest.filter(|rest| !rest.is_zero() && self.group.runners.is_none()) {
            let rest = fmt::from_fn(|f| f.write_str(&format_duration(rest)));
            (held, self.but(&reason, format_args!("the last step is to settle for another {rest}")))
        } else {
            (to, reason)
        }
    }

    fn authorised(&self, (to, reason): Ruling, approval: Option<&Approval>) -> (Action, Ruling) {
        let size = self.size;
        let during = |plan: &&EventPlan| plan.period.start <= self.now && self.now < plan.period.end;
        let is_guarded = self.state.plans.values().filter(during).any(|plan| to < size || plan.approve_expansion);
        // Whoever booked an event has agreed to its floor.
        let booked = self.booking().map_or(0, |(_, plan)| plan.replicas.min(to));
        let granted = approval.map(|approval| (approval.replicas.clamp(size.min(to), size.max(to)), &approval.by));

        if to == size || (self.group.mode == Mode::Auto && !is_guarded) {
            self.step((to, reason))
        } else if self.group.mode == Mode::Observe {
            (Action::Observed, (to, self.but(&reason, format_args!("the mode is `observe`"))))
        } else if let Some((granted, by)) = granted.filter(|&(granted, _)| granted != size) {
            self.step((granted, self.say(format_args!("{reason}, and {by} has approved {granted}"))))
        } else if booked > size {
            self.step((booked, self.say(format_args!("an event has booked {booked}"))))
        } else {
            let cause = if is_guarded { "during an event" } else { "in this mode" };
            (Action::Proposed, (to, self.but(&reason, format_args!("that needs approval {cause}"))))
        }
    }

    fn step(&self, ruling: Ruling) -> (Action, Ruling) {
        let action = match ruling.0.cmp(&self.size) {
            std::cmp::Ordering::Less => Action::Contracted,
            std::cmp::Ordering::Equal => Action::Kept,
            std::cmp::Ordering::Greater => Action::Expanded,
        };
        (action, ruling)
    }

    /// The largest plan that has begun, or whose replicas must be started now.
    fn booking(&self) -> Option<(&String, &EventPlan)> {
        let plans = self.state.plans.iter();
        let current =
            plans.filter(|(_, plan)| plan.period.start <= self.now + self.lead() && self.now < plan.period.end);
        current.max_by_key(|(_, plan)| plan.replicas)
    }

    fn but(&self, reason: &str, rule: fmt::Arguments) -> String {
        self.say(format_args!("{reason}, but {rule}"))
    }
}
