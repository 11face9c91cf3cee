//! Requests, and the claims that they put on the instances that they need.
//!
//! A claim lets an instance start as soon as its parents include the request's revision, and ranks it by the oldest
//! request of a subscriber. It spreads from child to parent, and stops where an older one is.

use super::{
    Engine, Instance, Key, RequestId, Revision, State, Target,
    instance::{Marks, Stage},
};

/// The oldest revision, and the oldest request of a subscriber, among the requests that need an instance.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Claim {
    pub revision: Revision,
    pub request: RequestId,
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
    /// The claim on an instance. When its subscriber has gone, only one that holds a request anyway keeps the revision.
    pub(super) fn claim(&self, key: Key) -> Claim {
        let Instance { claim, marks, .. } = self.tracks[key];
        if !claim.is_subscribed() || self.is_open(claim.request) {
            return claim;
        }
        let holds_one =
            key.is_period() || self.tracks[key.track].nature.is_core_link || marks.contains(Marks::FAVOURED);
        Claim::implicit(if holds_one && !marks.contains(Marks::BACKFILL) { claim.revision } else { Revision::NONE })
    }

    /// Adds the requests whose target is a due instance. It passes them on when it looks at its parents.
    pub(super) fn claim_own(&mut self, key: Key) {
        // With a request, a backfill's periods would all go before a parent that other work is waiting for.
        let is_deferred = self.tracks[key].marks.contains(Marks::BACKFILL);
        let holds_one = (key.is_period() || self.tracks[key.track].nature.is_core) && !is_deferred;
        let implicit = Claim::implicit(if holds_one { self.revision() } else { Revision::NONE });
        let claim = implicit.with(self.claim_of_audience(key));
        self.raise(key, claim);
    }

    /// Adds the claims of the children that need a due instance.
    pub(super) fn inherit_claims(&mut self, key: Key) {
        let claims = self.claimants(key).into_iter().map(|child| self.claim_passed_by(child));
        self.raise(key, claims.fold(Claim::default(), Claim::with));
    }

    /// Call this when an instance has a new verdict, or has gone idle.
    pub(super) fn review_claim(&mut self, key: Key) {
        let instance = &mut self.tracks[key];
        let (state, is_done) = (instance.state, instance.verdict.is_done());
        // A failure keeps its claim for when it is tried again.
        if is_done {
            instance.claim = Claim::default();
        }
        if state.is_due() && is_done {
            self.claim_own(key);
        }
        // Children that were content with its last result may need it after all.
        if state.is_due() || state.is_failure() {
            self.inherit_claims(key);
        }
        self.review_obstacles(key);
    }

    /// The children that hold a claim, and can't do with an instance as it is.
    pub(super) fn claimants(&self, key: Key) -> Vec<Key> {
        self.readers(key, |index, child, _| {
            let claim = self.claim_passed_by(child);
            claim.is_held() && !self.tracks[key].offers(claim.revision, self.child_edge(key.track, index).reach)
        })
    }

    /// Adds to the claim of an instance. Returns whether the instance has something new to pass on.
    pub(super) fn raise(&mut self, key: Key, claim: Claim) -> bool {
        let (new, pass) = (self.claim(key).with(claim), self.labels.pass);
        let instance = &mut self.tracks[key];
        let old = std::mem::replace(&mut instance.claim, new);
        // An older request may have its label here and yet no longer come this way, as when its target was cancelled.
        let is_repaired = claim.is_subscribed() && std::mem::replace(&mut instance.pass, pass) != pass;
        match instance.state {
            State::Waiting if new.revision < old.revision && instance.stage == Stage::Able => self.woken.push_back(key),
            State::Ready if old.revision < new.revision.min(self.counters.revision) => self.wait_afresh(key),
            State::Ready if new.request != old.request => self.enqueue(key),
            _ => {}
        }
        new != old || is_repaired
    }

    /// Has a request, which put `claim` on `target`, ask for the current revision instead.
    pub(super) fn lift(&mut self, target: Key, claim: Claim) {
        let (mut stack, current) = (vec![target], self.revision());
        while let Some(key) = stack.pop() {
            let held = self.tracks.instance_mut(key).map(|instance| &mut instance.claim);
            let Some(held) = held.filter(|held| held.request == claim.request && held.revision < current) else {
                continue;
            };
            held.revision = current;
            self.press(key);
            for edge in self.edges(key.track) {
                let Target { track, span } = self.needed(key.track, self.period(key), edge, claim.revision);
                stack.extend(self.tracks[track].due_in(span).map(|period| Key::new(track, period)));
            }
        }
    }

    /// What an instance asks of its parents: nothing, if it has read them already or is not due.
    pub(super) fn claim_passed_by(&self, key: Key) -> Claim {
        let Some(instance) = self.tracks.instance(key).filter(|own| own.state.is_due() && self.claim(key).is_held())
        else {
            return Claim::default();
        };
        let revision = self.wanted_revision(key);
        let is_under_way = instance.running_attempt().is_some_and(|attempt| attempt.lacks > revision);
        if is_under_way { Claim::default() } else { Claim { revision, ..self.claim(key) } }
    }
}
