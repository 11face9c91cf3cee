//! Someone overrules the engine: pauses a task, expedites an instance, or says that it has succeeded.

use std::sync::Arc;

use super::{
    Attempt, Ending, Engine, Key, Outcome, Pause, Record, Revision, State, Target, TaskId, TooMany, attempt::Stop,
    instance::Marks,
};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Forced {
    pub succeeded: usize,
    /// Running, and told to stop.
    pub stopping: usize,
}

impl Engine {
    /// Returns whether it was not paused before.
    pub fn pause(&mut self, task: TaskId, by: Arc<str>, reason: Arc<str>) -> bool {
        self.pause_of(task).is_none() && self.set_pause(task, Some(Pause { since: self.clock.now, by, reason }))
    }

    /// Returns whether it was paused.
    pub fn resume(&mut self, task: TaskId) -> bool {
        if self.pause_of(task).is_none() {
            return false;
        }
        // Or a policy that paused it would do so again at once.
        let health = &mut self.edit_standing(task.base()).health;
        (health.failing, health.empty, health.unread) = Default::default();
        self.set_pause(task, None)
    }

    /// Returns how many due instances `targets` and their ancestors have.
    pub fn expedite(&mut self, targets: &[Target]) -> Result<usize, TooMany> {
        let mut keys = self.survey(targets)?.unfinished;
        keys.retain(|&key| self.state(key).is_due());
        for &key in &keys {
            self.edit(key).marks |= Marks::EXPEDITED;
            self.promote(key);
            self.enqueue(key);
        }
        Ok(keys.len())
    }

    /// Whether the past attempts of an instance may be in the store alone, so that the next number is not known.
    pub fn needs_recall(&self, key: Key) -> bool {
        match self.tracks.instance(key) {
            Some(instance) => instance.marks.contains(Marks::FORGOTTEN),
            None => self.has_a_past(key),
        }
    }

    /// Makes instances that are no sources succeed. `past` gives the attempts of each that [`Engine::needs_recall`].
    pub fn force_success(&mut self, keys: &[Key], note: Arc<str>, mut past: impl FnMut(Key) -> Vec<Attempt>) -> Forced {
        let mut count = Forced::default();
        // A result now lies below instances that are due.
        self.end_sweep();
        for &key in keys {
            match self.state(key) {
                State::Succeeded | State::Skipped => {}
                State::Running => {
                    self.stop(key, Stop::Forced);
                    let attempt = self.edit(key).attempt.as_mut().expect("it is running");
                    (attempt.note, attempt.lacks, attempt.basis) = (Some(note.clone()), Revision::NONE, None);
                    count.stopping += 1;
                }
                _ => {
                    self.bring_in(key.track, self.period(key));
                    self.recall(key, past(key));
                    self.record_success(key, note.clone());
                    count.succeeded += 1;
                }
            }
        }
        count
    }

    /// As an attempt that never ran, so that the reason is kept with the others.
    fn record_success(&mut self, key: Key, note: Arc<str>) {
        let attempt = Attempt {
            number: self.next_attempt_number(key),
            started: self.clock.now,
            ending: Some(Ending {
                time: self.clock.now,
                outcome: Outcome::Succeeded,
                error: String::new(),
                outputs: [].into(),
            }),
            version: self.version(),
            note: Some(note),
            ..Attempt::stand_in()
        };
        // From now on, that the task has succeeded says nothing of how long it takes.
        self.edit_standing(key.track.task.base());
        let instance = self.edit(key);
        instance.earlier_success = None;
        if let Some(previous) = instance.attempt.replace(Box::new(attempt)) {
            self.record(Record::Attempt(key, previous));
        }
        self.finish(key, State::Succeeded);
    }

    fn set_pause(&mut self, task: TaskId, pause: Option<Pause>) -> bool {
        self.tracks[task.base()].nature.is_paused = pause.is_some();
        self.tracks[task.base()].share_definition();
        self.edit_standing(task.base()).pause = pause;
        for track in self.tracks.of(task).collect::<Vec<_>>() {
            for key in
                self.tracks[track].instances.iter().map(|instance| Key::new(track, instance.period)).collect::<Vec<_>>()
            {
                let instance = &mut self.tracks[key];
                if instance.is_parked_or_ready() {
                    instance.time = instance.time.max(self.clock.now);
                    self.wait_afresh(key);
                }
                self.keep_an_eye_on(key);
            }
            self.notice_all(track, self.tracks[track].whole());
        }
        true
    }
}
