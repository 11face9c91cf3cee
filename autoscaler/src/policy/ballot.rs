//! What strategies can vote for, and how their votes add up.

use watchpot_model::group::Strategy;

/// Each names a size, never a difference, so that a vote which is cast again asks for nothing more.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Vote {
    Abstain,
    /// No contraction.
    Hold,
    Expand(u32),
    Contract(u32),
    Floor(u32),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Ballot {
    pub strategy: Strategy,
    pub vote: Vote,
    pub reason: String,
}

/// Expanding beats contracting, the largest expansion or the smallest contraction wins, and a floor holds.
/// Returns the size, and the ballot that settled it.
pub fn count(ballots: &[Ballot], size: u32) -> (u32, Option<&Ballot>) {
    let wants_less = ballots.iter().any(|ballot| matches!(ballot.vote, Vote::Contract(_)));
    let asks = ballots.iter().filter_map(|ballot| match ballot.vote {
        Vote::Expand(to) | Vote::Contract(to) => Some((to, ballot)),
        Vote::Floor(to) => (to > size || wants_less).then_some((to, ballot)),
        Vote::Hold => wants_less.then_some((size, ballot)),
        Vote::Abstain => None,
    });
    asks.max_by_key(|&(to, _)| to).map_or((size, None), |(to, ballot)| (to, Some(ballot)))
}
