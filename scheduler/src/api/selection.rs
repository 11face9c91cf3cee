//! Turns a `Selection` into the engine's targets.

use tonic::Status;
use watchpot_model::{BASE_SCENARIO, Moment, Period, Time};
use watchpot_proto::{
    time,
    v1::{self, ErrorReason},
};

use crate::engine::{Engine, Key, State, Target};

pub struct Selection {
    patterns: Vec<String>,
    moment: Option<Moment>,
    as_of: Option<Time>,
    unfinished: bool,
}

impl Selection {
    /// Refuses a selection that names no task: running or cancelling everything must be asked for with `*`.
    pub fn new(selection: Option<v1::Selection>) -> Result<Selection, Status> {
        let v1::Selection { tasks, period, scenario, as_of, unfinished } = selection.unwrap_or_default();
        if tasks.is_empty() {
            return Err(ErrorReason::BadRequest.status("`selection.tasks` is empty; name tasks, or `*` for all"));
        }
        if !["", BASE_SCENARIO].contains(&scenario.as_str()) {
            return Err(ErrorReason::NoSuchScenario.status(format!("no scenario is named `{scenario}`")));
        }
        let moment = (!period.is_empty()).then(|| period.parse()).transpose();
        let moment = moment.map_err(|why: String| ErrorReason::BadRequest.status(why))?;
        Ok(Selection { patterns: tasks, moment, as_of: as_of.map(time), unfinished })
    }

    /// Fixes what "latest" means, unless the client has.
    pub fn pin(&mut self, now: Time) -> Time {
        *self.as_of.get_or_insert(now)
    }

    /// The targets of the tasks at `from` and later positions, each with its position.
    pub fn targets_from<'a>(
        &'a self,
        engine: &'a Engine,
        from: usize,
    ) -> Result<impl Iterator<Item = (usize, Target)>, Status> {
        let positions = self.positions(engine)?.into_iter().filter(move |&position| position >= from);
        Ok(positions.flat_map(move |position| {
            let named = self.named(engine, position);
            let unfinished =
                self.unfinished.then(|| engine.unfinished(named.task, named.span).map(|(target, _)| target));
            let targets = unfinished.into_iter().flatten().chain((!self.unfinished).then_some(named));
            targets.map(move |target| (position, target))
        }))
    }

    /// The states of the unfinished instances that these tasks have in periods which are not named.
    pub fn others(&self, engine: &Engine) -> Result<impl Iterator<Item = State>, Status> {
        Ok(self.positions(engine)?.into_iter().flat_map(move |position| {
            let named = self.named(engine, position);
            let all = engine.unfinished(named.task, Period::ALL_TIME);
            all.filter(move |(other, _)| !other.span.overlaps(named.span)).map(|(_, state)| state)
        }))
    }

    pub fn targets(&self, engine: &Engine) -> Result<Vec<Target>, Status> {
        Ok(self.targets_from(engine, 0)?.map(|(_, target)| target).collect())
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
        let mut instances = self.targets_from(engine, 0)?.flat_map(|(_, target)| engine.instances(target));
        match (instances.next(), instances.next()) {
            (Some(only), None) => Ok(only),
            (None, _) => Err(ErrorReason::NoSuchAttempt.status("none of these instances is unfinished")),
            (Some(first), Some(second)) if first.task == second.task => Err(ErrorReason::BadRequest
                .status(format!("this names several periods; name one by a time within it, such as {}", first.start))),
            _ => Err(ErrorReason::BadRequest.status("this matches several tasks; name one")),
        }
    }

    fn positions(&self, engine: &Engine) -> Result<Vec<usize>, Status> {
        engine.graph().select(&self.patterns).map_err(|error| ErrorReason::NoSuchTask.status(error))
    }

    fn named(&self, engine: &Engine, position: usize) -> Target {
        let target = engine.target(engine.id(position), self.moment, self.as_of(engine));
        let is_every_period = self.unfinished && self.moment.is_none() && target.span != Period::UNSCHEDULED;
        if is_every_period { Target { span: Period::ALL_TIME, ..target } } else { target }
    }

    fn as_of(&self, engine: &Engine) -> Time {
        self.as_of.unwrap_or(engine.now())
    }
}
