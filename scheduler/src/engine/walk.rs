//! A walk up the graph that meets each instance once. It keeps its own stack, because graphs can be very deep.

use foldhash::{HashMap, HashSet};
use watchpot_model::{Edge, Period, Reach, limits};

use super::{Engine, State, Target, TrackId, ranges::Ranges};

pub struct Walk<'a> {
    engine: &'a Engine,
    stack: Vec<Target>,
    /// As ranges, so that a thousand children of one minutely parent don't each list its minutes.
    seen: HashMap<TrackId, Ranges>,
    seen_unscheduled: HashSet<TrackId>,
    /// Where skipped periods are met too.
    skipped: Option<&'a HashMap<TrackId, Period>>,
}

impl<'a> Walk<'a> {
    pub fn new(engine: &'a Engine, targets: &[Target]) -> Walk<'a> {
        Walk::including(engine, targets, None)
    }

    pub fn including(
        engine: &'a Engine,
        targets: &[Target],
        skipped: Option<&'a HashMap<TrackId, Period>>,
    ) -> Walk<'a> {
        let mut walk =
            Walk { engine, stack: Vec::new(), seen: HashMap::default(), seen_unscheduled: HashSet::default(), skipped };
        for &target in targets.iter().rev() {
            walk.push(target, Reach::default());
        }
        walk
    }

    /// Adds the instances on `edge` that one period of `track` needs, and that `reach` does not accept yet.
    pub fn push_parent(&mut self, track: TrackId, period: Period, edge: &Edge, reach: Reach) {
        self.push(self.engine.needed(track, period, edge, self.engine.revision()), reach);
    }

    /// Likewise for periods in a row, going by the first and the last unless they need periods that lie apart.
    pub fn push_parents_of_range(&mut self, track: TrackId, span: Period, edge: &Edge) {
        let engine = self.engine;
        let needed = |period| engine.needed(track, period, edge, engine.revision());
        let needs = || engine.tracks[track].periods(span).map(needed);
        let (Some(first), Some(second), Some(calendar)) = (needs().next(), needs().nth(1), engine.calendar(track))
        else {
            return needs().for_each(|only| self.push(only, Reach::default()));
        };
        if first.span.end < second.span.start {
            needs().take(limits::CATCH_UP).for_each(|each| self.push(each, Reach::default()));
        } else {
            let span = first.span.hull(needed(calendar.ending(span.end)).span);
            self.push(Target { span, ..first }, Reach::default());
        }
    }

    /// Adds those of the instances on `edge` that are met although they are skipped.
    pub fn push_skipped_parent(&mut self, track: TrackId, period: Period, edge: &Edge) {
        let engine = self.engine;
        let needed = engine.needed(track, period, edge, engine.revision());
        for span in self.skipped.into_iter().flat_map(|named| engine.skipped_within(needed, named)) {
            self.push(Target { span, ..needed }, Reach::default());
        }
    }

    /// Periods in a row that the walk has not met before.
    pub fn pop(&mut self) -> Option<Target> {
        self.stack.pop()
    }

    fn push(&mut self, target: Target, reach: Reach) {
        let engine = self.engine;
        let skipped = self.skipped.into_iter().flat_map(|named| engine.skipped_within(target, named));
        for unmet in engine.unmet(target, reach, engine.revision()).chain(skipped) {
            if unmet == Period::UNSCHEDULED {
                self.stack.extend(self.seen_unscheduled.insert(target.track).then_some(target));
                continue;
            }
            let seen = self.seen.entry(target.track).or_default();
            let known = self.stack.len();
            self.stack.extend(seen.gaps(unmet).map(|span| Target { span, ..target }));
            if self.stack.len() > known {
                seen.set(unmet, State::Waiting, |_| {});
            }
        }
    }
}
