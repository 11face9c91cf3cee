//! How long dispatch pauses when the leading scheduler goes. Each service is a process of its own, on Postgres.

use std::time::{Duration, Instant};

use anyhow::ensure;
use clap::Args;
use rustix::process::Signal;
use watchpot_integration_tests::{Sandbox, until};

use crate::shape::{await_fold, quantile};

const PERIODS: usize = 100;
const RUNS: usize = 5;

#[derive(Args)]
pub struct Options {
    /// Instances that wait meanwhile, 100 of each task
    #[arg(long, value_delimiter = ',', default_value = "1000,1000000")]
    waiting: Vec<usize>,
}

pub async fn run(options: Options) -> anyhow::Result<()> {
    println!("| waiting | after TERM, s: median, slowest | after KILL |\n|--:|--:|--:|");
    for waiting in options.waiting {
        let blocked: String = (0..waiting / PERIODS)
            .map(|index| format!("  w{index}: {{handler: noop, schedule: '@daily', after: never}}\n"))
            .collect();
        let sandbox = Sandbox::new(&format!(
            "tasks:\n  never: {{source: true, schedule: '@daily'}}\n{blocked}  \
             parent: {{run: 'echo >> began; until rm go 2>/dev/null; do sleep 0.005; done'}}\n  child: {{after: parent, run: echo >> ran}}"
        ));
        let (mut cluster, agent) = (sandbox.cluster(""), sandbox.agent(""));
        sandbox.run("apply .").success();
        sandbox.run("run w* --from 2025-01-01 --to 2025-04-10").success();

        let mut times = [Vec::new(), Vec::new()];
        for round in 0..2 * RUNS {
            let standby = sandbox.serve(&cluster.database, "scheduler");
            sandbox.run(if round == 0 { "run child" } else { "rerun parent --yes" }).success();
            sandbox.await_lines("began", round + 1);
            await_fold(&cluster.database).await;
            // A lease that has just been renewed is no more likely than one that is about to be.
            tokio::time::sleep(Duration::from_millis(fastrand::u64(..1000))).await;

            let breaks = || agent.log().matches("trying again").count();
            let (began, before) = (Instant::now(), breaks());
            cluster.scheduler.signal([Signal::TERM, Signal::KILL][round % 2]);
            // Any sooner, and the leader might still dispatch the child itself.
            until("the stream to break", || (breaks() > before).then_some(()));
            sandbox.write("go", "");
            sandbox.await_lines("ran", round + 1);
            times[round % 2].push(began.elapsed());
            ensure!(standby.log().contains("leading"), "the former leader has dispatched it");
            cluster.scheduler = standby;
            sandbox.run("wait child").success();
        }
        ensure!(sandbox.lines("began").len() == 2 * RUNS, "a running task was repeated");
        let [term, kill] = times.map(|mut own| {
            format!("{:.2}, {:.2}", quantile(&mut own, 0.5).as_secs_f64(), quantile(&mut own, 1.0).as_secs_f64())
        });
        println!("| {waiting} | {term} | {kill} |");
    }
    Ok(())
}
