//! The window: what feeds a recent subscription is in tier 3, whatever happens to Redis or the priority service.

use std::process::Command;

use watchpot_integration_tests::{Finished, Process, Sandbox, until};
use watchpot_proto::{
    reason,
    v1::{ErrorReason, RecordInterestRequest, priority_service_client::PriorityServiceClient},
};

use crate::assert_contains;

const DASHBOARDS: &str = r#"
defaults: {run: 'echo "$WATCHPOT_TASK" >> ran'}
tasks:
  rates: {source: true}
  a: {after: rates}
  b: {after: rates}
  c: {after: rates}
  view_b: {after: b}
  view_c: {after: c}
"#;

const SHORT: &str = "--window 2s --full-pass 100ms";

/// A Redis of this test's own, on a socket in its folder.
fn redis(sandbox: &Sandbox) -> Process {
    let mut command = Command::new("redis-server");
    command.args(["--port", "0", "--save", "", "--unixsocket", "redis.sock"]).current_dir(sandbox.path());
    let redis = sandbox.start_command(&mut command);
    until("Redis to start", || redis.log().to_lowercase().contains("ready to accept").then_some(()));
    redis
}

fn redis_cli(sandbox: &Sandbox, arguments: &str) -> String {
    Finished::of(
        Command::new("redis-cli").args(["-s", "redis.sock"]).args(arguments.split(' ')).current_dir(sandbox.path()),
    )
    .success()
}

fn await_tier(sandbox: &Sandbox, task: &str, tier: u32) {
    until(&format!("{task} to be in tier {tier}"), || (sandbox.status(task)["tier"] == tier).then_some(()));
}

/// Subscribes for a moment, again and again, until that shows.
fn look_at(sandbox: &Sandbox, view: &str, parent: &str) {
    until("interest to show", || {
        sandbox.run(&format!("wait {view} --timeout 1ms")).failure(1);
        (sandbox.status(parent)["tier"] == 3).then_some(())
    });
}

#[tokio::test]
async fn interest_without_waiting_reorders_work_and_status_tells_what_could_be_postponed() {
    let sandbox = Sandbox::new(DASHBOARDS);
    let _server = sandbox.up(". --slots 0 --recompute");
    let mut priority = PriorityServiceClient::new(sandbox.server());
    let mut record = async |task: &str| {
        priority.record_interest(RecordInterestRequest { tasks: vec![task.into()], ..Default::default() }).await
    };
    for entered in [1, 0] {
        assert_eq!(record("view_c").await.unwrap().into_inner().entered, entered);
        assert_eq!(reason(&record("veiw_c").await.unwrap_err()), Some(ErrorReason::NoSuchTask));
    }
    assert_eq!(["a", "c"].map(|task| sandbox.status(task)["tier"].take()), [4, 3]);
    let _agent = sandbox.agent("--slots 1");
    assert_eq!(sandbox.await_lines("ran", 5), ["c", "view_c", "a", "b", "view_b"]);
    assert_contains(&sandbox.run("status").stderr, &["Of the last 5 runs, 60% fed nothing core or watched"]);
}

#[test]
fn without_redis_the_window_is_kept_in_the_process_and_what_has_left_it_is_dropped() {
    let sandbox = Sandbox::new(DASHBOARDS);
    let _server = sandbox.up(&format!(". --slots 0 --recompute {SHORT}"));
    look_at(&sandbox, "view_b", "b");
    await_tier(&sandbox, "b", 4);
}

#[test]
fn work_goes_on_and_the_window_refills_when_redis_is_absent_flushed_or_killed_or_the_service_is_down() {
    let sandbox = Sandbox::new(DASHBOARDS);
    let options = format!("--redis redis+unix://{}/redis.sock {SHORT}", sandbox.path().display());
    let mut cluster = sandbox.cluster_with("", &options);
    sandbox.run("apply . --recompute").success();
    let _watch = sandbox.start("watch view_c");
    let await_refill = || {
        until("the window to refill", || {
            redis_cli(&sandbox, "zrange watchpot:{default}:seen 0 -1").contains("base/view_c").then_some(())
        })
    };
    let work_goes_on = || {
        let mut agent = sandbox.agent("");
        sandbox.run("wait *").success();
        agent.signal(rustix::process::Signal::TERM);
        agent.wait();
        sandbox.run("touch rates").success();
    };

    work_goes_on();
    let mut server = redis(&sandbox);
    await_refill();
    redis_cli(&sandbox, "flushall");
    redis_cli(&sandbox, "script flush");
    await_refill();
    look_at(&sandbox, "view_b", "b");

    server.kill();
    await_tier(&sandbox, "b", 4);
    work_goes_on();
    let _server = redis(&sandbox);
    await_refill();

    let address = cluster.priority.await_log("serving on ");
    cluster.priority.kill();
    work_goes_on();
    await_tier(&sandbox, "b", 4);
    await_tier(&sandbox, "c", 2);
    let _priority = sandbox.serve(&cluster.database, &format!("priority {options} --listen {address}"));
    look_at(&sandbox, "view_b", "b");
}

#[test]
fn a_new_leader_is_sent_the_window_at_once() {
    let sandbox = Sandbox::new(DASHBOARDS);
    let mut cluster = sandbox.cluster_with("", "--window 1h --full-pass 30m");
    sandbox.run("apply . --recompute").success();
    look_at(&sandbox, "view_b", "b");
    cluster.scheduler.signal(rustix::process::Signal::TERM);
    cluster.scheduler.wait();
    let _scheduler = sandbox.serve(&cluster.database, "scheduler");
    await_tier(&sandbox, "b", 3);
}
