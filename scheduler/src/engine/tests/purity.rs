//! Random changes, failures, cancellations, scenarios and restarts, on graphs of pure functions.
//!
//! A task's value is a set of facts: its own parameter and definition, and most facts of its parents. Tasks pass
//! values through a pretended warehouse, where a running attempt leaves rubbish unless its task is atomic.

use std::collections::{BTreeMap, BTreeSet};

use proptest::{prelude::*, test_runner::RngSeed};
use watchpot_model::{AlertRule, Definitions, Graph, Labels, Period};

use super::*;
use crate::engine::*;

const SCHEDULES: [&str; 3] = ["0 * * * *", "30 1/3 * * *", "10 */6 * * *"];
const SCENARIOS: [&str; 3] = ["base", "high", "low"];
const FAILED: &str = "failed";

/// A task, a period's start, and what was true of them.
type Fact = (usize, Time, String);
type Value = BTreeSet<Fact>;

struct World {
    sim: Simulation,
    random: fastrand::Rng,
    tasks: Vec<Task>,
    /// Every edit so far, oldest first.
    edits: Vec<Edit>,
    warehouse: BTreeMap<Key, Option<Value>>,
    /// The value that each running attempt will have, and the instances that it reads.
    running: BTreeMap<AttemptId, (Value, Vec<Key>)>,
    /// Those that were running at an apply, which may have taken their edges away.
    outdated: Vec<AttemptId>,
    numbers: BTreeMap<Key, u32>,
    waits: Vec<Wait>,
    watched: Vec<Key>,
    /// Shown if the test fails.
    story: Vec<String>,
}

struct Wait {
    scenario: ScenarioId,
    key: Key,
    request: RequestId,
    revision: Revision,
    /// The instances that it has depended on since, and all that has been true of them.
    reads: BTreeSet<(usize, Time)>,
    allowed: Value,
}

fn random_parents(random: &mut fastrand::Rng, earlier: &[Task], is_scheduled: bool, has_lags: bool) -> Vec<Parent> {
    let mut after = Vec::new();
    for parent in earlier {
        let has_periods = parent.schedule.is_some();
        let reach = Reach {
            allow_failure: random.u8(..4) == 0,
            last: (has_periods && random.u8(..6) == 0).then(|| random.u32(1..4)),
            lag: u32::from(has_lags && has_periods && is_scheduled && random.u8(..4) == 0),
        };
        let odds = if is_scheduled && !has_periods { 10 } else { 2 };
        after.extend((random.u8(..odds) == 0).then(|| edge(&parent.name, reach)));
    }
    after
}

fn random_tasks(random: &mut fastrand::Rng, has_lags: bool) -> Vec<Task> {
    let (mut tasks, has_schedules) = (Vec::new(), random.bool());
    for index in 0..random.usize(2..9) {
        let schedule =
            (has_schedules && random.usize(..8) > index).then(|| random.choice(SCHEDULES).unwrap().to_owned());
        let plain = Task { schedule, ..model(&format!("t{index}"), &[]) };
        tasks.push(match random.usize(..=index) {
            0 if random.bool() => Task { action: Some(Action::Source), ..plain },
            _ => Task {
                after: random_parents(random, &tasks, plain.schedule.is_some(), has_lags),
                after_previous: has_lags && plain.schedule.is_some() && random.u8(..5) == 0,
                manual: plain.schedule.is_none() && random.u8(..12) == 0,
                atomic: random.u8(..4) == 0,
                core: random.u8(..8) == 0,
                scenarios: random.u8(..12) > 0,
                retries: random.u32(..2),
                retention: random.bool().then_some(MINUTE),
                deadline: Some(HOUR),
                timeout: random.bool().then_some(HOUR),
                max_parallel: Some(random.u32(1..3)),
                ..plain
            },
        });
    }
    tasks
}

fn with_alerts(tasks: &[Task]) -> Definitions {
    let alerts = vec![AlertRule { email: vec!["ops@example.com".to_owned()], ..AlertRule::default() }];
    Definitions { tasks: tasks.into(), alerts, ..Definitions::default() }
}

impl World {
    fn value_of(&self, key: &str, task: TaskId, scenario: ScenarioId, start: Time) -> Option<&str> {
        [scenario, ScenarioId::BASE].into_iter().find_map(|scenario| {
            let applies = |edit: &&Edit| {
                let Target { track, span } = edit.target;
                *edit.key == *key && track == TrackId { task, scenario } && span.overlaps(Period::instant(start))
            };
            self.edits.iter().rfind(applies)?.value.as_deref()
        })
    }

    /// Each task drops the facts of some others, so that a change sometimes leaves its result as it was.
    fn compute(&self, task: usize, start: Time, own: String, inputs: impl Iterator<Item = Fact>) -> Value {
        let own = (task, start, format!("{own} {:?}", self.tasks[task].env));
        inputs.filter(|fact| !(fact.0 + task).is_multiple_of(3) || fact.2 == FAILED).chain([own]).collect()
    }

    /// `None` where time matters: a finished period is not run again for a parent with no schedule.
    fn scratch(
        &self,
        task: usize,
        scenario: ScenarioId,
        period: Period,
        known: &mut BTreeMap<(usize, Time), Option<Value>>,
    ) -> Option<Value> {
        if let Some(value) = known.get(&(task, period.start)) {
            return value.clone();
        }
        let (engine, id) = (&self.sim.engine, TaskId(task as u32));
        let mut inputs = Some(Vec::new());
        for edge in engine.graph().parents(task) {
            let span = engine.needed(id.base(), period, edge, engine.revision()).span;
            let parent = engine.resolve(engine.id(edge.parent()), scenario);
            for key in engine.instances(Target { track: parent, span }) {
                let value = match engine.state(key) {
                    _ if period.scheduled().is_some() && !key.is_period() => None,
                    State::Skipped => {
                        known.entry((edge.parent(), key.start)).or_insert(Some(Value::new()));
                        Some(Value::new())
                    }
                    State::Failed | State::Cancelled if edge.reach.allow_failure => {
                        self.scratch(edge.parent(), scenario, engine.period(key), known);
                        Some([(edge.parent(), key.start, FAILED.into())].into())
                    }
                    _ => self.scratch(edge.parent(), scenario, engine.period(key), known),
                };
                inputs = inputs.zip(value).map(|(inputs, value)| inputs.into_iter().chain(value).collect());
            }
        }
        let own = |key| self.value_of(key, id, scenario, period.start);
        let own = if self.tasks[task].is_source() { own(TOUCH) } else { own("p") }.unwrap_or("0").to_owned();
        let value = inputs.map(|inputs| self.compute(task, period.start, own, inputs.into_iter()));
        known.insert((task, period.start), value.clone());
        value
    }

    fn read(&self, key: Key, state: State) -> Value {
        let task = key.track.task;
        match state {
            State::Skipped => Value::new(),
            State::Failed | State::Cancelled => [(task.0 as usize, key.start, FAILED.into())].into(),
            _ if self.tasks[task.0 as usize].is_source() => {
                let touch = self.value_of(TOUCH, task, key.track.scenario, key.start).unwrap_or("0");
                self.compute(task.0 as usize, key.start, touch.to_owned(), std::iter::empty())
            }
            _ => self.warehouse[&key].clone().unwrap_or_else(|| panic!("{key:?} was read half written")),
        }
    }

    fn begin_attempts(&mut self) {
        for id in std::mem::take(&mut self.sim.started).into_iter().map(|started| started.id) {
            self.story.push(format!("started {id:?}"));
            let (engine, task) = (&self.sim.engine, id.key.track.task.0 as usize);
            assert!(id.key.track.is_base() || self.tasks[task].scenarios, "{id:?} runs outside base");
            let inputs: Vec<_> =
                engine.inputs(id).unwrap().map(|input| (Key::new(input.track, input.period), input.state)).collect();
            let facts = inputs
                .iter()
                .filter(|(_, state)| *state != State::Idle)
                .flat_map(|&(key, state)| self.read(key, state));
            let value = self.compute(task, id.key.start, engine.params(id.key).next().unwrap().1.to_owned(), facts);
            if !self.tasks[task].atomic {
                let is_current =
                    |reader: &AttemptId| !self.sim.stop_orders.contains(reader) && !self.outdated.contains(reader);
                let reader =
                    self.running.iter().find(|(reader, (_, reads))| reads.contains(&id.key) && is_current(reader));
                assert!(reader.is_none(), "{id:?} started while {reader:?} was reading it");
                self.warehouse.insert(id.key, None);
            }
            assert!(self.running.keys().all(|other| other.key != id.key), "{id:?} overlaps another attempt");
            assert!(self.numbers.insert(id.key, id.number) < Some(id.number), "{id:?} reuses a number");
            self.running.insert(
                id,
                (value, inputs.into_iter().filter(|(_, state)| *state != State::Idle).map(|(key, _)| key).collect()),
            );
        }
    }

    fn end(&mut self, id: AttemptId, outcome: Outcome) {
        let ((value, _), mut outputs) = (self.running.remove(&id).unwrap(), Outputs::new());
        if outcome == Outcome::Succeeded {
            outputs
                .insert(if id.key.track.task.0 % 4 == 3 { "value" } else { "digest" }.to_owned(), format!("{value:?}"));
            self.warehouse.insert(id.key, Some(value));
        }
        self.sim.report(id, outcome, outputs);
    }

    /// A task's recent instance in some scenario, as it is named there.
    fn pick(&mut self) -> Target {
        let engine = &self.sim.engine;
        let scenario =
            self.random.choice(engine.scenarios(ScenarioId::BASE).map(|(id, _)| id).collect::<Vec<_>>()).unwrap();
        let task = TaskId(self.random.u32(..self.tasks.len() as u32));
        let span = engine.target(task.base(), None, engine.now() - HOUR * self.random.u32(..4)).span;
        Target { track: TrackId { task, scenario }, span }
    }

    fn random_edit(&mut self) -> Option<Edit> {
        let mut target = self.pick();
        let task = &self.tasks[target.track.task.0 as usize];
        if let Some(future) =
            self.sim.engine.future(target.track.task.base()).filter(|_| !task.is_source() && self.random.u8(..4) == 0)
        {
            target.span = future;
        }
        let value = match self.random.u8(..4) {
            0 if !(task.is_source() && target.track.is_base()) => None,
            _ if task.is_source() => Some(self.random.u32(..).to_string().into()),
            value => Some((value % 3).to_string().into()),
        };
        let key = if task.is_source() { TOUCH } else { "p" }.into();
        (task.is_source() || task.scenarios || target.track.is_base()).then_some(Edit { target, key, value })
    }

    fn change_a_definition(&mut self) {
        let index = self.random.usize(..self.tasks.len());
        let after = random_parents(&mut self.random, &self.tasks[..index], false, false);
        let has_schedules = self.tasks[..index].iter().any(|task| task.schedule.is_some());
        let task = &mut self.tasks[index];
        match self.random.u8(..3) {
            _ if task.is_source() => {}
            0 => task.scenarios = !task.scenarios,
            _ if task.schedule.is_some() => {}
            1 => {
                // An open wait may now read periods that were the latest when it began, which nobody has noted.
                if has_schedules {
                    self.waits.iter_mut().for_each(|wait| _ = wait.allowed.insert(Fact::default()));
                }
                task.after = after;
            }
            _ => _ = task.env.insert("V".to_owned(), self.random.u8(..2).to_string()),
        }
        self.outdated.extend(self.running.keys());
        let graph = Graph::new(with_alerts(&self.tasks)).unwrap();
        self.sim.engine.apply(self.sim.engine.plan(graph.into(), false));
        if self.random.bool() {
            self.sim.engine.recompute();
        }
    }

    /// Does one random thing, and leaves the turn open.
    fn step(&mut self, has_scenarios: bool) {
        let (named, attempt) = (self.pick(), self.random.choice(self.running.keys().copied().collect::<Vec<_>>()));
        let engine = &mut self.sim.engine;
        let target = Target { track: engine.resolve(named.track.task, named.track.scenario), ..named };
        let (is_runnable, is_source) =
            (engine.barred_by(target.track).is_none(), engine.task(target.track).is_source());
        let terms = Terms { max_parallel: self.random.bool().then_some(1), ..Terms::default() };
        let action = self.random.u8(..67);
        self.story.push(format!("{action} on {named:?}, or {attempt:?}"));
        match (action, attempt) {
            (0..30, Some(id)) => self.end(id, Outcome::Succeeded),
            (30..33, Some(id)) => self.end(id, Outcome::Failed),
            (33, Some(id)) => self.end(id, Outcome::Interrupted),
            (34 | 35, _) => _ = engine.cancel(&[target]),
            (36..39, _) if is_runnable => _ = engine.need(&[target]),
            (39 | 40, _) if is_runnable && !is_source => _ = engine.rerun(&[target], terms, &Default::default()),
            (60 | 61, _) if is_runnable && !is_source && target.key().is_period() => {
                let span = target.span.hull(engine.target(target.track, None, engine.now() - 9 * HOUR).span);
                engine.backfill(&[Target { span, ..target }], terms, 0).unwrap();
            }
            (62, _) if is_runnable && !is_source && target.key().is_period() => {
                let span = engine.target(target.track, "2026-03-05".parse().ok(), engine.now()).span;
                engine.backfill(&[Target { span, ..target }], Terms { runs_skipped: true, ..terms }, 0).unwrap();
            }
            (63, _) => self
                .random
                .choice(engine.repairs.open.keys().copied())
                .into_iter()
                .for_each(|id| _ = engine.cancel_repair(id)),
            (64, _) if !is_source => _ = engine.pause(target.track.task, "".into(), "".into()),
            (65, _) => (0..self.tasks.len() as u32).for_each(|task| _ = engine.resume(TaskId(task))),
            (66, _) if is_runnable => _ = engine.expedite(&[target]),
            (41..45, _) if is_runnable && !is_source => {
                let (key, request, revision) = (target.key(), engine.new_request(), engine.revision());
                engine.wait_for(key, request, revision);
                self.waits.push(Wait {
                    scenario: named.track.scenario,
                    key,
                    request,
                    revision,
                    reads: [(key.track.task.0 as usize, key.start)].into(),
                    allowed: Value::new(),
                });
                self.widen_allowed();
            }
            (45, _) if is_runnable => {
                engine.keep_watching(target.key());
                self.watched.push(target.key());
            }
            (46, _) => self.watched.pop().into_iter().for_each(|key| engine.stop_watching(key)),
            (47, _) => engine.extend_window(&[named.track], HOUR),
            (48 | 49, _) if has_scenarios => {
                match self.random.choice(&SCENARIOS[1..]).map(|&name| (name, engine.find_scenario(name))) {
                    Some((name, None)) => _ = engine.create_scenario(name.into()),
                    Some((_, Some(id))) if self.random.u8(..4) == 0 => engine.delete_scenario(id),
                    _ => {}
                }
            }
            (50, _) => self.change_a_definition(),
            (51, _) => {
                self.settle();
                (self.waits, self.watched) = Default::default();
                self.sim.restart(Duration::ZERO);
            }
            (52 | 53, _) => {
                self.settle();
                self.sim.wait(MINUTE * self.random.u32(1..100));
                self.begin_attempts();
                self.sim.tidy();
            }
            _ => {
                let edits: Vec<Edit> = (0..self.random.u8(1..4)).filter_map(|_| self.random_edit()).collect();
                self.sim.engine.change(&edits).unwrap();
                self.story.push(format!("{edits:?}"));
                self.edits.extend(edits);
            }
        }
        self.begin_attempts();
        self.widen_allowed();
    }

    fn widen_allowed(&mut self) {
        let engine = &mut self.sim.engine;
        // The leader would follow such a wait to the other instance.
        let has_moved = |wait: &mut Wait| {
            engine.scenario_name(wait.scenario).is_none()
                || engine.resolve(wait.key.track.task, wait.scenario) != wait.key.track
        };
        for wait in self.waits.extract_if(.., has_moved).collect::<Vec<_>>() {
            engine.stop_waiting(wait.key, wait.request);
        }
        for index in 0..self.waits.len() {
            let (Wait { scenario, reads, .. }, mut known) = (&self.waits[index], BTreeMap::new());
            for &(task, start) in reads {
                let period = self.sim.engine.period(Key { track: TaskId(task as u32).base(), start });
                self.scratch(task, *scenario, period, &mut known);
            }
            self.waits[index].reads.extend(known.keys());
            self.waits[index]
                .allowed
                .extend(known.into_values().flat_map(|value| value.unwrap_or([Fact::default()].into())));
        }
    }

    /// Ends the turn, and checks all that the engine claims.
    fn settle(&mut self) {
        self.sim.turn();
        // A served wait is answered at once, from the result that served it.
        let engine = &self.sim.engine;
        for wait in self.waits.extract_if(.., |wait| engine.includes(wait.key, wait.revision)).collect::<Vec<_>>() {
            let is_checked =
                !wait.allowed.contains(&Fact::default()) && self.sim.engine.state(wait.key) != State::Skipped;
            if let Some(value) = self.warehouse.get(&wait.key).into_iter().flatten().find(|_| is_checked) {
                // Several slots can pass in one step, so a later period need never have been the latest.
                let is_later = |&(task, start, _): &Fact| {
                    wait.reads
                        .range((task, Key::FIRST.start)..=(task, start))
                        .next_back()
                        .is_some_and(|read| read.1 < start)
                };
                let old = value.iter().find(|fact| fact.2 != FAILED && !wait.allowed.contains(fact) && !is_later(fact));
                assert_eq!(old, None, "{:?} lacks a change up to {:?} of {:?}", wait.key, wait.revision, wait.reads);
            }
            self.sim.engine.stop_waiting(wait.key, wait.request);
        }
        self.begin_attempts();

        let engine = &self.sim.engine;
        self.due().into_iter().take(3).for_each(|key| assert_ne!(engine.reason(engine.root_cause(key)), Reason::Done));
        for wait in &self.waits {
            let obstacle = engine.obstacle(wait.key, Some(wait.request));
            assert!(
                obstacle.is_none_or(|key| !engine.is_coming(key) && !engine.state(key).is_done()),
                "{obstacle:?} is none"
            );
        }
        for (scenario, _) in engine.scenarios(ScenarioId::BASE) {
            let mut known = BTreeMap::new();
            for (&key, value) in
                self.warehouse.iter().filter(|(key, _)| engine.resolve(key.track.task, scenario) == key.track)
            {
                let task = key.track.task.0 as usize;
                // A backfill of skipped periods reruns no child that has done without them.
                if engine.state(key) == State::Succeeded
                    && (!key.is_period() || key.start > at("2026-03-07T00:00Z"))
                    && let Some(scratch) = self.scratch(task, scenario, engine.period(key), &mut known)
                {
                    assert_eq!(value.as_ref(), Some(&scratch), "{} is not fresh in {scenario:?}", self.sim.name(key));
                }
            }
        }
        for key in self.due().into_iter().filter(|_| self.running.is_empty()) {
            let has_reason = engine.first_unmet(key, engine.revision(), None).is_some()
                || engine.task(key.track).is_source()
                || engine.pause_of(key.track.task).is_some()
                || engine.tracks[key].time > engine.now();
            assert!(has_reason, "{} could start, but waits for {:?}", self.sim.name(key), engine.waiting_for(key));
        }
    }

    fn due(&self) -> Vec<Key> {
        let engine = &self.sim.engine;
        let tracks = engine.version.ids.iter().flat_map(|&task| engine.tracks.of(task));
        tracks
            .flat_map(|id| engine.tracks[id].due_in(engine.tracks[id].whole()).map(move |period| Key::new(id, period)))
            .collect()
    }

    /// With no more changes, every wait is answered, unless it needs data or a slot that has not come.
    fn wind_down(&mut self) {
        (0..self.tasks.len() as u32).for_each(|task| _ = self.sim.engine.resume(TaskId(task)));
        for _ in 0..2 {
            self.settle();
            while let Some(&id) = self.running.keys().next() {
                self.end(id, Outcome::Succeeded);
                self.settle();
            }
            self.sim.wait(MINUTE);
            self.begin_attempts();
            self.widen_allowed();
        }
        // An alert fires once, and then clears at most once.
        let mut told = BTreeMap::new();
        for notice in self.sim.alerts.iter().map(|letter| &letter.notice) {
            let is_a_clear = notice.title.starts_with("Cleared");
            assert_eq!(told.insert(notice.alert, is_a_clear), is_a_clear.then_some(false), "{notice:?}");
        }
        let engine = &self.sim.engine;
        for wait in self
            .waits
            .iter()
            .filter(|wait| self.running.is_empty() && engine.obstacle(wait.key, Some(wait.request)).is_none())
        {
            let holdup = engine.holdup(wait.key);
            let is_patient =
                engine.awaits_slot(holdup) || (engine.task(holdup.track).is_source() && engine.state(holdup).is_due());
            assert!(is_patient, "{} hangs on {}", self.sim.name(wait.key), self.sim.name(holdup));
        }
    }
}

impl Drop for World {
    fn drop(&mut self) {
        if std::thread::panicking() {
            println!(
                "{:#?}\n{}",
                self.tasks.iter().map(|task| format!("{task:?}")).collect::<Vec<_>>(),
                self.story.join("\n")
            );
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, max_shrink_iters: 0, ..Default::default() })]

    #[test]
    fn what_is_fresh_equals_a_computation_from_scratch_and_no_wait_lacks_a_change(seed in any::<u64>()) {
        let mut random = fastrand::Rng::with_seed(seed);
        // A lag does without a period that nobody has run, as in a scenario, and so is no pure function.
        let has_lags = random.u8(..4) == 0;
        let (tasks, mut sim) = (random_tasks(&mut random, has_lags), Simulation::empty(at("2026-03-10T09:20Z"), false));
        sim.define(with_alerts(&tasks));
        sim.add_runner(random.u32(1..5), Labels::new());
        let (edits, warehouse, running, outdated, numbers, waits, watched, story) = Default::default();
        let mut world = World { sim, random, tasks, edits, warehouse, running, outdated, numbers, waits, watched, story };
        for _ in 0..200 {
            world.step(!has_lags);
            if world.random.u8(..4) > 0 {
                world.settle();
            }
        }
        world.wind_down();
    }
}
