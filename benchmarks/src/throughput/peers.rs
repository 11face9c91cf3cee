//! Runs a workload on another system. The drivers are in `benchmarks/peers`, and each says how its work differs.

use std::{
    path::Path,
    process::Command,
    time::{Duration, Instant},
};

use clap::ValueEnum;
use watchpot_integration_tests::{Finished, Sandbox, Server};

use super::SLOTS;
use crate::{layout::Scratch, name, shape::task_name, workload::Workload};

const DRIVERS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/peers");
/// Runs a command on a network of its own, with only loopback: HyperQueue listens on every address, and Dask looks
/// for a route to the internet.
const ISOLATED: [&str; 9] = [
    "--map-root-user",
    "--net",
    "--uts",
    "--kill-child",
    "--pid",
    "--mount-proc",
    "sh",
    "-c",
    r#"ip link set lo up && hostname localhost && "$0" "$@""#,
];

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Peer {
    GraphileWorker,
    Bullmq,
    Dask,
    Hyperqueue,
    Make,
}

pub fn install() {
    Finished::of(&mut Command::new(Path::new(DRIVERS).join("setup.sh"))).success();
}

impl Peer {
    pub fn label(self) -> &'static str {
        match self {
            Peer::GraphileWorker => "graphile-worker",
            Peer::Bullmq => "BullMQ",
            Peer::Dask => "Dask",
            Peer::Hyperqueue => "HyperQueue (processes)",
            Peer::Make => "make",
        }
    }

    /// Enough tasks for a few seconds, unless it can't run the workload.
    pub fn size(self, workload: Workload) -> Option<usize> {
        match (self, workload) {
            (Peer::GraphileWorker, Workload::Wide | Workload::Chain)
            | (Peer::Bullmq, Workload::Chain)
            | (Peer::Make, Workload::Shell) => Some(workload.size()),
            (Peer::Bullmq, Workload::Wide) => Some(40_000),
            (Peer::Dask, Workload::Wide | Workload::Layers) => Some(10_000),
            (Peer::Dask, Workload::Chain) => Some(500),
            (Peer::Hyperqueue, Workload::Chain) => Some(50),
            (Peer::Dask | Peer::Hyperqueue, _) => Some(3_000),
            _ => None,
        }
    }

    /// From submitting the graph until its last task is done.
    pub fn time(self, workload: Workload, size: usize) -> anyhow::Result<Duration> {
        let (sandbox, drivers) = (Sandbox::new(""), Path::new(DRIVERS));
        let parents: Vec<_> = (0..size).map(|index| workload.parents(index)).collect();
        let run = |command: &mut Command| Finished::of(command.current_dir(sandbox.path())).success();
        let node = |driver: &str, server: &[&str]| {
            run(Command::new("node").arg(drivers.join(driver)).args([name(workload), size.to_string()]).args(server))
        };
        let python = |driver: &str| {
            sandbox.write("graph.json", serde_json::json!(parents).to_string());
            let program = [drivers.join(".venv/bin/python"), drivers.join(driver)];
            run(Command::new("unshare").args(ISOLATED).args(program).args([name(workload), SLOTS.to_string()]))
        };
        let printed = match self {
            Peer::GraphileWorker => node("graphile.mjs", &[&Scratch::new().0]),
            Peer::Bullmq => {
                let redis = Server::redis(None);
                let durable = "config set appendonly yes appendfsync always auto-aof-rewrite-percentage 0";
                let answer = run(Command::new("redis-cli").args(["-u", &redis.url]).args(durable.split(' ')));
                anyhow::ensure!(answer.trim() == "OK", "Redis refuses to sync: {answer}");
                node("bullmq.mjs", &[&redis.url])
            }
            Peer::Dask => python("on_dask.py"),
            Peer::Hyperqueue => python("on_hyperqueue.py"),
            Peer::Make => {
                sandbox.write("Makefile", makefile(&parents));
                let began = Instant::now();
                run(Command::new("make").args(["--silent", "--no-builtin-rules", &format!("--jobs={SLOTS}")]));
                return Ok(began.elapsed());
            }
        };
        Ok(Duration::from_secs_f64(printed.lines().last().unwrap_or_default().parse()?))
    }
}

/// Its recipes are so plain that make starts them without a shell.
fn makefile(parents: &[Vec<usize>]) -> String {
    let names = |tasks: &mut dyn Iterator<Item = usize>| tasks.map(task_name).collect::<Vec<_>>().join(" ");
    let rule = |(task, own): (usize, &Vec<usize>)| {
        format!("{}: {}\n\ttrue\n", task_name(task), names(&mut own.iter().copied()))
    };
    let all = names(&mut (0..parents.len()));
    format!(".PHONY: {all}\nall: {all}\n{}", parents.iter().enumerate().map(rule).collect::<String>())
}
