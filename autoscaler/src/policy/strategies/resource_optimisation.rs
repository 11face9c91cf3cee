//! Contracts by a tenth when every resource that the group reports has been below its lower threshold.

use super::{Reasoned, Situation, Vote, thresholds};

pub fn vote(situation: &Situation) -> Reasoned {
    let &Situation { now, pace, size, group, state, .. } = situation;
    let (to, mut verdict) = (size.saturating_sub((size / 10).max(1)), None);
    for (metric, series) in situation.resources() {
        let name = metric.name();
        let Some(level) = series.sustained(now, pace) else {
            return situation
                .cast(Vote::Hold, format_args!("not every replica has reported {name} throughout the window"));
        };
        let (lower, upper) = (thresholds::lower(group, state, metric), situation.threshold("", metric).value);
        let (value, afterwards) = (metric.show(level.value), level.value * level.ready / f64::from(to.max(1)));
        if level.value >= lower {
            return situation.cast(Vote::Hold, format_args!("{name} is {value}, not below {}", metric.show(lower)));
        } else if afterwards > upper {
            // One replica is much of a small group, and the window may be from before the last step.
            let (afterwards, upper) = (metric.show(afterwards), metric.show(upper));
            return situation.cast(Vote::Hold, format_args!("on {to}, {name} would be {afterwards}, above {upper}"));
        }
        verdict.get_or_insert_with(|| {
            situation.cast(Vote::Contract(to), format_args!("{name} is {value}, below {}", metric.show(lower)))
        });
    }
    verdict.unwrap_or_else(|| situation.without_resources())
}
