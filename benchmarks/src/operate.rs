//! What the person on call feels: `why` on a large graph, and the start of a long backfill. Each service is a process
//! of its own, on Postgres.

use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use clap::Args;
use watchpot_integration_tests::Sandbox;
use watchpot_proto::v1::{
    self, instance_service_client::InstanceServiceClient, repair_service_client::RepairServiceClient, task::Action,
};

use crate::{
    name,
    shape::{HANDLER, Shape, apply, await_fold, milliseconds, quantile, select, task_name},
    worker::Worker,
};

const QUESTIONS: usize = 200;
const SLOTS: u32 = 16;

#[derive(Args)]
pub struct Options {
    #[arg(long, value_delimiter = ',', default_value = "fan,chains,tangle,deep,line")]
    shape: Vec<Shape>,
    #[arg(long, default_value_t = 100_000)]
    size: usize,
    /// The lengths of the hourly backfills
    #[arg(long, value_delimiter = ',', default_value = "2,10,40,100")]
    years: Vec<u32>,
}

pub async fn run(options: Options) -> anyhow::Result<()> {
    println!("| shape | why, ms: median, slowest |\n|---|--:|");
    for shape in options.shape {
        let [median, slowest] = time_why(shape, options.size).await?;
        println!("| {} | {median:.1}, {slowest:.1} |", name(shape));
    }
    println!(
        "\n| years | instances | first dispatch, ms | instances/s | scheduler's peak, MB |\n|--:|--:|--:|--:|--:|"
    );
    for years in options.years {
        time_backfill(years).await?;
    }
    Ok(())
}

/// Of random leaves, with every task due and the only slot taken.
async fn time_why(shape: Shape, size: usize) -> anyhow::Result<[f64; 2]> {
    let sandbox = Sandbox::new("");
    let (cluster, mut instances) = (sandbox.cluster(""), InstanceServiceClient::new(sandbox.server()));
    apply(sandbox.server(), shape.tasks(size)).await?;
    let (_worker, mut assignments) = Worker::connect("worker", sandbox.server(), HANDLER, 1).await?;
    instances.run(v1::RunRequest { selection: select("*", ""), ..Default::default() }).await?;
    assignments.recv().await.context("nothing runs")?;
    await_fold(&cluster.database).await;

    let (mut times, mut random) = (Vec::new(), fastrand::Rng::with_seed(1));
    for _ in 0..QUESTIONS {
        let (leaf, began) = (task_name(random.usize(size - shape.width(size)..size)), Instant::now());
        let cause = instances.why(v1::WhyRequest { selection: select(&leaf, "") }).await?.get_ref().cause();
        times.push(began.elapsed());
        ensure!(matches!(cause, v1::Cause::InLine | v1::Cause::Running), "{leaf} is held up by {cause}");
    }
    Ok([0.5, 1.0].map(|share| milliseconds(quantile(&mut times, share))))
}

async fn time_backfill(years: u32) -> anyhow::Result<()> {
    let sandbox = Sandbox::new("");
    let cluster = sandbox.cluster("");
    let hourly = v1::Task {
        name: "hourly".into(),
        action: Some(Action::Handler(HANDLER.to_owned())),
        schedule: Some("10 * * * *".to_owned()),
        timezone: Some("Europe/Berlin".to_owned()),
        max_parallel: Some(SLOTS),
        ..Default::default()
    };
    apply(sandbox.server(), vec![hourly]).await?;
    let (worker, mut assignments) = Worker::connect("worker", sandbox.server(), HANDLER, SLOTS).await?;

    let (from, to) = (format!("{}-01-01", 2026 - years), "2025-12-31".to_owned());
    let selection = select("hourly", "").map(|selection| v1::Selection { from, to, ..selection });
    let (began, request) = (Instant::now(), v1::BackfillRequest { selection, ..Default::default() });
    let total = RepairServiceClient::new(sandbox.server())
        .backfill(request)
        .await?
        .into_inner()
        .preview
        .unwrap_or_default()
        .instances;
    let (mut first, mut left, mut batch) = (None, total, Vec::new());
    while left > 0 {
        // An hour may have its slot meanwhile, and the preview of a very long one is an estimate.
        let Ok(count) = tokio::time::timeout(Duration::from_secs(1), assignments.recv_many(&mut batch, 256)).await
        else {
            break;
        };
        first.get_or_insert(began.elapsed());
        worker.succeed(&std::mem::take(&mut batch));
        left = left.saturating_sub(count as u64);
    }
    ensure!(left <= total / 1000, "{left} of {total} never ran");
    let (first, rate) =
        (first.context("nothing ran")?.as_millis(), (total - left) as f64 / began.elapsed().as_secs_f64());
    println!("| {years} | {total} | {first} | {rate:.0} | {} |", cluster.scheduler.peak_memory());
    Ok(())
}
