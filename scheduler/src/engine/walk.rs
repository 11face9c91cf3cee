//! A walk up the graph that meets each instance once. It keeps its own stack, because graphs can be very deep.

use foldhash::{HashMap, HashSet};
use watchpot_model::{Edge, Period, Reach};

use super::{Engine, State, Target, TrackId, ranges::Ranges};

pub struct Walk<'a> {
    engine: &'a Engine,
    stack: Vec<Target>,
    /// As ranges, so that a thousand children of one minutely parent don't each list its minutes.
    seen: HashMap<TrackId, Ranges>,
    seen_unscheduled: HashSet<TrackId>,
}

impl<'a> Walk<'a> {
    pub fn new(engine: &'a Engine, targets: &[Target]) -> Walk<'a> {
        let mut walk =
            Walk { engine, stack: Vec::new(), seen: HashMap::default(), seen_unscheduled: HashSet::default() };
        for &target in targets.iter().rev() {
            walk.push(target, Reach::default());
        }
        walk
    }

    /// Adds the instances on `edge` that one period of `track` needs, and that `reach` does not accept yet.
    pub fn push_parent(&mut self, track: TrackId, period: Period, edge: &Edge, reach: Reach) {
        self.push(self.engine.needed(track, period, edge, self.engine.revision()), reach);
    }

    /// Periods in a row that the walk has not met before.
    pub fn pop(&mut self) -> Option<Target> {
        self.stack.pop()
    }

    fn push(&mut self, target: Target, reach: Reach) {
        for unmet in self.engine.unmet(target, reach, self.engine.revision()) {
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
