//! Unchanged results stop a change.
//!
//! An attempt keeps a hash of all that it started with. A stale instance that would start with the same is fresh
//! without running. The outputs of past periods are not in memory to be hashed, so a period whose result changes marks
//! its readers instead.

use std::hash::{DefaultHasher, Hash, Hasher};

use watchpot_model::Reach;

use super::{Engine, Key, Outputs, Revision, State, Target, instance::Marks};

const DIGEST: &str = "digest";

impl Engine {
    /// Gives an instance its last result back, if it would start with what that did. Its parents include `revision`.
    pub(super) fn cut_off(&mut self, key: Key, revision: Revision) -> bool {
        let instance = &self.tracks[key];
        // A later attempt that failed may have damaged the output.
        let last = instance.attempt.as_ref().filter(|last| last.has_succeeded() && last.basis.is_some());
        let is_same = last.is_some_and(|last| {
            !instance.marks.contains(Marks::MUST_RUN)
                && !self.is_manual(key.track)
                && last.basis == self.basis(key, revision)
                // Parents that it passed earlier may have fallen behind since.
                && self.first_unmet(key, revision, None).is_none()
        });
        if is_same {
            let lacks = self.parents_lack(key, revision);
            self.edit(key).attempt.as_mut().expect("it has succeeded").lacks = lacks;
            self.pass_verdict(key, State::Succeeded, lacks);
        }
        is_same
    }

    /// A hash of the definition, parameters and inputs. `None` if the inputs have periods that did not succeed.
    ///
    /// Another build may hash differently, which costs one needless run.
    pub(super) fn basis(&self, key: Key, revision: Revision) -> Option<u64> {
        let (mut hasher, period) = (DefaultHasher::new(), self.period(key));
        self.task(key.track).computation().hash(&mut hasher);
        self.params(key).for_each(|param| param.hash(&mut hasher));
        for edge in self.edges(key.track) {
            let needed @ Target { track, span } = self.needed(key.track, period, edge, revision);
            let parent = Key::new(track, span);
            if parent.is_period() && self.unmet(needed, Reach::default(), revision).next().is_some() {
                return None;
            }
            let is_one_input = !parent.is_period() || (!key.is_period() && edge.reach.last.unwrap_or(1) == 1);
            let input = is_one_input.then(|| self.input(parent, span));
            (track.task, input.as_ref().map(|input| input.state)).hash(&mut hasher);
            match input.and_then(|input| input.outputs).filter(|outputs| outputs.contains_key(DIGEST)) {
                Some(outputs) => outputs.hash(&mut hasher),
                None if parent.is_period() => (track, span).hash(&mut hasher),
                None if self.is_source(track) => self.source_values(parent).for_each(|value| value.hash(&mut hasher)),
                None => (track, self.tracks[parent].decisive_attempt().map(|attempt| attempt.number)).hash(&mut hasher),
            }
        }
        Some(hasher.finish())
    }

    /// The oldest change that a result made now would lack. The parents include `revision`.
    pub(super) fn parents_lack(&self, key: Key, revision: Revision) -> Revision {
        if revision == self.revision() {
            return Revision::NONE;
        }
        let instance = &self.tracks[key];
        let lacks = self.edges(key.track).iter().flat_map(|edge| {
            let Target { track, mut span } = self.needed(key.track, instance.period, edge, revision);
            let parent = &self.tracks[track];
            if let Some(timeline) = parent.timeline().filter(|_| !key.is_period()) {
                span.end = timeline.covered;
            }
            let counts = parent.is_scheduled() || !instance.is_closed_to_unscheduled_parents();
            parent.instances.within(span).filter(move |_| counts).map(|parent| parent.lacks)
        });
        lacks.min().unwrap_or(Revision::NONE)
    }

    /// Call this when an instance has a new verdict, with the outputs that it had and has if both are successes.
    pub(super) fn warn_readers(&mut self, key: Key, outputs: Option<(&Outputs, &Outputs)>) {
        let is_same = outputs.is_some_and(|(before, now)| before == now && now.contains_key(DIGEST));
        let (task, was_read) = (self.task(key.track), self.tracks[key].marks.contains(Marks::READ));
        if is_same || !was_read || !(key.is_period() || task.atomic || task.is_source()) {
            return;
        }
        // One that is running may have read either result, whatever its hash says.
        for reader in self.readers(key, |_, _, reader| key.is_period() || reader.state == State::Running) {
            self.edit(reader).marks |= Marks::MUST_RUN;
        }
    }
}
