//! The engine under a simulated clock. Tests named `t5_…` or `q1_…` are hard cases that other schedulers have shipped.

mod alerts;
mod applying;
mod attempts;
mod canary;
mod changes;
mod groups;
mod naive;
mod placement;
mod purity;
mod real_graph;
mod repairs;
mod retention;
mod scenarios;
mod schedules;
mod simulation;
mod tiers;
mod why;
mod zombies;

use std::time::Duration;

use watchpot_model::{Action, Parent, Reach, Task, Time};

use self::simulation::Simulation;

const MINUTE: Duration = Duration::from_secs(60);
const HOUR: Duration = Duration::from_secs(3600);

fn at(text: &str) -> Time {
    text.parse::<jiff::Timestamp>().unwrap().into()
}

fn task(name: &str, parents: &[&str]) -> Task {
    let after = parents.iter().map(|&parent| edge(parent, Reach::default())).collect();
    Task { name: name.into(), action: Some(Action::Handler("noop".to_owned())), after, ..Task::default() }
}

fn source(name: &str) -> Task {
    Task { action: Some(Action::Source), ..task(name, &[]) }
}

/// With the parameter `p`, which is 0 by default, and allowed in scenarios.
fn model(name: &str, parents: &[&str]) -> Task {
    Task { params: [("p".to_owned(), "0".to_owned())].into(), scenarios: true, ..task(name, parents) }
}

/// With every task's latest instance run, and no attempt on record.
fn settled(slots: u32, tasks: impl Into<Vec<Task>>) -> Simulation {
    let mut sim = Simulation::new("2026-03-02T12:00Z", slots, tasks);
    sim.run("*");
    sim.work_off();
    sim
}

fn scheduled(name: &str, cron: &str, parents: &[&str]) -> Task {
    Task { schedule: Some(cron.to_owned()), ..task(name, parents) }
}

fn edge(parent: &str, reach: Reach) -> Parent {
    Parent { task: parent.to_owned(), reach }
}
