//! What an attempt is told of its parents.

use std::cmp::Ordering;

use watchpot_model::Period;

use super::{Attempt, AttemptId, Engine, Key, Outputs, Revision, State, TrackId, instance::Marks};

static NONE: Outputs = Outputs::new();

/// One instance of a parent.
pub struct Input<'a> {
    pub track: TrackId,
    pub period: Period,
    pub state: State,
    /// `None` if they are only in the store.
    pub outputs: Option<&'a Outputs>,
}

impl Engine {
    /// `None` unless the attempt is running.
    pub fn inputs(&self, AttemptId { key, number }: AttemptId) -> Option<impl Iterator<Item = Input<'_>>> {
        let instance = self.tracks.instance(key)?;
        let attempt = instance.running_attempt().filter(|attempt| attempt.number == number)?;
        let included = Revision(attempt.lacks.0.saturating_sub(1));
        Some(self.edges(key.track).iter().flat_map(move |edge| {
            let needed = self.needed(key.track, instance.period, edge, included);
            let periods = self.tracks[needed.track].periods(needed.span);
            periods.map(move |period| self.input(Key::new(needed.track, period), period))
        }))
    }

    pub(super) fn input(&self, key: Key, period: Period) -> Input<'_> {
        let track = &self.tracks[key.track];
        let instance = track.instances.get(key.start);
        // One that is due again is read as it last finished.
        let verdict = instance.map(|instance| instance.verdict).filter(|&verdict| verdict != State::Idle);
        let state = verdict.unwrap_or_else(|| track.state(key.start));
        let outputs = match (instance, &track.recent) {
            (Some(instance), _) if instance.marks.contains(Marks::FORGOTTEN) => None,
            (Some(instance), _) => instance.decisive_attempt().map_or(Some(&NONE), Attempt::outputs),
            (None, Some(recent)) if state == State::Succeeded => match key.start.cmp(&recent.start) {
                Ordering::Less => None,
                Ordering::Equal => Some(&recent.outputs),
                Ordering::Greater => Some(&NONE),
            },
            (None, _) => Some(&NONE),
        };
        Input { track: key.track, period, state, outputs }
    }
}
