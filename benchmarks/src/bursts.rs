//! Runners under cron bursts and ad-hoc work: the real engine, policy and placement under a simulated clock, beside
//! scaling on the length of the queue.

use std::{
    collections::{BTreeSet, HashMap, VecDeque},
    sync::Arc,
    time::Duration,
};

use clap::Args;
use fastrand::Rng;
use fastrand_contrib::RngExt;
use watchpot_autoscaler::policy::{Headcount, Observation, Placement, Runner, Scaler, Work};
use watchpot_model::{
    Action, Definitions, Graph, NOOP, Parent, Period, Task, Time,
    group::{Actuator, GROUP_LABEL, Group, Processes, Runners},
    limits,
};
use watchpot_scheduler::engine::{
    AttemptId, Clock, Connection, Edit, Engine, Identity, Offer, Order, Outcome, Outputs, Registration, Settings,
    State, Target,
};

const GROUP: &str = "workers";
const SLOTS: u32 = 4;
const SECOND: Duration = Duration::from_secs(1);
const DAY: u64 = 86_400;
/// A Monday, at one in the morning.
const BEGINNING: Time = Time(1_772_413_200_000);
/// Each schedule with its tasks, and its slots in a day. Every fourth task has a child.
const SCHEDULES: [(&str, usize, f64); 4] =
    [("*/15 * * * *", 15, 96.0), ("0 * * * *", 100, 24.0), ("30 * * * *", 30, 24.0), ("0 0 * * *", 300, 1.0)];
const AD_HOC_TASKS: usize = 200;

#[derive(Args)]
pub struct Options {
    /// Seconds until a new runner takes work
    #[arg(long, value_delimiter = ',', default_value = "30,120,300")]
    startup: Vec<u64>,
    /// The share of the runs that no schedule announces
    #[arg(long, value_delimiter = ',', default_value = "0.2")]
    ad_hoc: Vec<f64>,
    #[arg(long, default_value_t = 5)]
    seeds: u64,
}

#[derive(Clone, Copy, Debug)]
enum Policy {
    Watchpot,
    /// Enough for what is running or queued, and for the most that was within this many seconds. KEDA's default is 300.
    Queue(usize),
}

#[derive(Debug, Default)]
struct Score {
    runs: f64,
    waited: f64,
    runner_minutes: f64,
}

struct World {
    engine: Engine,
    /// For each task: its usual seconds, and its child.
    tasks: Vec<(f64, Option<usize>)>,
    /// When tasks without a slot to wait for became ready.
    ready: HashMap<usize, Time>,
    running: BTreeSet<(Time, AttemptId, Connection)>,
    connections: HashMap<String, Connection>,
    /// When each will be ready, oldest first.
    starting: VecDeque<Time>,
    placement: Placement,
}

pub fn run(options: Options) -> anyhow::Result<()> {
    println!("| start-up, s | ad hoc | policy | mean wait, s | runner-minutes a day |\n|--:|--:|---|--:|--:|");
    for (&startup, &ad_hoc) in
        options.startup.iter().flat_map(|own| options.ad_hoc.iter().map(move |share| (own, share)))
    {
        for policy in [Policy::Watchpot, Policy::Queue(300), Policy::Queue(0)] {
            let scores = Vec::from_iter(
                (0..options.seeds).map(|seed| play(policy, Duration::from_secs(startup), ad_hoc, seed, DAY)),
            );
            let mean = |of: fn(&Score) -> f64| scores.iter().map(of).sum::<f64>() / scores.len() as f64;
            println!(
                "| {startup} | {ad_hoc} | {policy:?} | {:.1} | {:.0} |",
                mean(Score::wait),
                mean(|own| own.runner_minutes)
            );
        }
    }
    Ok(())
}

impl Score {
    fn wait(&self) -> f64 {
        self.waited / self.runs
    }
}

/// Plays `seconds` to learn the tasks' times, and scores as many more.
fn play(policy: Policy, startup: Duration, ad_hoc: f64, seed: u64, seconds: u64) -> Score {
    let runners = Some(Runners { slots: SLOTS, ..Runners::default() });
    let actuator = Some(Actuator::Processes(Processes::default()));
    let group = Group { name: GROUP.into(), actuator, runners, max: 500, startup: Some(startup), ..Group::default() };
    let (mut random, mut score, mut queues) = (Rng::with_seed(seed), Score::default(), VecDeque::new());
    let (mut world, mut scaler) =
        (World::new(group.clone(), &mut random), Scaler::new(group.clone(), Default::default(), &[]));
    let scheduled: f64 = SCHEDULES.iter().map(|&(_, tasks, slots)| 1.25 * tasks as f64 * slots).sum();
    let chance = scheduled / DAY as f64 * ad_hoc / (1.0 - ad_hoc);

    for second in 0..2 * seconds {
        let now = BEGINNING + Duration::from_secs(second);
        world.advance(now);
        if random.f64() < chance {
            world.ask_for(random.usize(..AD_HOC_TASKS));
        }
        let waits = world.dispatch(seed);
        // No runner should have the luck of a decision on the very second of a slot.
        if second % group.interval().as_secs() == 7 {
            let (runners, headcount) = world.look();
            let size = match policy {
                Policy::Watchpot => {
                    let prospect = world.engine.prospects()[0].1;
                    let (Headcount { replicas, ready }, work) =
                        (headcount, Some(Work { peak: prospect.slots, unforeseen: prospect.unforeseen }));
                    scaler.observe(now, Observation { replicas, ready, readings: &[], work });
                    let decision = scaler.decide_quietly(now);
                    scaler.adopt(&decision);
                    decision.to
                }
                Policy::Queue(window) => {
                    queues.push_front(world.queue().div_ceil(SLOTS));
                    queues.truncate(1 + window / group.interval().as_secs() as usize);
                    queues.iter().copied().max().unwrap_or(0)
                }
            };
            world.placement.update(now, size, &group, &[headcount], &runners, false);
            world.act(now + startup);
        }
        if second >= seconds {
            (score.runs, score.waited) = (score.runs + waits.len() as f64, score.waited + waits.iter().sum::<f64>());
            score.runner_minutes += (world.connections.len() + world.starting.len()) as f64 / 60.0;
        }
    }
    score
}

impl World {
    fn new(group: Group, random: &mut Rng) -> World {
        let task = |index: usize| Task {
            name: format!("t{index}").into(),
            action: Some(Action::Handler(NOOP.into())),
            ..Task::default()
        };
        let params = [("asked".to_owned(), String::new())];
        let mut tasks: Vec<Task> =
            (0..AD_HOC_TASKS).map(|index| Task { params: params.clone().into(), ..task(index) }).collect();
        let mut children = HashMap::new();
        for (index, cron) in SCHEDULES.iter().flat_map(|&(cron, count, _)| (0..count).map(move |index| (index, cron))) {
            let (parent, schedule) = (tasks.len(), Some(cron.to_owned()));
            tasks.push(Task { schedule: schedule.clone(), ..task(parent) });
            if index % 4 == 0 {
                let after = vec![Parent { task: format!("t{parent}"), reach: Default::default() }];
                children.insert(parent, parent + 1);
                tasks.push(Task { schedule, after, ..task(parent + 1) });
            }
        }
        // Two minutes at the median, and short enough that no period waits for the one before.
        let times = (0..tasks.len())
            .map(|index| ((120.0 * random.f64_normal(0.0, 0.7).exp()).min(300.0), children.get(&index).copied()));
        let times = times.collect();

        let settings = Settings { runner_lease: limits::DURATION, once: false };
        let mut engine = Engine::recover(settings, Clock { now: BEGINNING, uptime: Duration::ZERO }, []);
        let graph =
            Graph::new(Definitions { tasks, groups: vec![group], ..Definitions::default() }).expect("it is valid");
        engine.apply(engine.plan(Arc::new(graph), false));
        let (ready, running, connections, starting, placement) = Default::default();
        World { engine, tasks: times, ready, running, connections, starting, placement }
    }

    fn advance(&mut self, now: Time) {
        self.engine.advance(Clock { now, uptime: Duration::ZERO });
        while let Some(&(_, attempt, runner)) = self.running.first().filter(|&&(end, ..)| end <= now) {
            self.running.pop_first();
            self.engine.report(runner, attempt, Outcome::Succeeded, String::new(), Outputs::new());
            self.ready.extend(self.tasks[self.engine.position(attempt.key.track)].1.map(|child| (child, now)));
        }
        while self.starting.pop_front_if(|&mut time| time <= now).is_some() {
            let connection = self.engine.connect();
            let (name, labels) = (format!("{connection:?}"), [(GROUP_LABEL.to_owned(), GROUP.to_owned())].into());
            let offer = Offer { slots: SLOTS, labels, handlers: [NOOP.to_owned()].into(), ..Offer::default() };
            let identity = Identity { name: name.as_str().into(), session: 1 };
            self.engine
                .register(connection, Registration { identity, offer, attempts: BTreeSet::new() })
                .expect("the name is new");
            self.connections.insert(name, connection);
        }
    }

    fn ask_for(&mut self, task: usize) {
        let (target, now) = (Target::unscheduled(self.engine.id(task).base()), self.engine.now());
        if !self.ready.contains_key(&task) && !self.running.iter().any(|(_, attempt, _)| attempt.key == target.key()) {
            let edit = Edit { target, key: "asked".into(), value: Some(now.to_string().into()) };
            self.engine.change(&[edit]).expect("it is within the limits");
            self.ready.insert(task, now);
        }
    }

    /// Returns the seconds that each new attempt has waited for a runner.
    fn dispatch(&mut self, seed: u64) -> Vec<f64> {
        let (now, mut waits) = (self.engine.now(), Vec::new());
        for (runner, order) in self.engine.decide(&mut Vec::new()).orders {
            let Order::Start(attempt) = order else { continue };
            let task = self.engine.position(attempt.key.track);
            let ready =
                self.ready.remove(&task).or(self.engine.slot(attempt.key)).expect("it was asked for, or is due");
            waits.push(now.since(ready).as_secs_f64());
            // A run takes as long under each policy.
            let luck =
                Rng::with_seed(seed ^ ((task as u64) << 44) ^ attempt.key.start.0 as u64).f64_normal(0.0, 0.15).exp();
            self.running.insert((now + SECOND.mul_f64(self.tasks[task].0 * luck), attempt, runner));
        }
        waits
    }

    /// What is running or ready.
    fn queue(&self) -> u32 {
        let tracks = (0..self.tasks.len()).map(|task| self.engine.id(task).base());
        let unfinished =
            tracks.flat_map(|track| self.engine.unfinished(track, Period { start: Time(i64::MIN), end: Time::LATEST }));
        (self.running.len() + unfinished.filter(|&(_, state)| state == State::Ready).count()) as u32
    }

    fn look(&self) -> (Vec<Runner>, Headcount) {
        let runners = self.engine.runners().map(|runner| {
            let (name, is_retired) = (runner.identity.name.to_string(), self.engine.is_retired(&runner.identity.name));
            Runner {
                name,
                zone: 0,
                running: runner.attempts.len() as u32,
                is_connected: true,
                takes_work: !is_retired,
                is_retired,
            }
        });
        let runners: Vec<Runner> = runners.collect();
        let (replicas, ready) =
            (self.connections.len() + self.starting.len(), self.placement.working(0, &runners).count());
        (runners, Headcount { replicas: replicas as u32, ready: ready as u32 })
    }

    fn act(&mut self, ready: Time) {
        self.engine.retire_runners(GROUP, &Vec::from_iter(self.placement.retired())).expect("it is within the limits");
        for runner in self.placement.leaving.keys().filter_map(|name| self.connections.remove(name)) {
            assert!(self.running.iter().all(|&(.., own)| own != runner), "a busy runner was removed");
            self.engine.disconnect(runner);
        }
        let starting = (self.placement.counts[0] as usize).checked_sub(self.connections.len());
        self.starting.resize(starting.expect("only drained runners go"), ready);
    }
}

#[test]
fn runners_wait_a_tenth_as_long_as_under_scaling_on_the_queue_and_cost_no_more() {
    let [own, queue] =
        [Policy::Watchpot, Policy::Queue(300)].map(|policy| play(policy, Duration::from_secs(120), 0.2, 99, DAY / 8));
    assert!(own.wait() < queue.wait() / 10.0 && own.runner_minutes <= queue.runner_minutes, "{own:?} {queue:?}");
}
