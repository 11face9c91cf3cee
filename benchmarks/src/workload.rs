//! The graphs on which Watchpot and its peers are compared.

use std::time::{Duration, Instant};

use anyhow::ensure;
use clap::ValueEnum;
use watchpot_chassis::{Peer, random_id};
use watchpot_model::NOOP;
use watchpot_proto::v1::{self, instance_service_client::InstanceServiceClient, task::Action};

use crate::shape::select;

const LAYER: usize = 100;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Workload {
    /// Independent tasks that do nothing
    Wide,
    /// Layers of 100, where task i needs i, i+1 and i+7 of the layer above
    Layers,
    /// Each task needs the one before
    Chain,
    /// `layers`, where each task is the process `true`
    Shell,
}

impl Workload {
    /// Enough for a few seconds of Watchpot's.
    pub fn size(self) -> usize {
        match self {
            Workload::Wide => 200_000,
            Workload::Layers => 50_000,
            Workload::Chain => 3_000,
            Workload::Shell => 10_000,
        }
    }

    pub fn parents(self, index: usize) -> Vec<usize> {
        match self {
            Workload::Chain => index.checked_sub(1).into_iter().collect(),
            Workload::Layers | Workload::Shell if index >= LAYER => {
                [0, 1, 7].map(|step| (index / LAYER - 1) * LAYER + (index + step) % LAYER).into()
            }
            _ => Vec::new(),
        }
    }

    pub fn tasks(self, prefix: &str, size: usize) -> Vec<v1::Task> {
        let parent = |index| v1::Parent { task: format!("{prefix}{index}"), ..Default::default() };
        let task = |index| v1::Task {
            name: format!("{prefix}{index}"),
            after: self.parents(index).into_iter().map(parent).collect(),
            action: Some(match self {
                Workload::Shell => Action::Argv(v1::Argv { args: vec!["true".to_owned()] }),
                _ => Action::Handler(NOOP.to_owned()),
            }),
            ..Default::default()
        };
        (0..size).map(task).collect()
    }
}

/// Runs the `size` tasks of a workload, and returns the time until the last has succeeded.
pub async fn run_all(server: Peer, prefix: &str, size: usize) -> anyhow::Result<Duration> {
    let (mut instances, selection, began) =
        (InstanceServiceClient::new(server), select(&format!("{prefix}*"), ""), Instant::now());
    let run = v1::RunRequest { selection: selection.clone(), request_id: random_id(), dry_run: false };
    let made_due = instances.run(run).await?.get_ref().made_due;
    let mut updates =
        instances.watch_progress(v1::WatchProgressRequest { selection, ..Default::default() }).await?.into_inner();
    let mut last = v1::WatchProgressResponse::default();
    while let Some(progress) = updates.message().await? {
        last = progress;
    }
    let has_succeeded = last == v1::WatchProgressResponse { settled: true, ..Default::default() };
    ensure!(made_due as usize == size && has_succeeded, "of {made_due} tasks, not all succeeded: {last:?}");
    Ok(began.elapsed())
}
