//! Expands when CPU, load1 or the run queue is above its upper threshold.

use super::{Reasoned, Situation, Vote, step};

pub fn vote(situation: &Situation) -> Reasoned {
    let levels = situation.resources().filter_map(|(metric, series)| {
        Some((metric, series.recent(situation.now, situation.pace)?, situation.threshold("", metric).value))
    });
    let wanted =
        |&(metric, level, upper): &(_, super::Level, f64)| (level.value > upper).then(|| step(metric, level, upper));
    let Some(worst) = levels.max_by_key(|own| (wanted(own), (1000.0 * own.1.value / own.2) as u32)) else {
        return match situation.resources().next() {
            Some(_) => situation.cast(Vote::Abstain, format_args!("too few samples have come lately")),
            None => situation.without_resources(),
        };
    };
    let (metric, level, upper) = worst;
    let (name, value, upper) = (metric.name(), metric.show(level.value), metric.show(upper));
    match wanted(&worst) {
        Some(wanted) => {
            situation.expansion(wanted, format_args!("{name} is {value} on {:.0}, above {upper}", level.ready))
        }
        None => situation.cast(Vote::Abstain, format_args!("{name} is {value}, not above {upper}")),
    }
}
