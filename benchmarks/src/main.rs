//! The benchmarks of `docs/performance.md`. Each run has a new database and new processes.

mod bursts;
mod capacity;
mod chart;
mod failover;
mod groups;
mod interactive;
mod layout;
mod operate;
mod shape;
mod throughput;
mod tour;
mod waits;
mod worker;
mod workload;

use clap::{Parser, ValueEnum};

#[derive(Parser)]
enum Benchmark {
    /// Times graphs on Watchpot and on graphile-worker, BullMQ, Dask, HyperQueue and make, and prints the ratios
    Throughput(throughput::Options),
    /// Measures an idle server, a million waiting instances, a thousand runners, and a day's work
    Capacity(capacity::Options),
    /// Measures how long viewers wait for dashboards while others edit, under a simulated clock
    Waits(waits::Options),
    /// Repeats one run of `waits` against real services, with time sped up
    Confirm(waits::live::Options),
    /// Times changes, subscriptions and scenarios on a large graph, through the gateway
    Interactive(interactive::Options),
    /// Times `why` on a large graph, and the start of a long backfill, through the gateway
    Operate(operate::Options),
    /// Scales runners under cron bursts, beside scaling on the length of the queue, under a simulated clock
    Bursts(bursts::Options),
    /// Times the autoscaler's rounds and commands with many groups, through the gateway
    Groups(groups::Options),
    /// Times the pause in dispatch when the leading scheduler stops or is killed
    Failover(failover::Options),
    /// Times every command and every page of the console, on small and large graphs
    Tour(tour::Options),
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    match Benchmark::parse() {
        Benchmark::Throughput(options) => throughput::run(options).await,
        Benchmark::Capacity(options) => capacity::run(options).await,
        Benchmark::Waits(options) => waits::run(options),
        Benchmark::Confirm(options) => waits::live::run(options).await,
        Benchmark::Interactive(options) => interactive::run(options).await,
        Benchmark::Operate(options) => operate::run(options).await,
        Benchmark::Bursts(options) => bursts::run(options),
        Benchmark::Groups(options) => groups::run(options).await,
        Benchmark::Tour(options) => tour::run(options).await,
        Benchmark::Failover(options) => failover::run(options).await,
    }
}

fn name(value: impl ValueEnum) -> String {
    value.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default()
}
