//! A new version of the runners goes out, and a bad one comes back.

use serde_json::{Map, Value, json};
use watchpot_integration_tests::{Inbox, Process, Sandbox};

use crate::{alerts::up_with, assert_contains};

fn agent(sandbox: &Sandbox, version: &str) -> Process {
    let mut agent = sandbox.start_command(
        sandbox.command(&format!("agent --name {version} --label version={version}")).env("VERSION", version),
    );
    agent.await_log("connected");
    agent
}

#[test]
fn a_bad_version_halts_itself_and_a_good_one_takes_over() {
    let mut tasks: Map<String, Value> = (0..40).map(|index| (format!("job{index}"), json!({}))).collect();
    tasks.insert("vital".to_owned(), json!({"core": true}));
    let defaults = json!({"run": "echo $VERSION $WATCHPOT_TASK >> ran; test $VERSION != bad"});
    let alerts = json!([{"when": "canary_halted", "webhook_secret": "HOOK"}]);
    let (sandbox, hook) =
        (Sandbox::new(&json!({"defaults": defaults, "tasks": tasks, "alerts": alerts}).to_string()), Inbox::webhook());
    let _up = up_with(&sandbox, ". --slots 0", &[("HOOK", format!("http://{}", hook.address))]);
    let mut old = agent(&sandbox, "old");

    sandbox.run("canary start --label version=bad --task *").success();
    let _bad = agent(&sandbox, "bad");
    sandbox.run("run * --wait").failure(1);
    assert_contains(&sandbox.run("canary").success(), &["halted", "attempts failed"]);
    assert_contains(&hook.await_messages(1)[0].body, &["The canary has halted"]);
    sandbox.run("rerun * --failed --wait").success();

    sandbox.run("canary start --label version=good --percent 25").success();
    let _good = agent(&sandbox, "good");
    sandbox.run("rerun * --wait").success();
    let canary = sandbox.run("canary status --json").json_lines().remove(0);
    assert!(
        canary["state"] == "running" && (1..=11).contains(&canary["on_canary"]["attempts"].as_u64().unwrap()),
        "{canary}"
    );
    let states =
        || Vec::from_iter(sandbox.run("runners --json").json_lines().into_iter().map(|runner| runner["state"].clone()));
    assert_eq!(states(), ["cordoned", "canary", "active"]);

    sandbox.run("canary promote").success();
    sandbox.run("runners drain --label version=old --wait").success();
    assert_eq!((old.wait(), states()), (Some(0), vec![json!("cordoned"), json!("active")]));
    sandbox.run("runners cordon good").success();
    sandbox.run("rerun vital").success();
    assert_contains(&sandbox.run("why vital").success(), &["cordoned"]);
    sandbox.run("runners uncordon good").success();
    sandbox.run("wait vital").success();
    let vital = sandbox.lines("ran").into_iter().filter(|line| line.ends_with("vital"));
    assert_eq!(Vec::from_iter(vital), ["old vital", "old vital", "good vital"]);
}
