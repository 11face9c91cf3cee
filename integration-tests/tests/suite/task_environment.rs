//! What a task sees.

use serde_json::{Value, json};
use watchpot_integration_tests::{Finished, Sandbox};

use crate::{assert_contains, on_both_stores};

on_both_stores!(inputs_hold_each_parents_outputs_also_after_a_restart);

#[test]
fn variables_are_the_tasks_own_and_never_spliced() {
    let sandbox = Sandbox::new("");
    sandbox.write(
        "team/jobs.watchpot.yaml",
        r#"
tasks:
  show:
    schedule: "0 2 * * *"
    timezone: Europe/Berlin
    params: {growth: 1.10, evil: "$(touch pwned); `touch pwned`"}
    env: {PLAIN: no}
    run: env > seen; echo "$WATCHPOT_PARAM_EVIL"
  plain: {run: env > plain, dir: .}
"#,
    );
    Finished::of(
        sandbox.command("once . --period 2025-03-30").env("INHERITED", "1").env("WATCHPOT_SECRET_OTHER", "hidden"),
    )
    .success();
    let own = |file| {
        let mut lines = sandbox.lines(file);
        lines.retain(|line| ["WATCHPOT_", "PLAIN=", "INHERITED="].iter().any(|prefix| line.starts_with(prefix)));
        lines.retain(|line| !line.starts_with("WATCHPOT_INPUTS=") && !line.starts_with("WATCHPOT_OUTPUT="));
        lines.sort();
        lines
    };
    assert_eq!(
        own("team/seen"),
        [
            "INHERITED=1",
            "PLAIN=no",
            "WATCHPOT_ATTEMPT=1",
            "WATCHPOT_DATE=2025-03-30",
            "WATCHPOT_PARAM_EVIL=$(touch pwned); `touch pwned`",
            "WATCHPOT_PARAM_GROWTH=1.10",
            "WATCHPOT_PERIOD_END=2025-03-30T22:00:00Z",
            "WATCHPOT_PERIOD_START=2025-03-29T23:00:00Z",
            "WATCHPOT_SCENARIO=base",
            "WATCHPOT_TASK=show",
        ]
    );
    assert_eq!(own("plain"), ["INHERITED=1", "WATCHPOT_ATTEMPT=1", "WATCHPOT_SCENARIO=base", "WATCHPOT_TASK=plain"]);
    assert!(!sandbox.path().join("team/pwned").exists());
}

#[test]
fn a_script_fails_with_its_first_command_or_any_part_of_a_pipe() {
    let sandbox = Sandbox::new(
        "tasks: {first: {run: 'false; true'}, pipe: {run: 'false | true'}, lax: {run: 'false; true', shell: sh}}",
    );
    assert_eq!(
        ["first", "pipe", "lax"].map(|task| sandbox.run(&format!("once . {task}")).code),
        [Some(1), Some(1), Some(0)]
    );
}

fn inputs_hold_each_parents_outputs_also_after_a_restart(store: &str) {
    let sandbox = Sandbox::new(
        r#"
tasks:
  daily: {schedule: "@daily", run: 'echo day=$WATCHPOT_DATE >> "$WATCHPOT_OUTPUT"'}
  broken: {run: 'echo rows=0 >> "$WATCHPOT_OUTPUT"; false'}
  child:
    schedule: "@daily"
    after: [{task: daily, last: 2}, {task: broken, allow_failure: true}]
    run: cp "$WATCHPOT_INPUTS" inputs-$WATCHPOT_DATE
"#,
    );
    let input = |day: u8| {
        let period =
            json!({"start": format!("2025-01-0{day}T00:00:00Z"), "end": format!("2025-01-0{}T00:00:00Z", day + 1)});
        json!({"task": "daily", "scenario": "base", "period": period, "state": "succeeded", "outputs": {"day": format!("2025-01-0{day}")}})
    };
    let broken =
        json!({"task": "broken", "scenario": "base", "period": null, "state": "failed", "outputs": {"rows": "0"}});
    for day in [2, 3] {
        let _up = sandbox.up(&format!(". {store}"));
        sandbox.run(&format!("run child --period 2025-01-0{day} --wait")).success();
        let inputs: Value = serde_json::from_str(&sandbox.read(&format!("inputs-2025-01-0{day}"))).unwrap();
        assert_eq!(inputs, json!([input(day - 1), input(day), broken]));
        assert_eq!(sandbox.status("daily --period 2025-01-01")["outputs"], json!({"day": "2025-01-01"}));
    }
}

#[test]
fn c7_a_month_of_minutes_and_a_hundred_thousand_parents_reach_the_inputs_file() {
    let parents: Vec<String> = (0..100_000).map(|index| format!("p{index}")).collect();
    let sandbox = Sandbox::new(&format!(
        r#"
defaults: {{handler: noop}}
tasks:
  minutely: {{schedule: "* * * * *", max_parallel: 256}}
  monthly: {{schedule: "@monthly", after: minutely, run: cp "$WATCHPOT_INPUTS" monthly}}
  wide: {{after: [{}], run: cp "$WATCHPOT_INPUTS" wide}}
  {}:
"#,
        parents.join(", "),
        parents.join(":\n  ")
    ));
    sandbox.run("once . monthly wide --period 2025-03 --slots 256").success();
    for (task, count) in [("monthly", 31 * 1440), ("wide", 100_000)] {
        let inputs: Vec<Value> = serde_json::from_str(&sandbox.read(task)).unwrap();
        assert_eq!(inputs.iter().filter(|input| input["state"] == "succeeded").count(), count);
    }
}

#[test]
fn bad_outputs_fail_the_attempt_and_do_not_reach_the_slots_next_one() {
    let sandbox = Sandbox::new(
        r#"
tasks:
  malformed: {run: echo oops >> "$WATCHPOT_OUTPUT"}
  huge: {run: 'yes k=v | head -c 300000 >> "$WATCHPOT_OUTPUT" || true'}
  vandal: {run: 'rm -r "$(dirname "$WATCHPOT_OUTPUT")"'}
  clean: {run: 'test ! -s "$WATCHPOT_OUTPUT"; test "$(cat "$WATCHPOT_INPUTS")" = []'}
"#,
    );
    let ran = sandbox.run("once . --slots 1");
    assert_contains(&ran.stdout, &["2 finished, 2 failed"]);
    assert_contains(&ran.failure(1), &["line 1 of its output file is not key=value", "larger than 256 KiB"]);
}

#[test]
fn secrets_come_from_the_agent_and_stay_there() {
    let sandbox = Sandbox::new(
        r#"
tasks:
  leaky:
    secrets: [FROM_ENV, FROM_FILE]
    run: echo $FROM_ENV $FROM_FILE > seen; printf 'a hun'; sleep 0.2; printf 'ter2 b'; echo key=$FROM_FILE >> "$WATCHPOT_OUTPUT"
  lacking: {secrets: ABSENT, run: "true"}
"#,
    );
    sandbox.write("secrets/FROM_FILE", "swordfish\r\n");
    let _up = sandbox.up(". --slots 0");
    let _agent =
        sandbox.start_command(sandbox.command("agent --secrets secrets").env("WATCHPOT_SECRET_FROM_ENV", "hunter2"));
    assert_contains(&sandbox.run("run * --wait").failure(1), &["the runner has no secret ABSENT"]);
    assert_eq!(sandbox.read("seen"), "hunter2 swordfish\n");
    assert_eq!(sandbox.run("logs leaky").success(), "a *** b");
    assert_eq!(sandbox.status("leaky")["outputs"], json!({"key": "***"}));
}

#[test]
fn a_task_may_use_huge_pages_although_the_agent_does_not() {
    let sandbox = Sandbox::new("tasks: {look: {run: grep THP_enabled /proc/self/status > seen}}");
    sandbox.run("once .").success();
    let (own, seen) = (std::fs::read_to_string("/proc/self/status").unwrap(), sandbox.read("seen"));
    assert!(seen.starts_with("THP_enabled") && own.contains(&seen), "{seen}");
}
