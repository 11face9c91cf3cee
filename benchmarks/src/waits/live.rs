//! Plays a script to real services, through the gateway, with time sped up.

use std::{
    collections::HashMap,
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use clap::Args;
use tokio::{
    task::JoinSet,
    time::{Instant, sleep, sleep_until},
};
use watchpot_chassis::Peer;
use watchpot_integration_tests::{Sandbox, empty_redis};
use watchpot_proto::v1::{
    self, change_service_client::ChangeServiceClient, definition_service_client::DefinitionServiceClient,
    instance_service_client::InstanceServiceClient, priority_service_client::PriorityServiceClient,
    scenario_service_client::ScenarioServiceClient, subscription_service_client::SubscriptionServiceClient,
};

use super::{
    INTEREST, NO_SUBSCRIBERS, Policy, Score, Viewers, WAIT,
    script::{Event, HANDLER, LAST_SCORED, Node, PARAMETER, SCENARIOS, Script, WARM_UP, Workload},
    simulation,
};
use crate::worker::Worker;

/// How often a viewer who doesn't wait looks at its dashboard, in the script's seconds.
const POLL: f64 = 1.0;

#[derive(Args)]
pub struct Options {
    /// A JSON file of a task graph
    graph: PathBuf,
    #[arg(long, default_value = "busy")]
    workload: Workload,
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// How many of the script's seconds pass in a real one
    #[arg(long, default_value_t = 20.0)]
    speed: f64,
}

pub async fn run(Options { graph, workload, seed, speed }: Options) -> anyhow::Result<()> {
    let script = Arc::new(Script::new(&graph, workload, seed)?);
    println!("| policy | views | mean wait, simulated | mean wait, real |\n|---|--:|--:|--:|");
    for policy in [NO_SUBSCRIBERS, INTEREST, WAIT] {
        let (simulated, real) = (simulation::play(&script, policy), play(&script, policy, speed).await?);
        println!(
            "| {} | {} | {:.1} s | {:.1} s |",
            policy.name,
            real.waits.len(),
            simulated.mean_wait(),
            real.mean_wait()
        );
    }
    Ok(())
}

async fn play(script: &Arc<Script>, policy: Policy, speed: f64) -> anyhow::Result<Score> {
    let real = move |seconds: f64| Duration::from_secs_f64(seconds / speed);
    let watchpot_priority::Settings { window, full_pass, .. } = Default::default();
    let [window, full_pass] = [window, full_pass].map(|time| time.div_f64(speed).as_millis());
    let sandbox = Sandbox::new("");
    let _cluster =
        sandbox.cluster_with("", &format!("--redis {} --window {window}ms --full-pass {full_pass}ms", empty_redis()));
    let server = sandbox.server();

    let (worker, mut assignments) = Worker::connect("worker", sandbox.server(), HANDLER, policy.slots).await?;
    let seconds: HashMap<String, f64> = script.names.iter().cloned().zip(script.seconds.iter().copied()).collect();
    let has_begun = Arc::new(AtomicBool::new(false));
    let takes_time = has_begun.clone();
    tokio::spawn(async move {
        while let Some(assignment) = assignments.recv().await {
            let (worker, seconds) =
                (worker.clone(), if takes_time.load(Ordering::Relaxed) { seconds[&assignment.task] } else { 0.0 });
            tokio::spawn(async move {
                sleep(real(seconds)).await;
                worker.succeed([&assignment]);
            });
        }
    });
    prepare(&server, script, policy).await?;
    has_begun.store(true, Ordering::Relaxed);

    let (began, mut scored, mut others, mut score) = (Instant::now(), JoinSet::new(), JoinSet::new(), Score::default());
    for (count, &(time, event)) in script.events.iter().enumerate() {
        sleep_until(began + real(time)).await;
        match event {
            Event::Edit(node) => edit(&server, script, &[node], count).await?,
            Event::View { dashboard } => {
                let views = if (WARM_UP..LAST_SCORED).contains(&time) { &mut scored } else { &mut others };
                views.spawn(view(
                    server.clone(),
                    selection(script, &script.dashboards[dashboard]),
                    policy.viewers,
                    real(POLL),
                ));
            }
        }
        while let Some(wait) = scored.try_join_next() {
            score.waits.push(wait??.as_secs_f64() * speed);
        }
        if time > LAST_SCORED && scored.is_empty() {
            return Ok(score);
        }
    }
    anyhow::bail!("{} views were never served", scored.len())
}

/// Leaves every instance fresh, without subscribing to any.
async fn prepare(server: &Peer, script: &Script, policy: Policy) -> anyhow::Result<()> {
    let definitions = Some(script.definitions(policy.atomic).into());
    DefinitionServiceClient::new(server.clone()).apply(v1::ApplyRequest { definitions, ..Default::default() }).await?;
    for name in &SCENARIOS[1..] {
        let request = v1::CreateScenarioRequest { name: name.to_string(), ..Default::default() };
        ScenarioServiceClient::new(server.clone()).create_scenario(request).await?;
    }
    edit(server, script, &script.nodes(), usize::MAX).await?;
    for scenario in SCENARIOS {
        let selection =
            Some(v1::Selection { tasks: vec!["*".into()], scenario: scenario.into(), ..Default::default() });
        let request = v1::WatchProgressRequest { selection, ..Default::default() };
        let mut progress = InstanceServiceClient::new(server.clone()).watch_progress(request).await?.into_inner();
        while progress.message().await?.is_some() {}
    }
    Ok(())
}

fn selection(script: &Script, nodes: &[Node]) -> v1::Selection {
    let tasks = nodes.iter().map(|node| script.names[node.task].clone()).collect();
    v1::Selection { tasks, scenario: SCENARIOS[nodes[0].scenario].into(), ..Default::default() }
}

async fn edit(server: &Peer, script: &Script, nodes: &[Node], value: usize) -> anyhow::Result<()> {
    let set = v1::edit::Kind::Set(v1::SetParams { params: [(PARAMETER.to_owned(), value.to_string())].into() });
    let edits =
        nodes.iter().map(|&node| v1::Edit { selection: Some(selection(script, &[node])), kind: Some(set.clone()) });
    ChangeServiceClient::new(server.clone())
        .change(v1::ChangeRequest { edits: edits.collect(), ..Default::default() })
        .await?;
    Ok(())
}

/// How long it takes until the dashboard includes every change so far.
async fn view(
    server: Peer,
    dashboard: v1::Selection,
    viewers: Viewers,
    poll: Duration,
) -> Result<Duration, tonic::Status> {
    let (began, selection) = (Instant::now(), Some(dashboard.clone()));
    if viewers == Viewers::Waiting {
        SubscriptionServiceClient::new(server).wait(v1::WaitRequest { selection, ..Default::default() }).await?;
        return Ok(began.elapsed());
    }
    if viewers == Viewers::Interested {
        let interest = v1::RecordInterestRequest { tasks: dashboard.tasks, scenario: dashboard.scenario };
        PriorityServiceClient::new(server.clone()).record_interest(interest).await?;
    }
    let (mut instances, mut wanted) = (InstanceServiceClient::new(server), None);
    loop {
        let request = v1::ListInstancesRequest { selection: selection.clone(), ..Default::default() };
        let listed = instances.list_instances(request).await?.into_inner();
        let wanted = *wanted.get_or_insert(listed.revision);
        if listed
            .instances
            .iter()
            .all(|instance| instance.result.as_ref().is_some_and(|result| result.revision >= wanted))
        {
            return Ok(began.elapsed());
        }
        sleep(poll).await;
    }
}
