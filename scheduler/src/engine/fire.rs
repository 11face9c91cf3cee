//! Slots make periods due.

use std::sync::Arc;

use foldhash::HashMap;
use watchpot_model::{CatchUp, Period, Time};

use super::{Engine, Record, TaskId, Timeline, Timer};

/// What has come due on a timeline: more than one period after downtime.
struct Firing {
    periods: Vec<Period>,
    covered: Time,
    next_slot: Time,
}

impl Firing {
    fn new(&Timeline { ref calendar, mut covered }: &Timeline, now: Time) -> Firing {
        let mut periods = Vec::new();
        loop {
            let period = calendar.starting(covered);
            let next_slot = calendar.slot(period);
            if next_slot > now {
                return Firing { periods, covered, next_slot };
            }
            periods.push(period);
            covered = period.end;
        }
    }
}

impl Engine {
    pub(super) fn await_slot(&mut self, task: TaskId) {
        if let Some(Timeline { calendar, covered }) = self.tracks[task].timeline().filter(|_| !self.settings.once) {
            self.timers.insert((calendar.slot(calendar.starting(*covered)), Timer::Slot(task)));
        }
    }

    /// Makes due each period of these tasks whose slot has come.
    pub(super) fn fire(&mut self, mut tasks: Vec<TaskId>) {
        // Thousands of tasks fire together on one schedule, which is worked out once.
        let mut firings = HashMap::default();
        tasks.retain(|&task| {
            let track = &mut self.tracks[task];
            let (Some(timeline), Some(lifetime), Some(timing)) =
                (&mut track.timeline, track.lifetime, self.version.graph.timing(track.position))
            else {
                unreachable!("only scheduled tasks await a slot")
            };
            let firing = (firings.entry((Arc::as_ptr(&timing.schedule), timeline.covered)))
                .or_insert_with(|| Firing::new(timeline, self.clock.now));
            timeline.covered = firing.covered;
            let record = Record::Timeline(task, Some(timeline.clone()));
            self.record(record);
            self.timers.insert((firing.next_slot, Timer::Slot(task)));

            let periods: Vec<Period> =
                firing.periods.iter().copied().filter(|period| period.overlaps(lifetime)).collect();
            match periods[..] {
                [oldest, .., newest] if self.task(task).catch_up == CatchUp::Latest => {
                    self.skip(task, Period { start: oldest.start, end: newest.start });
                    self.make_due(task, newest);
                }
                _ => periods.iter().for_each(|&period| self.make_due(task, period)),
            }
            !periods.is_empty()
        });
        self.invalidate_below(tasks);
    }
}
