//! Large graphs below one source, and what timing calls on them takes.

use std::time::Duration;

use clap::ValueEnum;
use watchpot_chassis::{Peer, random_id};
use watchpot_integration_tests::psql;
use watchpot_proto::v1::{self, definition_service_client::DefinitionServiceClient, task::Action};

pub const SOURCE: &str = "source";
pub const HANDLER: &str = "work";
const DEPTH: usize = 10;

#[derive(Clone, Copy, ValueEnum)]
pub enum Shape {
    /// Every task is a child of the source
    Fan,
    /// Chains of ten
    Chains,
    /// Ten layers, where each task needs three random ones of the layer above
    Tangle,
    /// Likewise in layers of 100, so that each leaf needs nearly all the rest
    Deep,
    /// Likewise, where each task needs 20
    Dense,
    /// One chain
    Line,
}

impl Shape {
    pub fn width(self, size: usize) -> usize {
        match self {
            Shape::Deep | Shape::Dense => 100.min(size / DEPTH),
            Shape::Line => 1,
            _ => size / DEPTH,
        }
    }

    pub fn tasks(self, size: usize) -> Vec<v1::Task> {
        let source = v1::Task { name: SOURCE.into(), action: Some(Action::Source(true)), ..Default::default() };
        (0..size).map(|index| self.task(index, size)).chain([source]).collect()
    }

    /// None for a child of the source.
    pub fn parents(self, index: usize, size: usize) -> Vec<usize> {
        let (width, mut random) = (self.width(size), fastrand::Rng::with_seed(index as u64));
        match self {
            _ if index < width => Vec::new(),
            Shape::Fan => Vec::new(),
            Shape::Chains | Shape::Line => vec![index - width],
            Shape::Tangle | Shape::Deep | Shape::Dense => {
                let count = if matches!(self, Shape::Dense) { 20 } else { 3 };
                (0..count).map(|_| (index / width - 1) * width + random.usize(..width)).collect()
            }
        }
    }

    /// Whether `task` is `leaf` or an ancestor of it.
    pub fn feeds(self, task: &str, leaf: usize, size: usize) -> bool {
        let (mut seen, mut stack) = (vec![false; size], vec![leaf]);
        while let Some(index) = stack.pop() {
            stack.extend(
                (!std::mem::replace(&mut seen[index], true)).then(|| self.parents(index, size)).into_iter().flatten(),
            );
        }
        task[1..].parse().is_ok_and(|index: usize| seen[index])
    }

    fn task(self, index: usize, size: usize) -> v1::Task {
        let mut parents: Vec<String> = self.parents(index, size).into_iter().map(task_name).collect();
        parents.extend(parents.is_empty().then(|| SOURCE.to_owned()));
        v1::Task {
            name: task_name(index),
            action: Some(Action::Handler(HANDLER.to_owned())),
            after: parents.into_iter().map(|task| v1::Parent { task, ..Default::default() }).collect(),
            params: [("p".to_owned(), String::new())].into(),
            scenarios: true,
            ..Default::default()
        }
    }
}

pub fn task_name(index: usize) -> String {
    format!("t{index}")
}

pub fn select(task: &str, scenario: &str) -> Option<v1::Selection> {
    Some(v1::Selection { tasks: vec![task.to_owned()], scenario: scenario.to_owned(), ..Default::default() })
}

pub async fn apply(server: Peer, tasks: Vec<v1::Task>) -> anyhow::Result<()> {
    let definitions = Some(v1::Definitions { tasks, ..Default::default() });
    let request = v1::ApplyRequest { definitions, request_id: random_id(), ..Default::default() };
    Ok(DefinitionServiceClient::new(server).apply(request).await.map(drop)?)
}

/// Folding a large change takes a core for a while.
pub async fn await_fold(database: &str) {
    while psql(database, "SELECT EXISTS (SELECT FROM watchpot_scheduler.journal)").trim() != "f" {
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}

pub fn milliseconds(time: Duration) -> f64 {
    time.as_secs_f64() * 1000.0
}

pub fn quantile(times: &mut [Duration], share: f64) -> Duration {
    times.sort();
    times[((times.len() as f64 * share) as usize).min(times.len() - 1)]
}
