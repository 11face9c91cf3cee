//! Keeps enough replicas for the demand that is expected by the time that new ones could serve.

use watchpot_model::group::Metric;

use super::{Reasoned, Situation, Vote};
use crate::policy::series::highest;

/// Minutes for which a floor is held.
const HELD: usize = 3;

pub fn vote(situation: &Situation) -> Reasoned {
    let &Situation { now, pace, state, .. } = situation;
    let Some(cover) = highest(state.cover.lately(now, pace.minutes(HELD))) else {
        return situation.cast(Vote::Abstain, format_args!("no samples of cpu have come lately"));
    };
    let (safe, demand) = (situation.threshold("", Metric::Cpu).value, state.demand.latest().unwrap_or(0.0));
    let peak = state.expected.map_or(demand, |expected| expected.peak.max(demand));
    situation.cast(
        // The margin keeps rounding from adding a replica.
        Vote::Floor((cover / safe - 1e-3).ceil() as u32),
        format_args!("the load is {demand:.1} busy replicas, and {peak:.1} are expected; it covers {cover:.1} at a cpu of {safe:.2}"),
    )
}
