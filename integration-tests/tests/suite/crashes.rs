//! What was acknowledged survives the loss of any process.

use std::collections::HashSet;

use rustix::process::Signal;
use watchpot_integration_tests::{Process, Sandbox, is_alive, psql, until};

use crate::on_both_stores;

on_both_stores!(sigkill_of_up_loses_nothing_leaves_nothing_and_repeats_only_what_was_in_flight);

fn sigkill_of_up_loses_nothing_leaves_nothing_and_repeats_only_what_was_in_flight(store: &str) {
    const TASKS: usize = 600;
    const SLOTS: usize = 4;
    let task = |index: usize| {
        format!("  t{index}: {{after: [{}]}}\n", index.checked_sub(10).map(|up| format!("t{up}")).unwrap_or_default())
    };
    // Tasks from the number in `gate` on hang, so that the run can't end before the kill.
    let run = "echo $WATCHPOT_TASK >> ran; echo $$ $PPID >> ids; test ${WATCHPOT_TASK#t} -lt $(cat gate) || sleep 600";
    let sandbox =
        Sandbox::new(&format!("defaults: {{run: '{run}'}}\ntasks:\n{}", (0..TASKS).map(task).collect::<String>()));
    let mut acknowledged: Vec<(usize, HashSet<String>)> = Vec::new();

    for round in 0..3 {
        sandbox.write("gate", (150 * round + 200).to_string());
        let mut up = sandbox.up(&format!(". --slots {SLOTS} --runner-lease 1h {store}"));
        if round == 0 {
            sandbox.run("run *").success();
        }
        sandbox.await_lines("ran", 150 * round + 100);
        let seen =
            sandbox.run("status --json").json_lines().into_iter().filter(|status| status["state"] == "succeeded");
        let seen = seen.map(|status| status["task"].as_str().unwrap().to_owned()).collect();
        up.kill();
        let ids = sandbox.read("ids").split_whitespace().map(str::to_owned).collect::<Vec<_>>();
        until("every process to go", || ids.iter().rev().take(8 * SLOTS).all(|id| !is_alive(id)).then_some(()));
        acknowledged.push((sandbox.lines("ran").len(), seen));
    }

    sandbox.write("gate", TASKS.to_string());
    let _up = sandbox.up(&format!(". --slots {SLOTS} {store}"));
    // Nobody asks again: the first `run` was acknowledged.
    until("the end", || {
        sandbox.run("status --json").json_lines().iter().all(|status| status["state"] == "succeeded").then_some(())
    });
    let ran = sandbox.lines("ran");
    assert_eq!(ran.iter().collect::<HashSet<_>>().len(), TASKS);
    assert!(ran.len() <= TASKS + 3 * SLOTS, "{} runs", ran.len());
    for (killed_at, succeeded) in acknowledged {
        assert!(!succeeded.is_empty() && ran[killed_at..].iter().all(|task| !succeeded.contains(task)));
    }
}

const GATED: &str = r#"
tasks:
  long: {run: 'echo began; echo long >> ran; until test -e go; do sleep 0.01; done; echo done'}
  child: {run: echo child >> ran, after: long}
  probe: {handler: noop}
"#;

#[test]
fn losing_every_service_and_its_connections_disturbs_no_running_task_and_no_waiting_client() {
    let sandbox = Sandbox::new(GATED);
    let mut cluster = sandbox.cluster("");
    let _agent = sandbox.agent("");
    sandbox.run("apply .").success();
    sandbox.run("run child").success();
    sandbox.await_lines("ran", 1);

    psql(
        &cluster.database,
        "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()",
    );
    let mut waiting = sandbox.start("run child probe --wait");
    sandbox.await_state("probe", "succeeded");
    let mut following = sandbox.start("logs long --follow");
    following.await_log("began");

    let (gateway, registry) = (sandbox.address(), cluster.registry.await_log("serving on "));
    [&mut cluster.scheduler, &mut cluster.registry, &mut cluster.gateway].into_iter().for_each(Process::kill);
    let _gateway = sandbox.serve(&cluster.database, &format!("gateway --listen {gateway} --registry {registry}"));
    sandbox.write("go", "");
    let _registry = sandbox.serve(&cluster.database, &format!("registry --listen {registry}"));
    let _scheduler = sandbox.serve(&cluster.database, "scheduler");

    assert_eq!(waiting.wait(), Some(0));
    assert_eq!((following.wait(), following.log().as_str()), (Some(0), "began\ndone\n"));
    assert_eq!(sandbox.lines("ran"), ["long", "child"]);
}

#[test]
fn a_standby_takes_over_from_a_frozen_leader_which_then_steps_down() {
    let sandbox = Sandbox::new(GATED);
    let mut cluster = sandbox.cluster("");
    let mut standby = sandbox.serve(&cluster.database, "scheduler");
    let _agent = sandbox.agent("");
    sandbox.run("apply .").success();
    sandbox.run("run child").success();
    sandbox.await_lines("ran", 1);

    cluster.scheduler.signal(Signal::STOP);
    sandbox.write("go", "");
    standby.await_log("leading");
    sandbox.await_lines("ran", 2);
    cluster.scheduler.signal(Signal::CONT);
    cluster.scheduler.await_log("another process has taken the lease");

    standby.signal(Signal::TERM);
    assert_eq!(standby.wait(), Some(0));
    sandbox.run("run * --wait").success();
    assert_eq!(sandbox.lines("ran"), ["long", "child"]);
}
