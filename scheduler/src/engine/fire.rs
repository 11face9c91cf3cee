//! Slots make periods due.

use std::time::Duration;

use watchpot_model::{CatchUp, Period, limits};

use super::{Engine, Key, Record, State, Target, TaskId, Timeline, Timer, instance::Marks, wave::Cause};

/// A long catch-up is made due as it is worked off. Even if it isn't, this outruns the fastest schedule.
const LEAST_PER_FIRING: usize = 2;
const CATCH_UP_PAUSE: Duration = Duration::from_secs(1);

impl Engine {
    pub(super) fn await_slot(&mut self, task: TaskId) {
        if let Some(Timeline { calendar, covered }) =
            self.tracks[task.base()].timeline().filter(|_| !self.settings.once)
        {
            self.timers.insert((calendar.slot(calendar.starting(*covered)), Timer::Slot(task)));
        }
    }

    /// Makes due the periods of `task` whose slots have come: several, after downtime.
    pub(super) fn fire(&mut self, task: TaskId) {
        let (id, track) = (task.base(), &self.tracks[task.base()]);
        let (Timeline { calendar, covered }, lifetime) =
            track.timeline.clone().zip(track.lifetime).expect("it has a schedule");
        let room = limits::CATCH_UP.saturating_sub(track.instances.period_count()).max(LEAST_PER_FIRING);
        let due_through = calendar.due_through(self.clock.now);
        let mut due = Period { start: covered, end: due_through }.intersection(lifetime);
        if self.task(id).catch_up == CatchUp::Latest && !due.is_empty() {
            let newest = calendar.ending(due.end);
            for span in track.missing(Period { end: newest.start, ..due }).collect::<Vec<_>>() {
                self.skip(id, span);
            }
            due = newest;
        }

        // To a child with no schedule, a new period is a change.
        let children = self.tracks.of(task).flat_map(|track| self.children(track, 0)).map(|(_, child)| child);
        let unscheduled = children.filter(|&child| !due.is_empty() && !self.tracks[child].is_scheduled());
        let readers: Vec<Target> = unscheduled.map(Target::unscheduled).collect();
        if !readers.is_empty() {
            self.next_revision();
            self.tracks
                .of(task)
                .collect::<Vec<_>>()
                .into_iter()
                .for_each(|track| self.clear_obstacles(track, Period::ALL_TIME));
        }

        let postponed = {
            let mut periods = calendar.periods(due);
            periods.by_ref().take(room).for_each(|period| self.fire_period(task, period));
            periods.next()
        };
        self.set_timeline(task, Timeline { calendar, covered: postponed.map_or(due_through, |next| next.start) });
        match postponed {
            Some(_) => _ = self.timers.insert((self.clock.now + CATCH_UP_PAUSE, Timer::Slot(task))),
            None => self.await_slot(task),
        }
        self.suspect(task);
        self.invalidate(&readers, Cause::Slot);
        if !readers.is_empty() {
            self.offer_to_scenarios(task);
        }
    }

    /// Stale children in a scenario would ask for its newest period. Made due here, it is known for a later change.
    fn offer_to_scenarios(&mut self, task: TaskId) {
        for track in self.tracks.of(task).skip(1).collect::<Vec<_>>() {
            let Target { span, .. } = self.target(track, None, self.clock.now);
            let mut children = self.children(track, 0).map(|(_, child)| Key::unscheduled(child));
            let is_asked_for = children.any(|child| self.will_run(child)) && !self.is_manual(track);
            drop(children);
            if is_asked_for && self.state(Key::new(track, span)) == State::Idle {
                self.make_due(track, span, Marks::FIRED);
            }
        }
    }

    pub(super) fn set_timeline(&mut self, task: TaskId, timeline: Timeline) {
        self.record(Record::Timeline(task, Some(timeline.clone())));
        self.pending.moved.tasks.push(task);
        let base = self.tracks.get_or_new(task.base());
        base.timeline = Some(timeline);
        base.share_definition();
    }

    fn fire_period(&mut self, task: TaskId, period: Period) {
        let key = Key::new(task.base(), period);
        // A source may be touched before its slot.
        if self.tracks[key.track].finished.pieces(period).any(|piece| piece.state != State::Succeeded) {
            self.make_due(key.track, period, Marks::FIRED | Marks::SLOTTED);
            self.tracks[key].time = self.clock.now;
            self.keep_an_eye_on(key);
            if self.audience_count() > 0 {
                self.inherit_claims(key);
            }
        }
        // Nothing fires in a scenario, but what waits there for this period can now ask for it.
        for track in self.tracks.of(task).skip(1).collect::<Vec<_>>() {
            self.wake_watchers(track, period);
            self.notice(Key::new(track, period));
        }
    }
}
