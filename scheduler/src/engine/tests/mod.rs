//! The engine under a simulated clock. Tests named `t5_…` or `q1_…` are hard cases that other schedulers have shipped.

mod applying;
mod attempts;
mod naive;
mod placement;
mod real_graph;
mod schedules;
mod simulation;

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

fn scheduled(name: &str, cron: &str, parents: &[&str]) -> Task {
    Task { schedule: Some(cron.to_owned()), ..task(name, parents) }
}

fn edge(parent: &str, reach: Reach) -> Parent {
    Parent { task: parent.to_owned(), reach }
}
