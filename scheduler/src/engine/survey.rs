//! What stands between some instances and their success.

use foldhash::HashSet;
use watchpot_model::{Period, limits};

use super::{Engine, Key, State, Target, TooMany, descent::Descent, instance::Stage, walk::Walk};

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
        while let Some(Target { track, span }) = walk.pop() {
            for period in self.tracks[track].periods(span) {
                if survey.unfinished.len() + survey.obstacles.len() == limits::INSTANCES_PER_CALL {
                    return Err(TooMany);
                }
                let key = Key::new(track, period);
                if !self.is_coming(key) {
                    survey.obstacles.push(key);
                    continue;
                }
                survey.unfinished.push(key);
                if self.tracks.instance(key).is_some_and(|instance| {
                    instance.blocker.is_some() && matches!(instance.stage, Stage::Behind | Stage::Able)
                }) {
                    self.edges(track).iter().for_each(|edge| walk.push_parent(track, period, edge, edge.reach));
                } else {
                    survey.is_moving = true;
                }
            }
        }
        survey
            .obstacles
            .sort_by_key(|&key| (self.state(key) == State::Idle, self.tracks[key.track].position, key.start));
        Ok(survey)
    }

    /// `targets`, and the descendants that are due, have failed or were cancelled.
    pub fn with_unfinished_descendants(&self, targets: &[Target]) -> Result<Vec<Target>, TooMany> {
        let mut found = targets.to_vec();
        Descent::new(self, limits::INSTANCES_PER_CALL).run(targets, |target| {
            let state = self.state(target.key());
            found.extend((state.is_due() || state.is_failure()).then_some(target));
            true
        })?;
        Ok(found)
    }

    /// Those of `among` that watch `obstacle`, or watch one that does, nearest first.
    pub fn blocked_by(&self, obstacle: Key, among: &HashSet<Key>) -> Vec<Key> {
        let watchers =
            |key: Key| self.watchers(key.track, Period::instant(key.start)).filter(|key| among.contains(key));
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

    /// Whether an instance is due, and will not go idle or be cancelled when its attempt ends.
    pub(super) fn will_run(&self, key: Key) -> bool {
        self.tracks
            .instance(key)
            .is_some_and(|instance| instance.is_parked_or_ready() || instance.runs_to_some_purpose())
    }

    pub(super) fn awaits_slot(&self, key: Key) -> bool {
        self.tracks.get(key.track).is_some() && key.start >= self.horizon(key.track)
    }
}
