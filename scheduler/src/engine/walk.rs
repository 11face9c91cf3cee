//! A walk up the graph that meets each instance once. It keeps its own stack, because graphs can be very deep.

use foldhash::HashMap;
use watchpot_model::{Edge, Period, Reach};

use super::{Engine, State, Target, TaskId, ranges::Ranges};

pub struct Walk<'a> {
    engine: &'a Engine,
    stack: Vec<Target>,
    /// As ranges, so that a thousand children of one minutely parent don't each list its minutes.
    seen: HashMap<TaskId, Ranges>,
}

impl<'a> Walk<'a> {
    pub fn new(engine: &'a Engine, targets: &[Target]) -> Walk<'a> {
        let mut walk = Walk { engine, stack: Vec::new(), seen: HashMap::default() };
        for target in targets.iter().rev() {
            walk.push(target.task, target.span, Reach::default());
        }
        walk
    }

    /// Adds the instances on `edge` that one period of `task` needs, and that `reach` does not accept yet.
    pub fn push_parent(&mut self, task: TaskId, period: Period, edge: &Edge, reach: Reach) {
        self.push(self.engine.id(edge.parent()), self.engine.needed(task, period, edge), reach);
    }

    /// Periods in a row that the walk has not met before.
    pub fn pop(&mut self) -> Option<Target> {
        self.stack.pop()
    }

    fn push(&mut self, task: TaskId, span: Period, reach: Reach) {
        for unmet in self.engine.unmet(task, span, reach) {
            let seen = self.seen.entry(task).or_default();
            let known = self.stack.len();
            self.stack.extend(seen.gaps(unmet).map(|span| Target { task, span }));
            if self.stack.len() > known {
                seen.set(unmet, State::Waiting, |_| {});
            }
        }
    }
}
