//! The command line against `up` and `once`.

use std::{fs, os::unix::fs::PermissionsExt};

use rustix::process::Signal;
use serde_json::json;
use watchpot_integration_tests::{Finished, Sandbox, until};

use crate::{assert_contains, on_both_stores};

on_both_stores!(run_repeats_only_what_failed_or_changed, a_schedule_catches_up_after_downtime_with_no_gap_or_repeat);

const FAILING: &str = r#"
tasks:
  good: {run: echo good >> ran}
  bad: {run: 'echo bad >> ran; seq 100; echo no disk >&2; test -e fixed || exit 3', after: good}
  child: {run: echo child >> ran, after: bad}
  grandchild: {handler: noop, after: child}
"#;

#[test]
fn once_shows_the_end_of_a_failures_log_and_what_it_blocked() {
    let sandbox = Sandbox::new(FAILING);
    let report = sandbox.run("once .").failure(1);
    assert_contains(
        &report,
        &["bad failed on attempt 1: exit status 3", "| 100\n  | no disk", "blocked 2 instances: child, grandchild"],
    );
    assert!(!report.contains("| 50\n"));
    assert!(!sandbox.path().join(".watchpot").exists());
}

#[test]
fn a_failure_exits_with_1_even_if_nobody_reads_the_output() {
    let sandbox = Sandbox::new(FAILING);
    for command in ["once .", "once . --json"] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        Finished::of(sandbox.command(command).stdout(writer)).failure(1);
    }
}

#[test]
fn once_leaves_out_periods_whose_slots_have_not_come_and_does_not_wait_for_what_it_cannot_run() {
    let sandbox =
        Sandbox::new("tasks: {daily: {schedule: '@daily', run: touch ran}, gpu: {handler: noop, runner: {gpu: yes}}}");
    assert_contains(
        &sandbox.run("once . daily --period 2999-01-01").success(),
        &["Left out daily from 2999-01-01T00:00:00Z"],
    );
    assert!(!sandbox.path().join("ran").exists());
    assert_contains(&sandbox.run("once . gpu").failure(1), &["`gpu` needs a handler or labels"]);
    sandbox.run("once . gpu --label gpu=yes").success();
    assert_contains(&sandbox.run("once . gpy").failure(2), &["did you mean `gpu`"]);
}

#[test]
fn retries_and_timeouts_are_attempts_with_logs_of_their_own() {
    let sandbox = Sandbox::new(
        r#"
defaults: {retries: 2, retry_delay: 10ms}
tasks:
  third: {run: 'echo try $WATCHPOT_ATTEMPT; test $WATCHPOT_ATTEMPT = 3', schedule: "@yearly"}
  slow: {run: [sleep, 600], timeout: 200ms, retries: 1}
"#,
    );
    let _up = sandbox.up(".");
    assert_contains(&sandbox.run("run * --wait").failure(1), &["slow failed on attempt 2: timed out after 200ms"]);
    assert_eq!(sandbox.status("third")["attempt"], 3);
    assert_eq!(sandbox.run("logs third").success(), "try 3\n");
    assert_eq!(sandbox.run("logs third --attempt 1").success(), "try 1\n");
    assert_contains(&sandbox.run("logs third --attempt 4").failure(1), &["no attempt 4"]);
}

fn run_repeats_only_what_failed_or_changed(store: &str) {
    let sandbox = Sandbox::new(FAILING);
    let _up = sandbox.up(&format!(". {store}"));
    assert_eq!(sandbox.status("good")["state"], "idle");
    assert_contains(&sandbox.run("run grandchild --wait").failure(1), &["no disk", "child, grandchild"]);
    assert_eq!(sandbox.status("child")["waiting_for"], "bad, which failed");

    sandbox.write("fixed", "");
    sandbox.run("run grandchild --wait").success();
    assert_eq!(sandbox.run("run grandchild").success(), "Nothing to run.\n");
    sandbox.write("watchpot.yaml", FAILING.replace("echo child", "echo changed"));
    sandbox.run("apply .").success();
    sandbox.run("run grandchild --wait").success();
    assert_eq!(sandbox.lines("ran"), ["good", "bad", "bad", "child", "changed"]);
}

fn a_schedule_catches_up_after_downtime_with_no_gap_or_repeat(store: &str) {
    let sandbox = Sandbox::new(
        r#"tasks: {tick: {schedule: "* * * * * *", run: 'echo $WATCHPOT_PERIOD_START $WATCHPOT_PERIOD_END >> ticks'}}"#,
    );
    let mut up = sandbox.up(&format!(". --slots 0 {store}"));
    up.signal(Signal::TERM);
    assert_eq!((up.wait(), sandbox.address().as_str()), (Some(0), ""));
    let stopped = std::time::Instant::now();
    until("three slots to pass", || (stopped.elapsed().as_secs() >= 3).then_some(()));

    let restarted = watchpot_model::Time::now().to_string();
    let _up = sandbox.up(&format!(". {store}"));
    let ticks = sandbox.await_lines("ticks", 4);
    let periods: Vec<_> = ticks.iter().map(|tick| tick.split_once(' ').unwrap()).collect();
    assert!(periods.windows(2).all(|pair| pair[0].1 == pair[1].0), "{periods:?}");
    assert!(periods[2].1[..19] <= restarted[..19], "{periods:?} began after {restarted}");
}

#[test]
fn apply_guards_against_removals_and_other_versions() {
    let sandbox = Sandbox::new("tasks: {kept: {handler: noop}, gone: {handler: noop}}");
    let mut up = sandbox.up(".");
    sandbox.write("watchpot.yaml", "tasks: {kept: {run: 'true'}, new: {handler: noop}}");
    assert_contains(&sandbox.run("plan .").success(), &["+ new", "~ kept", "- gone", "Against version 1"]);
    assert_contains(&sandbox.run("apply .").failure(1), &["would remove gone", "--prune"]);
    assert_contains(&sandbox.run("apply . --prune --if-version 7").failure(1), &["version is 1, not 7"]);

    up.kill();
    assert_contains(&sandbox.run("up . --listen 127.0.0.1:0").failure(1), &["would remove gone"]);
    let _up = sandbox.up("");
    assert_eq!(
        sandbox.run("apply . --prune --if-version 1 --json").json_lines()[0]["removed"],
        json!({"count": 1, "names": ["gone"]})
    );
    assert_eq!(sandbox.run("apply .").success(), "Version 2: no changes.\n");
    assert_contains(&sandbox.run("status gone").failure(1), &["no task is named `gone`"]);
}

#[test]
fn apply_tells_of_missing_history_and_adopt_records_it() {
    let sandbox = Sandbox::new(
        "defaults: {handler: noop}\ntasks: {a: {schedule: '@daily'}, b: {schedule: '@daily', after: {task: a, last: 7}}}",
    );
    let _up = sandbox.up("");
    assert_contains(&sandbox.run("apply .").success(), &["b will wait", "watchpot run", "--adopt"]);
    assert_eq!(sandbox.status("a --period 2020-02-02")["state"], "idle");
    sandbox.run("apply . --adopt").success();
    assert_eq!(sandbox.status("a --period 2020-02-02")["state"], "skipped");
}

#[test]
fn status_pages_through_tasks_and_periods() {
    let sandbox =
        Sandbox::new("defaults: {handler: noop}\ntasks: {first: {}, minutely: {schedule: '* * * * *'}, last: {}}");
    let _up = sandbox.up(".");
    let listed = sandbox.run("status --json --period 2025-02").json_lines();
    assert_eq!(listed.len(), 28 * 1440 + 2);
    assert!(listed[1..listed.len() - 1].windows(2).all(|pair| pair[0]["end"] == pair[1]["start"]));
}

#[test]
fn unfinished_periods_are_pointed_out_and_can_be_listed_cancelled_and_run_again() {
    let sandbox =
        Sandbox::new("tasks: {minutely: {schedule: '* * * * *', handler: noop, end: 2025-12-31, max_parallel: 16}}");
    let _up = sandbox.up(". --slots 0");
    sandbox.run("run minutely --period 2025-02").success();
    assert_contains(&sandbox.run("status").stderr, &["40,320 unfinished instances"]);
    assert_contains(&sandbox.run("cancel minutely").success(), &["Nothing is due", "40,320 instances due"]);
    assert_eq!(sandbox.run("status --unfinished --json").json_lines().len(), 40_320);
    assert_eq!(sandbox.run("cancel minutely --unfinished").success(), "Cancelled 40,320 instances.\n");
    let _agent = sandbox.agent("");
    assert_contains(
        &sandbox.run("run minutely --unfinished --period 2025-02-03 --wait").success(),
        &["Ran 1,440 instances"],
    );
    assert_eq!(sandbox.run("status --unfinished --json").json_lines().len(), 40_320 - 1440);
}

#[test]
fn off_a_terminal_a_wait_says_what_it_is_for() {
    let sandbox = Sandbox::new("tasks: {job: {handler: elsewhere}}");
    let _up = sandbox.up(".");
    sandbox.start("run job --wait").await_log("job waits for a runner that can run it");
}

#[test]
fn up_keeps_its_token_private_its_folder_to_itself_and_its_port_on_loopback() {
    let sandbox = Sandbox::new("");
    let mut up = sandbox.up("");
    let token = sandbox.token();
    for file in ["token", "scheduler.db", "scheduler.db-wal"] {
        assert_eq!(
            fs::metadata(sandbox.path().join(".watchpot").join(file)).unwrap().permissions().mode() & 0o777,
            0o600
        );
    }
    assert_contains(&sandbox.run("up --listen 127.0.0.1:0").failure(1), &["another Watchpot is using"]);
    sandbox.run("status").success();
    assert_contains(&sandbox.run("status --namespace other").failure(1), &["no namespace is named `other`"]);
    assert_contains(&sandbox.run("status --scenario other").failure(1), &["no scenario is named `other`"]);

    up.kill();
    assert_contains(&sandbox.run("status").failure(1), &["can't reach 127.0.0.1"]);
    assert_contains(&sandbox.run("up --listen 0.0.0.0:0").failure(1), &["not a loopback address", "--no-tls"]);
    let _up = sandbox.up("");
    assert_eq!(sandbox.token(), token);
    let stored = ["db", "db-wal"]
        .map(|kind| fs::read(sandbox.path().join(format!(".watchpot/gateway.{kind}"))).unwrap())
        .concat();
    assert!(!String::from_utf8_lossy(&stored).contains(&token));
}

#[test]
fn each_role_may_do_its_own_work_and_no_more() {
    let sandbox = Sandbox::new("tasks: {job: {handler: noop}}");
    let _up = sandbox.up(". --slots 0");
    let commands = ["status", "plan .", "run job", "cancel job", "apply .", "token create --role viewer"];
    for (role, allowed) in [("runner", 0), ("viewer", 2), ("operator", 4), ("admin", 6)] {
        let token = sandbox.run(&format!("token create --role {role}")).success();
        let with_token = |command: &str| {
            let mut command = sandbox.command(command);
            command.env("WATCHPOT_TOKEN", &token);
            command
        };
        for (index, command) in commands.into_iter().enumerate() {
            let ran = Finished::of(&mut with_token(command));
            if index < allowed { drop(ran.success()) } else { assert_contains(&ran.failure(1), &["needs the role"]) }
        }
        let mut agent = sandbox.start_command(&mut with_token("agent"));
        agent.await_log(if ["runner", "admin"].contains(&role) { "connected" } else { "needs the role runner" });
        assert_contains(
            &Finished::of(&mut with_token("status --namespace other")).failure(1),
            &[if allowed > 0 { "`default` alone" } else { "role" }],
        );
        Finished::of(&mut with_token("token create --role viewer --all-namespaces")).failure(1);
    }
}

#[test]
fn progress_is_drawn_on_a_terminal() {
    let sandbox = Sandbox::new(
        "tasks: {first: {handler: noop}, gated: {run: 'until test -e go; do sleep 0.01; done', after: first}}",
    );
    let watchpot = sandbox.command("").get_program().to_string_lossy().into_owned();
    let mut terminal = std::process::Command::new("script");
    terminal
        .args(["-qefc", &format!("stty cols 100 rows 30; '{watchpot}' once ."), "/dev/null"])
        .env("TERM", "xterm")
        .current_dir(sandbox.path());
    let mut once = sandbox.start_command(&mut terminal);
    until("the bar", || (once.log().contains("1/2") && once.log().contains("1 running: gated")).then_some(()));
    sandbox.write("go", "");
    assert_eq!(once.wait(), Some(0));
}

#[test]
fn a_list_of_several_pages_keeps_to_its_globs_tags_and_scenario() {
    let task = |index: usize| {
        let (kind, tag, parent) =
            (["a", "b"][index % 2], index % 5, ["root", "other"][usize::from(index.is_multiple_of(7))]);
        format!("  {kind}{index}: {{after: {parent}, tags: [{}]}}\n", ["rare", "usual"][tag.min(1)])
    };
    let tasks: String = (0..30_000).map(task).collect();
    let head = "defaults: {handler: noop, scenarios: true}\ntasks:\n  root: {params: {p: 0}}\n  other:";
    let sandbox = Sandbox::new(&format!("{head}\n{tasks}"));
    let _up = sandbox.up(". --slots 0");
    sandbox.run("scenario create own").success();
    sandbox.run("set root p=1 --scenario own").success();
    let listed = |command| {
        let lines = sandbox.run(command).json_lines();
        Vec::from_iter(lines.iter().filter_map(|line| line["task"].as_str()?[1..].parse::<usize>().ok()))
    };
    let those = |keeps: fn(&usize) -> bool| Vec::from_iter((0..30_000).filter(keeps));
    assert!(listed("status a* --tag usual --json") == those(|index| index % 2 == 0 && index % 5 != 0));
    assert!(listed("scenario compare own --json") == those(|index| index % 7 != 0));
}
