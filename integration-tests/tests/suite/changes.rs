//! Changes, scenarios and subscriptions, as the command line and gRPC clients use them.

use serde_json::{Value, json};
use tonic::Code;
use watchpot_integration_tests::{Sandbox, until};
use watchpot_proto::{
    reason,
    v1::{
        self, ErrorReason, change_service_client::ChangeServiceClient, edit::Kind,
        subscription_service_client::SubscriptionServiceClient,
    },
};

use crate::{assert_contains, on_both_stores};

const PLAN: &str = r#"
defaults: {scenarios: true}
tasks:
  rates: {source: true}
  sales:
    after: rates
    params: {growth: "5"}
    run: |
      echo "sales $WATCHPOT_SCENARIO" >> ran
      test "$WATCHPOT_PARAM_GROWTH" != bad
      echo "digest=$WATCHPOT_PARAM_GROWTH" >> "$WATCHPOT_OUTPUT"
  profit:
    after: sales
    params: {tax: "0"}
    run: |
      echo "profit $WATCHPOT_SCENARIO" >> ran
      echo "value=$(grep -o 'digest[^}]*' "$WATCHPOT_INPUTS" | tr -dc 0-9)-$WATCHPOT_PARAM_TAX" >> "$WATCHPOT_OUTPUT"
  export: {after: profit, manual: true, scenarios: false, run: "true"}
"#;

fn select(task: &str) -> Option<v1::Selection> {
    Some(v1::Selection { tasks: vec![task.to_owned()], ..Default::default() })
}

fn set(task: &str, key: &str, value: &str) -> v1::Edit {
    v1::Edit {
        selection: select(task),
        kind: Some(Kind::Set(v1::SetParams { params: [(key.into(), value.into())].into() })),
    }
}

fn profit(sandbox: &Sandbox, options: &str) -> Value {
    sandbox.run(&format!("wait profit --json {options}")).json_lines().remove(0)["outputs"]["value"].take()
}

on_both_stores!(scenarios_and_parameters_survive_a_kill, an_old_period_is_rerun_with_its_descendants_after_a_kill);

fn scenarios_and_parameters_survive_a_kill(store: &str) {
    let sandbox = Sandbox::new(PLAN);
    let mut server = sandbox.up(&format!(". --recompute {store}"));
    assert_eq!(profit(&sandbox, ""), "5-0");
    sandbox.run("scenario create high").success();
    assert_eq!(sandbox.run("set sales growth=9 --scenario high").success(), "Revision 2. Made 2 instances due.\n");
    assert_eq!(profit(&sandbox, "--scenario high"), "9-0");
    server.kill();
    let _server = sandbox.up(store);

    sandbox.run("set profit tax=1").success();
    assert_eq!([profit(&sandbox, ""), profit(&sandbox, "--scenario high")], ["5-1", "9-1"]);
    assert_contains(&sandbox.run("scenario list").success(), &["profit tax=1", "sales growth=9"]);
    let compared = sandbox.run("scenario compare high").success();
    let rows: Vec<String> =
        compared.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    assert_eq!(rows[..3], ["TASK VALUE base high", "sales state succeeded succeeded", "param growth 5 9"]);
    assert_eq!(
        sandbox.run("scenario compare high --task profit --json").json_lines()[0]["scenarios"]["high"]["outputs"],
        json!({"value": "9-1"})
    );

    // The digests stay as they were, so the change stops at `sales`.
    sandbox.write("ran", "");
    sandbox.run("touch rates").success();
    assert_eq!([profit(&sandbox, ""), profit(&sandbox, "--scenario high")], ["5-1", "9-1"]);
    assert_eq!(sandbox.lines("ran").iter().map(|line| &line[..5]).collect::<Vec<_>>(), ["sales"; 2]);

    sandbox.run("unset sales growth --scenario high").success();
    assert_eq!(sandbox.status("profit --scenario high")["scenario"], "base");
    sandbox.run("scenario delete high").success();
    assert_contains(&sandbox.run("status --scenario high").failure(1), &["no scenario is named `high`"]);
}

fn an_old_period_is_rerun_with_its_descendants_after_a_kill(store: &str) {
    let sandbox = Sandbox::new(
        r#"
tasks:
  file: {source: true, schedule: "@yearly"}
  day: {schedule: "@daily", end: 2026-01-01, run: 'echo "day $WATCHPOT_DATE $WATCHPOT_ATTEMPT" >> ran; echo "try=$WATCHPOT_ATTEMPT" >> "$WATCHPOT_OUTPUT"'}
  month: {schedule: "@monthly", end: 2026-01-01, after: [day, file], run: 'echo "month $WATCHPOT_DATE $WATCHPOT_ATTEMPT" >> ran'}
"#,
    );
    let mut server = sandbox.up(&format!(". {store}"));
    sandbox.run("run month --period 2025-02").success();
    assert_contains(
        &sandbox.run("wait month --period 2025-02 --timeout 100ms").failure(1),
        &["timed out: month 2025-02 needs"],
    );
    sandbox.run("touch file --period 2024-06").success();
    sandbox.run("wait month --period 2025-02").success();
    server.kill();
    let _server = sandbox.up(store);

    sandbox.write("ran", "");
    assert_contains(
        &sandbox.run("rerun day --period 2025-02-10 --wait").success(),
        &["Made 2 instances due", "Ran 2 instances"],
    );
    assert_eq!(sandbox.lines("ran"), ["day 2025-02-10 2", "month 2025-02-01 2"]);
    assert_eq!(sandbox.run("wait day --period 2025-02-10 --json").json_lines()[0]["outputs"], json!({"try": "2"}));
}

#[test]
fn a_wait_that_cannot_end_well_names_the_cause() {
    let sandbox = Sandbox::new(PLAN);
    let _server = sandbox.up(".");
    assert_contains(&sandbox.run("wait profit").failure(1), &["profit is idle"]);
    sandbox.run("set sales growth=bad").success();
    assert_contains(&sandbox.run("wait profit").failure(1), &["profit needs sales, which failed: exit status 1"]);
    assert_eq!(sandbox.run("unset sales growth").code, Some(0));
    assert_eq!(profit(&sandbox, ""), "5-0");
    assert_contains(&sandbox.run("wait export").failure(1), &["export is idle, and manual"]);
    sandbox.run("scenario create high").success();
    sandbox.run("touch rates --scenario high").success();
    for command in ["wait", "watch", "run", "rerun", "status"] {
        let error = sandbox.run(&format!("{command} export --scenario high")).failure(1);
        assert_contains(&error, &["`export` can't run in the scenario `high`: it lacks `scenarios: true`"]);
    }
}

#[test]
fn a_bad_change_is_refused_with_its_cause() {
    let sandbox = Sandbox::new(PLAN);
    let _server = sandbox.up(".");
    sandbox.run("scenario create high").success();
    for (command, code, cause) in [
        ("set sales grwth=1", 2, "did you mean `growth`"),
        ("set sales growth", 2, "KEY=VALUE"),
        ("set export a=1", 2, "has no `params`"),
        ("touch sales", 2, "is no source"),
        ("rerun rates", 2, "touch it instead"),
        ("touch rates --scenario hgih", 1, "did you mean `high`"),
        ("cancel profit --scenario high", 2, "shares `profit` with `base`"),
        ("wait profit --revision 9", 2, "no revision 9 yet"),
        ("set sales growth=1 --scenario=", 2, "a value is required"),
        ("scenario create high", 1, "exists already"),
        ("scenario create base", 1, "exists already"),
        ("scenario create ..", 2, "can't start with"),
        ("scenario delete base", 2, "can't be deleted"),
    ] {
        assert_contains(&sandbox.run(command).failure(code), &[cause]);
    }
    assert_eq!(sandbox.run("touch * --json").json_lines(), [json!({"revision": 1, "made_due": 2, "made_idle": 0})]);
}

#[tokio::test]
async fn one_call_makes_all_its_edits_as_one_revision_or_none() {
    let sandbox = Sandbox::new(PLAN);
    let _server = sandbox.up(".");
    let mut changes = ChangeServiceClient::new(sandbox.server());
    let mut change = async |edits| changes.change(v1::ChangeRequest { edits, request_id: "edit".into() }).await;
    let refused = change(vec![set("sales", "growth", "1"), set("profit", "typo", "1")]).await.unwrap_err();
    assert_eq!(
        (reason(&refused), &sandbox.status("sales")["params"]),
        (Some(ErrorReason::BadRequest), &json!({"growth": "5"}))
    );

    let edits = vec![set("sales", "growth", "7"), set("profit", "tax", "$(2) '\"\u{e9}")];
    for _ in 0..2 {
        assert_eq!(change(edits.clone()).await.unwrap().into_inner().revision, 1);
    }
    let request = v1::WaitRequest { selection: select("profit"), revision: Some(1), timeout: None };
    let served = SubscriptionServiceClient::new(sandbox.server()).wait(request).await.unwrap().into_inner();
    let result = served.instances[0].result.clone().unwrap();
    assert_eq!((&*result.outputs["value"], result.revision, result.stale), ("7-$(2) '\"\u{e9}", 1, false));
    assert_eq!(sandbox.lines("ran"), ["sales base", "profit base"]);
}

#[test]
fn a_watch_and_a_wait_go_on_after_the_server_is_killed() {
    let sandbox = Sandbox::new(PLAN);
    let mut server = sandbox.up(". --recompute");
    let mut watch = sandbox.start("watch profit");
    watch.await_log("value=5-0");
    let address = sandbox.address();
    server.kill();

    let mut server = sandbox.up(&format!("--listen {address} --slots 0"));
    sandbox.run("set profit tax=1").success();
    watch.await_log("stale, as of revision 1");
    watch.kill();
    sandbox.run("set sales growth=6").success();
    let mut wait = sandbox.start("wait profit");
    until("the wait to be in force", || (sandbox.status("sales")["tier"] == 2).then_some(()));
    server.kill();
    let _server = sandbox.up(&format!("--listen {address}"));
    assert_eq!(wait.wait(), Some(0));
    assert_contains(&wait.log(), &["value=6-1"]);
}

#[tokio::test]
async fn a_watcher_that_does_not_read_slows_nobody_and_then_gets_the_latest_state() {
    const CHANGES: usize = 300;
    let sandbox = Sandbox::new("tasks: {big: {handler: noop, params: {text: ''}}}");
    let _server = sandbox.up(".");
    let request = v1::WatchRequest { selection: select("big") };
    let mut watch = SubscriptionServiceClient::new(sandbox.server()).watch(request).await.unwrap().into_inner();
    // Far more than the windows of HTTP/2 hold.
    let (mut changes, text) = (ChangeServiceClient::new(sandbox.server()), |count| format!("{count:060000}"));
    for count in 1..=CHANGES {
        changes
            .change(v1::ChangeRequest { edits: vec![set("big", "text", &text(count))], ..Default::default() })
            .await
            .unwrap();
    }
    let mut messages = 1;
    while watch
        .message()
        .await
        .unwrap()
        .unwrap()
        .instances
        .iter()
        .all(|instance| instance.params["text"] != text(CHANGES))
    {
        messages += 1;
    }
    assert!(messages < CHANGES / 2, "{messages} were kept for it");

    sandbox.write("watchpot.yaml", "tasks: {}");
    sandbox.run("apply . --prune").success();
    let end = loop {
        if let Err(end) = watch.message().await {
            break end;
        }
    };
    assert_eq!(end.code(), Code::NotFound);
}

#[test]
fn a_wait_ends_when_an_unset_or_an_apply_leaves_it_nothing_to_wait_for() {
    let definitions = |end: &str| {
        format!(
            "tasks: {{a: {{handler: none, scenarios: true, params: {{k: 1}}}}, b: {{handler: none, schedule: '@yearly', end: {end}}}}}"
        )
    };
    let sandbox = Sandbox::new(&definitions("2030-01-01"));
    let _server = sandbox.up(".");
    ["scenario create s", "set a k=2 --scenario s", "run b --period 2025-01"]
        .into_iter()
        .for_each(|command| _ = sandbox.run(command).success());
    sandbox.write("watchpot.yaml", definitions("2020-01-01"));
    for (instance, options, change) in
        [("a --scenario s", "--unfinished", "unset a k --scenario s"), ("b --period 2025-01", "", "apply .")]
    {
        let mut wait = sandbox.start(&format!("wait {instance} {options}"));
        until("the wait to be in force", || (sandbox.status(instance)["tier"] == 2).then_some(()));
        sandbox.run(change).success();
        assert_eq!(wait.wait(), Some(0));
    }
}
