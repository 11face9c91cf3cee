//! Which subscribed instances will get no result unless someone acts, and why. It is worked out as claims spread, so
//! that no subscription has to be looked into after each failure.

use std::collections::BTreeSet;

use foldhash::HashMap;
use watchpot_model::{Edge, Period};

use super::{Engine, Key, RequestId, Revision, State, TrackId};

#[derive(Default)]
pub struct Obstacles {
    /// Each claimed instance that needs one which has failed, was cancelled or stays idle: with that one, and the
    /// revision from which on it does.
    stuck: HashMap<Key, (Key, Revision)>,
    causes: BTreeSet<Key>,
}

impl Obstacles {
    fn behind(&self, key: Key, revision: Revision) -> Option<Key> {
        self.stuck.get(&key).filter(|&&(_, since)| since <= revision).map(|&(obstacle, _)| obstacle)
    }
}

impl Engine {
    /// What keeps a subscribed instance from the result that a wait asks for, or else from a fresh one: itself, or an
    /// ancestor. Call this between turns.
    pub fn obstacle(&self, key: Key, wait: Option<RequestId>) -> Option<Key> {
        let is_its_own = !self.is_coming(key) && !self.state(key).is_done();
        let revision = wait.and_then(|request| self.asked_of(key, request)).unwrap_or(Revision::NONE);
        if is_its_own { Some(key) } else { self.obstacles.behind(key, revision) }
    }

    /// The first obstacle in, or behind, `span`: periods on `edge` that `child` can't do with.
    pub(super) fn obstacle_in(&self, child: Key, edge: &Edge, span: Period, revision: Revision) -> Option<Key> {
        let id = self.parent(child.track, edge);
        let track = &self.tracks[id];
        let known = track.instances.within(span).find_map(|parent| {
            let key = Key::new(id, parent.period);
            if parent.state.is_failure() { Some(key) } else { self.obstacles.behind(key, revision) }
        });
        // Retention may have left only the range of a failure.
        let failed = || track.finished.pieces(span).find(|piece| piece.state.is_failure());
        known.or_else(|| failed().map(|piece| Key::new(id, piece.span))).or_else(|| {
            let idle = match track.is_scheduled() {
                true => track.missing(Period { end: span.end.min(self.horizon(id)), ..span }).next(),
                false => Some(span).filter(|_| track.state(span.start) == State::Idle),
            };
            idle.filter(|_| !self.pulls(child, edge)).map(|idle| Key::new(id, idle))
        })
    }

    /// Marks an instance, and the subscribed ones that need it, as stuck behind `obstacle`.
    pub(super) fn obstruct(&mut self, key: Key, obstacle: Key) {
        self.obstacles.causes.insert(obstacle);
        let mut stack = vec![key];
        while let Some(key) = stack.pop() {
            let revision = if key == obstacle { Revision::default() } else { self.claim(key).revision };
            if key != obstacle && self.obstacles.behind(key, revision).is_some() {
                continue;
            }
            self.obstacles.stuck.extend((key != obstacle).then_some((key, (obstacle, revision))));
            self.notice(key);
            let is_stuck = |&child: &Key| self.claim(child).is_subscribed() && self.wanted_revision(child) >= revision;
            stack.extend(self.claimants(key).into_iter().filter(is_stuck));
        }
    }

    /// Call this when an instance has a new verdict, or has gone idle.
    pub(super) fn review_obstacles(&mut self, key: Key) {
        let (state, claim, period) = (self.tracks[key].state, self.claim(key), self.tracks[key].period);
        if self.obstacles.stuck.contains_key(&key) {
            self.forget_obstacles();
        }
        self.clear_obstacles(key.track, period);
        if state.is_failure() && claim.is_subscribed() {
            self.obstruct(key, key);
        }
    }

    /// Call this when periods may have stopped being in the way.
    pub(super) fn clear_obstacles(&mut self, track: TrackId, span: Period) {
        if self.obstacles.causes.range(Key::new(track, span)..Key { track, start: span.end }).next().is_some() {
            self.forget_obstacles();
        }
    }

    /// Those that still stand are found again.
    pub(super) fn forget_obstacles(&mut self) {
        std::mem::take(&mut self.obstacles).stuck.into_keys().for_each(|key| self.notice(key));
        self.labels.repair_soon();
    }
}
