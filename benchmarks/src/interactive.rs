//! What an interactive user feels on a large graph: a touch, a subscription and a scenario. Each service is a process
//! of its own, on Postgres and Redis.

use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use clap::{Args, ValueEnum};
use futures::future::try_join_all;
use tokio::sync::mpsc::UnboundedReceiver;
use watchpot_chassis::Peer;
use watchpot_integration_tests::{Cluster, Sandbox, psql, redis_url};
use watchpot_proto::v1::{
    self, change_service_client::ChangeServiceClient, definition_service_client::DefinitionServiceClient, edit::Kind,
    priority_service_client::PriorityServiceClient, scenario_service_client::ScenarioServiceClient,
    subscription_service_client::SubscriptionServiceClient, task::Action,
};

use crate::{name, worker::Worker};

const SOURCE: &str = "source";
const HANDLER: &str = "work";
const DEPTH: usize = 10;
const TOUCHES: usize = 7;
const SCENARIOS: usize = 1000;
const SUBSCRIPTIONS: usize = 1000;
/// Calls in flight, and for how long, when a rate is measured.
const CLIENTS: usize = 128;
const FLOOD: Duration = Duration::from_secs(5);

#[derive(Args)]
pub struct Options {
    #[arg(long, value_delimiter = ',', default_value = "fan,chains,tangle")]
    shape: Vec<Shape>,
    /// Tasks below the source
    #[arg(long, value_delimiter = ',', default_value = "100,100000")]
    size: Vec<usize>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Shape {
    /// Every task is a child of the source
    Fan,
    /// Chains of ten
    Chains,
    /// Ten layers, where each task needs three random ones of the layer above
    Tangle,
}

struct Bench {
    size: usize,
    server: Peer,
    cluster: Cluster,
    sandbox: Sandbox,
    worker: Worker,
    assignments: UnboundedReceiver<v1::Assignment>,
    /// The attempt in the worker's one slot.
    held: Option<v1::Assignment>,
}

impl Shape {
    fn task(self, index: usize, size: usize, random: &mut fastrand::Rng) -> v1::Task {
        let width = size / DEPTH;
        let parents: Vec<String> = match self {
            Shape::Chains if index >= width => vec![task_name(index - width)],
            Shape::Tangle if index >= width => {
                (0..3).map(|_| task_name((index / width - 1) * width + random.usize(..width))).collect()
            }
            _ => vec![SOURCE.to_owned()],
        };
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
            let [touch, median, slow, scenario] =
                [touch, median, slow, scenario].map(|time| time.as_secs_f64() * 1000.0);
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
        let (sandbox, random) = (Sandbox::new(""), &mut fastrand::Rng::with_seed(1));
        let (cluster, server) = (sandbox.cluster_with("", &format!("--redis {}", redis_url())), sandbox.server());
        let source = v1::Task { name: SOURCE.into(), action: Some(Action::Source(true)), ..Default::default() };
        let tasks = (0..size).map(|index| shape.task(index, size, random)).chain([source]).collect();
        let definitions = Some(v1::Definitions { tasks, ..Default::default() });
        DefinitionServiceClient::new(server.clone())
            .apply(v1::ApplyRequest { definitions, ..Default::default() })
            .await?;
        let (worker, assignments) = Worker::connect("worker", sandbox.server(), HANDLER, 1).await?;
        Ok(Bench { size, server, cluster, sandbox, worker, assignments, held: None })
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
        // Folding those results would take a core for a while.
        while psql(&self.cluster.database, "SELECT count(*) FROM watchpot_scheduler.journal").trim() != "0" {
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        Ok(())
    }

    /// With the one slot kept busy: the time from opening a wait until something that it needs is dispatched.
    async fn time_subscriptions(&mut self) -> anyhow::Result<[Duration; 2]> {
        let (mut times, random) = (Vec::new(), &mut fastrand::Rng::with_seed(2));
        self.held = self.assignments.recv().await;
        let mut leaves: Vec<usize> = (self.size - self.size / DEPTH..self.size).collect();
        random.shuffle(&mut leaves);
        for &leaf in leaves.iter().take(SUBSCRIPTIONS) {
            let (mut subscriptions, selection) =
                (SubscriptionServiceClient::new(self.server.clone()), select(&task_name(leaf), ""));
            let began = Instant::now();
            // The first message of a watch shows that it is in force.
            let mut watch = subscriptions.watch(v1::WatchRequest { selection }).await?.into_inner();
            let first = watch.message().await?.context("the watch ended")?;
            self.worker.succeed(&self.held);
            self.held = self.assignments.recv().await;
            let time = began.elapsed();
            if first.instances[0].tier == 2 && self.is_needed().await? {
                times.push(time);
            }
        }
        // Each tenth dispatch is the guard's, and a few leaves have been run before their turn.
        ensure!(
            times.len() * 10 >= leaves.len().min(SUBSCRIPTIONS) * 7,
            "only {} dispatches followed their subscription",
            times.len()
        );
        Ok([0.5, 0.99].map(|share| quantile(&mut times, share)))
    }

    /// Whether the running attempt is in tier 2.
    async fn is_needed(&self) -> anyhow::Result<bool> {
        let selection = select(&self.held.as_ref().context("nothing runs")?.task, "");
        let mut instances = v1::instance_service_client::InstanceServiceClient::new(self.server.clone());
        let found = instances.get_instance(v1::GetInstanceRequest { selection, attempt: 0 }).await?;
        Ok(found.into_inner().instance.is_some_and(|instance| instance.tier == 2))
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

fn task_name(index: usize) -> String {
    format!("t{index}")
}

fn select(task: &str, scenario: &str) -> Option<v1::Selection> {
    Some(v1::Selection { tasks: vec![task.to_owned()], scenario: scenario.to_owned(), ..Default::default() })
}

fn quantile(times: &mut [Duration], share: f64) -> Duration {
    times.sort();
    times[((times.len() as f64 * share) as usize).min(times.len() - 1)]
}
