//! The engine against a model that shares none of its machinery: it lists every period, keeps a state for each, and
//! works everything out afresh from `docs/time.md` after each event.
//!
//! It leaves what changes do to `purity`: here no period allows a failure, or is below a task that goes stale.

use std::collections::{BTreeMap, BTreeSet};

use proptest::{prelude::*, test_runner::RngSeed};
use watchpot_model::{CatchUp, Labels, Period};

use super::*;
use crate::engine::{AttemptId, Key, Outcome, Revision, State, instance::Stage};

/// A cron, with its cadence, a boundary and the delay of its slots, in minutes.
const SCHEDULES: [(&str, i64, i64, i64); 6] = [
    ("0 * * * *", 60, 0, 0),
    ("30 1/3 * * *", 180, 60, 30),
    ("10 */6 * * *", 360, 0, 10),
    ("0 0,12 * * *", 720, 0, 0),
    ("0 0 * * *", 1440, 0, 0),
    ("0 2 * * *", 1440, 0, 120),
];
const START: &str = "2026-03-10T09:20Z";
const POOL: u32 = 2;

type Id = (usize, Period);

#[derive(Clone, Copy, Default)]
struct Facts {
    state: Option<State>,
    attempts: u32,
    failures: u32,
    losses: u32,
    awaits_retry: bool,
    cancelling: bool,
    again: bool,
    outdated: bool,
}

struct Model {
    tasks: Vec<Task>,
    now: Time,
    facts: BTreeMap<Id, Facts>,
}

impl Model {
    /// Each period within a margin around `time`, with its slot.
    fn periods(&self, task: usize, time: Time) -> Vec<(Period, Time)> {
        let Some(&(_, cadence, boundary, delay)) =
            SCHEDULES.iter().find(|(cron, ..)| Some(*cron) == self.tasks[task].schedule.as_deref())
        else {
            return Vec::new();
        };
        let minutes = |count: i64| Time(count * 60_000);
        let (middle, margin) = (time.0 / 60_000 / cadence, 2 * 1440 / cadence + 4);
        let period = |index: i64| Period {
            start: minutes(index * cadence + boundary),
            end: minutes((index + 1) * cadence + boundary),
        };
        (middle - margin..middle + margin)
            .map(|index| (period(index), minutes((index + 1) * cadence + boundary + delay)))
            .collect()
    }

    fn has_had_slot(&self, (task, period): Id) -> bool {
        period == Period::UNSCHEDULED
            || self.periods(task, period.start).iter().any(|&(known, slot)| known == period && slot <= self.now)
    }

    fn parents(&self, (task, period): Id) -> Vec<(Id, Reach)> {
        let own = &self.tasks[task];
        let previous = own.after_previous.then(|| edge(&own.name, Reach { lag: 1, ..Reach::default() }));
        let mut needed = Vec::new();
        for Parent { task: name, reach } in own.after.iter().chain(&previous) {
            let parent = self.tasks.iter().position(|task| *task.name == **name).unwrap();
            let latest = |mut periods: Vec<Period>| periods.split_off(periods.len() - reach.last.unwrap_or(1) as usize);
            let periods = if self.tasks[parent].schedule.is_none() {
                vec![Period::UNSCHEDULED]
            } else if own.schedule.is_none() {
                latest(
                    self.periods(parent, self.now)
                        .into_iter()
                        .filter(|&(_, slot)| slot <= self.now)
                        .map(|(p, _)| p)
                        .collect(),
                )
            } else {
                let shift = period.end.since(period.start) * reach.lag;
                let (start, end) = (period.start - shift, period.end - shift);
                let all: Vec<Period> = self.periods(parent, start).into_iter().map(|(period, _)| period).collect();
                if reach.last.is_none() && all.iter().any(|p| start <= p.start && p.end <= end) {
                    all.into_iter().filter(|p| p.start < end && start < p.end).collect()
                } else {
                    latest(all.into_iter().filter(|p| p.end <= end).collect())
                }
            };
            needed.extend(periods.into_iter().map(|period| ((parent, period), *reach)));
        }
        needed
    }

    fn state(&self, id: Id) -> State {
        self.facts.get(&id).and_then(|facts| facts.state).unwrap_or(State::Idle)
    }

    fn set(&mut self, id: Id, state: State) -> &mut Facts {
        let facts = self.facts.entry(id).or_default();
        facts.state = Some(state);
        facts
    }

    fn in_state(&self, state: State) -> Vec<Id> {
        self.facts.keys().copied().filter(|&id| self.state(id) == state).collect()
    }

    fn has_parents(&self, id: Id) -> bool {
        self.parents(id).into_iter().all(|(parent, reach)| match self.state(parent) {
            State::Succeeded | State::Skipped => true,
            State::Failed | State::Cancelled => reach.allow_failure,
            State::Idle => reach.lag > 0 && self.has_had_slot(parent),
            _ => false,
        })
    }

    fn has_room(&self, id: Id) -> bool {
        let running = self.in_state(State::Running);
        let pooled = |&&(task, _): &&Id| self.tasks[task].pool.is_some();
        self.state(id) == State::Waiting
            && !self.facts[&id].awaits_retry
            && running.iter().filter(|other| other.0 == id.0).count() < self.tasks[id.0].max_parallel() as usize
            && (!pooled(&&id) || running.iter().filter(pooled).count() < POOL as usize)
    }

    fn is_being_read(&self, id: Id) -> bool {
        // One that started before the latest slot may be reading an earlier period.
        let reads = |child: Id| {
            let Facts { again, outdated, cancelling, .. } = self.facts[&child];
            let is_behind = child.1 == Period::UNSCHEDULED && (again || outdated || cancelling);
            self.parents(child).into_iter().any(|(parent, _)| parent == id || (is_behind && parent.0 == id.0))
        };
        self.in_state(State::Running).into_iter().any(reads)
    }

    fn make_due(&mut self, id: Id) {
        match self.facts.get_mut(&id) {
            Some(facts) if facts.state == Some(State::Running) => (facts.again, facts.outdated) = (true, false),
            _ => {
                let facts = self.set(id, State::Waiting);
                (facts.failures, facts.losses, facts.awaits_retry) = (0, 0, false);
            }
        }
    }

    /// With `catch_up: latest` all but the newest are skipped. Returns those made due.
    fn make_missing_due(&mut self, mut missing: Vec<Id>) -> Vec<Id> {
        if missing.first().is_some_and(|&(task, _)| self.tasks[task].catch_up == CatchUp::Latest) {
            missing.drain(..missing.len() - 1).for_each(|id| _ = self.set(id, State::Skipped));
        }
        missing.iter().for_each(|&id| self.make_due(id));
        missing
    }

    fn wait(&mut self, time: Duration) {
        let before = self.now;
        self.now = before + time;
        self.facts.values_mut().for_each(|facts| facts.awaits_retry = false);
        // Parents come first, except through a lag, which only scheduled tasks have.
        let mut changed = BTreeSet::new();
        for task in 0..self.tasks.len() {
            let fired = self.periods(task, before).into_iter().filter(|&(_, slot)| before < slot && slot <= self.now);
            let mut due: Vec<Id> = fired.map(|(period, _)| (task, period)).collect();
            if self.tasks[task].schedule.is_none()
                && self.tasks[task].after.iter().any(|parent| changed.contains(&parent.task))
            {
                due.push((task, Period::UNSCHEDULED));
            }
            if !self.make_missing_due(due).is_empty() {
                changed.insert(self.tasks[task].name.to_string());
            }
        }
    }

    fn need_idle_parents(&mut self) {
        while let Some((idle, _)) = (self
            .in_state(State::Waiting)
            .into_iter()
            .filter(|id| !self.facts[id].awaits_retry)
            .flat_map(|id| self.parents(id)))
        .find(|&(parent, _)| parent.1 == Period::UNSCHEDULED && self.state(parent) == State::Idle)
        {
            self.make_due(idle);
        }
    }

    fn run(&mut self, target: Id) {
        let mut wanted = BTreeSet::from_iter(self.has_had_slot(target).then_some(target));
        let mut retried = BTreeSet::new();
        for task in (0..self.tasks.len()).rev() {
            let own = wanted.iter().copied().filter(|&id| id.0 == task && !self.state(id).is_done());
            let (missing, known): (Vec<Id>, Vec<Id>) =
                own.partition(|&id| self.state(id) == State::Idle && self.has_had_slot(id));
            let mut followed = self.make_missing_due(missing);
            for id in known {
                let Facts { cancelling, again, outdated, .. } = self.facts.get(&id).copied().unwrap_or_default();
                retried.extend(self.state(id).is_failure().then(|| self.tasks[task].name.to_string()));
                match self.state(id) {
                    State::Running if !cancelling && !again && !outdated => continue,
                    State::Running | State::Failed | State::Cancelled => self.make_due(id),
                    _ => {}
                }
                followed.push(id);
            }
            wanted.extend(
                followed
                    .into_iter()
                    .flat_map(|id| self.parents(id))
                    .filter(|(_, reach)| reach.lag == 0)
                    .map(|(id, _)| id),
            );
        }
        if self.outdate_below(&retried) {
            self.run(target);
        }
    }

    fn outdate_below(&mut self, retried: &BTreeSet<String>) -> bool {
        let (mut outdated, before) = (BTreeSet::new(), self.facts.clone());
        let unchanged = Model { tasks: self.tasks.clone(), now: self.now, facts: before };
        for (task, definition) in unchanged.tasks.iter().enumerate().filter(|(_, task)| task.schedule.is_none()) {
            let (id, is_below) = ((task, Period::UNSCHEDULED), |set: &BTreeSet<_>| {
                definition.after.iter().any(|parent| set.contains(&parent.task))
            });
            let has_read = matches!(self.state(id), State::Running | State::Succeeded);
            if is_below(&outdated) || is_below(retried) && has_read && !unchanged.has_parents(id) {
                outdated.insert(definition.name.to_string());
                match self.state(id) {
                    State::Waiting | State::Idle => {}
                    State::Running => self.set(id, State::Running).outdated = !self.facts[&id].again,
                    _ => _ = self.set(id, State::Idle),
                }
            }
        }
        !outdated.is_empty()
    }

    fn cancel(&mut self, id: Id) {
        match self.state(id) {
            State::Waiting => _ = self.set(id, State::Cancelled),
            State::Running => {
                let facts = self.set(id, State::Running);
                (facts.cancelling, facts.again, facts.outdated) = (true, false, false);
            }
            _ => {}
        }
    }

    fn end(&mut self, id: Id, outcome: Outcome) {
        let retries = self.tasks[id.0].retries;
        let facts = self.set(id, State::Waiting);
        let (cancelling, again) = (std::mem::take(&mut facts.cancelling), std::mem::take(&mut facts.again));
        facts.failures += u32::from(outcome == Outcome::Failed);
        facts.losses += u32::from(outcome == Outcome::Lost);
        match outcome {
            _ if std::mem::take(&mut facts.outdated) => facts.state = Some(State::Idle),
            _ if again => self.make_due(id),
            _ if cancelling => facts.state = Some(State::Cancelled),
            Outcome::Succeeded => facts.state = Some(State::Succeeded),
            _ if facts.failures > retries || facts.losses > 5 => facts.state = Some(State::Failed),
            _ => facts.awaits_retry = outcome == Outcome::Failed,
        }
    }
}

fn random_tasks(random: &mut fastrand::Rng) -> Vec<Task> {
    let count = random.usize(1..7);
    let crons: Vec<_> =
        (0..count).map(|_| (random.u8(..4) > 0).then(|| random.choice(SCHEDULES).unwrap().0.to_owned())).collect();
    let (mut tasks, mut goes_stale) = (Vec::new(), vec![false; count]);
    for (index, schedule) in crons.iter().enumerate() {
        let mut after = Vec::new();
        for (parent, cron) in crons.iter().enumerate() {
            let mut reach = Reach { allow_failure: schedule.is_none() && random.u8(..4) == 0, ..Reach::default() };
            reach.last = (cron.is_some() && random.u8(..6) == 0).then(|| random.u32(1..4));
            reach.lag = if cron.is_some() && schedule.is_some() && random.u8(..5) == 0 { random.u32(1..3) } else { 0 };
            // A lag may point forwards, and so close a cycle, where every task has a schedule.
            let is_allowed = parent < index || parent > index && reach.lag > 0 && crons.iter().all(Option::is_some);
            if is_allowed && !(schedule.is_some() && goes_stale[parent]) && random.u8(..5) < 2 {
                goes_stale[index] |= schedule.is_none() && (cron.is_some() || goes_stale[parent]);
                after.push(edge(&format!("t{parent}"), reach));
            }
        }
        tasks.push(Task {
            after,
            schedule: schedule.clone(),
            after_previous: schedule.is_some() && random.u8(..5) == 0,
            catch_up: if schedule.is_some() && random.u8(..6) == 0 { CatchUp::Latest } else { CatchUp::All },
            retries: random.u32(..3),
            max_parallel: Some(random.u32(1..4)),
            pool: (random.u8(..3) == 0).then(|| "pool".into()),
            runner: if random.u8(..4) == 0 { special() } else { Labels::new() },
            priority: random.i32(-1..2),
            ..task(&format!("t{index}"), &[])
        });
    }
    tasks
}

fn special() -> Labels {
    [("kind".to_owned(), "special".to_owned())].into()
}

/// Does one random thing to both.
fn step(random: &mut fastrand::Rng, sim: &mut Simulation, model: &mut Model) {
    let id_of =
        |sim: &Simulation, attempt: AttemptId| (attempt.key.track.task.0 as usize, sim.engine.view(attempt.key).period);
    let task = random.usize(..model.tasks.len());
    let moment = model.now + HOUR - MINUTE * random.u32(..1800);
    let containing =
        model.periods(task, moment).into_iter().find(|(period, _)| period.overlaps(Period::instant(moment)));
    let (name, named) =
        (format!("t{task} {moment}"), (task, containing.map_or(Period::UNSCHEDULED, |(period, _)| period)));
    // Longer than any retry delay.
    let time = 10 * MINUTE * random.u32(1..24);

    match (random.u8(..40), random.choice(sim.running_ids())) {
        (0..30, Some(attempt)) => {
            let outcome = if random.u8(..5) == 0 { Outcome::Failed } else { Outcome::Succeeded };
            model.end(id_of(sim, attempt), outcome);
            sim.report(attempt, outcome, Default::default());
            sim.turn();
        }
        (0..4 | 30..32, _) => {
            model.run(named);
            sim.run(&name);
        }
        (4 | 32, _) => {
            model.cancel(named);
            sim.cancel(&name);
        }
        (33, Some(attempt)) => {
            model.cancel(id_of(sim, attempt));
            sim.cancel(&sim.name(attempt.key));
        }
        (34, _) => {
            let runner = random.usize(..2);
            sim.runners[runner].attempts.iter().for_each(|&attempt| model.end(id_of(sim, attempt), Outcome::Lost));
            sim.crash(runner);
        }
        (35, _) => {
            model.tasks[task].description = Some(random.u64(..).to_string());
            sim.carry_out(sim.plan(model.tasks.clone(), &[("pool", POOL)], false));
        }
        (5 | 36, _) => sim.restart(Duration::ZERO),
        (6 | 37, _) => {
            model.wait(time);
            sim.restart(time);
        }
        _ => {
            model.wait(time);
            sim.wait(time);
        }
    }
}

/// The engine chooses among what may start, so its choices are checked and then copied to the model.
fn compare(sim: &mut Simulation, model: &mut Model) {
    model.need_idle_parents();
    let key = |(task, period): Id| Key::new(sim.engine.id(task).base(), period);
    for id in model.in_state(State::Waiting).into_iter().filter(|&id| sim.engine.state(key(id)) == State::Skipped) {
        let is_overtaken = model.in_state(State::Waiting).iter().any(|other| other.0 == id.0 && other.1 > id.1);
        assert!(
            model.tasks[id.0].catch_up == CatchUp::Latest && model.facts[&id].attempts == 0 && is_overtaken,
            "{id:?} was skipped"
        );
        model.set(id, State::Skipped);
    }
    // With the same inputs as its last success, an instance has no need to run.
    for id in model.in_state(State::Waiting).into_iter().filter(|&id| sim.engine.state(key(id)) == State::Succeeded) {
        assert!(
            id.1 == Period::UNSCHEDULED && model.facts[&id].attempts > 0 && model.has_parents(id),
            "{id:?} never ran"
        );
        model.set(id, State::Succeeded);
    }
    for started in &sim.started {
        let id = (started.id.key.track.task.0 as usize, started.period);
        let is_early = sim.engine.view(started.id.key).attempt.unwrap().lacks != Revision::NONE;
        assert!(model.has_room(id) && model.has_had_slot(id), "{id:?} started too soon");
        assert!(
            model.has_parents(id) != is_early && (!is_early || id.1 == Period::UNSCHEDULED),
            "{id:?} lacks a parent"
        );
        assert!(model.tasks[id.0].runner.is_empty() || started.runner == 1, "{id:?} is on the wrong runner");
        let inputs = sim.engine.inputs(started.id).unwrap().map(|input| (input.track.task.0 as usize, input.period));
        assert!(
            is_early || inputs.eq(model.parents(id).into_iter().map(|(parent, _)| parent)),
            "{id:?} has other inputs"
        );
        let facts = model.set(id, State::Running);
        (facts.attempts, facts.again) = (facts.attempts + 1, is_early);
        assert_eq!(facts.attempts, started.id.number);
    }
    let free: Vec<i64> =
        sim.runners.iter().map(|runner| i64::from(runner.offer.slots) - runner.attempts.len() as i64).collect();
    assert!(free.iter().all(|&free| free >= 0));
    for id in model.in_state(State::Waiting) {
        let is_held = model.is_being_read(id)
            || sim.engine.tracks[key(id)].blocker.is_some_and(|child| {
                sim.engine.tracks.instance(child.key()).is_some_and(|child| child.stage == Stage::Poised)
            });
        let has_slot = free[1] > 0 || free[0] > 0 && model.tasks[id.0].runner.is_empty();
        assert!(
            !(has_slot && !is_held && model.has_room(id) && model.has_parents(id)),
            "{id:?} could have started, but waits for {:?}",
            sim.engine.waiting_for(key(id))
        );
    }
    let nearby = (0..model.tasks.len())
        .flat_map(|task| model.periods(task, model.now).into_iter().map(move |(period, _)| (task, period)));
    for id in nearby.chain(model.facts.keys().copied()) {
        let state = sim.engine.state(key(id));
        assert_eq!(if state == State::Ready { State::Waiting } else { state }, model.state(id), "{id:?}");
    }
    let known = (0..model.tasks.len())
        .map(|task| sim.engine.tracks[sim.engine.id(task).base()].instances.iter().map(move |own| (task, own.period)));
    assert!(known.flatten().all(|id| model.facts.contains_key(&id)), "the engine has an instance that the model lacks");
    sim.started.clear();
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, max_shrink_iters: 0, ..Default::default() })]

    #[test]
    fn the_engine_agrees_with_a_naive_model(seed in any::<u64>()) {
        let random = &mut fastrand::Rng::with_seed(seed);
        let mut model = Model { tasks: random_tasks(random), now: at(START), facts: BTreeMap::new() };
        // Shown if the test fails.
 println!("seed {seed}: {:?}", model.tasks.iter().map(|task| (&task.schedule, &task.after)).collect::<Vec<_>>());
        let mut sim = Simulation::empty(model.now, false);
        sim.carry_out(sim.plan(model.tasks.clone(), &[("pool", POOL)], false));
        sim.add_runner(random.u32(1..4), Labels::new());
        sim.add_runner(random.u32(1..3), special());
        for _ in 0..150 {
            step(random, &mut sim, &mut model);
            compare(&mut sim, &mut model);
        }
    }
}
