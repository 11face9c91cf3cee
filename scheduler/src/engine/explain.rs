//! Tells people why an instance has not started.

use super::{Engine, Key, State, instance::Stage};

impl Engine {
    /// `orders.daily 2026-03-01`, and the scenario unless that is `base`.
    pub fn describe(&self, key: Key) -> String {
        let period = self.period_name(key).map(|period| format!(" {period}")).unwrap_or_default();
        let scenario = self.scenario_name(key.track.scenario).filter(|_| !key.track.is_base());
        let scenario = scenario.map(|name| format!(" in {name}")).unwrap_or_default();
        format!("{}{period}{scenario}", self.task(key.track).name)
    }

    /// The next thing that a waiting or ready instance needs.
    pub fn waiting_for(&self, key: Key) -> Option<String> {
        let (instance, task) = (self.tracks.instance(key)?, self.task(key.track));
        Some(match (instance.state, self.hindrance(key)) {
            (State::Waiting, Some(child)) if instance.stage == Stage::Held => {
                format!("{} to finish reading it", self.describe(child))
            }
            (State::Waiting, Some(parent)) => format!("{}{}", self.describe(parent), self.remark(parent)),
            (State::Waiting, None) if task.is_source() => "its data to arrive".to_owned(),
            (State::Waiting, None) if instance.retry_at > self.clock.now => format!("a retry at {}", instance.retry_at),
            (State::Waiting, None) => "its earlier attempts to be read from the database".to_owned(),
            (State::Ready, _) if !self.may_start_another(key.track) => "another of its periods".to_owned(),
            (State::Ready, _) => match task.pool.as_deref().filter(|_| !self.pool_has_room(task)) {
                Some(pool) => format!("a place in the pool {pool}"),
                None if self.fleet.anyone_suits(task) => "a free slot".to_owned(),
                None => "a runner that can run it".to_owned(),
            },
            _ => return None,
        })
    }

    /// The instance at the far end of what `key` is waiting for: one that runs, is ready, or waits for no other.
    pub fn holdup(&self, mut key: Key) -> Key {
        while let Some(next) = self.hindrance(key) {
            key = next;
        }
        key
    }

    /// What an instance is watching or, if that is an earlier period of a parent than it needs in order to start, that one.
    fn hindrance(&self, key: Key) -> Option<Key> {
        let instance = self.tracks.instance(key)?;
        let watched = instance.blocker?;
        let needed =
            (instance.stage == Stage::Behind).then(|| self.first_unmet(key, self.wanted_revision(key), Some(watched)));
        Some(needed.flatten().unwrap_or(watched).key())
    }

    fn remark(&self, parent: Key) -> String {
        match (self.state(parent), self.slot(parent)) {
            (State::Idle, Some(slot)) if self.awaits_slot(parent) => format!(", whose slot is {slot}"),
            (State::Idle, _) if self.is_manual(parent.track) => ", which is manual".to_owned(),
            (State::Idle, _) => ", which nobody has run".to_owned(),
            (State::Failed, _) => ", which failed".to_owned(),
            (State::Cancelled, _) => ", which was cancelled".to_owned(),
            _ => String::new(),
        }
    }
}
