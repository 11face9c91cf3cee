//! Turns a `Selection` into the engine's targets.

use tonic::Status;
use watchpot_model::{BASE_SCENARIO, Moment, Period, Time, did_you_mean};
use watchpot_proto::{
    time,
    v1::{self, ErrorReason},
};

use super::refusal::Refusal;
use crate::engine::{Engine, Key, Revision, ScenarioId, State, Target, TaskId, TrackId};

pub struct Selection {
    /// None means every task.
    patterns: Vec<String>,
    scenario: String,
    moment: Option<Moment>,
    as_of: Option<Time>,
    unfinished: bool,
    is_strict: bool,
    is_unshared: bool,
}

impl Selection {
    /// Refuses a selection that names no task: running or cancelling everything must be asked for with `*`.
    pub fn new(selection: Option<v1::Selection>) -> Result<Selection, Status> {
        let empty = || ErrorReason::BadRequest.status("`selection.tasks` is empty; name tasks, or `*` for all");
        Selection::or_everything(selection.filter(|selection| !selection.tasks.is_empty()).ok_or_else(empty)?)
    }

    pub fn or_everything(selection: v1::Selection) -> Result<Selection, Status> {
        let v1::Selection { tasks: patterns, period, scenario, as_of, unfinished } = selection;
        let moment = (!period.is_empty()).then(|| period.parse()).transpose();
        let moment = moment.map_err(|why: String| ErrorReason::BadRequest.status(why))?;
        Ok(Selection {
            patterns,
            scenario,
            moment,
            as_of: as_of.map(time),
            unfinished,
            is_strict: false,
            is_unshared: false,
        })
    }

    /// Refuses a task that can't run in the scenario even where a glob matched it, which otherwise leaves it out.
    pub fn strict(self) -> Selection {
        Selection { is_strict: true, ..self }
    }

    /// Leaves out what the scenario shares with `base`.
    pub fn unshared(self) -> Selection {
        Selection { is_unshared: true, ..self }
    }

    /// Fixes what "latest" means, unless the client has.
    pub fn pin(&mut self, now: Time) -> Time {
        *self.as_of.get_or_insert(now)
    }

    pub fn names_a_period(&self) -> bool {
        self.moment.is_some()
    }

    pub fn scenario(&self, engine: &Engine) -> Result<ScenarioId, Status> {
        find_scenario(engine, &self.scenario)
    }

    /// The tasks that pass `check`. One that fails is an error if it was named, or if a glob has matched no other.
    pub fn tasks(&self, engine: &Engine, check: impl Fn(TaskId) -> Result<(), Refusal>) -> Result<Vec<TaskId>, Status> {
        let graph = engine.graph();
        let positions = match &self.patterns[..] {
            [] => (0..graph.len()).collect(),
            patterns => graph.select(patterns).map_err(|error| ErrorReason::NoSuchTask.status(error))?,
        };
        let named = self.patterns.iter().filter_map(|name| graph.position(name));
        named
            .map(|position| engine.id(position))
            .try_for_each(|task| check(task).map_err(|refusal| refusal.status(engine, task)))?;
        let first = positions.first().map(|&position| engine.id(position));
        let tasks: Vec<TaskId> =
            positions.into_iter().map(|position| engine.id(position)).filter(|&task| check(task).is_ok()).collect();
        match first.filter(|_| tasks.is_empty() && !self.patterns.is_empty()) {
            Some(first) => check(first).map(|()| tasks).map_err(|refusal| refusal.status(engine, first)),
            None => Ok(tasks),
        }
    }

    /// The track that stands for a task in the scenario, which must be able to run.
    pub fn track(&self, engine: &Engine, task: TaskId) -> Result<TrackId, Status> {
        runnable(engine, task, self.scenario(engine)?).map_err(|refusal| refusal.status(engine, task))
    }

    pub fn targets_of(&self, engine: &Engine, track: TrackId) -> impl Iterator<Item = Target> {
        let named = self.named(engine, track);
        let unfinished = self.unfinished.then(|| engine.unfinished(track, named.span).map(|(target, _)| target));
        unfinished.into_iter().flatten().chain((!self.unfinished).then_some(named))
    }

    pub fn targets(&self, engine: &Engine) -> Result<Vec<Target>, Status> {
        Ok(self.tracks(engine)?.into_iter().flat_map(|track| self.targets_of(engine, track)).collect())
    }

    /// The instances from a task's position and the start of a period on.
    pub fn instances_from(&self, engine: &Engine, from: (usize, Time)) -> Result<impl Iterator<Item = Key>, Status> {
        Ok(self.instances_of(engine, self.tracks(engine)?, from))
    }

    pub fn instances_of(
        &self,
        engine: &Engine,
        tracks: Vec<TrackId>,
        (first, start): (usize, Time),
    ) -> impl Iterator<Item = Key> {
        let tracks = tracks.into_iter().filter(move |&track| engine.position(track) >= first);
        let rest = tracks.flat_map(|track| self.targets_of(engine, track)).map(move |Target { track, span }| {
            let start = if engine.position(track) == first { start.max(span.start) } else { span.start };
            Target { track, span: Period { start, ..span } }
        });
        rest.filter(|target| !target.span.is_empty()).flat_map(|target| engine.instances(target))
    }

    /// The states of the unfinished instances that these tasks have in periods which are not named.
    pub fn others(&self, engine: &Engine) -> Result<impl Iterator<Item = State>, Status> {
        Ok(self.tracks(engine)?.into_iter().flat_map(move |track| {
            let named = self.named(engine, track);
            let all = engine.unfinished(track, Period::ALL_TIME);
            all.filter(move |(other, _)| !other.span.overlaps(named.span)).map(|(_, state)| state)
        }))
    }

    /// The targets whose slots have passed, and those whose slots have not.
    pub fn split_at_slot(&self, engine: &Engine) -> Result<(Vec<Target>, Vec<Target>), Status> {
        let (mut past, mut future) = (self.targets(engine)?, Vec::new());
        past.retain_mut(|target| {
            let rest;
            (*target, rest) = engine.split_at_slot(*target, self.as_of(engine));
            future.extend((!rest.is_empty()).then_some(Target { span: rest, ..*target }));
            !target.span.is_empty()
        });
        Ok((past, future))
    }

    pub fn only_instance(&self, engine: &Engine) -> Result<Key, Status> {
        let mut instances = self.instances_from(engine, (0, Key::FIRST.start))?;
        match (instances.next(), instances.next()) {
            (Some(only), None) => Ok(only),
            (None, _) => Err(ErrorReason::NoSuchAttempt.status("none of these instances is unfinished")),
            (Some(first), Some(second)) if first.track == second.track => Err(ErrorReason::BadRequest
                .status(format!("this names several periods; name one by a time within it, such as {}", first.start))),
            _ => Err(ErrorReason::BadRequest.status("this matches several tasks; name one")),
        }
    }

    pub fn tracks(&self, engine: &Engine) -> Result<Vec<TrackId>, Status> {
        let scenario = self.scenario(engine)?;
        let check = |task| match runnable(engine, task, scenario) {
            _ if self.is_strict => Ok(()),
            Ok(track) if self.is_unshared && track.scenario != scenario => Err(Refusal::Shared(scenario)),
            found => found.map(drop),
        };
        let track = |task| runnable(engine, task, scenario).map_err(|refusal| refusal.status(engine, task));
        self.tasks(engine, check)?.into_iter().map(track).collect()
    }

    fn named(&self, engine: &Engine, track: TrackId) -> Target {
        let target = engine.target(track, self.moment, self.as_of(engine));
        let is_every_period = self.unfinished && self.moment.is_none() && target.span != Period::UNSCHEDULED;
        if is_every_period { Target { span: Period::ALL_TIME, ..target } } else { target }
    }

    fn as_of(&self, engine: &Engine) -> Time {
        self.as_of.unwrap_or(engine.now())
    }
}

/// Empty means `base`.
pub fn find_scenario(engine: &Engine, name: &str) -> Result<ScenarioId, Status> {
    engine.find_scenario(if name.is_empty() { BASE_SCENARIO } else { name }).ok_or_else(|| {
        let hint = did_you_mean(name, engine.scenarios(ScenarioId::BASE).map(|(_, name)| &**name));
        ErrorReason::NoSuchScenario.status(format!("no scenario is named `{name}`{hint}"))
    })
}

/// The revision that a client has named, or else the current one.
pub fn revision(engine: &Engine, named: Option<u64>) -> Result<Revision, Status> {
    let current = engine.revision();
    match named.map_or(current, Revision) {
        revision if revision <= current => Ok(revision),
        Revision(named) => {
            Err(ErrorReason::BadRequest
                .status(format!("there is no revision {named} yet; the latest is {}", current.0)))
        }
    }
}

pub fn runnable(engine: &Engine, task: TaskId, scenario: ScenarioId) -> Result<TrackId, Refusal> {
    let track = engine.resolve(task, scenario);
    engine.barred_by(track).map_or(Ok(track), |cause| Err(Refusal::BaseOnly { scenario, cause }))
}
