//! What editors and viewers do to one graph, drawn in advance so that every policy meets the same.

use std::{
    collections::{BTreeSet, HashMap},
    f64::consts::TAU,
    fs,
    path::Path,
};

use anyhow::Context;
use clap::ValueEnum;
use fastrand::Rng;
use watchpot_model::{Action, Definitions, Parent, Task};

pub const SLOTS: u32 = 16;
pub const SCENARIOS: [&str; 4] = ["base", "s1", "s2", "s3"];
pub const PARAMETER: &str = "p";
pub const HANDLER: &str = "work";

/// In seconds. Views between these two are scored. Then the load goes on until they are served, or until the end.
pub const WARM_UP: f64 = 400.0;
pub const LAST_SCORED: f64 = 2_400.0;
pub const END: f64 = 6_400.0;

const VIEWERS: usize = 30;
const HOP: f64 = 30.0;
const FEWEST_DASHBOARDS: usize = 12;
/// How many of its last dashboards a viewer may go back to.
const RECENT: usize = 3;
const HOT_INTERVAL: f64 = 5.0;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Workload {
    /// Load 0.8
    Light,
    /// Load 2, and half of the editors wait for their edit
    Busy,
    /// Load 4, and half of the work feeds a dashboard
    Overloaded,
    /// Load 1, and one input changes every 5 s
    Hot,
}

/// A task, by its position, in a scenario. The scenarios share the roots, and nothing else.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Node {
    pub task: usize,
    pub scenario: usize,
}

#[derive(Clone, Copy)]
pub enum Event {
    Edit(Node),
    View { dashboard: usize },
}

pub struct Script {
    pub names: Vec<String>,
    parents: Vec<Vec<usize>>,
    children: Vec<Vec<usize>>,
    /// How long each task takes; 1 on average.
    pub seconds: Vec<f64>,
    /// Each has neighbouring leaves of one scenario.
    pub dashboards: Vec<Vec<Node>>,
    /// In order of their times.
    pub events: Vec<(f64, Event)>,
}

#[derive(serde::Deserialize)]
struct File {
    tasks: Vec<Entry>,
}

#[derive(serde::Deserialize)]
struct Entry {
    name: String,
    after: Vec<String>,
    seconds: Option<f64>,
}

impl Script {
    pub fn new(graph: &Path, workload: Workload, seed: u64) -> anyhow::Result<Script> {
        let random = &mut Rng::with_seed(seed);
        let mut script = Script::read(graph, random).with_context(|| format!("can't read {}", graph.display()))?;
        let (load, watched_share) = match workload {
            Workload::Light => (0.8, 0.3),
            Workload::Busy => (2.0, 0.3),
            Workload::Overloaded => (4.0, 0.5),
            Workload::Hot => (1.0, 0.3),
        };
        let feeders = script.add_dashboards(watched_share, random);
        script.add_edits(load, (workload == Workload::Busy).then_some(&feeders), random);
        if workload == Workload::Hot {
            script.add_hot_input();
        }
        (0..VIEWERS).for_each(|_| script.add_viewer(random));
        script.events.sort_by(|(a, _), (b, _)| a.total_cmp(b));
        Ok(script)
    }

    pub fn definitions(&self, atomic: bool) -> Definitions {
        let define = |(name, parents): (&String, &Vec<usize>)| Task {
            name: name.as_str().into(),
            action: Some(Action::Handler(HANDLER.to_owned())),
            after: parents
                .iter()
                .map(|&parent| Parent { task: self.names[parent].clone(), ..Parent::default() })
                .collect(),
            params: [(PARAMETER.to_owned(), String::new())].into(),
            scenarios: true,
            atomic,
            ..Task::default()
        };
        Definitions { tasks: self.names.iter().zip(&self.parents).map(define).collect(), ..Definitions::default() }
    }

    /// The same work with no scenarios, because core links are in `base` alone: task `t` of scenario `s` is at the
    /// position `s` × tasks + `t`. Then comes a `core` task that needs them all, and that no change runs.
    pub fn core_definitions(&self, atomic: bool) -> Definitions {
        let name = |Node { task, scenario }| format!("t{task}.{scenario}");
        let parent = |node| Parent { task: name(node), ..Parent::default() };
        let tasks = self.definitions(atomic).tasks;
        let copy = |node: Node| Task {
            name: name(node).into(),
            after: self.parents[node.task].iter().map(|&task| parent(self.node(task, node.scenario))).collect(),
            ..tasks[node.task].clone()
        };
        let copies =
            (0..SCENARIOS.len()).flat_map(|scenario| (0..tasks.len()).map(move |task| Node { task, scenario }));
        let after = self.nodes().into_iter().map(parent).collect();
        let last = Task { name: "core".into(), core: true, manual: true, after, ..tasks[0].clone() };
        Definitions { tasks: copies.map(copy).chain([last]).collect(), ..Definitions::default() }
    }

    pub fn nodes(&self) -> Vec<Node> {
        let all =
            (0..self.names.len()).flat_map(|task| (0..SCENARIOS.len()).map(move |scenario| self.node(task, scenario)));
        all.collect::<BTreeSet<_>>().into_iter().collect()
    }

    fn read(graph: &Path, random: &mut Rng) -> anyhow::Result<Script> {
        let File { tasks } = serde_json::from_slice(&fs::read(graph)?)?;
        let positions: HashMap<&str, usize> =
            tasks.iter().zip(0..).map(|(task, position)| (&*task.name, position)).collect();
        let find = |name: &String| positions.get(&**name).copied().with_context(|| format!("no task is named {name}"));
        let parents: Vec<Vec<usize>> =
            tasks.iter().map(|task| task.after.iter().map(find).collect()).collect::<Result<_, _>>()?;
        let mut children = vec![Vec::new(); tasks.len()];
        parents
            .iter()
            .zip(0..)
            .for_each(|(parents, child)| parents.iter().for_each(|&parent| children[parent].push(child)));

        let mut log_normal = || (1.5 * (2.0 * exponential(1.0, random)).sqrt() * (TAU * random.f64()).cos()).exp();
        let seconds: Vec<f64> = tasks.iter().map(|task| task.seconds.unwrap_or_else(&mut log_normal)).collect();
        let mean = seconds.iter().sum::<f64>() / seconds.len() as f64;
        let (names, seconds) =
            (tasks.into_iter().map(|task| task.name).collect(), seconds.iter().map(|own| own / mean).collect());
        Ok(Script { names, parents, children, seconds, dashboards: Vec::new(), events: Vec::new() })
    }

    /// Until `share` of all work feeds one. Returns the nodes that feed each.
    fn add_dashboards(&mut self, share: f64, random: &mut Rng) -> Vec<BTreeSet<Node>> {
        let leaves: Vec<usize> = (0..self.names.len()).filter(|&task| self.children[task].is_empty()).collect();
        let (all, mut watched, mut feeders) = (self.work(&self.nodes()), BTreeSet::new(), Vec::new());
        while self.dashboards.len() < FEWEST_DASHBOARDS || self.work(&watched) < share * all {
            let (size, scenario) = (random.usize(1..=5).min(leaves.len()), random.usize(..SCENARIOS.len()));
            let tasks = &leaves[random.usize(..=leaves.len() - size)..][..size];
            feeders.push(
                closure(tasks, &self.parents)
                    .into_iter()
                    .map(|task| self.node(task, scenario))
                    .collect::<BTreeSet<_>>(),
            );
            watched.extend(&feeders[self.dashboards.len()]);
            self.dashboards.push(tasks.iter().map(|&task| Node { task, scenario }).collect());
        }
        feeders
    }

    /// `load` is the work that they would cause without coalescing, over the capacity. With `feeders`, half of the
    /// editors open a dashboard that their edit feeds, if there is one.
    fn add_edits(&mut self, load: f64, feeders: Option<&Vec<BTreeSet<Node>>>, random: &mut Rng) {
        let nodes = self.nodes();
        let mean_work = nodes.iter().map(|&node| self.work_caused(node)).sum::<f64>() / nodes.len() as f64;
        for time in poisson(mean_work / (load * f64::from(SLOTS)), random) {
            let node = nodes[random.usize(..nodes.len())];
            self.events.push((time, Event::Edit(node)));
            let fed = feeders
                .filter(|_| random.bool())
                .into_iter()
                .flatten()
                .zip(0..)
                .filter(|(feeders, _)| feeders.contains(&node));
            let dashboard = random.choice(fed.map(|(_, dashboard)| dashboard).collect::<Vec<_>>());
            self.events.extend(dashboard.map(|dashboard| (time, Event::View { dashboard })));
        }
    }

    /// The root that causes the most work.
    fn add_hot_input(&mut self) {
        let roots = self.nodes().into_iter().filter(|node| self.parents[node.task].is_empty());
        let (_, hot) = roots
            .map(|root| (self.work_caused(root), root))
            .max_by(|a, b| a.0.total_cmp(&b.0))
            .expect("a graph has a root");
        self.events
            .extend((0..(END / HOT_INTERVAL) as u32).map(|count| (f64::from(count) * HOT_INTERVAL, Event::Edit(hot))));
    }

    /// Half of its hops go back to a recent dashboard, and the rest follow Zipf's law.
    fn add_viewer(&mut self, random: &mut Rng) {
        let weights: Vec<f64> = (1..=self.dashboards.len())
            .scan(0.0, |sum, rank| Some(*sum + 1.0 / rank as f64).inspect(|&next| *sum = next))
            .collect();
        let mut history: Vec<usize> = Vec::new();
        for time in poisson(HOP, random) {
            let recent =
                random.choice(&history[history.len().saturating_sub(RECENT)..]).copied().filter(|_| random.bool());
            let drawn = random.f64() * weights[weights.len() - 1];
            let dashboard = recent.unwrap_or_else(|| weights.partition_point(|&weight| weight < drawn));
            history.push(dashboard);
            self.events.push((time, Event::View { dashboard }));
        }
    }

    pub fn node(&self, task: usize, scenario: usize) -> Node {
        Node { task, scenario: if self.parents[task].is_empty() { 0 } else { scenario } }
    }

    fn work<'a>(&self, nodes: impl IntoIterator<Item = &'a Node>) -> f64 {
        nodes.into_iter().map(|node| self.seconds[node.task]).sum()
    }

    fn work_caused(&self, Node { task, .. }: Node) -> f64 {
        let below =
            closure(&self.children[task], &self.children).into_iter().map(|task| self.seconds[task]).sum::<f64>();
        self.seconds[task] + below * if self.parents[task].is_empty() { SCENARIOS.len() as f64 } else { 1.0 }
    }
}

fn closure(from: &[usize], edges: &[Vec<usize>]) -> BTreeSet<usize> {
    let (mut found, mut stack) = (BTreeSet::new(), from.to_vec());
    while let Some(task) = stack.pop() {
        stack.extend(found.insert(task).then_some(&edges[task]).into_iter().flatten());
    }
    found
}

fn exponential(mean: f64, random: &mut Rng) -> f64 {
    -mean * (1.0 - random.f64()).ln()
}

fn poisson(mean_gap: f64, random: &mut Rng) -> Vec<f64> {
    let times = std::iter::successors(Some(0.0), |time| Some(time + exponential(mean_gap, random)));
    times.skip(1).take_while(|&time| time < END).collect()
}
