//! Requests, and the claims that they put on the instances that they need.
//!
//! A claim lets an instance start as soon as its parents include the request's revision, and ranks it by the oldest
//! request of a subscriber. It spreads from child to parent, and stops where an older one is.

use std::time::Duration;

use watchpot_model::Time;

use super::{Engine, Instance, Key, RequestId, Revision, State, Target, instance::Stage};

/// Relabelling takes about 0.1 µs an instance, and waits 200 times as long, so that it delays few dispatches.
const DELAY_PER_LABEL: Duration = Duration::from_micros(20);

/// The oldest revision, and the oldest request of a subscriber, among the requests that need an instance.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Claim {
    pub revision: Revision,
    pub request: RequestId,
}

/// Adding a request is a short walk. Taking one away means labelling anew for all the others, which is put off.
#[derive(Default)]
pub struct Labels {
    /// Every instance that has a subscriber's claim, and some that had.
    keys: Vec<Key>,
    live: usize,
    pub redo_at: Option<Time>,
}

impl Default for Claim {
    fn default() -> Claim {
        Claim::implicit(Revision::NONE)
    }
}

impl Claim {
    /// A request without a subscriber, which raises no tier.
    pub fn implicit(revision: Revision) -> Claim {
        Claim { revision, request: RequestId::NONE }
    }

    pub fn is_held(self) -> bool {
        self.revision != Revision::NONE
    }

    pub fn is_subscribed(self) -> bool {
        self.request != RequestId::NONE
    }

    pub fn with(self, other: Claim) -> Claim {
        Claim { revision: self.revision.min(other.revision), request: self.request.min(other.request) }
    }
}

impl Engine {
    /// Adds the requests whose target is a due instance. It passes them on when it looks at its parents.
    pub(super) fn claim_own(&mut self, key: Key) {
        let holds_one = key.is_period() || self.tracks[key.track].nature.is_core;
        let implicit = Claim::implicit(if holds_one { self.revision() } else { Revision::NONE });
        let claim = implicit.with(self.claim_of_audience(key));
        self.raise(key, claim);
    }

    /// Adds the claims of the children that need a due instance.
    pub(super) fn inherit_claims(&mut self, key: Key) {
        let claim = self
            .claimants(key)
            .into_iter()
            .fold(Claim::default(), |claim, child| claim.with(self.claim_passed_by(child)));
        self.raise(key, claim);
    }

    /// Call this when an instance has a new verdict, or has gone idle.
    pub(super) fn review_claim(&mut self, key: Key) {
        self.review_obstacles(key);
        let instance = &mut self.tracks[key];
        // A failure keeps its claim for when it is tried again.
        if instance.verdict.is_done() {
            instance.claim = Claim::default();
            if instance.state.is_due() {
                self.claim_own(key);
                self.inherit_claims(key);
            }
        }
    }

    /// The children that hold a claim, and can't do with an instance as it is.
    pub(super) fn claimants(&self, key: Key) -> Vec<Key> {
        self.readers(key, |index, child, _| {
            let claim = self.claim_passed_by(child);
            claim.is_held() && !self.tracks[key].offers(claim.revision, self.child_edge(key.track, index).reach)
        })
    }

    /// Adds to the claim of an instance. Returns whether that has changed it.
    pub(super) fn raise(&mut self, key: Key, claim: Claim) -> bool {
        let is_raised = self.label(key, claim);
        if is_raised && self.tracks[key].state == State::Ready {
            self.enqueue(key);
        }
        is_raised
    }

    /// Passes the claims of these instances on to all the ancestors that they need.
    pub(super) fn press(&mut self, stack: Vec<Key>) {
        self.label_ancestors(stack).into_iter().for_each(|ready| self.enqueue(ready));
    }

    /// Has a request, which put `claim` on `target`, ask for the current revision instead.
    pub(super) fn lift(&mut self, target: Key, claim: Claim) {
        let (mut stack, mut lifted, current) = (vec![target], Vec::new(), self.revision());
        while let Some(key) = stack.pop() {
            let Some(instance) = self
                .tracks
                .instance_mut(key)
                .filter(|instance| instance.claim.request == claim.request && instance.claim.revision < current)
            else {
                continue;
            };
            instance.claim.revision = current;
            lifted.push(key);
            for edge in self.edges(key.track) {
                let Target { track, span } = self.needed(key.track, self.period(key), edge, claim.revision);
                stack.extend(self.tracks[track].due_in(span).map(|period| Key::new(track, period)));
            }
        }
        self.press(lifted);
    }

    pub(super) fn relabel_soon(&mut self) {
        self.labels.redo_at.get_or_insert(self.clock.now + DELAY_PER_LABEL * self.labels.keys.len() as u32);
    }

    /// Works out anew which subscriber's request is the oldest to need each instance.
    pub(super) fn relabel(&mut self) {
        let mut ready = std::mem::take(&mut self.labels).keys;
        ready.retain(|&key| {
            self.tracks.instance_mut(key).is_some_and(|instance| {
                instance.claim.request = RequestId::NONE;
                instance.state == State::Ready
            })
        });
        for (key, claim) in self.open_requests() {
            if self.label(key, claim) {
                ready.push(key);
                ready.extend(self.label_ancestors(vec![key]));
            }
        }
        // Most end up where they were, which costs the queue nothing.
        ready.into_iter().for_each(|key| self.enqueue(key));
        (self.labels.live, self.labels.redo_at) = (self.labels.keys.len(), None);
    }

    /// What an instance asks of its parents: nothing, if it has read them already or is not due.
    fn claim_passed_by(&self, key: Key) -> Claim {
        let instance = &self.tracks[key];
        if !instance.claim.is_held() || !instance.state.is_due() {
            return Claim::default();
        }
        let revision = self.wanted_revision(key);
        let is_under_way = instance.running_attempt().is_some_and(|attempt| attempt.lacks > revision);
        if is_under_way { Claim::default() } else { Claim { revision, ..instance.claim } }
    }

    /// Returns the ready instances whose claims have changed, which the caller must move in the queue.
    fn label_ancestors(&mut self, mut stack: Vec<Key>) -> Vec<Key> {
        let (mut ready, mut parents) = (Vec::new(), Vec::new());
        while let Some(child) = stack.pop() {
            let (claim, mut obstacle) = (self.claim_passed_by(child), None);
            for edge in self.edges(child.track).iter().take_while(|_| claim.is_held()) {
                // A period holds a request of its own, so only a subscriber's adds anything.
                if !claim.is_subscribed() && self.tracks[self.parent(child.track, edge)].is_scheduled() {
                    continue;
                }
                let needed = self.needed(child.track, self.tracks[child].period, edge, claim.revision);
                for span in self.unmet(needed, edge.reach, claim.revision) {
                    let key = |parent: &Instance| Key::new(needed.track, parent.period);
                    parents.extend(self.tracks[needed.track].instances.within(span).map(key));
                    obstacle = obstacle.or_else(|| self.obstacle_in(child, edge, span));
                }
            }
            if let Some(obstacle) = obstacle.filter(|_| claim.is_subscribed()) {
                self.obstruct(child, obstacle);
            }
            for parent in parents.drain(..) {
                if self.label(parent, claim) {
                    ready.extend((self.tracks[parent].state == State::Ready).then_some(parent));
                    stack.push(parent);
                }
            }
        }
        ready
    }

    fn label(&mut self, key: Key, claim: Claim) -> bool {
        let instance = &mut self.tracks[key];
        let (old, new) = (instance.claim, instance.claim.with(claim));
        instance.claim = new;
        if new.revision < old.revision && instance.stage == Stage::Able && instance.state == State::Waiting {
            self.woken.push_back(key);
        }
        if new.is_subscribed() && !old.is_subscribed() {
            self.labels.keys.push(key);
            // Relabelling also drops the keys that are no longer labelled.
            if self.labels.keys.len() > 2 * self.labels.live + 100_000 {
                self.relabel_soon();
            }
        }
        new != old
    }
}
