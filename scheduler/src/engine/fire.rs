//! Slots make periods due.

use watchpot_model::{CatchUp, Period};

use super::{Engine, Record, TaskId, Timeline, Timer};

impl Engine {
    pub(super) fn await_slot(&mut self, task: TaskId) {
        if let Some(Timeline { calendar, covered }) = self.tracks[task].timeline().filter(|_| !self.settings.once) {
            self.timers.insert((calendar.slot(calendar.starting(*covered)), Timer::Slot(task)));
        }
    }

    /// Makes due each period of `task` whose slot has come: several, after downtime. Returns whether there was any.
    pub(super) fn fire(&mut self, task: TaskId) -> bool {
        let track = &mut self.tracks[task];
        let (timeline, lifetime) = track.timeline.as_mut().zip(track.lifetime).expect("it has a schedule");
        let due_through = timeline.calendar.due_through(self.clock.now);
        let due = Period { start: timeline.covered, end: due_through }.intersection(lifetime);
        timeline.covered = due_through;

        let timeline = timeline.clone();
        let start = match self.task(task).catch_up {
            CatchUp::Latest if !due.is_empty() => timeline.calendar.ending(due.end).start,
            _ => due.start,
        };
        if start > due.start {
            self.skip(task, Period { end: start, ..due });
        }
        timeline.calendar.periods(Period { start, ..due }).for_each(|period| self.make_due(task, period));
        self.record(Record::Timeline(task, Some(timeline)));
        self.await_slot(task);
        !due.is_empty()
    }
}
