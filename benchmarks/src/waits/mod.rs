//! How long viewers wait for dashboards while others edit. The policies differ only in what clients do.

pub mod live;
mod script;
mod simulation;

use std::{fs, path::PathBuf, thread};

use clap::{Args, ValueEnum};
use watchpot_model::limits;

use self::script::{SLOTS, Script, Workload};
use crate::{
    chart::{self, BLUE, Bar, GREY},
    name,
};

#[derive(Args)]
pub struct Options {
    /// JSON files of task graphs, as docs/testing.md describes them
    #[arg(required = true)]
    graphs: Vec<PathBuf>,
    #[arg(long, value_delimiter = ',', default_value = "light,busy,overloaded,hot")]
    workload: Vec<Workload>,
    /// Scripts for each graph and workload
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u64).range(1..))]
    seeds: u64,
    /// Also draw the result in this SVG file
    #[arg(long, value_name = "FILE")]
    chart: Option<PathBuf>,
}

/// What a viewer tells Watchpot.
#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Viewers {
    /// Nothing, which leaves first in, first out, but for every tenth dispatch
    Silent,
    /// `RecordInterest`, which is Pigment's rule
    Interested,
    /// `Wait`
    Waiting,
}

#[derive(Clone, Copy)]
struct Policy {
    name: &'static str,
    viewers: Viewers,
    atomic: bool,
    /// Every task is a core link, through an idle `core` task below all. That leaves no guard against starvation.
    strict: bool,
    slots: u32,
}

const NO_SUBSCRIBERS: Policy =
    Policy { name: "no subscribers", viewers: Viewers::Silent, atomic: false, strict: false, slots: SLOTS };
const INTEREST: Policy = Policy { name: "interest", viewers: Viewers::Interested, ..NO_SUBSCRIBERS };
const WAIT: Policy = Policy { name: "wait", viewers: Viewers::Waiting, ..NO_SUBSCRIBERS };
const ATOMIC: Policy = Policy { name: "wait, atomic", atomic: true, ..WAIT };
const STRICT: Policy = Policy { name: "strict FIFO", atomic: true, strict: true, ..NO_SUBSCRIBERS };
const POLICIES: [Policy; 7] = [
    STRICT,
    Policy { name: "strict interest", viewers: Viewers::Interested, ..STRICT },
    NO_SUBSCRIBERS,
    INTEREST,
    WAIT,
    ATOMIC,
    Policy { name: "unlimited slots", slots: limits::SLOTS, ..ATOMIC },
];

impl Policy {
    fn index(self) -> usize {
        POLICIES.iter().position(|other| other.name == self.name).expect("it is one of them")
    }
}

#[derive(Default)]
struct Score {
    /// In seconds. A view that was never served counts until the end.
    waits: Vec<f64>,
    unserved: usize,
    /// Seconds of the attempts that started in the scored time.
    work: f64,
}

impl Score {
    fn mean_wait(&self) -> f64 {
        self.waits.iter().sum::<f64>() / self.waits.len() as f64
    }

    fn add(&mut self, other: Score) {
        self.waits.extend(other.waits);
        (self.unserved, self.work) = (self.unserved + other.unserved, self.work + other.work);
    }
}

pub fn run(options: Options) -> anyhow::Result<()> {
    println!(
        "| workload | figure | {} |\n|---|---|{}",
        POLICIES.map(|policy| policy.name).join(" | "),
        "--:|".repeat(POLICIES.len())
    );
    let mut means = Vec::new();
    for &workload in &options.workload {
        let row = |figure: &str, cell: &dyn Fn(usize) -> String| {
            println!(
                "| {} | {figure} | {} |",
                name(workload),
                (0..POLICIES.len()).map(cell).collect::<Vec<_>>().join(" | ")
            );
        };
        let mut by_graph = Vec::new();
        for graph in &options.graphs {
            let mut scores = POLICIES.map(|_| Score::default());
            for seed in 1..=options.seeds {
                let script = &Script::new(graph, workload, seed)?;
                thread::scope(|scope| {
                    for (score, policy) in scores.iter_mut().zip(POLICIES) {
                        scope.spawn(move || score.add(simulation::play(script, policy)));
                    }
                });
            }
            let graph = graph.file_stem().unwrap_or_default().display();
            row(&format!("mean wait on {graph}, s"), &|policy| format!("{:.2}", scores[policy].mean_wait()));
            by_graph.push(scores);
        }
        let overall = |figure: fn(&Score) -> f64, policy: usize| {
            (by_graph.iter().map(|scores| figure(&scores[policy]).ln()).sum::<f64>() / by_graph.len() as f64).exp()
        };
        let (wait, work) = (|policy| overall(Score::mean_wait, policy), |policy| overall(|score| score.work, policy));
        row("**geometric mean, s**", &|policy| format!("{:.2}", wait(policy)));
        for baseline in [NO_SUBSCRIBERS, STRICT] {
            row(&format!("**times shorter than {}**", baseline.name), &|policy| {
                format!("{:.1}", wait(baseline.index()) / wait(policy))
            });
        }
        row("**total work**", &|policy| {
            format!("{:+.1}%", 100.0 * (work(policy) / work(NO_SUBSCRIBERS.index()) - 1.0))
        });
        row("**views never served**", &|policy| {
            by_graph.iter().map(|scores| scores[policy].unserved).sum::<usize>().to_string()
        });
        means.push((name(workload), std::array::from_fn(wait)));
    }
    options.chart.map_or(Ok(()), |file| Ok(fs::write(file, draw(&means))?))
}

fn draw(means: &[(String, [f64; POLICIES.len()])]) -> String {
    let drawn = [(STRICT, "#c7cacd"), (NO_SUBSCRIBERS, GREY), (INTEREST, "#e69f00"), (WAIT, BLUE), (ATOMIC, "#56b4e9")];
    let group = |(workload, waits): &(String, [f64; POLICIES.len()])| {
        let bar = |(policy, colour): (Policy, _)| {
            let value = waits[policy.index()];
            Bar { label: policy.name.to_owned(), value, text: format!("{value:.1} s"), colour }
        };
        (workload.clone(), drawn.map(bar).into())
    };
    chart::draw("Mean wait for a dashboard: shorter is better", &Vec::from_iter(means.iter().map(group)))
}
