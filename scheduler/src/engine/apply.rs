//! Switches to a new version of the definitions.

use watchpot_model::{Period, Time};

use super::{Engine, Key, Plan, Record, ScenarioId, State, Target, TaskId, TrackId, Version};

impl Engine {
    /// Carries out a plan that was made in this turn, since the last event.
    pub fn apply(&mut self, plan: Plan) {
        let adopt = plan.adopt;
        if plan.changes_definitions() {
            self.remember_version(&plan);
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
        for (&task, timeline) in ids.iter().zip(timelines) {
            timeline.into_iter().for_each(|timeline| self.set_timeline(task, timeline));
        }
        self.version = Version { number: self.version.number + 1, graph, ids: ids.into(), next_id };
        self.record(Record::Version(self.version.clone()));
        self.adopt_definitions();
        self.reindex();
        self.prune_overrides();
        self.forget_removed_groups();
        self.pending.moved.everything = true;

        let changed: Vec<TrackId> = outdated.into_iter().flat_map(|task| self.tracks.of(task)).collect();
        changed.iter().for_each(|&track| self.withdraw_other_kind(track));
        let unscheduled = changed.into_iter().filter(|&track| !self.tracks[track].is_scheduled());
        let mut outdated: Vec<Target> = unscheduled.map(Target::unscheduled).collect();
        for scenario in self.scenarios.keys().copied().skip(1).collect::<Vec<ScenarioId>>() {
            outdated.extend(self.reshape(scenario, self.roles(&self.scenarios[&scenario].overridden)));
        }
        self.outdate(&outdated);
        let sources = self.version.ids.iter().filter(|task| self.is_source(task.base()));
        for track in sources.flat_map(|&task| self.tracks.of(task)).collect::<Vec<_>>() {
            if self.is_own(track)
                && !self.tracks[track].is_scheduled()
                && self.state(Key::unscheduled(track)) == State::Idle
            {
                // A source with no schedule is present from the start.
                self.finish_source(track, Period::UNSCHEDULED, State::Succeeded);
            }
        }
    }

    fn drop_task(&mut self, task: TaskId) {
        if self.tracks[task.base()].timeline.is_some() {
            self.record(Record::Timeline(task, None));
        }
        self.tracks.of(task).collect::<Vec<_>>().into_iter().rev().for_each(|track| self.drop_track(track));
    }

    /// A task that gains a schedule has no use for its one instance, nor one that loses it for its due periods.
    fn withdraw_other_kind(&mut self, id: TrackId) {
        let track = &self.tracks[id];
        let only = track
            .instances
            .get(Period::UNSCHEDULED.start)
            .filter(|only| track.is_scheduled() && only.state != State::Idle);
        let periods = track.due_in(Period::ALL_TIME).filter(|_| !track.is_scheduled());
        for period in only.map(|only| only.period).into_iter().chain(periods).collect::<Vec<_>>() {
            self.make_idle(Key::new(id, period));
        }
    }

    /// Records every period that has had its slot, and is missing, as skipped.
    fn adopt_history(&mut self) {
        for &task in self.version.ids.clone().iter() {
            let track = &self.tracks[task.base()];
            let Some(timeline) = track.timeline() else { continue };
            for span in track.missing(Period { start: Time::EARLIEST, end: timeline.covered }).collect::<Vec<_>>() {
                self.skip(task.base(), span);
            }
        }
    }
}
