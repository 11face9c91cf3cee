//! Whether Watchpot stays flat when it holds much, and small when it holds nothing.

use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use clap::{Args, ValueEnum};
use futures::future::try_join_all;
use watchpot_integration_tests::{Sandbox, until};
use watchpot_model::NOOP;
use watchpot_proto::v1::{
    self, instance_service_client::InstanceServiceClient, subscription_service_client::SubscriptionServiceClient,
    task::Action,
};

use crate::{
    layout::{Layout, Started},
    shape::{apply, await_fold, milliseconds, quantile, select},
    worker::Worker,
    workload::{Workload, run_all},
};

const RUNS: usize = 5;
const SLOTS: u32 = 16;
const CROWD: usize = 1000;
/// 100 daily periods.
const DAYS: [&str; 2] = ["2025-01-01", "2025-04-10"];

#[derive(Args)]
pub struct Options {
    #[arg(value_delimiter = ',', default_value = "idle,due,waiting,crowd,day")]
    cases: Vec<Case>,
    /// For `waiting`, `due` and `crowd`
    #[arg(long, default_value = "apart")]
    layout: Layout,
}

#[derive(Clone, Copy, ValueEnum)]
enum Case {
    /// `up` with nothing to do
    Idle,
    /// The first dispatch of 100,000 tasks that become due on one slot
    Due,
    /// A chain beside a million waiting instances
    Waiting,
    /// `layers` with 1,000 runners and 1,000 watchers
    Crowd,
    /// A million periods of each of one or two namespaces, until they are in the tables
    Day,
}

pub async fn run(Options { cases, layout }: Options) -> anyhow::Result<()> {
    for case in cases {
        match case {
            Case::Idle => idle().await,
            Case::Due => due(layout).await?,
            Case::Waiting => waiting(layout).await?,
            Case::Crowd => crowd(layout).await?,
            Case::Day => day().await?,
        }
    }
    Ok(())
}

async fn idle() {
    const WATCHED: Duration = Duration::from_secs(30);
    let start = |sandbox: &Sandbox| {
        let (began, up) = (Instant::now(), sandbox.start("up --listen 127.0.0.1:0"));
        // `until` looks too seldom for this.
        while !up.log().contains("serving on ") {
            assert!(began.elapsed() < WATCHED, "{}", up.log());
            std::thread::sleep(Duration::from_millis(1));
        }
        (began.elapsed(), up)
    };
    let (mut first, mut again) = (Vec::new(), Vec::new());
    for sandbox in (0..RUNS).map(|_| Sandbox::new("")) {
        first.push(start(&sandbox).0);
        again.push(start(&sandbox).0);
    }
    let sandbox = Sandbox::new("");
    let (_, up) = start(&sandbox);
    let before = up.cpu_time();
    tokio::time::sleep(WATCHED).await;
    let [first, again] = [first, again].map(|mut times| milliseconds(quantile(&mut times, 0.5)));
    let share = 100.0 * (up.cpu_time() - before).div_duration_f64(WATCHED);
    println!(
        "idle: ready in {first:.0} ms, or {again:.0} ms with data; {} MB at most; {share:.2}% of a core",
        up.peak_memory()
    );
}

async fn due(layout: Layout) -> anyhow::Result<()> {
    let mut times = Vec::new();
    for _ in 0..RUNS {
        let started = layout.start(0);
        apply(started.sandbox.server(), Workload::Wide.tasks("t", 100_000)).await?;
        let (_worker, mut assignments) = Worker::connect("worker", started.sandbox.server(), NOOP, 1).await?;
        let (mut instances, began) = (InstanceServiceClient::new(started.sandbox.server()), Instant::now());
        let first = async { Ok(assignments.recv().await.map(|_| began.elapsed())) };
        let run = instances.run(v1::RunRequest { selection: select("*", ""), ..Default::default() });
        times.push(tokio::try_join!(first, run)?.0.context("nothing ran")?);
    }
    let [median, slowest] = [0.5, 1.0].map(|share| milliseconds(quantile(&mut times, share)));
    println!("due: the first dispatch after {median:.0} ms, and {slowest:.0} ms at worst");
    Ok(())
}

async fn waiting(layout: Layout) -> anyhow::Result<()> {
    let (size, [empty, full]) = (Workload::Chain.size(), [layout.start(SLOTS), layout.start(SLOTS)]);
    let chains = || (0..RUNS).flat_map(|run| Workload::Chain.tasks(&format!("c{run}-"), size));
    let never = v1::Task { name: "never".into(), action: Some(Action::Source(true)), ..daily(Default::default()) };
    let after = vec![v1::Parent { task: never.name.clone(), ..Default::default() }];
    let blocked =
        Workload::Wide.tasks("w", 10_000).into_iter().map(|task| v1::Task { after: after.clone(), ..daily(task) });
    apply(empty.sandbox.server(), chains().collect()).await?;
    apply(full.sandbox.server(), chains().chain(blocked).chain([never]).collect()).await?;
    let ran = full.sandbox.run(&format!("run w* --json --from {} --to {}", DAYS[0], DAYS[1])).json_lines();
    ensure!(ran[0]["made_due"].as_u64() >= Some(1_000_000), "{ran:?}");
    full.await_fold().await;

    let mut times = [Vec::new(), Vec::new()];
    for run in 0..RUNS {
        for (started, times) in [&empty, &full].into_iter().zip(&mut times) {
            times.push(run_all(started.sandbox.server(), &format!("c{run}-"), size).await? / size as u32);
        }
    }
    let [alone, beside] = times.map(|mut times| milliseconds(quantile(&mut times, 0.5)));
    println!(
        "waiting: {beside:.3} ms a hop, {:.2} times the {alone:.3} ms with none; the scheduler has {} MB, and had {} at most",
        beside / alone,
        full.processes[0].memory(),
        full.processes[0].peak_memory(),
    );
    Ok(())
}

async fn crowd(layout: Layout) -> anyhow::Result<()> {
    let cases = [
        ("one runner of 16 slots", 1, SLOTS, 0, 0),
        ("that, 1,000 runners of other work and 1,000 watchers", 1, SLOTS, CROWD, CROWD),
        ("1,000 runners of one slot and 1,000 watchers", CROWD, 1, 0, CROWD),
    ];
    let (size, mut times) = (Workload::Layers.size(), cases.map(|_| Vec::new()));
    for _ in 0..RUNS {
        for (&(_, working, slots, idle, watchers), times) in cases.iter().zip(&mut times) {
            let started @ Started { sandbox, .. } = &layout.start(0);
            apply(sandbox.server(), Workload::Layers.tasks("t", size)).await?;
            // Each has a connection of its own.
            for index in 0..working + idle {
                let handler = if index < working { NOOP } else { "other" };
                Worker::succeed_at_once(&format!("r{index}"), sandbox.server(), handler, slots).await?;
            }
            let mut served = Vec::new();
            for index in 0..watchers {
                let request = v1::WatchRequest { selection: select(&format!("t{}", index * size / watchers), "") };
                let mut watch = SubscriptionServiceClient::new(sandbox.server()).watch(request).await?.into_inner();
                served.push(tokio::spawn(async move {
                    let has_succeeded = |instance: &v1::Instance| instance.state() == v1::State::Succeeded;
                    while !watch.message().await?.context("a watch has ended")?.instances.iter().any(has_succeeded) {}
                    // It stays open until the run is over.
                    anyhow::Ok(watch)
                }));
            }
            started.await_fold().await;
            times.push(run_all(sandbox.server(), "t", size).await?);
            try_join_all(served).await?.into_iter().try_for_each(|watch| watch.map(drop))?;
        }
    }
    let medians = times.map(|mut times| quantile(&mut times, 0.5).as_secs_f64());
    for ((case, ..), time) in cases.into_iter().zip(medians) {
        println!("crowd: {:.0} tasks/s with {case}; {:.2} times as long", size as f64 / time, time / medians[0]);
    }
    Ok(())
}

async fn day() -> anyhow::Result<()> {
    println!("| namespaces | schedulers | instances/s | a day, millions | a scheduler's CPU for each, µs |");
    println!("|--:|--:|--:|--:|--:|");
    for (namespaces, schedulers) in [(&["default"][..], 1), (&["default", "other"], 1), (&["default", "other"], 2)] {
        let started @ Started { sandbox, processes, database } = &Layout::Apart.start(0);
        let database = &database.as_ref().context("it is on Postgres")?.0;
        let second = (schedulers > 1).then(|| sandbox.serve(database, "scheduler"));
        let schedulers: Vec<_> = processes.first().into_iter().chain(&second).collect();
        sandbox.run("namespace create other").success();
        until("each scheduler to lead", || schedulers.iter().all(|each| each.log().contains("leading")).then_some(()));

        let mut agents = Vec::new();
        for &namespace in namespaces {
            agents.push(sandbox.agent(&format!("--slots 256 --namespace {namespace}")));
            let tasks = Workload::Layers.tasks("t", 10_000).into_iter().map(daily).collect();
            apply(started.server_in(namespace), tasks).await?;
        }
        let cpu_time = || schedulers.iter().map(|scheduler| scheduler.cpu_time()).sum::<Duration>();
        let (began, before) = (Instant::now(), cpu_time());
        let backfill = async |namespace| {
            let command =
                format!("backfill t* --from {} --to {} --yes --wait --namespace {namespace}", DAYS[0], DAYS[1]);
            let done = tokio::process::Command::from(sandbox.command(&command)).output().await?;
            ensure!(done.status.success(), "{done:?}");
            Ok(())
        };
        try_join_all(namespaces.iter().map(backfill)).await?;
        await_fold(database).await;
        let millions = namespaces.len() as f64;
        let (rate, cpu) =
            (1e6 * millions / began.elapsed().as_secs_f64(), (cpu_time() - before).as_secs_f64() / millions);
        println!("| {millions} | {} | {rate:.0} | {:.0} | {cpu:.1} |", schedulers.len(), rate * 86_400.0 / 1e6);
    }
    Ok(())
}

fn daily(task: v1::Task) -> v1::Task {
    v1::Task { schedule: Some("@daily".to_owned()), ..task }
}
