//! What stands between some instances and their success.

use foldhash::HashSet;
use watchpot_model::{Period, limits};

use super::{Engine, Key, State, Target, TooMany, walk::Walk};

#[derive(Default)]
pub struct Survey {
    /// The targets and their ancestors that are due, or will be at their slots.
    pub unfinished: Vec<Key>,
    /// Those that are needed, but failed, were cancelled or were never asked for.
    pub obstacles: Vec<Key>,
    /// Whether any can go on without someone removing an obstacle.
    pub is_moving: bool,
}

impl Engine {
    /// Call this between turns, when each waiting instance has found what blocks it.
    pub fn survey(&self, targets: &[Target]) -> Result<Survey, TooMany> {
        let (mut walk, mut survey) = (Walk::new(self, targets), Survey::default());
        while let Some(Target { task, span }) = walk.pop() {
            for period in self.tracks[task].periods(span) {
                if survey.unfinished.len() + survey.obstacles.len() == limits::INSTANCES_PER_CALL {
                    return Err(TooMany);
                }
                let key = Key::new(task, period);
                if !self.is_coming(key) {
                    survey.obstacles.push(key);
                    continue;
                }
                survey.unfinished.push(key);
                if self.tracks.instance(key).is_some_and(|instance| instance.blocker.is_some()) {
                    self.edges(task).iter().for_each(|edge| walk.push_parent(task, period, edge, edge.reach));
                } else {
                    survey.is_moving = true;
                }
            }
        }
        survey
            .obstacles
            .sort_by_key(|&key| (self.state(key) == State::Idle, self.tracks[key.task].position, key.start));
        Ok(survey)
    }

    /// Those of `among` that watch `obstacle`, or watch one that does, nearest first.
    pub fn blocked_by(&self, obstacle: Key, among: &HashSet<Key>) -> Vec<Key> {
        let watchers = |key: Key| self.watchers(key.task, Period::instant(key.start)).filter(|key| among.contains(key));
        let mut blocked: Vec<Key> = watchers(obstacle).collect();
        let mut next = 0;
        while let Some(&key) = blocked.get(next) {
            blocked.extend(watchers(key));
            next += 1;
        }
        blocked
    }

    /// Whether an instance is due, or will be at its slot.
    pub fn is_coming(&self, key: Key) -> bool {
        self.state(key).is_due() || self.awaits_slot(key)
    }

    pub(super) fn awaits_slot(&self, key: Key) -> bool {
        self.tracks.get(key.task).is_some() && key.start >= self.horizon(key.task)
    }
}
