//! The graphs of the tour, as definition files.

use std::{collections::HashSet, fmt::Write, fs, path::Path};

use clap::ValueEnum;
use serde::Deserialize;
use watchpot_integration_tests::WEBHOOK;

use crate::shape::{Shape, task_name};

const EXTRAS: &str = "
alerts: [{when: failed, webhook_secret: HOOK}]
defaults: {handler: noop, scenarios: true, params: {p: ''}}
tasks:
  source: {source: true}
  daily: {schedule: '@daily'}
  chatty: {run: 'yes a line of ordinary length, as a log would have it | head -c 8388608 || true'}
";

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Case {
    /// 100 tasks in ten layers
    Small,
    /// One chain
    Chain,
    /// A fan-out, and a fan-in
    Fan,
    /// Layers of 100, where each task needs 20 of the layer above
    Dense,
    /// Chains of ten, and 1,000 scenarios that each override one
    Scenarios,
    /// Ten layers of daily tasks, each with 100 finished periods
    History,
}

#[derive(Deserialize)]
pub struct Graph {
    pub name: String,
    /// Parents come before their children.
    pub tasks: Vec<Task>,
    /// That of `head`.
    #[serde(skip)]
    schedule: Option<String>,
}

#[derive(Deserialize)]
pub struct Task {
    pub name: String,
    after: Vec<String>,
    schedule: Option<String>,
}

impl Graph {
    pub fn of(case: Case, size: usize) -> Graph {
        let (shape, size) = match case {
            Case::Small => (Shape::Tangle, 100),
            Case::Chain => (Shape::Line, size),
            Case::Fan => (Shape::Fan, size),
            Case::Dense => (Shape::Dense, size),
            Case::Scenarios => (Shape::Chains, size),
            Case::History => (Shape::Tangle, size),
        };
        let schedule = (case == Case::History).then(|| "@daily".to_owned());
        let task = |index| Task {
            name: task_name(index),
            after: shape.parents(index, size).into_iter().map(task_name).collect(),
            schedule: schedule.clone(),
        };
        Graph { name: crate::name(case), tasks: (0..size).map(task).collect(), schedule }
    }

    pub fn read(path: &Path) -> anyhow::Result<Graph> {
        Ok(serde_json::from_slice(&fs::read(path)?)?)
    }

    /// Puts `source` and `head` above its tasks, and `end` below them.
    pub fn yaml(&self) -> String {
        let needed: HashSet<&String> = self.tasks.iter().flat_map(|task| &task.after).collect();
        let leaves = self.tasks.iter().map(|task| &task.name).filter(|name| !needed.contains(name)).cloned().collect();
        let own = |name: &str, after| Task { name: name.to_owned(), after, schedule: self.schedule.clone() };
        let ends = [own("head", vec!["source".to_owned()]), own("end", leaves)];
        let mut yaml = format!("groups:\n  web: {{max: 9, webhook: {WEBHOOK}}}{EXTRAS}");
        for Task { name, after, schedule } in self.tasks.iter().chain(&ends) {
            let after = if after.is_empty() { "head".to_owned() } else { after.join(", ") };
            _ = writeln!(yaml, "  {name}:\n    after: [{after}]");
            yaml.extend(schedule.iter().map(|schedule| format!("    schedule: '{schedule}'\n")));
        }
        yaml
    }
}
