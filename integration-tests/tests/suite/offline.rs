//! `check`, `next` and `needs`.

use serde_json::json;
use watchpot_integration_tests::Sandbox;

use crate::assert_contains;

const SHOP: &str = r#"
defaults: {timezone: Europe/Berlin, handler: noop}
tasks:
  hourly: {schedule: "10 * * * *"}
  rates: {source: true}
  daily: {schedule: "0 2 * * *", after: [hourly, rates], after_previous: true, start: 2025-01-01, end: 2025-12-31}
"#;

#[test]
fn check_counts_or_exits_with_2_and_the_place() {
    let sandbox = Sandbox::new(SHOP);
    assert_eq!(
        sandbox.run("check . --json").json_lines(),
        [json!({"tasks": 3, "scheduled": 2, "edges": 3, "pools": 0, "groups": 0})]
    );
    sandbox.write("bad.yaml", SHOP.replace("[hourly,", "[huorly,"));
    assert_contains(
        &sandbox.run("check bad.yaml").failure(2),
        &["bad.yaml:6:42: unknown parent `huorly`; did you mean `hourly`?"],
    );
    assert_contains(&sandbox.run("check missing.yaml").failure(2), &["can't read missing.yaml"]);
}

#[test]
fn next_lists_slots_after_a_time_within_start_and_end() {
    let sandbox = Sandbox::new(SHOP);
    let next = |arguments: &str| sandbox.run(&format!("next . daily --json {arguments}")).json_lines();
    assert_eq!(
        next("--from 2025-03-29T02:00 --count 2"),
        [
            json!({"slot": "2025-03-30T01:00:00Z", "start": "2025-03-28T23:00:00Z", "end": "2025-03-29T23:00:00Z"}),
            json!({"slot": "2025-03-31T00:00:00Z", "start": "2025-03-29T23:00:00Z", "end": "2025-03-30T22:00:00Z"}),
        ]
    );
    assert_eq!(next("--from 2020-01-01 --count 1000").len(), 365);
    assert_contains(&sandbox.run("next . rates").failure(2), &["has no schedule"]);
}

#[test]
fn needs_lists_each_parent_instance() {
    let needs = Sandbox::new(SHOP).run("needs . daily --period 2025-10-26 --json").json_lines();
    assert_eq!(needs.iter().filter(|need| need["task"] == "hourly").count(), 25);
    assert_eq!(
        needs[25..],
        [
            json!({"task": "rates", "start": null, "end": null}),
            json!({"task": "daily", "start": "2025-10-24T22:00:00Z", "end": "2025-10-25T22:00:00Z"}),
        ]
    );
}
