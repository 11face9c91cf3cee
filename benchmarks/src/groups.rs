//! An autoscaler with many groups, as a process of its own on Postgres. Their actuator is a webhook on loopback.

use std::time::{Duration, Instant};

use anyhow::ensure;
use clap::Args;
use rustix::process::Signal;
use watchpot_autoscaler::policy::{Observation, Reading, Scaler};
use watchpot_integration_tests::{Farm, Sandbox, WEBHOOK};
use watchpot_model::{
    Time,
    group::{Group, Metric},
};
use watchpot_proto::v1::{self, scaling_service_client::ScalingServiceClient};

const METRICS: [(Metric, f64); 4] =
    [(Metric::Cpu, 0.7), (Metric::Load1, 0.5), (Metric::ResponseTime, 0.05), (Metric::SuccessRate, 1.0)];

#[derive(Args)]
pub struct Options {
    #[arg(long, value_delimiter = ',', default_value = "10,1000,10000")]
    groups: Vec<usize>,
}

pub async fn run(options: Options) -> anyhow::Result<()> {
    println!(
        "| groups | the policy alone | all decided after a start | a sample from each | scale status | explain | pin |"
    );
    println!("|--:|--:|--:|--:|--:|--:|--:|");
    for groups in options.groups {
        let times = [time_policy(groups)].into_iter().chain(time_service(groups).await?);
        println!(
            "| {groups} | {} |",
            Vec::from_iter(times.map(|time| format!("{:.1} ms", time.as_secs_f64() * 1e3))).join(" | ")
        );
    }
    Ok(())
}

/// One decision for each, with its reasons, on full windows.
fn time_policy(groups: usize) -> Duration {
    let group = Group { max: 100, ..Group::default() };
    let mut scalers = Vec::from_iter((0..groups).map(|_| Scaler::new(group.clone(), Default::default(), &[])));
    let readings = &METRICS.map(|(metric, value)| Reading {
        service: String::new(),
        metric,
        value,
        is_whole: true,
        age: Duration::ZERO,
    });
    let round = |now: Time| {
        let began = Instant::now();
        for scaler in &mut scalers {
            scaler.observe(now, Observation { replicas: 10, ready: 10, readings, work: None });
            scaler.adopt(&scaler.decide(now, None));
        }
        began.elapsed()
    };
    (0..60).map(|tick| Time::default() + group.interval() * tick).map(round).max().unwrap_or_default()
}

async fn time_service(groups: usize) -> anyhow::Result<[Duration; 5]> {
    let (farm, names) = (Farm::start(), Vec::from_iter((0..groups).map(|index| format!("g{index}"))));
    let entries: String = names.iter().map(|name| format!("  {name}: {{max: 100, webhook: {WEBHOOK}}}\n")).collect();
    let sandbox = Sandbox::new(&format!("groups:\n{entries}")).with_env(farm.secrets());
    let (cluster, mut scaling) = (sandbox.cluster(""), ScalingServiceClient::new(sandbox.server()));
    sandbox.run("apply .").success();
    let mut start = async || {
        let (began, autoscaler) = (Instant::now(), sandbox.serve(&cluster.database, "autoscaler"));
        // A decision is listed once it has been committed and acted on. This waits for each in turn.
        let mut request = v1::ListGroupsRequest { page_size: 1000, ..Default::default() };
        loop {
            ensure!(began.elapsed().as_secs() < 120, "{}", autoscaler.log());
            let Ok(page) = scaling.list_groups(request.clone()).await.map(tonic::Response::into_inner) else {
                continue;
            };
            match page.groups.into_iter().find(|group| group.decision.is_none()) {
                Some(undecided) => request.page_token = undecided.name,
                None if page.next_page_token.is_empty() => return Ok((autoscaler, began.elapsed())),
                None => request.page_token = page.next_page_token,
            }
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    // The first start also makes the tables, and takes each group from 0 to 1.
    let (mut first, _) = start().await?;
    first.signal(Signal::TERM);
    first.wait();
    let (_second, decided) = start().await?;

    let values = METRICS.map(|(metric, value)| (metric.name().to_owned(), value));
    let samples = names.iter().map(|group| v1::GroupSample {
        group: group.clone(),
        values: values.clone().into(),
        ..Default::default()
    });
    let (request, sending) = (v1::ReportSamplesRequest { samples: samples.collect() }, Instant::now());
    ensure!(scaling.report_samples(request).await?.into_inner().ignored == 0, "samples were ignored");
    let reported = sending.elapsed();
    let [status, explain, pin] = ["scale status", "scale explain g1", "scale pin g1 5 --for 1h"].map(|command| {
        let began = Instant::now();
        sandbox.run(command).success();
        began.elapsed()
    });
    Ok([decided, reported, status, explain, pin])
}
