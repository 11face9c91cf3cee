//! Slots make periods due.

use std::time::Duration;

use watchpot_model::{CatchUp, Period, limits};

use super::{Engine, Record, TaskId, Timeline, Timer};

/// A long catch-up is made due as it is worked off. Even if it isn't, this outruns the fastest schedule.
const LEAST_PER_FIRING: usize = 2;
const CATCH_UP_PAUSE: Duration = Duration::from_secs(1);

impl Engine {
    pub(super) fn await_slot(&mut self, task: TaskId) {
        if let Some(Timeline { calendar, covered }) = self.tracks[task].timeline().filter(|_| !self.settings.once) {
            self.timers.insert((calendar.slot(calendar.starting(*covered)), Timer::Slot(task)));
        }
    }

    /// Makes due the periods of `task` whose slots have come: several, after downtime. Returns whether there was any.
    pub(super) fn fire(&mut self, task: TaskId) -> bool {
        let track = &self.tracks[task];
        let (Timeline { calendar, covered }, lifetime) =
            track.timeline.clone().zip(track.lifetime).expect("it has a schedule");
        let room = limits::CATCH_UP.saturating_sub(track.instances.len()).max(LEAST_PER_FIRING);
        let due_through = calendar.due_through(self.clock.now);
        let mut due = Period { start: covered, end: due_through }.intersection(lifetime);
        if self.task(task).catch_up == CatchUp::Latest && !due.is_empty() {
            let newest = calendar.ending(due.end);
            if newest.start > due.start {
                self.skip(task, Period { end: newest.start, ..due });
            }
            due = newest;
        }

        let postponed = {
            let mut periods = calendar.periods(due);
            periods.by_ref().take(room).for_each(|period| self.make_due(task, period));
            periods.next()
        };
        let timeline = Some(Timeline { calendar, covered: postponed.map_or(due_through, |next| next.start) });
        self.record(Record::Timeline(task, timeline.clone()));
        self.tracks[task].timeline = timeline;
        match postponed {
            Some(_) => _ = self.timers.insert((self.clock.now + CATCH_UP_PAUSE, Timer::Slot(task))),
            None => self.await_slot(task),
        }
        !due.is_empty()
    }
}
