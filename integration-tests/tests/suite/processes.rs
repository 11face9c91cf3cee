//! No process outlives its attempt, and no slot leaks.

use rustix::process::Signal;
use watchpot_integration_tests::{Sandbox, is_alive, until};

use crate::assert_contains;

/// Writes five ids to `ids`: the command, and children in the background, in a new session, orphaned, and deaf to TERM.
const BROOD: &str = r#"
tasks:
  brood:
    kill_grace: 200ms
    run: |
      test $WATCHPOT_ATTEMPT = 1 || exit 0
      sleep 600 & echo $! >> ids
      setsid sh -c 'echo $$ >> ids; exec sleep 600' &
      (sleep 600 & echo $! >> ids)
      sh -c 'trap "" TERM; echo $$ >> ids; exec sleep 600' &
      echo $PPID > supervisor; echo $$ >> ids
      until test -e go; do sleep 0.01; done
"#;

fn start_brood(sandbox: &Sandbox) -> Vec<String> {
    sandbox.run("run brood").success();
    let ids = sandbox.await_lines("ids", 5);
    assert!(ids.iter().all(|id| is_alive(id)));
    ids
}

#[track_caller]
fn assert_gone(ids: &[String]) {
    assert_eq!(ids.iter().filter(|id| is_alive(id)).count(), 0);
}

#[test]
fn r3_cancelling_ends_children_in_the_background_and_those_that_ignore_term() {
    let sandbox = Sandbox::new(BROOD);
    let _up = sandbox.up(".");
    let ids = start_brood(&sandbox);
    assert_contains(&sandbox.run("cancel brood").success(), &["Stopping 1 instance"]);
    sandbox.await_state("brood", "cancelled");
    assert_gone(&ids);
}

#[test]
fn what_a_successful_command_leaves_behind_is_ended_before_it_counts() {
    let sandbox = Sandbox::new(BROOD);
    let _up = sandbox.up(".");
    let ids = start_brood(&sandbox);
    sandbox.write("go", "");
    sandbox.await_state("brood", "succeeded");
    assert_gone(&ids);
}

#[test]
fn a_cancelled_task_has_its_grace_to_clean_up_even_if_it_was_suspended() {
    let sandbox = Sandbox::new(
        r#"tasks: {tidy: {run: 'trap "echo tidied; exit" TERM; (until ps -o stat= -p $$ | grep -q T; do :; done; echo >> began) & kill -STOP $$', kill_grace: 10m}}"#,
    );
    let _up = sandbox.up(".");
    sandbox.run("run tidy").success();
    sandbox.await_lines("began", 1);
    sandbox.run("cancel tidy").success();
    sandbox.await_state("tidy", "cancelled");
    assert_contains(&sandbox.run("logs tidy").success(), &["tidied"]);
}

#[test]
fn r1_a_command_that_cannot_start_fails_and_frees_its_slot_and_pool() {
    let sandbox = Sandbox::new(
        r#"
defaults: {pool: one}
pools: {one: 1}
tasks:
  absent: {run: [no-such-program], retries: 1, retry_delay: 0s}
  nowhere: {run: "true", dir: no/such/folder}
  signalled: {run: kill -9 $$}
  fine: {run: touch ran}
"#,
    );
    let report = sandbox.run("once . --slots 1").failure(1);
    assert_contains(
        &report,
        &["attempt 2: can't start `no-such-program`", "no/such/folder does not exist", "killed by signal 9"],
    );
    assert!(sandbox.path().join("ran").exists());
}

#[test]
fn r1_a_killed_agent_takes_its_tasks_along_and_they_are_retried_when_it_is_back() {
    let sandbox = Sandbox::new(BROOD);
    let _up = sandbox.up(". --slots 0 --runner-lease 1h");
    let mut agent = sandbox.agent("--name fixed");
    let mut ids = start_brood(&sandbox);
    ids.push(sandbox.read("supervisor"));
    agent.kill();
    until("the tree to go", || ids.iter().all(|id| !is_alive(id)).then_some(()));
    let _agent = sandbox.agent("--name fixed");
    assert_eq!(sandbox.await_state("brood", "succeeded")["attempt"], 2);
}

#[test]
fn a_killed_supervisors_tasks_are_ended_and_retried() {
    let sandbox = Sandbox::new(
        "tasks: {rebel: {run: 'test $WATCHPOT_ATTEMPT = 2 && exit; echo $$ > id; kill -9 $PPID; sleep 600'}}",
    );
    assert_eq!(sandbox.run("once . --json").json_lines()[0]["attempt"], 2);
    assert_gone(&sandbox.lines("id"));
}

#[test]
fn a_frozen_agents_tasks_are_dead_before_another_agent_gets_them() {
    let sandbox = Sandbox::new(
        &BROOD.replace("|| exit 0", r#"|| { ps -o stat= -p "$(paste -sd, ids)" > survivors || true; exit; }"#),
    );
    let _up = sandbox.up(". --slots 0 --runner-lease 6s");
    let frozen = sandbox.agent("--name frozen");
    start_brood(&sandbox);
    let _other = sandbox.agent("--name other");
    frozen.signal(Signal::STOP);
    assert_eq!(sandbox.await_state("brood", "succeeded")["runner"], "other");
    assert_eq!(sandbox.read("survivors"), "");
    frozen.signal(Signal::CONT);
}

#[test]
fn a_second_agent_of_one_name_is_refused() {
    let sandbox = Sandbox::new("");
    let _processes = (sandbox.up("--slots 0"), sandbox.agent("--name twin"));
    assert_contains(&sandbox.run("agent --name twin").failure(1), &["another runner of this name is connected"]);
}

#[test]
fn term_drains_an_agent() {
    let sandbox = Sandbox::new(
        "tasks: {first: {run: 'until test -e go; do sleep 0.01; done'}, second: {handler: noop, after: first}}",
    );
    let _up = sandbox.up(". --slots 0");
    let mut agent = sandbox.agent("");
    sandbox.run("run second").success();
    sandbox.await_state("first", "running");
    agent.signal(Signal::TERM);
    agent.await_log("draining");
    sandbox.write("go", "");
    assert_eq!(agent.wait(), Some(0));
    assert_eq!(["first", "second"].map(|task| sandbox.status(task)["state"].clone()), ["succeeded", "ready"]);
}

#[test]
fn term_makes_up_stop_its_tasks_and_the_next_start_runs_them_again() {
    let sandbox = Sandbox::new(BROOD);
    let mut up = sandbox.up(".");
    let ids = start_brood(&sandbox);
    up.signal(Signal::TERM);
    assert_eq!(up.wait(), Some(0));
    assert_gone(&ids);
    let _up = sandbox.up(".");
    assert_eq!(sandbox.await_state("brood", "succeeded")["attempt"], 2);
}

#[test]
fn up_works_on_when_nobody_reads_its_log() {
    let sandbox = Sandbox::new("tasks: {job: {handler: noop}}");
    let mut command = std::process::Command::new("bash");
    command
        .args(["-c", r#"exec 2> >(true); wait $!; exec "$0" up . --listen 127.0.0.1:0"#])
        .arg(sandbox.command("").get_program());
    let _up = sandbox.start_command(command.current_dir(sandbox.path()));
    sandbox.await_lines(".watchpot/address", 1);
    sandbox.run("run job --wait").success();
}

#[test]
fn interrupting_once_leaves_no_process_and_no_file() {
    let sandbox = Sandbox::new(BROOD);
    sandbox.write("tmp/.keep", "");
    let mut once = sandbox.start_command(sandbox.command("once .").env("TMPDIR", sandbox.path().join("tmp")));
    let ids = sandbox.await_lines("ids", 5);
    once.signal(Signal::INT);
    assert_eq!(once.wait(), Some(1));
    assert_gone(&ids);
    assert_eq!(std::fs::read_dir(sandbox.path().join("tmp")).unwrap().count(), 1);
}
