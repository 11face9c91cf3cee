//! The API through grpcurl, which has nothing but reflection to go by.

use std::process::Command;

use serde_json::{Value, json};
use watchpot_integration_tests::{Finished, Sandbox};

use crate::assert_contains;

fn grpcurl(address: &str, options: &[&str], target: &str) -> Finished {
    Finished::of(Command::new("grpcurl").arg("-plaintext").args(options).args([address, target]))
}

fn call(sandbox: &Sandbox, method: &str, request: Value) -> Finished {
    let bearer = format!("authorization: Bearer {}", sandbox.token());
    grpcurl(&sandbox.address(), &["-H", &bearer, "-d", &request.to_string()], &format!("watchpot.v1.{method}"))
}

/// The last message of the answer.
fn ask(sandbox: &Sandbox, method: &str, request: Value) -> Value {
    serde_json::Deserializer::from_str(&call(sandbox, method, request).success()).into_iter().last().unwrap().unwrap()
}

fn graph() -> Value {
    json!({"tasks": [
        {"name": "greet", "run": "echo hello; echo rows=2 >> $WATCHPOT_OUTPUT", "timeout": "60s"},
        {"name": "finish", "handler": "noop", "after": [{"task": "greet"}]},
    ]})
}

#[test]
fn grpcurl_alone_applies_runs_and_reads() {
    let sandbox = Sandbox::new("");
    let _processes = (sandbox.cluster(""), sandbox.agent(""));
    let bearer = format!("authorization: Bearer {}", sandbox.token());
    let services = grpcurl(&sandbox.address(), &["-H", &bearer], "list").success();
    assert!(services.contains("watchpot.v1.InstanceService") && !services.contains("internal"), "{services}");

    assert_eq!(ask(&sandbox, "DefinitionService/Apply", json!({"definitions": graph()}))["version"], "1");
    let finish = json!({"selection": {"tasks": ["finish"]}});
    assert_eq!(ask(&sandbox, "InstanceService/Run", finish.clone())["madeDue"], 2);
    assert_eq!(ask(&sandbox, "InstanceService/WatchProgress", finish), json!({"settled": true}));

    let first = ask(&sandbox, "InstanceService/ListInstances", json!({"page_size": 1}));
    assert_eq!(first["instances"][0]["attempt"]["outputs"], json!({"rows": "2"}));
    let second = ask(&sandbox, "InstanceService/ListInstances", json!({"page_token": first["nextPageToken"]}));
    assert_eq!(
        (&second["instances"][0]["task"], &second["instances"][0]["state"]),
        (&json!("finish"), &json!("STATE_SUCCEEDED"))
    );
    assert_eq!(second["nextPageToken"], Value::Null);
    assert_eq!(ask(&sandbox, "LogService/ReadLog", json!({"selection": {"tasks": ["greet"]}}))["data"], "aGVsbG8K");

    let first = ask(&sandbox, "DefinitionService/ListTasks", json!({"page_size": 1}));
    let second = ask(&sandbox, "DefinitionService/ListTasks", json!({"page_token": first["nextPageToken"]}));
    assert_eq!(json!([first["tasks"][0], second["tasks"][0]]), graph()["tasks"]);
}

#[test]
fn without_a_token_only_health_answers_on_any_port() {
    let sandbox = Sandbox::new("");
    let mut cluster = sandbox.cluster("");
    sandbox.write("health.proto", "syntax = 'proto3'; package grpc.health.v1; service Health { rpc Check(Ask) returns (Say); } message Ask {} message Say { int32 status = 1; }");
    sandbox.write("all.protoset", watchpot_proto::DESCRIPTORS);
    let (folder, protoset) = (sandbox.path().to_str().unwrap(), sandbox.path().join("all.protoset"));
    let offline = |arguments: &[&str]| {
        Finished::of(Command::new("grpcurl").arg("-protoset").arg(&protoset).args(arguments)).success()
    };
    let methods: String = offline(&["list"]).lines().map(|service| offline(&["list", service])).collect();
    assert!(methods.lines().count() > 10);

    for address in
        [sandbox.address(), cluster.scheduler.await_log("serving on "), cluster.registry.await_log("serving on ")]
    {
        let health =
            grpcurl(&address, &["-import-path", folder, "-proto", "health.proto"], "grpc.health.v1.Health/Check");
        assert_contains(&health.success(), &[r#""status": 1"#]);
        assert_contains(&grpcurl(&address, &[], "list").stderr, &["Unauthenticated"]);
        for (method, header) in methods
            .lines()
            .zip(["x: y", "authorization: Bearer wp_wrong", "watchpot-service-secret: wrong"].iter().cycle())
        {
            let refused = grpcurl(&address, &["-protoset", protoset.to_str().unwrap(), "-H", header], method);
            assert_contains(&refused.stderr, &["Unauthenticated"]);
        }
    }
}

#[test]
fn a_request_id_gets_its_first_answer_even_from_a_new_leader() {
    let sandbox = Sandbox::new("");
    let mut up = sandbox.up("--slots 0");
    let apply = json!({"definitions": graph(), "if_version": 0, "request_id": "one"});
    let run = json!({"selection": {"tasks": ["*"]}, "request_id": "two"});
    let first =
        [ask(&sandbox, "DefinitionService/Apply", apply.clone()), ask(&sandbox, "InstanceService/Run", run.clone())];
    sandbox.run("cancel *").success();
    up.kill();
    let _up = sandbox.up("--slots 0");
    assert_eq!(
        [ask(&sandbox, "DefinitionService/Apply", apply), ask(&sandbox, "InstanceService/Run", run.clone())],
        first
    );
    assert_eq!(sandbox.status("greet")["state"], "cancelled");
    assert_contains(&call(&sandbox, "InstanceService/Cancel", run).stderr, &["REQUEST_ID_REUSED"]);
}

#[test]
fn errors_have_a_code_a_reason_and_a_cause() {
    let sandbox = Sandbox::new("tasks: {job: {handler: noop}}");
    let _up = sandbox.up(".");
    let cyclic = json!({"tasks": [{"name": "job", "handler": "noop", "after": [{"task": "job"}]}]});
    for (method, request, expected) in [
        (
            "DefinitionService/Apply",
            json!({"definitions": cyclic}),
            ["InvalidArgument", "BAD_DEFINITIONS", "definitions.tasks[0].after[0]"],
        ),
        (
            "DefinitionService/Apply",
            json!({"prune": true}),
            ["InvalidArgument", "BAD_REQUEST", "`definitions` is missing"],
        ),
        ("DefinitionService/Apply", json!({"definitions": {}}), ["FailedPrecondition", "WOULD_REMOVE", "job"]),
        (
            "DefinitionService/Apply",
            json!({"definitions": {}, "if_version": 0}),
            ["Aborted", "VERSION_CHANGED", "is 1"],
        ),
        ("InstanceService/Run", json!({}), ["InvalidArgument", "BAD_REQUEST", "`*` for all"]),
        (
            "InstanceService/Run",
            json!({"selection": {"tasks": ["jbo"]}}),
            ["NotFound", "NO_SUCH_TASK", "did you mean `job`"],
        ),
        (
            "InstanceService/Run",
            json!({"selection": {"tasks": ["job"], "period": "1/2/26"}}),
            ["InvalidArgument", "BAD_REQUEST", "year first"],
        ),
        ("InstanceService/ListInstances", json!({"page_token": "x"}), ["InvalidArgument", "BAD_REQUEST", "page token"]),
    ] {
        assert_contains(&call(&sandbox, method, request).stderr, &expected);
    }
}
