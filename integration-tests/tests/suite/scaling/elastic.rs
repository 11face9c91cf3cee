//! `examples/elastic`, and onboarding, with a real Prometheus.

use std::{fs, process::Command};

use serde_json::json;
use watchpot_integration_tests::{Farm, WEBHOOK, free_port};

use super::*;
use crate::assert_contains;

/// With Prometheus at the address that is returned.
fn example() -> (Sandbox, String) {
    let (sandbox, address) = (Sandbox::new(""), format!("127.0.0.1:{}", free_port()));
    for name in ["watchpot.yaml", "prometheus.yml", "service.py", "load.py"] {
        let text = fs::read_to_string(format!("{}/../examples/elastic/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap();
        sandbox.write(name, text.replace("127.0.0.1:9090", &address));
    }
    (sandbox.with_env([("NO_PROXY", "*".to_owned())]), address)
}

#[test]
fn the_example_service_follows_its_load_up_and_down() {
    let (sandbox, _) = example();
    let _up = sandbox.up(".");
    let mut load = Command::new("python3");
    let load = sandbox.start_command(load.args(["load.py", "--low", "70", "--high", "70"]).current_dir(sandbox.path()));
    let peak =
        await_group(&sandbox, "shop", "an expansion", |status| status["ready"].as_u64() >= Some(3))["ready"].as_u64();
    drop(load);
    await_group(&sandbox, "shop", "a contraction", |status| status["replicas"].as_u64() < peak);
    assert_contains(
        &sandbox.run("scale history shop").success(),
        &["expanded from 1 to 2", "resource_optimisation asks for"],
    );
}

#[test]
fn onboarding_copies_the_past_and_proposes_settings_and_a_bad_query_is_named() {
    let ((sandbox, address), farm) = (example(), Farm::start());
    // Functions of the time have a past, though this Prometheus is new. The CPU goes from 0.2 to 0.7 each hour.
    let cpu = "vector(0.2 + time() % 3600 / 7200)";
    let slow = r#"label_replace(vector(0.4), "service", "pay", "", "")"#;
    let group = |name: &str, queries: &str| {
        format!(
            "  {name}: {{webhook: {WEBHOOK}, max: 5, mode: observe, interval: 100ms, prometheus: {{url: 'http://{address}', {queries}}}}}\n"
        )
    };
    let groups = [
        group("old", &format!("cpu: '{cpu}', response_time: '{slow}', replicas: vector(40)")),
        group("bad", "cpu: vector(55), load1: 'rate(', run_queue: absent_metric, queue_time: vector(0) / 0"),
    ];
    sandbox.write("more.watchpot.yaml", format!("groups:\n{}", groups.concat()));
    let sandbox = sandbox.with_env(farm.secrets());
    let _up = sandbox.up(".");
    for problem in ["is it a percentage?", "parse error", "it matches no series", "no usable number"] {
        await_problem(&sandbox, "bad", problem);
    }
    assert_contains(&sandbox.run("scale onboard bad").failure(1), &["`cpu`", "percentage"]);

    let proposal = sandbox.run("scale onboard old --json").json_lines().remove(0);
    assert!(proposal["imported"].as_u64() > Some(7 * 1440));
    // 5% of the time it takes no more than 40 × 0.225 / 0.8 replicas, and at most 40 × 0.69 / 0.8.
    assert!(matches!((proposal["min"].as_u64(), proposal["max"].as_u64()), (Some(10 | 11), Some(52))), "{proposal}");
    assert_contains(&sandbox.run("scale onboard old").success(), &["max: 52", r#""pay": {response_time: 800ms}"#]);
    let tuned = sandbox.run("scale history old --json").json_lines().remove(0);
    assert_eq!(tuned["tuned"], json!(["pay/response_time from 100ms to 800ms"]));
    let readings = sandbox.run("scale history old --load --since 8d --json").json_lines();
    assert!(readings.len() > 7 * 1440 && readings.is_sorted_by(|a, b| a["time"].as_str() < b["time"].as_str()));
}
