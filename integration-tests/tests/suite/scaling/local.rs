//! Replicas as processes.

use rustix::process::Signal;
use watchpot_integration_tests::{Finished, is_alive};

use super::*;
use crate::{assert_contains, on_both_stores};

/// Each job runs until a file of its name appears.
fn jobs(count: usize) -> Sandbox {
    let job = r#"{run: 'echo $WATCHPOT_TASK >> began; until test -e $WATCHPOT_TASK; do sleep 0.02; done'}"#;
    let tasks: String = (0..count).map(|index| format!("  job{index}: {job}\n")).collect();
    Sandbox::new(&format!(
        "tasks:\n{tasks}groups:\n  workers: {{runners: {{slots: 2}}, processes:, max: 9, interval: 50ms}}"
    ))
}

on_both_stores!(s1_agents_go_from_zero_to_many_and_back_and_no_attempt_is_killed);
fn s1_agents_go_from_zero_to_many_and_back_and_no_attempt_is_killed(store: &str) {
    let sandbox = jobs(8);
    let _up = sandbox.up(&format!(". --slots 0 {store}"));
    await_size(&sandbox, "workers", 0);
    sandbox.run("run job*").success();
    sandbox.await_lines("began", 8);

    // Every runner is busy, and all but one are told to go.
    sandbox.run("scale pin workers 1 --for 1h").success();
    let status = await_group(&sandbox, "workers", "the drain", |status| {
        status["ready"] == 1 && status["replicas"].as_u64() <= Some(5)
    });
    assert!(status["draining"].as_array().unwrap().len() >= 3, "{status}");
    (0..8).for_each(|index| sandbox.write(&format!("job{index}"), ""));
    sandbox.run("wait job*").success();
    await_size(&sandbox, "workers", 1);
    sandbox.run("scale unpin workers").success();
    await_size(&sandbox, "workers", 0);
    until("the processes to end", || sandbox.replicas("workers").is_empty().then_some(()));

    assert!(
        sandbox.run("status --json").json_lines().iter().all(|own| own["state"] == "succeeded" && own["attempt"] == 1)
    );
    assert_eq!(sandbox.lines("began").len(), 8);
}

#[test]
fn runners_are_there_before_a_slot_comes() {
    let sandbox = Sandbox::new("");
    let _up = sandbox.up("--slots 0");
    // Half an hour from now, which is within the start-up time.
    let minute = (watchpot_model::Time::now().0 / 60_000 + 30) % 60;
    let tasks: String =
        (0..3).map(|index| format!("  job{index}: {{run: 'true', schedule: '{minute} * * * *'}}\n")).collect();
    let group = "workers: {runners: {slots: 1}, processes:, max: 9, interval: 100ms, startup: 45m}";
    sandbox.write("watchpot.yaml", format!("tasks:\n{tasks}groups:\n  {group}"));
    sandbox.run("apply .").success();
    await_size(&sandbox, "workers", 3);
    assert_contains(&sandbox.run("scale explain workers").success(), &["at least 3", "slots for the work ahead: 3,"]);
}

#[test]
fn replicas_outlive_a_crash_are_replaced_when_they_die_and_end_with_their_group_or_with_up() {
    let web = "web: {processes: {run: 'env > env$WATCHPOT_INDEX; echo $$ >> ids; sleep 600; :'}, min: 2, max: 2, interval: 50ms, startup: 0s}";
    let sandbox = Sandbox::new(&format!("groups:\n  {web}")).with_env([("WATCHPOT_SECRET_KEY", "private".to_owned())]);
    let mut up = sandbox.up(".");
    let ids = sandbox.await_lines("ids", 2);
    assert_contains(&sandbox.read("env1"), &["WATCHPOT_GROUP=web", "WATCHPOT_REPLICA=web-1-"]);
    assert!(!sandbox.read("env1").contains("SECRET"));
    up.kill();

    let mut up = sandbox.up("");
    await_size(&sandbox, "web", 2);
    assert!(sandbox.lines("ids") == ids && ids.iter().all(|id| is_alive(id)));
    Finished::of(std::process::Command::new("kill").args(["--", &format!("-{}", sandbox.replicas("web")[0])]))
        .success();
    sandbox.await_lines("ids", 3);

    sandbox.write("empty.yaml", "");
    assert_contains(&sandbox.run("apply empty.yaml").failure(1), &["web", "--prune"]);
    sandbox.run("apply empty.yaml --prune").success();
    until("the replicas to end", || sandbox.lines("ids").iter().all(|id| !is_alive(id)).then_some(()));

    sandbox.run("apply .").success();
    let ids = sandbox.await_lines("ids", 5);
    assert_eq!(steps(&sandbox, "web"), [2]);
    up.signal(Signal::TERM);
    assert_eq!(up.wait(), Some(0));
    assert!(ids.iter().all(|id| !is_alive(id)));
}

#[test]
fn stopping_up_interrupts_the_attempts_of_its_replicas_and_a_restart_retries_them() {
    let sandbox = jobs(1);
    let mut up = sandbox.up(". --slots 0 --runner-lease 1h");
    sandbox.run("run job0").success();
    sandbox.await_lines("began", 1);
    up.signal(Signal::TERM);
    assert_eq!((up.wait(), sandbox.replicas("workers")), (Some(0), Vec::new()));
    sandbox.write("job0", "");
    let _up = sandbox.up("--slots 0");
    sandbox.await_state("job0", "succeeded");
}

#[test]
fn only_a_trusted_namespace_starts_processes_and_only_where_there_is_a_folder_for_them() {
    let sandbox = Sandbox::new("groups: {web: {processes: {run: touch ran}, max: 1}}");
    let cluster = sandbox.cluster("");
    let mut autoscaler = sandbox.serve(&cluster.database, "autoscaler");
    for command in ["namespace create shop", "apply .", "apply . --namespace shop"] {
        sandbox.run(command).success();
    }
    await_problem(&sandbox, "web", "starts no processes without --dir");
    autoscaler.signal(Signal::TERM);
    autoscaler.wait();
    let _autoscaler = sandbox.serve(&cluster.database, "autoscaler --dir . --trust other");
    await_problem(&sandbox, "web", "needs `--trust default`");
    await_problem(&sandbox, "web --namespace shop", "needs `--trust shop`");
    assert!(!sandbox.path().join("ran").exists());
}

#[test]
fn a_replica_that_ends_at_once_raises_an_alert_that_says_where_its_log_is() {
    let sandbox = Sandbox::new("groups: {web: {processes: {run: [no-such-program]}, max: 1, interval: 50ms}}");
    let _up = sandbox.up(".");
    await_problem(&sandbox, "web", "keeps failing");
    // A new rule alerts of what stands.
    sandbox.write("alerts.watchpot.yaml", "alerts: [{email: ops@example.com}]");
    sandbox.run("apply .").success();
    let alert = until("an alert", || sandbox.run("alerts --json").json_lines().pop());
    assert_eq!((&alert["group"], &alert["trouble"]), (&"web".into(), &"actuator_failing".into()));
    await_problem(&sandbox, "web", ".watchpot/replicas/default/web");
    assert_contains(&sandbox.read(".watchpot/replicas/default/web/0.log"), &["no-such-program"]);
}

#[test]
fn a_changed_definition_replaces_the_replicas_and_lets_their_attempts_finish() {
    let sandbox = jobs(1);
    let _up = sandbox.up(". --slots 0");
    sandbox.run("run job0").success();
    sandbox.await_lines("began", 1);
    let changed = sandbox.read("watchpot.yaml").replace("slots: 2}", "slots: 2, labels: {gpu: yes}}, startup: 0s");
    sandbox.write("watchpot.yaml", changed.replace("tasks:", "tasks:\n  train: {run: 'true', runner: {gpu: yes}}"));
    sandbox.run("apply .").success();
    sandbox.run("run train").success();
    sandbox.await_state("train", "succeeded");
    sandbox.write("job0", "");
    assert_eq!(sandbox.await_state("job0", "succeeded")["attempt"], 1);
}

#[test]
fn a_replica_has_its_grace_wherever_its_output_goes_and_takes_its_children_along_when_it_dies() {
    let sandbox = Sandbox::new(
        r#"
groups:
  tidy: {processes: {run: "sh tidy.sh >out 2>&1; :"}, max: 1}
  frail: {processes: {run: "sleep 600 & echo $! >> children; sleep 0.2; exit 1"}, max: 1, interval: 100ms, startup: 0s}
"#,
    );
    sandbox.write("tidy.sh", "trap 'sleep 0.2; echo > tidied; exit' TERM; echo > began; while :; do sleep 0.05; done");
    let _up = sandbox.up(".");
    let child = sandbox.await_lines("children", 2).remove(0);
    until("the orphan to end", || (!is_alive(&child)).then_some(()));
    await_problem(&sandbox, "frail", "keeps failing");
    sandbox.await_lines("began", 1);
    sandbox.run("scale pin tidy 0 --for 1h").success();
    sandbox.await_lines("tidied", 1);
}

#[test]
fn a_restart_starts_only_the_new_definition_and_replaces_agents_that_know_only_the_old_port() {
    let file = |version: &str| {
        let workers = "workers: {runners: {slots: 1}, processes:, min: 2, max: 2, interval: 50ms}";
        format!("groups:\n  web: {{processes: {{run: 'echo {version} >> ran; exec sleep 600'}}, max: 1}}\n  {workers}")
    };
    let sandbox = Sandbox::new(&file("one"));
    let mut up = sandbox.up(". --slots 0");
    sandbox.await_lines("ran", 1);
    up.signal(Signal::TERM);
    up.wait();
    sandbox.write("watchpot.yaml", file("two"));
    let mut up = sandbox.up(". --slots 0");
    assert_eq!(sandbox.await_lines("ran", 2), ["one", "two"]);
    await_size(&sandbox, "workers", 2);
    up.kill();
    let _up = sandbox.up("--slots 0");
    await_size(&sandbox, "workers", 2);
}
