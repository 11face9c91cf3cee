//! Keeps the floor of each time window, from early enough for its replicas to be ready.

use super::{Reasoned, Situation, Vote};

pub fn vote(situation: &Situation) -> Reasoned {
    let windows = situation.group.windows.iter().zip(situation.schedules);
    let latest = windows.map(|(window, schedule)| (window, schedule.around(situation.now + situation.lead()).0.start));
    let open = latest.filter(|&(window, start)| situation.now < start + window.length);
    match open.max_by_key(|(window, _)| window.min) {
        Some((window, start)) => situation.cast(
            Vote::Floor(window.min),
            format_args!("the window `{}` runs from {start} to {}", window.schedule, start + window.length),
        ),
        None => situation.cast(Vote::Abstain, format_args!("no time window is open")),
    }
}
