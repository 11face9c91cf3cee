//! A scenario has tracks of its own for the tasks that it overrides and their descendants, and shares the rest.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use watchpot_model::{Period, limits};

use super::{
    Engine, Key, Overrides, Record, ScenarioId, State, TOUCH, Target, TaskId, TrackId,
    attempt::Stop,
    instance::Marks,
    track::{Role, Track},
};

pub struct Scenario {
    pub name: Arc<str>,
    pub(super) overridden: BTreeSet<TaskId>,
    /// Those that it has a track for, whatever its role. Empty for `base`.
    pub(super) tasks: BTreeSet<TaskId>,
}

/// The tasks that some overrides affect.
pub type Roles = BTreeMap<TaskId, Role>;

#[derive(Debug, thiserror::Error)]
pub enum CantCreate {
    #[error("a scenario named `{0}` exists already")]
    Exists(Arc<str>),
    #[error("a namespace holds up to {} scenarios", limits::SCENARIOS)]
    TooMany,
}

impl Scenario {
    pub(super) fn new(name: Arc<str>) -> Scenario {
        Scenario { name, overridden: BTreeSet::new(), tasks: BTreeSet::new() }
    }
}

impl Engine {
    pub fn create_scenario(&mut self, name: Arc<str>) -> Result<ScenarioId, CantCreate> {
        if self.find_scenario(&name).is_some() {
            return Err(CantCreate::Exists(name));
        } else if self.scenarios.len() > limits::SCENARIOS {
            return Err(CantCreate::TooMany);
        }
        self.counters.last_scenario.0 += 1;
        self.pending.counters = true;
        let id = self.counters.last_scenario;
        self.record(Record::Scenario(id, Some(name.clone())));
        self.add_scenario(id, name);
        Ok(id)
    }

    /// `scenario` is not `base`.
    pub fn delete_scenario(&mut self, scenario: ScenarioId) {
        let Scenario { name, tasks, .. } = self.scenarios.remove(&scenario).expect("the scenario exists");
        self.scenario_ids.remove(&name);
        self.record(Record::Scenario(scenario, None));
        for task in tasks {
            self.drop_track(TrackId { task, scenario });
        }
        self.forget_obstacles();
        self.pending.moved.scenarios.push(scenario);
    }

    pub fn find_scenario(&self, name: &str) -> Option<ScenarioId> {
        self.scenario_ids.get(name).copied()
    }

    pub fn scenario_name(&self, scenario: ScenarioId) -> Option<&Arc<str>> {
        self.scenarios.get(&scenario).map(|scenario| &scenario.name)
    }

    /// From `base`, or from `first`, to the newest.
    pub fn scenarios(&self, first: ScenarioId) -> impl Iterator<Item = (ScenarioId, &Arc<str>)> {
        self.scenarios.range(first..).map(|(&id, scenario)| (id, &scenario.name))
    }

    /// The track that stands for a task in a scenario: its own there, or else that of `base`.
    pub fn resolve(&self, task: TaskId, scenario: ScenarioId) -> TrackId {
        self.tracks.resolve(task, scenario)
    }

    /// The task without `scenarios: true` that keeps a track from running: its own, or an ancestor.
    pub fn barred_by(&self, track: TrackId) -> Option<TaskId> {
        match self.tracks[track].role {
            Role::Barred(task) => Some(task),
            Role::Own | Role::Shared => None,
        }
    }

    /// The tracks of a scenario that it does not share with `base`.
    pub fn affected(&self, scenario: ScenarioId) -> impl Iterator<Item = TrackId> {
        let tracks = self.scenarios[&scenario].tasks.iter().map(move |&task| TrackId { task, scenario });
        tracks.filter(|&track| self.tracks[track].role != Role::Shared)
    }

    pub fn overrides(&self, scenario: ScenarioId) -> impl Iterator<Item = (TaskId, &Overrides)> {
        let tasks = self.scenarios[&scenario].overridden.iter();
        tasks.map(move |&task| (task, &self.tracks[TrackId { task, scenario }].overrides))
    }

    pub fn is_overridden(&self, track: TrackId) -> bool {
        !self.tracks[track].overrides.is_empty()
    }

    pub(super) fn is_own(&self, track: TrackId) -> bool {
        self.tracks.get(track).is_some_and(|track| track.role == Role::Own)
    }

    pub(super) fn add_scenario(&mut self, id: ScenarioId, name: Arc<str>) {
        self.scenario_ids.insert(name.clone(), id);
        self.scenarios.insert(id, Scenario::new(name));
    }

    /// A track, made if the scenario has none for the task yet.
    pub(super) fn own_track(&mut self, track: TrackId) -> &mut Track {
        let scenario = self.scenarios.get_mut(&track.scenario).expect("the scenario exists");
        self.scenario_tracks += usize::from(!track.is_base() && scenario.tasks.insert(track.task));
        self.tracks.get_or_new(track)
    }

    pub(super) fn roles(&self, overridden: &BTreeSet<TaskId>) -> Roles {
        let children =
            |task: TaskId| self.graph().children(self.tracks[task.base()].position).map(|child| self.id(child));
        let mut roles = Roles::new();
        let mut stack: Vec<(TaskId, Role)> = overridden.iter().map(|&task| (task, Role::Own)).collect();
        while let Some((task, inherited)) = stack.pop() {
            let definition = self.task(task.base());
            let role = if definition.scenarios || definition.is_source() { inherited } else { Role::Barred(task) };
            // A task is gone through again only if it turns out to be barred.
            if roles.get(&task).is_none_or(|&known| known == Role::Own && role != Role::Own) {
                roles.insert(task, role);
                stack.extend(children(task).map(|child| (child, role)));
            }
        }
        roles
    }

    /// Gives the tracks of a scenario their roles. Returns the instances that now have no current result: they are
    /// new, or have read another track than they would now.
    pub(super) fn reshape(&mut self, scenario: ScenarioId, roles: Roles) -> Vec<Target> {
        let tasks: BTreeSet<TaskId> = roles.keys().chain(&self.scenarios[&scenario].tasks).copied().collect();
        let mut switched = Vec::new();
        for track in tasks.into_iter().map(|task| TrackId { task, scenario }) {
            let role = roles.get(&track.task).copied().unwrap_or(Role::Shared);
            let former = std::mem::replace(&mut self.own_track(track).role, role);
            if former != role {
                self.pending.moved.tasks.push(track.task);
            }
            if (former == Role::Own) != (role == Role::Own) {
                switched.push(track);
                if role == Role::Own { self.take_over(track) } else { self.retire(track) }
            }
        }
        let mut affected: BTreeMap<TrackId, bool> = switched.iter().map(|&track| (track, false)).collect();
        for parent in switched.iter().map(|&track| &self.tracks[track]) {
            for child in self.graph().children(parent.position) {
                *affected.entry(TrackId { task: self.id(child), scenario }).or_default() |= parent.is_scheduled();
            }
        }
        affected.retain(|&track, _| self.is_own(track) && !self.is_source(track));
        affected.keys().for_each(|&track| self.read_anew(track));

        self.end_sweep();
        self.forget_obstacles();
        self.rewarm_scenario(scenario);
        let mut outdated = Vec::new();
        for (id, has_read_periods) in affected {
            let track = &self.tracks[id];
            let periods: Vec<Period> = match track.is_scheduled() {
                true => track.reached_in(Period::ALL_TIME).take_while(|_| has_read_periods).collect(),
                false => vec![Period::UNSCHEDULED],
            };
            for &period in periods.iter().filter(|_| has_read_periods) {
                // Periods mark their readers when they change, and these are about to lose sight of theirs.
                let key = self.bring_in(id, period);
                self.edit(key).marks |= Marks::MUST_RUN;
            }
            outdated.extend(periods.into_iter().map(|span| Target { track: id, span }));
        }
        outdated
    }

    /// Drops the overrides that the definitions no longer have a place for.
    pub(super) fn prune_overrides(&mut self) {
        let overridden = self
            .scenarios
            .iter()
            .flat_map(|(&scenario, own)| own.overridden.iter().map(move |&task| TrackId { task, scenario }));
        for track in overridden.collect::<Vec<_>>() {
            let (task, own) = (self.task(track), &self.tracks[track]);
            let keeps = |key: &str| if key == TOUCH { task.is_source() } else { task.params.contains_key(key) };
            let overrides = own.overrides.fitted(own.whole(), keeps);
            if overrides != own.overrides {
                self.set_overrides(track, overrides);
            }
        }
    }

    /// Removes a track. A running attempt keeps its slot and its place in a pool until its runner has stopped it.
    pub(super) fn drop_track(&mut self, id: TrackId) {
        let track = &self.tracks[id];
        let periods: Vec<Period> = track.instances.iter().map(|instance| instance.period).collect();
        self.pending.ranges.extend(track.finished.all().iter().map(|range| Key::new(id, range.span)));
        self.pending.standings.extend(track.standing.is_some().then_some(id));
        if !track.overrides.is_empty() {
            self.record(Record::Overrides(id, None));
        }
        for period in periods {
            let key = Key::new(id, period);
            self.stop(key, Stop::Cancelled);
            self.edit(key);
            self.move_to(key, State::Idle);
            self.leave_repair(key, State::Idle);
            // Parents that it was reading are free to run.
            self.wake_watchers(id, period);
        }
        if let Some(scenario) = self.scenarios.get_mut(&id.scenario) {
            scenario.tasks.remove(&id.task);
            scenario.overridden.remove(&id.task);
        }
        self.scenario_tracks -= usize::from(!id.is_base());
        self.tracks.remove(id);
    }

    /// A source starts out as it is in `base`.
    fn take_over(&mut self, track: TrackId) {
        if !self.is_source(track) {
            return;
        }
        let arrived = self.tracks[track.task.base()].finished.all().iter().filter(|range| range.state.is_done());
        for range in arrived.copied().collect::<Vec<_>>() {
            self.set_finished(track, range.span, range.state);
        }
        if !self.tracks[track].is_scheduled() {
            self.finish_source(track, Period::UNSCHEDULED, State::Succeeded);
        }
    }

    /// Nothing will tell this track of changes any more, so none of its results can be trusted again.
    fn retire(&mut self, track: TrackId) {
        for period in self.tracks[track].instances.iter().map(|instance| instance.period).collect::<Vec<_>>() {
            let key = Key::new(track, period);
            self.stop(key, Stop::Cancelled);
            self.make_idle(key);
            self.tracks[key].marks |= Marks::MUST_RUN;
        }
        self.set_finished(track, Period::ALL_TIME, State::Idle);
    }

    /// The parents of a track are now other tracks.
    fn read_anew(&mut self, track: TrackId) {
        for period in self.tracks[track].due_in(self.tracks[track].whole()).collect::<Vec<_>>() {
            let key = Key::new(track, period);
            let is_wanted = self.will_run(key);
            // What a running attempt is reading may now be overwritten under it.
            self.stop(key, Stop::Cancelled);
            if is_wanted {
                self.keep_due(key);
                // What its new parents had before now never held in this scenario.
                (self.tracks[key].verdict, self.tracks[key].lacks) = (State::Idle, self.revision());
                self.tracks[key].marks -= Marks::FIRED;
                self.update_range(key);
            } else {
                self.make_idle(key);
            }
        }
    }
}
