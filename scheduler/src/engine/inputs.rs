//! What an attempt is told of its parents.

use std::cmp::Ordering;

use watchpot_model::Period;

use super::{AttemptId, Engine, Key, Outputs, State, TaskId};

static NONE: Outputs = Outputs::new();

/// One instance of a parent.
pub struct Input<'a> {
    pub task: TaskId,
    pub period: Period,
    pub state: State,
    /// `None` if they are only in the store.
    pub outputs: Option<&'a Outputs>,
}

impl Engine {
    /// `None` unless the attempt is running.
    pub fn inputs(&self, AttemptId { key, number }: AttemptId) -> Option<impl Iterator<Item = Input<'_>>> {
        let instance = self.tracks.instance(key)?;
        instance.running_attempt().filter(|attempt| attempt.number == number)?;
        Some(self.edges(key.task).iter().flat_map(move |edge| {
            let parent = self.id(edge.parent());
            let periods = self.tracks[parent].periods(self.needed(key.task, instance.period, edge));
            periods.map(move |period| self.input(Key::new(parent, period), period))
        }))
    }

    fn input(&self, key: Key, period: Period) -> Input<'_> {
        let track = &self.tracks[key.task];
        let state = track.state(key.start);
        let outputs = match (track.instance(key.start), &track.recent) {
            (Some(instance), _) => match instance.attempt.as_ref().map(|attempt| &attempt.ending) {
                Some(Some(ending)) => Some(&ending.outputs),
                // It has started again since the child did.
                Some(None) => None,
                None => Some(&NONE),
            },
            (None, Some(recent)) if state == State::Succeeded => match key.start.cmp(&recent.start) {
                Ordering::Less => None,
                Ordering::Equal => Some(&recent.outputs),
                Ordering::Greater => Some(&NONE),
            },
            (None, _) => Some(&NONE),
        };
        Input { task: key.task, period, state, outputs }
    }
}
