//! Switches to a new version of the definitions.

use watchpot_model::{Period, Time};

use super::{Engine, Key, Plan, Record, TaskId, Version, instance::Stop};

impl Engine {
    /// Carries out a plan that was made in this turn, since the last event.
    pub fn apply(&mut self, plan: Plan) {
        let adopt = plan.adopt;
        if plan.changes_definitions() {
            self.switch(plan);
        }
        if adopt {
            self.adopt_history();
        }
    }

    fn switch(&mut self, Plan { graph, ids, next_id, timelines, dropped, outdated, .. }: Plan) {
        for task in dropped {
            self.drop_task(task);
        }
        for (&task, timeline) in ids.iter().zip(timelines).filter(|(_, timeline)| timeline.is_some()) {
            self.record(Record::Timeline(task, timeline.clone()));
            self.tracks.get_or_new(task).timeline = timeline;
        }
        self.version = Version { number: self.version.number + 1, graph, ids: ids.into(), next_id };
        self.record(Record::Version(self.version.clone()));
        self.adopt_definitions();
        self.reindex();

        for &task in &outdated {
            self.withdraw_other_kind(task);
        }
        self.outdate(outdated);
        for &task in self.version.ids.clone().iter() {
            // A source with no schedule is present from the start.
            if self.task(task).is_source() && self.is_idle_and_unscheduled(task) {
                self.make_due(task, Period::UNSCHEDULED);
            }
        }
    }

    /// A running attempt keeps its slot and its place in a pool until its runner has stopped it.
    fn drop_task(&mut self, task: TaskId) {
        let track = &self.tracks[task];
        let instances: Vec<Key> = track.instances.values().map(|instance| Key::new(task, instance.period)).collect();
        self.pending.ranges.extend(track.finished.all().iter().map(|range| Key::new(task, range.span)));
        if track.timeline.is_some() {
            self.record(Record::Timeline(task, None));
        }
        for key in instances {
            self.stop(key, Stop::Cancelled);
            self.edit(key);
        }
        self.tracks.remove(task);
    }

    /// A task that gains a schedule has no use for its one instance, nor one that loses it for its due periods.
    fn withdraw_other_kind(&mut self, task: TaskId) {
        let track = &self.tracks[task];
        let other_kind = if track.is_scheduled() { Period::UNSCHEDULED } else { Period::ALL_TIME };
        for key in track.due_in(other_kind).map(|period| Key::new(task, period)).collect::<Vec<_>>() {
            self.make_idle(key);
        }
    }

    /// Records every period that has had its slot, and is missing, as skipped.
    fn adopt_history(&mut self) {
        for &task in self.version.ids.clone().iter() {
            let track = &self.tracks[task];
            let Some(timeline) = track.timeline() else { continue };
            for span in track.missing(Period { start: Time::EARLIEST, end: timeline.covered }) {
                self.skip(task, span);
            }
        }
    }
}
