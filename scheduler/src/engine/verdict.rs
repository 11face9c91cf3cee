//! An instance finishes, has a result that is stale already, or goes idle.

use watchpot_model::Period;

use super::{
    Attempt, Engine, Key, Record, Revision, State, TrackId, attempt::Afterwards, instance::Marks, track::Recent,
};

/// What lasts only while an instance is due.
const WHILE_DUE: Marks = (Marks::FIRED.union(Marks::REPEATING).union(Marks::REACHES_BACK).union(Marks::FAVOURED))
    .union(Marks::WAS_SKIPPED)
    .union(Marks::WAS_FAILED)
    .union(Marks::EXPEDITED);

impl Engine {
    /// Puts an instance in a final state that no attempt of its own brought about.
    pub(super) fn finish(&mut self, key: Key, state: State) {
        self.warn_readers(key, None);
        self.pass_verdict(key, state, Revision::NONE);
    }

    /// Says how a source stands. A task that has just become one may still have an attempt, which then decides.
    pub(super) fn finish_source(&mut self, track: TrackId, period: Period, state: State) {
        let key = self.bring_in(track, period);
        if self.tracks[key].state != State::Running {
            self.finish(key, state);
        }
    }

    /// Gives an instance that isn't running a verdict. If that `lacks` a change, the instance stays due.
    pub(super) fn pass_verdict(&mut self, key: Key, verdict: State, lacks: Revision) {
        let instance = self.edit(key);
        let was_fired = instance.marks.contains(Marks::FIRED);
        (instance.verdict, instance.lacks) = (verdict, lacks);
        instance.marks = (instance.marks | Marks::READ) - Marks::FIRED - Marks::FAVOURED;
        if verdict.is_done() {
            instance.marks -= Marks::SLOTTED | Marks::TOLD_LATE;
        }
        if lacks == Revision::NONE {
            self.leave_line(key, verdict);
        } else {
            instance.marks |= Marks::REPEATING;
            instance.marks -= Marks::EXPEDITED;
            instance.ticket = 0;
            self.keep_due(key);
            if self.repair(self.tracks[key].repair).is_some_and(|repair| repair.revision < lacks) {
                self.leave_repair(key, verdict);
            }
            self.return_borrowed(key, verdict, lacks);
        }
        self.announce(key);
        if verdict == State::Failed {
            self.keep_an_eye_on(key);
        }
        if was_fired {
            // It may take the place of the period that they are watching.
            let children = self.children(key.track, 0).map(|(_, child)| Key::unscheduled(child));
            let blocked = |&child: &Key| {
                self.tracks.instance(child).is_some_and(|child| child.blocker.is_some_and(|on| on.track == key.track))
            };
            self.woken.extend(children.filter(blocked).collect::<Vec<_>>());
        }
        // A failure stays in memory, where it is listed as unfinished, until its retention has passed.
        if key.is_period() && self.tracks[key].state.is_done() {
            self.let_go(key);
        }
    }

    /// Returns an instance to idle, at once or when its attempt has ended.
    pub(super) fn make_idle(&mut self, key: Key) {
        self.date_results(key);
        if self.tracks[key].state == State::Running {
            return self.after_attempt(key, Afterwards::GoIdle);
        }
        let instance = &mut self.tracks[key];
        // A request from before the change can still do with the result.
        let last = instance.attempt.as_ref().filter(|last| last.has_succeeded() && !key.is_period());
        (instance.verdict, instance.lacks) =
            last.map_or((State::Idle, Revision::NONE), |last| (State::Succeeded, last.lacks));
        instance.marks |= Marks::READ;
        self.leave_line(key, State::Idle);
        self.announce(key);
        // Readers that had found it done are not watching it, and must ask for it again.
        for reader in self.readers(key, |_, _, reader| reader.is_parked_or_ready()) {
            self.wait_afresh(reader);
        }
    }

    /// Notes that what an instance has made, or is making, lacks the current revision.
    pub(super) fn date_results(&mut self, key: Key) {
        let revision = self.revision();
        self.edit(key).date_results(revision);
    }

    /// Records periods that are neither due nor finished as skipped.
    pub(super) fn skip(&mut self, track: TrackId, span: Period) {
        self.set_finished(track, span, State::Skipped);
        self.wake_watchers(track, span);
        self.clear_obstacles(track, span);
        self.notice_all(track, span);
    }

    /// Makes the ranges of a period's track agree with its instance.
    pub(super) fn update_range(&mut self, key: Key) {
        let Some(period) = self.tracks[key].period.scheduled() else { return };
        let instance = &self.tracks[key];
        let state =
            if instance.state.is_due() && instance.verdict != State::Idle { State::Waiting } else { instance.verdict };
        if self.tracks[key.track].finished.pieces(period).any(|piece| piece.state != state) {
            self.set_finished(key.track, period, state);
        }
    }

    /// Has an instance in memory, to be changed. A period that had left gets its verdict from the ranges.
    pub(super) fn bring_in(&mut self, id: TrackId, period: Period) -> Key {
        let (key, is_source) = (Key::new(id, period), self.is_source(id));
        if self.tracks.instance(key).is_none() {
            let (has_a_past, track) = (self.has_a_past(key), &mut self.tracks[id]);
            let state = track.finished.at(key.start).map_or(State::Idle, |range| range.state);
            let instance = track.instances.get_or_idle(period);
            (instance.state, instance.verdict) = (state, state);
            instance.marks.set(Marks::READ, has_a_past);
            instance.marks.set(Marks::FORGOTTEN, has_a_past && !is_source);
            instance.marks.set(Marks::MUST_RUN, state != State::Succeeded);
            instance.earlier_success = (state == State::Succeeded && !is_source).then(|| Box::new(Attempt::stand_in()));
            self.pending.effects.recalls.extend((has_a_past && !is_source).then_some(key));
        }
        key
    }

    /// Whether an instance that is not in memory may have had attempts.
    pub(super) fn has_a_past(&self, key: Key) -> bool {
        // A scenario drops its ranges while it shares a task, so any of its periods may.
        key.is_period() && (!key.track.is_base() || self.tracks[key.track].finished.at(key.start).is_some())
    }

    /// Hands over the past attempts, oldest first, of an instance that [`Effects::recalls`](super::Effects) named.
    pub fn recall(&mut self, key: Key, mut attempts: Vec<Attempt>) {
        if !self.tracks.instance(key).is_some_and(|instance| instance.marks.contains(Marks::FORGOTTEN)) {
            return;
        }
        let instance = self.edit(key);
        // Without a stand-in, a scenario has shared the task since, and they may lack any change.
        let lacks = instance.earlier_success.take().map_or(Revision::default(), |stand_in| stand_in.lacks);
        attempts.iter_mut().for_each(|attempt| attempt.lacks = attempt.lacks.min(lacks));
        instance.attempt = attempts.pop().map(Box::new);
        if instance.success().is_none() {
            instance.earlier_success = attempts.into_iter().rfind(Attempt::has_succeeded).map(Box::new);
        }
        instance.marks -= Marks::FORGOTTEN;
        self.woken.push_back(key);
    }

    fn leave_line(&mut self, key: Key, state: State) {
        self.move_to(key, state);
        self.leave_repair(key, state);
        let now = self.clock.now;
        let instance = self.edit(key);
        instance.marks -= WHILE_DUE;
        (instance.ticket, instance.swept, instance.time) = (0, 0, now);
        if state != State::Succeeded {
            self.end_sweep();
        }
    }

    /// Tells all that depends on an instance's verdict of a new one.
    fn announce(&mut self, key: Key) {
        self.update_range(key);
        self.wake_watchers(key.track, self.tracks[key].period);
        self.review_claim(key);
    }

    /// Leaves a period that has finished to the ranges and the store.
    pub(super) fn let_go(&mut self, key: Key) {
        let track = &mut self.tracks[key.track];
        let Some(attempt) = track.instances.remove_period(key.start).and_then(|instance| instance.attempt) else {
            return;
        };
        let newest = track.recent.as_ref().map(|recent| recent.start);
        if let Some(outputs) = attempt.outputs().filter(|_| attempt.has_succeeded())
            && (newest == Some(key.start) || (!outputs.is_empty() && newest < Some(key.start)))
        {
            track.recent = Some(Box::new(Recent { start: key.start, outputs: outputs.clone() }));
        }
        self.record(Record::Attempt(key, attempt));
    }
}
