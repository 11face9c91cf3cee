//! Turns a `Selection` into the engine's targets.

use tonic::Status;
use watchpot_model::{BASE_SCENARIO, Patterns, Period, PeriodCounter, Task, Time, did_you_mean, limits};
use watchpot_proto::{
    time,
    v1::{self, ErrorReason},
};

use super::{periods::Periods, refusal::Refusal, wire};
use crate::engine::{Engine, Key, Revision, ScenarioId, State, Target, TaskId, TrackId};

const UNFINISHED: [State; 5] = [State::Waiting, State::Ready, State::Running, State::Failed, State::Cancelled];
/// Enough periods to tell how dense a schedule is, in a few milliseconds.
const SAMPLE: usize = 2000;
const TITLE_BYTES: usize = 200;

type Check = fn(&Engine, TaskId) -> Result<(), Refusal>;

pub struct Selection {
    /// With no `tasks` it means every task.
    named: v1::Selection,
    periods: Periods,
    as_of: Option<Time>,
    /// `None` for any.
    states: Option<Vec<State>>,
    check: Check,
    is_strict: bool,
    is_unshared: bool,
    is_bounded: bool,
}

impl Selection {
    /// Refuses a selection that names no task: running or cancelling everything must be asked for with `*`.
    pub fn new(selection: Option<v1::Selection>) -> Result<Selection, Status> {
        let empty = || ErrorReason::BadRequest.status("`tasks` is empty; name tasks, or `*` for all");
        Selection::or_everything(selection.filter(|selection| !selection.tasks.is_empty()).ok_or_else(empty)?)
    }

    pub fn of_tasks(tasks: Vec<String>) -> Result<Selection, Status> {
        Selection::new(Some(v1::Selection { tasks, ..Default::default() }))
    }

    pub fn or_everything(named: v1::Selection) -> Result<Selection, Status> {
        let states: Option<Vec<State>> = named.states.iter().map(|&state| wire::engine_state(state)).collect();
        let mut states = states.ok_or_else(|| ErrorReason::BadRequest.status("`states` has an unknown state"))?;
        let is_filtered = named.unfinished || !states.is_empty();
        match (named.unfinished, states.is_empty()) {
            (true, true) => states = UNFINISHED.into(),
            (true, false) => states.retain(|state| UNFINISHED.contains(state)),
            (false, _) => {}
        }
        let are_few = is_filtered && states.iter().all(|state| UNFINISHED.contains(state));
        Ok(Selection {
            periods: Periods::new(
                &named.period,
                &named.from,
                &named.to,
                if are_few { Periods::Every } else { Periods::Latest },
            )?,
            as_of: named.as_of.map(time),
            states: is_filtered.then_some(states),
            named,
            check: |_, _| Ok(()),
            is_strict: false,
            is_unshared: false,
            is_bounded: !are_few,
        })
    }

    /// Has a glob leave out the tasks that fail `check`, and refuses one that is named.
    pub fn among(self, check: Check) -> Selection {
        Selection { check, ..self }
    }

    /// Allows any number of periods, for a caller that does not go through them all.
    pub fn unbounded(self) -> Selection {
        Selection { is_bounded: false, ..self }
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
        !matches!(self.periods, Periods::Latest | Periods::Every)
    }

    pub fn filters_by_state(&self) -> bool {
        self.states.is_some()
    }

    /// For people: `orders.* from 2026-03-01 to 2026-03-31`.
    pub fn title(&self) -> String {
        let v1::Selection { tasks, period, from, to, scenario, .. } = &self.named;
        let tasks = tasks.join(" ");
        let cut = tasks.floor_char_boundary(TITLE_BYTES);
        let title = format!("{}{}", &tasks[..cut], if cut < tasks.len() { "…" } else { "" });
        let details = [(" ", period), (" from ", from), (" to ", to), (" in ", scenario)];
        details
            .into_iter()
            .filter(|(_, text)| !text.is_empty())
            .fold(title, |title, (word, text)| title + word + text.trim())
    }

    pub fn scenario(&self, engine: &Engine) -> Result<ScenarioId, Status> {
        find_scenario(engine, &self.named.scenario)
    }

    /// The tasks that pass `check`. One that fails is an error if it was named, or if a glob has matched no other.
    pub fn tasks(&self, engine: &Engine, check: impl Fn(TaskId) -> Result<(), Refusal>) -> Result<Vec<TaskId>, Status> {
        let (graph, patterns) = (engine.graph(), &self.named.tasks);
        let check = |task| (self.check)(engine, task).and_then(|()| check(task));
        let mut positions: Vec<usize> = match &patterns[..] {
            [] => (0..graph.len()).collect(),
            patterns => graph.select(patterns).map_err(|error| ErrorReason::NoSuchTask.status(error))?,
        };
        positions.retain(|&position| self.has_tags_and_owner(graph.task(position)));
        let named = patterns.iter().filter_map(|name| graph.position(name));
        named
            .map(|position| engine.id(position))
            .try_for_each(|task| check(task).map_err(|refusal| refusal.status(engine, task)))?;
        let first = positions.first().map(|&position| engine.id(position));
        let tasks: Vec<TaskId> =
            positions.into_iter().map(|position| engine.id(position)).filter(|&task| check(task).is_ok()).collect();
        match first.filter(|_| tasks.is_empty() && !patterns.is_empty()) {
            Some(first) => check(first).map(|()| tasks).map_err(|refusal| refusal.status(engine, first)),
            None => self.check_size(engine, &tasks).map(|()| tasks),
        }
    }

    /// The tasks from a position on, unchecked. They are found as they are taken, so that all pages together take one pass.
    pub fn later_tasks(&self, engine: &Engine, first: usize) -> Result<impl Iterator<Item = TaskId>, Status> {
        let graph = engine.graph();
        let patterns = Patterns::new(&self.named.tasks).map_err(|error| ErrorReason::NoSuchTask.status(error))?;
        let is_named = move |task: &Task| patterns.matches(&task.name) && self.has_tags_and_owner(task);
        Ok((first..graph.len())
            .filter(move |&position| is_named(graph.task(position)))
            .map(|position| engine.id(position)))
    }

    /// The track that stands for a task in the scenario, which must be able to run.
    pub fn track(&self, engine: &Engine, task: TaskId) -> Result<TrackId, Status> {
        runnable(engine, task, self.scenario(engine)?).map_err(|refusal| refusal.status(engine, task))
    }

    pub fn targets_of(&self, engine: &Engine, track: TrackId) -> impl Iterator<Item = Target> {
        let named = self.named(engine, track);
        let filtered = self.states.as_ref().map(|states| match self.periods {
            // This leaves out the failures that retention has deleted.
            Periods::Every => engine
                .unfinished(track, named.span)
                .filter(|(_, state)| states.contains(state))
                .map(|(own, _)| own)
                .collect(),
            _ => engine.in_states(named, states),
        });
        filtered.into_iter().flatten().chain((self.states.is_none() && !named.span.is_empty()).then_some(named))
    }

    pub fn targets(&self, engine: &Engine) -> Result<Vec<Target>, Status> {
        Ok(self.tracks(engine)?.into_iter().flat_map(|track| self.targets_of(engine, track)).collect())
    }

    /// The targets whose slots have passed. It is an error if there are only others.
    pub fn past(&self, engine: &Engine) -> Result<Vec<Target>, Status> {
        let (past, future) = self.split_at_slot(engine)?;
        match future.first().filter(|_| past.is_empty()).and_then(|first| Some((first, engine.slot(first.key())?))) {
            Some((first, slot)) => Err(ErrorReason::BadRequest
                .status(format!("the slot of {}, {slot}, has not come", engine.describe(first.key())))),
            None => Ok(past),
        }
    }

    /// For a list: the instances from a task's position and the start of a period on.
    pub fn instances_from(&self, engine: &Engine, from: (usize, Time)) -> Result<impl Iterator<Item = Key>, Status> {
        let (scenario, tracks) = (self.scenario(engine)?, if from.0 == 0 { self.tracks(engine)? } else { Vec::new() });
        let later = (from.0 > 0).then(|| self.later_tasks(engine, from.0)).transpose()?.into_iter().flatten();
        let later = later.filter_map(move |task| runnable(engine, task, scenario).ok());
        Ok(self.instances_of(engine, tracks.into_iter().chain(later), from))
    }

    pub fn instances_of(
        &self,
        engine: &Engine,
        tracks: impl IntoIterator<Item = TrackId>,
        (first, start): (usize, Time),
    ) -> impl Iterator<Item = Key> {
        let rest =
            tracks.into_iter().flat_map(|track| self.targets_of(engine, track)).map(move |Target { track, span }| {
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

    /// Of several periods of one task, the first that is not done.
    pub fn first_in_trouble(&self, engine: &Engine) -> Result<Key, Status> {
        let Ok([track]) = <[TrackId; 1]>::try_from(self.tracks(engine)?) else { return self.only_instance(engine) };
        let targets: Vec<Target> = self.targets_of(engine, track).collect();
        let troubles = [UNFINISHED.as_slice(), &[State::Idle]].concat();
        let first = targets.iter().find_map(|&target| engine.in_states(target, &troubles).first().copied());
        first.or(targets.first().copied()).map_or_else(|| self.only_instance(engine), |first| Ok(first.key()))
    }

    pub fn only_instance(&self, engine: &Engine) -> Result<Key, Status> {
        let mut instances = self.instances_from(engine, (0, Key::FIRST.start))?;
        match (instances.next(), instances.next()) {
            (Some(only), None) => Ok(only),
            (None, _) => Err(ErrorReason::NoSuchAttempt.status("no instance matches this")),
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

    /// Refuses a long range from a sample, because going through it would hold up all else.
    fn check_size(&self, engine: &Engine, tasks: &[TaskId]) -> Result<(), Status> {
        if !self.is_bounded || !matches!(self.periods, Periods::Between(..)) {
            return Ok(());
        }
        let mut counter = PeriodCounter::new(SAMPLE);
        let count =
            |task: &TaskId| Some(counter.count(engine.calendar(task.base())?, self.named(engine, task.base()).span));
        if tasks.iter().filter_map(count).sum::<u64>() <= limits::INSTANCES_PER_CALL as u64 {
            return Ok(());
        }
        let limit = limits::INSTANCES_PER_CALL;
        Err(ErrorReason::TooLarge
            .status(format!("this names more than {limit} instances; name fewer tasks or periods")))
    }

    fn has_tags_and_owner(&self, task: &Task) -> bool {
        let v1::Selection { tags, owner, .. } = &self.named;
        tags.iter().all(|tag| task.tags.contains(tag)) && (owner.is_empty() || task.owner.as_ref() == Some(owner))
    }

    fn named(&self, engine: &Engine, track: TrackId) -> Target {
        self.periods.of(engine, track, self.as_of(engine))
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
