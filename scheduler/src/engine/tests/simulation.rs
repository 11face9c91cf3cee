//! An engine with a pretended store, clock and runners. It checks the engine's bookkeeping after every turn.

use std::{collections::BTreeMap, ops::Bound, sync::Arc, time::Duration};

use watchpot_model::{Definitions, Graph, Labels, Period, Task, Time};

use super::at;
use crate::engine::{instance::Marks, *};

pub const LEASE: Duration = Duration::from_secs(60);

const RANGES: u8 = 6;
const INSTANCES: u8 = 7;

pub struct Simulation {
    pub engine: Engine,
    pub clock: Clock,
    pub runners: Vec<Runner>,
    /// Every attempt so far, in order.
    pub started: Vec<Started>,
    pub stop_orders: Vec<AttemptId>,
    pub settings: Settings,
    /// The check reads every instance, which large simulations can't afford on every turn.
    pub checks_each_turn: bool,
    /// Subscribed instances that the engine has said to look at.
    pub noticed: Vec<Key>,
    pub alerts: Vec<crate::alerts::Letter>,
    /// The runners that have been told to exit.
    pub drained: Vec<usize>,
    store: BTreeMap<(u8, Key), Record>,
    pub past: BTreeMap<AttemptId, Attempt>,
}

pub struct Runner {
    pub identity: Identity,
    pub offer: Offer,
    /// `None` while it is cut off.
    pub connection: Option<Connection>,
    pub attempts: Vec<AttemptId>,
}

#[derive(Clone, Debug)]
pub struct Started {
    pub id: AttemptId,
    pub task: Arc<str>,
    pub period: Period,
    pub at: Time,
    pub runner: usize,
}

impl Simulation {
    /// With no definitions and no runner.
    pub fn empty(now: Time, once: bool) -> Simulation {
        let (settings, clock) = (Settings { runner_lease: LEASE, once }, Clock { now, uptime: Duration::ZERO });
        Simulation {
            engine: Engine::recover(settings, clock, []),
            clock,
            runners: Vec::new(),
            started: Vec::new(),
            stop_orders: Vec::new(),
            settings,
            checks_each_turn: true,
            noticed: Vec::new(),
            alerts: Vec::new(),
            drained: Vec::new(),
            store: BTreeMap::new(),
            past: BTreeMap::new(),
        }
    }

    /// With `tasks` applied, and one runner.
    pub fn new(now: &str, slots: u32, tasks: impl Into<Vec<Task>>) -> Simulation {
        let mut simulation = Simulation::empty(at(now), false);
        simulation.apply(tasks);
        simulation.add_runner(slots, Labels::new());
        simulation
    }

    pub fn plan(&self, tasks: impl Into<Vec<Task>>, pools: &[(&str, u32)], adopt: bool) -> Plan {
        let pools = pools.iter().map(|&(name, size)| (name.to_owned(), size)).collect();
        self.engine.plan(
            Arc::new(Graph::new(Definitions { tasks: tasks.into(), pools, ..Definitions::default() }).unwrap()),
            adopt,
        )
    }

    pub fn apply(&mut self, tasks: impl Into<Vec<Task>>) {
        self.carry_out(self.plan(tasks, &[], false));
    }

    pub fn define(&mut self, definitions: Definitions) {
        self.carry_out(self.engine.plan(Arc::new(Graph::new(definitions).unwrap()), true));
    }

    pub fn carry_out(&mut self, plan: Plan) {
        self.engine.apply(plan);
        self.turn();
    }

    pub fn add_runner(&mut self, slots: u32, labels: Labels) {
        let identity = Identity { name: format!("runner{}", self.runners.len()).into(), session: 1 };
        let offer = Offer { slots, labels, handlers: ["noop".to_owned()].into(), runs_commands: false };
        self.runners.push(Runner { identity, offer, connection: None, attempts: Vec::new() });
        self.connect(self.runners.len() - 1);
        self.turn();
    }

    pub fn connect(&mut self, runner: usize) {
        let (Runner { identity, offer, connection, attempts }, opened) =
            (&mut self.runners[runner], self.engine.connect());
        *connection = Some(opened);
        let attempts = attempts.iter().copied().collect();
        self.engine
            .register(opened, Registration { identity: identity.clone(), offer: offer.clone(), attempts })
            .unwrap();
    }

    pub fn disconnect(&mut self, runner: usize) {
        self.engine.disconnect(self.runners[runner].connection.take().unwrap());
    }

    /// The runner's process dies and starts again.
    pub fn crash(&mut self, runner: usize) {
        self.disconnect(runner);
        self.runners[runner].identity.session += 1;
        self.runners[runner].attempts.clear();
        self.connect(runner);
        self.turn();
    }

    /// A new leader takes over after `downtime`, with only what was stored.
    pub fn restart(&mut self, downtime: Duration) {
        self.clock = Clock { now: self.clock.now + downtime, uptime: Duration::ZERO };
        self.engine = Engine::recover(self.settings, self.clock, self.store.values().cloned());
        self.engine.advance(self.clock);
        for runner in 0..self.runners.len() {
            if self.runners[runner].connection.is_some() {
                self.connect(runner);
            }
        }
        self.turn();
    }

    /// Moves the clock in one step. Connected runners keep their leases.
    pub fn wait(&mut self, time: Duration) {
        self.clock = Clock { now: self.clock.now + time, uptime: self.clock.uptime + time };
        self.engine.clock = self.clock;
        for connection in self.runners.iter().filter_map(|runner| runner.connection) {
            self.engine.heartbeat(connection, 1);
        }
        self.engine.advance(self.clock);
        self.turn();
    }

    /// Moves the clock from timer to timer, and lets every attempt succeed at once.
    pub fn work_until(&mut self, end: &str) {
        self.succeed_all();
        while self.clock.now < at(end) {
            let next_timer = self.engine.timers.first().map_or(Time::LATEST, |&(time, _)| time);
            self.wait(next_timer.min(at(end)).since(self.clock.now));
            self.succeed_all();
        }
    }

    /// Until nothing is running.
    pub fn succeed_all(&mut self) {
        while !self.running_ids().is_empty() {
            self.running_ids().into_iter().for_each(|id| self.report(id, Outcome::Succeeded, Outputs::new()));
            self.turn();
        }
    }

    /// Ends the running attempt that `running` would call `name`.
    pub fn end(&mut self, name: &str, outcome: Outcome) {
        self.report(self.running_id(name), outcome, Outputs::new());
        self.turn();
    }

    pub fn report(&mut self, id: AttemptId, outcome: Outcome, outputs: Outputs) {
        let runner = self.runners.iter_mut().find(|runner| runner.attempts.contains(&id)).unwrap();
        runner.attempts.retain(|&other| other != id);
        self.engine.report(runner.connection.unwrap(), id, outcome, String::new(), outputs);
    }

    /// `task`, `task 2026-03-01` or `scenario/task`.
    pub fn targets(&self, name: &str) -> Vec<Target> {
        let (scenario, name) = self.split_scenario(name);
        let (pattern, moment) = name.split_once(' ').map_or((name, None), |(task, period)| (task, period.parse().ok()));
        let positions = self.engine.graph().select(&[pattern.to_owned()]).unwrap();
        let track = |position| self.engine.resolve(self.engine.id(position), scenario);
        positions.into_iter().map(|position| self.engine.target(track(position), moment, self.clock.now)).collect()
    }

    fn split_scenario<'a>(&self, name: &'a str) -> (ScenarioId, &'a str) {
        let (scenario, name) = name.split_once('/').unwrap_or(("base", name));
        (self.engine.find_scenario(scenario).unwrap(), name)
    }

    /// `None` unsets it.
    pub fn edit(&self, name: &str, key: &str, value: Option<&str>) -> Edit {
        let Target { track, span } = self.targets(name)[0];
        let target = Target { track: TrackId { scenario: self.split_scenario(name).0, ..track }, span };
        Edit { target, key: key.into(), value: value.map(Into::into) }
    }

    pub fn change(&mut self, edits: &[Edit]) -> Changed {
        let changed = self.engine.change(edits).unwrap();
        self.turn();
        changed
    }

    pub fn set(&mut self, name: &str, key: &str, value: &str) -> Changed {
        self.change(&[self.edit(name, key, Some(value))])
    }

    pub fn touch(&mut self, name: &str) -> Changed {
        self.set(name, TOUCH, "")
    }

    pub fn rerun(&mut self, name: &str) -> Changed {
        let changed = self.engine.rerun(&self.targets(name), Terms::default(), &Default::default()).unwrap().1;
        self.turn();
        changed
    }

    pub fn create_scenario(&mut self, name: &str) {
        self.engine.create_scenario(name.into()).unwrap();
        self.turn();
    }

    /// Opens a request for the current revision.
    pub fn wait_for(&mut self, name: &str) -> RequestId {
        let request = self.engine.new_request();
        self.engine.wait_for(self.key(name), request, self.engine.revision());
        self.turn();
        request
    }

    /// Ends a running attempt well, with a digest.
    pub fn end_with(&mut self, name: &str, digest: &str) {
        self.report(self.running_id(name), Outcome::Succeeded, [("digest".to_owned(), digest.to_owned())].into());
        self.turn();
    }

    pub fn running_id(&self, name: &str) -> AttemptId {
        let id = self.running_ids().into_iter().find(|id| self.name(id.key) == name);
        id.unwrap_or_else(|| panic!("{name} is not among {:?}", self.running()))
    }

    /// Lets all work succeed, and returns what was attempted since the last call.
    pub fn work_off(&mut self) -> Vec<String> {
        self.succeed_all();
        std::mem::take(&mut self.started).iter().map(|started| self.name(started.id.key)).collect()
    }

    pub fn run(&mut self, name: &str) -> Needed {
        let past = self.targets(name).into_iter().map(|target| self.engine.split_at_slot(target, self.clock.now).0);
        let needed = self.engine.need(&past.filter(|target| !target.span.is_empty()).collect::<Vec<_>>()).unwrap();
        self.turn();
        needed
    }

    pub fn cancel(&mut self, name: &str) {
        self.engine.cancel(&self.targets(name));
        self.turn();
    }

    pub fn key(&self, name: &str) -> Key {
        self.engine.instances(self.targets(name)[0]).next().unwrap()
    }

    pub fn state(&self, name: &str) -> State {
        self.engine.state(self.key(name))
    }

    pub fn name(&self, key: Key) -> String {
        let period = self.engine.period_name(key).map(|period| format!(" {period}")).unwrap_or_default();
        let scenario = self.engine.scenario_name(key.track.scenario).filter(|_| !key.track.is_base());
        format!(
            "{}{}{period}",
            scenario.map(|name| format!("{name}/")).unwrap_or_default(),
            self.engine.task(key.track).name
        )
    }

    pub fn running_ids(&self) -> Vec<AttemptId> {
        self.runners.iter().flat_map(|runner| runner.attempts.iter().copied()).collect()
    }

    pub fn running(&self) -> Vec<String> {
        self.running_ids().into_iter().map(|id| self.name(id.key)).collect()
    }

    /// The periods of `task` that have been attempted, in order.
    pub fn periods_started(&self, task: &str) -> Vec<Period> {
        self.started.iter().filter(|started| *started.task == *task).map(|started| started.period).collect()
    }

    pub fn turn(&mut self) {
        let mut records = Vec::new();
        let Effects { orders, recalls, noticed, alerts, .. } = self.engine.decide(&mut records);
        self.noticed.extend(noticed);
        self.alerts.extend(
            alerts.iter().flat_map(|alert| crate::alerts::letters(&self.engine, "default", "http://watchpot", alert)),
        );
        for mut record in records {
            if let Record::Instance(_, Some((_, instance))) = &mut record {
                // As the store does, this forgets the fields that are derived.
                *instance = rmp_serde::from_slice(&rmp_serde::to_vec(instance).unwrap()).unwrap();
            }
            let numbered = |number| Key { start: Time(number), ..Key::FIRST };
            let (key, is_present) = match &record {
                Record::Version(_) => ((0, Key::FIRST), true),
                Record::Counters(_) => ((1, Key::FIRST), true),
                &Record::Scenario(scenario, ref name) => {
                    ((2, Key::unscheduled(TrackId { scenario, ..Key::FIRST.track })), name.is_some())
                }
                Record::Ledger(_) => ((3, Key::FIRST), true),
                Record::Overrides(track, overrides) => ((4, Key::unscheduled(*track)), overrides.is_some()),
                Record::Timeline(task, timeline) => ((5, Key::unscheduled(task.base())), timeline.is_some()),
                Record::Range(key, range) => ((RANGES, *key), range.is_some()),
                Record::Instance(key, instance) => ((INSTANCES, *key), instance.is_some()),
                Record::Standing(track, standing) => ((8, Key::unscheduled(*track)), standing.is_some()),
                Record::Repair(id, repair) => ((9, numbered(id.0.into())), repair.is_some()),
                Record::RepairTargets(id, targets) => ((10, numbered(id.0.into())), targets.is_some()),
                Record::Applied(number, applied) => ((11, numbered(*number as i64)), applied.is_some()),
                Record::Cordons(_) => ((12, Key::FIRST), true),
                Record::Canary(_) => ((13, Key::FIRST), true),
                Record::Incident(id, incident) => ((14, numbered(id.0 as i64)), incident.is_some()),
                Record::Expiry(id) => {
                    self.past.remove(id);
                    continue;
                }
                Record::Attempt(key, attempt) => {
                    self.past.insert(AttemptId { key: *key, number: attempt.number }, (**attempt).clone());
                    continue;
                }
            };
            _ = if is_present { self.store.insert(key, record) } else { self.store.remove(&key) };
        }
        for (connection, order) in orders {
            let Some(runner) = self.runners.iter().position(|runner| runner.connection == Some(connection)) else {
                continue;
            };
            match order {
                Order::Start(id) => {
                    self.runners[runner].attempts.push(id);
                    let (task, period) = (self.engine.task(id.key.track).name.clone(), self.engine.view(id.key).period);
                    self.started.push(Started { id, task, period, at: self.clock.now, runner });
                }
                Order::Stop(id) => self.stop_orders.push(id),
                Order::Close => self.runners[runner].connection = None,
                Order::Drained => self.drained.push(runner),
                Order::Acknowledge(_) | Order::Renew(_) => {}
            }
        }
        if self.checks_each_turn {
            self.check();
        }
        for &key in &recalls {
            let past = self.past.range(AttemptId { key, number: 0 }..AttemptId { key, number: u32::MAX });
            self.engine.recall(key, past.map(|(_, attempt)| attempt.clone()).collect());
        }
        if !recalls.is_empty() || self.engine.repairs.cursors.keys().any(|&id| self.engine.has_room_to_unfold(id)) {
            self.turn();
        }
    }

    /// Makes one pass of retention, in small pages.
    pub fn tidy(&mut self) {
        let mut next = Some(Key::FIRST);
        while let Some(first) = next {
            next = self.engine.expire_failures(first);
        }
        self.turn();
        let mut from = Bookmark::START;
        loop {
            let rest = self.past.range((Bound::Excluded(from.after), Bound::Unbounded));
            let page: Vec<_> = rest.take(7).map(|(id, attempt)| (id.key, attempt.clone())).collect();
            if page.is_empty() {
                return self.turn();
            }
            from = self.engine.expire_attempts(from, &page);
        }
    }

    /// Derives the indexes the slow way, and compares.
    pub fn check(&self) {
        let (engine, reloaded) =
            (&self.engine, Engine::recover(self.settings, self.clock, self.store.values().cloned()));
        let (mut ready, mut waiters, mut instances, mut ranges) = (Vec::new(), Vec::new(), 0, 0);
        for id in engine.version.ids.iter().flat_map(|&task| engine.tracks.of(task)) {
            let track = &engine.tracks[id];
            let in_state = |state| track.instances.iter().filter(move |instance| instance.state == state);
            assert_eq!(track.running as usize, in_state(State::Running).count());
            assert_eq!(in_state(State::Ready).last().map(|last| Key::new(id, last.period)), engine.newest_ready(id));
            ready.extend((in_state(State::Ready).count() > 0 && engine.may_start_another(id)).then_some(id));
            for instance in track.instances.iter() {
                let key = Key::new(id, instance.period);
                waiters.extend(instance.blocker.map(|blocker| (blocker.key(), key)));
                if let Some(attempt) = instance.running_attempt() {
                    let runner = &engine.fleet[engine.fleet.named(&attempt.runner.name).unwrap()];
                    assert!(runner.attempts.contains_key(&AttemptId { key, number: attempt.number }));
                }
                let durable = |own: &Instance| {
                    let state = if own.state == State::Ready { State::Waiting } else { own.state };
                    (
                        state,
                        own.verdict,
                        own.lacks,
                        (own.marks - Marks::FAVOURED, own.repair),
                        own.attempt.clone(),
                        own.earlier_success.clone(),
                    )
                };
                assert_eq!(durable(&reloaded.tracks[key]), durable(instance));
                instances += usize::from(self.store.contains_key(&(INSTANCES, key)));
            }
            for range in track.finished.all() {
                assert!(
                    matches!(self.store[&(RANGES, Key::new(id, range.span))], Record::Range(_, stored) if stored == Some(*range))
                );
                ranges += 1;
            }
        }
        let members =
            |engine: &Engine| Vec::from_iter(engine.repairs.open.iter().map(|(&id, open)| (id, open.members.clone())));
        assert_eq!((members(engine), &engine.repairs.all), (members(&reloaded), &reloaded.repairs.all));
        for (id, open) in &engine.repairs.open {
            assert!(open.members.iter().chain(&open.borrowed).all(|&key| engine.state(key).is_due()), "{id:?}");
            assert!(engine.repair_load(*id).0 > 0 || engine.is_unfolding(*id), "{id:?} has nothing left, and is open");
        }
        engine.repairs.open.keys().for_each(|&id| assert_eq!(engine.repair_load(id).1, reloaded.repair_load(id).1));
        let stored = |table| self.store.keys().filter(|key| key.0 == table).count();
        assert_eq!((stored(RANGES), stored(INSTANCES)), (ranges, instances));
        assert_eq!(engine.queue.ready.tracks(), ready.into_iter().collect());
        assert_eq!(engine.waiters, waiters.into_iter().collect());
        for pool in engine.graph().definitions().pools.keys() {
            let held = engine.runners().flat_map(|runner| runner.attempts.values());
            assert_eq!(engine.fleet.in_pool(pool) as usize, held.filter(|held| held.as_deref() == Some(pool)).count());
        }
    }
}
