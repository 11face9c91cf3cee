//! Sizes runners for the work that is running, ready or about to be due. That may take many at once, or none.

use super::{Reasoned, Situation, Vote};
use crate::policy::series::{SUSTAINED, highest, quantile};

pub fn vote(situation: &Situation) -> Reasoned {
    let &Situation { now, pace, state, size, .. } = situation;
    let peak = highest(state.demand.lately(now, pace.minutes(1))).filter(|_| state.demand.is_current(now, pace));
    let Some((peak, runners)) = peak.zip(situation.group.runners.as_ref()) else {
        return situation.cast(Vote::Hold, format_args!("the scheduler has not said what is ahead"));
    };
    // Work that nobody announced keeps coming, at about its usual level and now and then twice its deviation above.
    let mut unforeseen: Vec<f64> = state.unforeseen.lately(now, pace.minutes(SUSTAINED)).collect();
    let has_had_any = unforeseen.iter().any(|&slots| slots > 0.0);
    let spare = match runners.spare {
        Some(spare) if has_had_any || peak > 0.0 => f64::from(spare),
        None if has_had_any => (2.0 * quantile(&mut unforeseen, 0.5).unwrap_or(0.0).sqrt()).ceil().max(1.0),
        _ => 0.0,
    };
    let wanted = ((peak + spare) / f64::from(runners.slots)).ceil() as u32;
    situation.cast(
        if wanted < size { Vote::Contract(wanted) } else { Vote::Floor(wanted) },
        format_args!(
            "slots for the work ahead: {:.0}, with {spare:.0} to spare; a runner has {}",
            peak.ceil(),
            runners.slots
        ),
    )
}
