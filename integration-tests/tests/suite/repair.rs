//! What the person on call does, from the command line.

use std::{fs, process::Command};

use serde_json::json;
use watchpot_integration_tests::{Finished, Sandbox, psql, until};

use crate::{assert_contains, on_both_stores};

/// A task fails while there is a file named for it and its date. None has a slot while a test runs.
const WAREHOUSE: &str = r#"
defaults:
  run: test ! -e "broken.$WATCHPOT_TASK.$WATCHPOT_DATE"; echo "$WATCHPOT_TASK $WATCHPOT_DATE" >> ran
  schedule: "@daily"
  end: 2025-12-31
tasks:
  raw: {owner: ingest, tags: [source]}
  clean: {after: raw, tags: [sql]}
  report: {after: clean, tags: [sql, finance]}
"#;

fn ran(sandbox: &Sandbox) -> Vec<String> {
    let mut ran = sandbox.lines("ran");
    sandbox.write("ran", "");
    ran.sort();
    ran
}

on_both_stores!(a_backfill_is_previewed_blocked_explained_and_mended);
fn a_backfill_is_previewed_blocked_explained_and_mended(store: &str) {
    let sandbox = Sandbox::new(WAREHOUSE);
    let _up = sandbox.up(&format!(". {store}"));
    let backfill = "backfill report --from 2025-03-01 --to 2025-03-04";
    assert_contains(
        &sandbox.run(&format!("{backfill} --dry-run")).success(),
        &["2025-03-01 to 2025-03-04", "12 instances of 3 tasks"],
    );
    sandbox.write("broken.raw.2025-03-02", "");
    let blocked = sandbox.run(&format!("{backfill} --max-parallel 2 --wait"));
    assert_contains(&blocked.stdout, &["Started backfill:1", "9 finished, 1 failed and 2 blocked"]);
    assert_contains(&blocked.failure(1), &["raw 2025-03-02 failed", "It blocked 2 instances"]);

    let why = sandbox.run("why report --period 2025-03-02 --json").json_lines().remove(0);
    assert_eq!(
        (&why["cause"], &why["root"]["task"], &why["instance"]["tier"]),
        (&json!("failed"), &json!("raw"), &json!(5))
    );
    fs::remove_file(sandbox.path().join("broken.raw.2025-03-02")).unwrap();
    ran(&sandbox);
    sandbox.run(why["fix"].as_str().unwrap().strip_prefix("watchpot").unwrap()).success();
    sandbox.run("repairs backfill:1 --wait").success();
    assert_eq!(ran(&sandbox), ["clean 2025-03-02", "raw 2025-03-02", "report 2025-03-02"]);
    assert_eq!(sandbox.run("repairs --json").json_lines()[0]["state"], "finished");
    let attempts = sandbox.status("raw --period 2025-03-02 --attempts");
    assert_eq!((&attempts["attempt"], &attempts["earlier_attempts"][0]["error"]), (&json!(2), &json!("exit status 1")));
}

#[test]
fn each_flag_of_a_rerun_narrows_it() {
    let sandbox = Sandbox::new(WAREHOUSE);
    let _up = sandbox.up(".");
    sandbox.run("run report --from 2025-03-01 --to 2025-03-03 --wait").success();
    assert_eq!(ran(&sandbox).len(), 9);
    let rerun = |arguments: &str| {
        let previewed = sandbox.run(&format!("rerun {arguments} --dry-run --json")).json_lines().pop().unwrap();
        sandbox.run(&format!("rerun {arguments} --wait")).success();
        let ran = ran(&sandbox);
        assert_eq!(previewed["instances"], ran.len());
        ran
    };
    assert_eq!(rerun("raw --from 2025-03-02 --to 2025-03-03").len(), 6);
    assert_eq!(rerun("raw --period 2025-03-01 --only"), ["raw 2025-03-01"]);
    assert_eq!(rerun("raw --period 2025-03-01 --exclude rep*"), ["clean 2025-03-01", "raw 2025-03-01"]);
    sandbox.write("broken.clean.2025-03-03", "");
    sandbox.run("rerun clean --from 2025-03-02 --to 2025-03-03 --wait").failure(1);

    let tasks = |filter: &str| {
        Vec::from_iter(
            sandbox.run(&format!("status --json {filter}")).json_lines().into_iter().map(|line| line["task"].clone()),
        )
    };
    assert_eq!(
        [tasks("--state failed,waiting"), tasks("--owner ingest"), tasks("--tag sql --tag finance")].concat(),
        ["clean", "report", "raw", "report"]
    );
    assert_eq!(tasks("--state succeeded --tag sql --from 2025-03-02 --to 2025-03-09"), ["clean", "report"]);
    fs::remove_file(sandbox.path().join("broken.clean.2025-03-03")).unwrap();
    ran(&sandbox);
    assert_eq!(rerun("* --failed"), ["clean 2025-03-03", "report 2025-03-03"]);
}

#[test]
fn a_long_backfill_survives_a_crash_and_leaves_nothing_when_cancelled() {
    let sandbox = Sandbox::new("tasks: {hourly: {handler: noop, schedule: '@hourly', end: 2025-12-31}}");
    let mut up = sandbox.up(". --slots 0");
    let started = sandbox.run("backfill hourly --from 2016-01-01 --to 2025-12-31 --json").json_lines();
    assert_eq!(started, [json!({"id": "backfill:1", "instances": 87_672, "tasks": 1})]);
    up.kill();
    let _up = sandbox.up("--slots 0");
    assert_eq!(sandbox.run("why hourly --period 2025-01-01T00:00 --json").json_lines()[0]["cause"], "backfill");
    let mut waiting = sandbox.start("repairs backfill:1 --wait");
    sandbox.run("cancel backfill:1").success();
    assert_eq!((waiting.wait(), sandbox.run("status --unfinished --json").json_lines().len()), (Some(1), 0));
    assert_contains(&sandbox.run("cancel backfill:2").failure(1), &["no backfill or rerun has the id"]);
    assert_contains(&sandbox.run("rerun hourly --from 1900-01-01 --to 2999-01-01").failure(2), &["more than 2000000"]);
    assert_contains(&sandbox.run("backfill hourly --from 2025-02-01 --to 2025-01-01").failure(2), &["is after"]);
}

#[test]
fn on_a_terminal_a_large_repair_asks_first() {
    let sandbox = Sandbox::new(WAREHOUSE);
    let _up = sandbox.up(". --slots 0");
    let program = sandbox.command("").get_program().to_str().unwrap().to_owned();
    for (answer, repairs) in [("n", 0), ("y", 1)] {
        let script = format!(
            "echo {answer} | script -qec '{program} backfill report --from 2025-01-01 --to 2025-03-01' /dev/null"
        );
        let asked = Finished::of(Command::new("sh").args(["-c", &script]).current_dir(sandbox.path()));
        assert_contains(&asked.stdout, &["This would run 180 instances", "Go on?"]);
        assert_eq!(sandbox.run("repairs --json").json_lines().len(), repairs);
    }
}

#[test]
fn a_success_by_hand_keeps_its_reason_and_an_expedited_task_goes_first() {
    let sandbox = Sandbox::new(WAREHOUSE);
    let _up = sandbox.up(". --slots 0");
    sandbox.run("run report --from 2025-03-01 --to 2025-03-02").success();
    sandbox.run("succeed raw --period 2025-03-01").failure(2);
    sandbox.run("succeed raw --period 2025-03-01 --reason copied").success();
    assert_eq!(sandbox.status("raw --period 2025-03-01")["note"], "by admin: copied");
    sandbox.run("expedite report --period 2025-03-02").success();
    let _agent = sandbox.agent("--slots 1");
    let order = ["raw 2025-03-02", "clean 2025-03-02", "report 2025-03-02", "clean 2025-03-01", "report 2025-03-01"];
    assert_eq!(sandbox.await_lines("ran", 5), order);
}

on_both_stores!(a_rollback_restores_a_version_while_an_attempt_finishes_on_its_own);
fn a_rollback_restores_a_version_while_an_attempt_finishes_on_its_own(store: &str) {
    let sandbox = Sandbox::new("tasks: {job: {run: echo one >> ran}}");
    let _up = sandbox.up(&format!(". {store}"));
    assert_contains(&sandbox.run("rollback").failure(1), &["no earlier version"]);
    sandbox.write("watchpot.yaml", "tasks: {work: {run: x, renamed_from: jbo}}");
    assert_contains(&sandbox.run("apply . --prune").failure(2), &["did you mean `job`?"]);
    let slow = "until test -e go; do sleep 0.01; done; echo two >> ran";
    sandbox.write(
        "watchpot.yaml",
        json!({"tasks": {"work": {"run": slow, "renamed_from": "job"}, "extra": {"run": "true"}}}).to_string(),
    );
    sandbox.run("apply .").success();
    sandbox.run("run work").success();
    sandbox.await_state("work", "running");
    assert_contains(&sandbox.run("rollback --dry-run").success(), &["~ job", "- extra", "rollback --prune"]);
    assert_contains(&sandbox.run("rollback").failure(1), &["would remove extra"]);
    sandbox.run("rollback --prune").success();
    assert_eq!(sandbox.status("job")["version"], 2);
    sandbox.write("go", "");
    sandbox.run("run job --wait").success();
    assert_eq!(
        (sandbox.lines("ran"), &sandbox.status("job")["attempt"]),
        (vec!["two".to_owned(), "one".to_owned()], &json!(2))
    );
    let latest = sandbox.run("versions --json").json_lines().remove(0);
    assert_eq!((&latest["version"], &latest["restores"], &latest["by"]), (&json!(3), &json!(1), &json!("admin")));
}

#[test]
fn retention_deletes_attempts_and_their_logs_across_services() {
    let sandbox =
        Sandbox::new("tasks: {job: {run: echo $WATCHPOT_DATE, schedule: '@daily', end: 2025-12-31, retention: 1s}}");
    let (cluster, _agent) = (sandbox.cluster(""), sandbox.agent(""));
    sandbox.run("apply .").success();
    sandbox.run("run job --period 2025-03 --wait").success();
    let counts = "SELECT (SELECT count(*) FROM watchpot_registry.logs), count(*) FROM watchpot_scheduler.attempts";
    until("all but the latest to go", || (psql(&cluster.database, counts) == "1|1\n").then_some(()));
    assert_eq!(sandbox.run("logs job --period 2025-03-31").success(), "2025-03-31\n");
    assert_contains(&sandbox.run("logs job --period 2025-03-01").failure(1), &["retention"]);
    assert_contains(&sandbox.run("run job --period 2025-03").success(), &["Nothing to run"]);
}

#[test]
fn zombies_are_paused_only_after_a_preview() {
    let sandbox = Sandbox::new(
        r#"
defaults: {schedule: "@daily", end: 2025-12-31, run: echo rows=0 >> "$WATCHPOT_OUTPUT"}
tasks: {feed: {}, core: {after: feed, core: true}, dead: {after: feed}}
"#,
    );
    let _up = sandbox.up(".");
    sandbox.run("run * --from 2025-03-01 --to 2025-03-05 --wait").success();
    let zombies = sandbox.run("zombies --json").json_lines();
    assert!(zombies.len() == 3 && zombies.iter().all(|zombie| zombie["kind"] == "empty" && zombie["count"] == 5));
    let preview = sandbox.run("zombies pause");
    assert_contains(&preview.stdout, &["its last 5 runs reported rows=0", "This would pause 1 task"]);
    assert_contains(&preview.failure(1), &["--yes"]);
    sandbox.run("zombies pause --kind empty --yes").success();
    assert_eq!(["feed", "core", "dead"].map(|task| sandbox.status(task)["paused"] == true), [false, false, true]);
}
