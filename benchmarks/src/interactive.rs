//! What an interactive user feels on a large graph: a touch, a subscription and a scenario. Each service is a process
//! of its own, on Postgres and Redis.

use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use clap::Args;
use futures::future::try_join_all;
use tokio::sync::mpsc::UnboundedReceiver;
use watchpot_chassis::Peer;
use watchpot_integration_tests::{Cluster, Sandbox, empty_redis};
use watchpot_proto::v1::{
    self, change_service_client::ChangeServiceClient, edit::Kind, priority_service_client::PriorityServiceClient,
    scenario_service_client::ScenarioServiceClient, subscription_service_client::SubscriptionServiceClient,
};

use crate::{
    name,
    shape::{HANDLER, SOURCE, Shape, apply, await_fold, milliseconds, quantile, select, task_name},
    worker::Worker,
};

const TOUCHES: usize = 7;
const SCENARIOS: usize = 1000;
const SUBSCRIPTIONS: usize = 1000;
/// Between two timed subscriptions.
const PAUSE: Duration = Duration::from_millis(5);
/// Calls in flight, and for how long, when a rate is measured.
const CLIENTS: usize = 128;
const FLOOD: Duration = Duration::from_secs(5);

#[derive(Args)]
pub struct Options {
    #[arg(long, value_delimiter = ',', default_value = "fan,chains,tangle,deep")]
    shape: Vec<Shape>,
    /// Tasks below the source
    #[arg(long, value_delimiter = ',', default_value = "100,100000")]
    size: Vec<usize>,
}

struct Bench {
    shape: Shape,
    size: usize,
    server: Peer,
    cluster: Cluster,
    sandbox: Sandbox,
    worker: Worker,
    assignments: UnboundedReceiver<v1::Assignment>,
}

pub async fn run(options: Options) -> anyhow::Result<()> {
    println!(
        "| shape | tasks | touch, ms | new subscription to next dispatch, ms: median, 99% | waits/s | interest/s | scenario, ms |"
    );
    println!("|---|--:|--:|--:|--:|--:|--:|");
    for &shape in &options.shape {
        for &size in &options.size {
            let mut bench = Bench::new(shape, size).await?;
            let touch = bench.time_touches().await?;
            let [median, slow] = bench.time_subscriptions().await?;
            let [waits, interest] = [bench.flood(true).await?, bench.flood(false).await?];
            let scenario = bench.time_scenarios().await?;
            let [touch, median, slow, scenario] = [touch, median, slow, scenario].map(milliseconds);
            println!(
                "| {} | {size} | {touch:.1} | {median:.2}, {slow:.2} | {waits:.0} | {interest:.0} | {scenario:.2} |",
                name(shape)
            );
        }
    }
    Ok(())
}

impl Bench {
    async fn new(shape: Shape, size: usize) -> anyhow::Result<Bench> {
        let sandbox = Sandbox::new("");
        let mut cluster = sandbox.cluster_with("", &format!("--redis {}", empty_redis()));
        let [registry, priority] =
            [&mut cluster.registry, &mut cluster.priority].map(|own| own.await_log("serving on "));
        // One token stands for all the clients.
        let gateway = format!("gateway --registry {registry} --priority {priority} --rate-limit 1000000");
        cluster.gateway.kill();
        cluster.gateway = sandbox.serve(&cluster.database, &gateway);
        let server = sandbox.server();
        apply(server.clone(), shape.tasks(size)).await?;
        let (worker, assignments) = Worker::connect("worker", sandbox.server(), HANDLER, 1).await?;
        Ok(Bench { shape, size, server, cluster, sandbox, worker, assignments })
    }

    /// The median time to acknowledge a touch that makes every task stale, each with a result to keep.
    async fn time_touches(&mut self) -> anyhow::Result<Duration> {
        let mut times = Vec::new();
        for round in 0..=TOUCHES {
            let began = Instant::now();
            let made_due = self.change(SOURCE, "", Kind::Touch(v1::Touch {})).await?.made_due;
            times.extend((round > 0).then(|| began.elapsed()));
            ensure!(made_due as usize == self.size, "it made {made_due} due");
            if round < TOUCHES {
                self.work_off().await?;
            }
        }
        Ok(quantile(&mut times, 0.5))
    }

    async fn work_off(&mut self) -> anyhow::Result<()> {
        let (helper, mut assignments) =
            Worker::connect(&watchpot_chassis::random_id(), self.sandbox.server(), HANDLER, 256).await?;
        let (mut left, mut batch) = (self.size, Vec::new());
        while left > 0 {
            tokio::select! {
                Some(one) = self.assignments.recv() => { self.worker.succeed([&one]); left -= 1 }
                count = assignments.recv_many(&mut batch, 256) => { helper.succeed(&std::mem::take(&mut batch)); left -= count }
            }
        }
        helper.leave(assignments).await;
        await_fold(&self.cluster.database).await;
        Ok(())
    }

    /// With the one slot kept busy: the time from opening a watch until something that it needs is dispatched.
    /// Each watch is closed before the next opens, so each has its ancestors labelled from nothing.
    async fn time_subscriptions(&mut self) -> anyhow::Result<[Duration; 2]> {
        let (mut times, mut held) = (Vec::new(), self.assignments.recv().await.context("nothing runs")?);
        let mut leaves: Vec<usize> = (self.size - self.shape.width(self.size)..self.size).collect();
        fastrand::Rng::with_seed(1).shuffle(&mut leaves);
        for &leaf in leaves.iter().take(SUBSCRIPTIONS) {
            let (request, began) = (v1::WatchRequest { selection: select(&task_name(leaf), "") }, Instant::now());
            // The first message of a watch shows that it is in force.
            let mut watch = SubscriptionServiceClient::new(self.server.clone()).watch(request).await?.into_inner();
            watch.message().await?;
            self.worker.succeed([&held]);
            held = self.assignments.recv().await.context("nothing runs")?;
            let time = began.elapsed();
            times.extend(self.shape.feeds(&held.task, leaf, self.size).then_some(time));
            drop(watch);
            tokio::time::sleep(PAUSE).await;
        }
        // Every tenth dispatch is the guard's.
        ensure!(
            times.len() * 10 >= leaves.len().min(SUBSCRIPTIONS) * 8,
            "only {} dispatches followed their subscription",
            times.len()
        );
        Ok([0.5, 0.99].map(|share| quantile(&mut times, share)))
    }

    /// Calls a second on random stale tasks: waits that are opened and time out at once, or records of interest.
    async fn flood(&self, with_waits: bool) -> anyhow::Result<f64> {
        let began = Instant::now();
        let client = async |seed: usize| {
            let (mut calls, mut random) = (0, fastrand::Rng::with_seed(seed as u64));
            while began.elapsed() < FLOOD {
                let task = task_name(random.usize(..self.size));
                if with_waits {
                    let request = v1::WaitRequest {
                        selection: select(&task, ""),
                        revision: None,
                        timeout: Some(Default::default()),
                    };
                    let error = SubscriptionServiceClient::new(self.server.clone()).wait(request).await.err();
                    ensure!(
                        error.as_ref().is_none_or(|error| error.code() == tonic::Code::DeadlineExceeded),
                        "{error:?}"
                    );
                } else {
                    let request = v1::RecordInterestRequest { tasks: vec![task], scenario: String::new() };
                    PriorityServiceClient::new(self.server.clone()).record_interest(request).await?;
                }
                calls += 1;
            }
            Ok(calls)
        };
        let calls: u32 = try_join_all((0..CLIENTS).map(client)).await?.into_iter().sum();
        Ok(f64::from(calls) / began.elapsed().as_secs_f64())
    }

    /// The median time to create a scenario and override one leaf in it.
    async fn time_scenarios(&mut self) -> anyhow::Result<Duration> {
        let mut times = Vec::new();
        for index in 0..SCENARIOS {
            let (name, began) = (format!("s{index}"), Instant::now());
            let request = v1::CreateScenarioRequest { name: name.clone(), ..Default::default() };
            ScenarioServiceClient::new(self.server.clone()).create_scenario(request).await?;
            let set = Kind::Set(v1::SetParams { params: [("p".to_owned(), name.clone())].into() });
            ensure!(self.change(&task_name(self.size - 1), &name, set).await?.made_due == 1);
            times.push(began.elapsed());
        }
        Ok(quantile(&mut times, 0.5))
    }

    async fn change(&self, task: &str, scenario: &str, kind: Kind) -> anyhow::Result<v1::ChangeResponse> {
        let edits = vec![v1::Edit { selection: select(task, scenario), kind: Some(kind) }];
        let request = v1::ChangeRequest { edits, request_id: watchpot_chassis::random_id() };
        Ok(ChangeServiceClient::new(self.server.clone()).change(request).await?.into_inner())
    }
}
