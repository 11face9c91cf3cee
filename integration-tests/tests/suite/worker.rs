//! A worker of one's own, on the public runner stream.

use serde_json::json;
use tokio::sync::mpsc;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::{Status, Streaming};
use watchpot_integration_tests::Sandbox;
use watchpot_proto::{
    reason,
    v1::{assignment::Work, runner_service_client::RunnerServiceClient, *},
};

use crate::assert_contains;

struct Worker {
    requests: mpsc::UnboundedSender<ConnectRequest>,
    responses: Streaming<ConnectResponse>,
}

impl Worker {
    async fn connect(sandbox: &Sandbox, registration: Option<Registration>) -> Result<Worker, Status> {
        let (requests, stream) = mpsc::unbounded_channel();
        let responses = RunnerServiceClient::new(sandbox.server())
            .connect(UnboundedReceiverStream::new(stream))
            .await?
            .into_inner();
        let mut worker = Worker { requests, responses };
        assert_eq!(worker.receive().await?.welcome.unwrap().lease.unwrap().seconds, 60);
        worker.requests.send(ConnectRequest { registration, heartbeat: 7, ..Default::default() }).unwrap();
        assert_eq!(worker.receive().await?.heartbeat, 7);
        Ok(worker)
    }

    async fn receive(&mut self) -> Result<ConnectResponse, Status> {
        Ok(self.responses.message().await?.unwrap())
    }

    async fn report(&mut self, attempt: Option<AttemptId>, key: &str, value: String) -> ConnectResponse {
        let report = Report {
            attempt,
            outcome: Outcome::Succeeded.into(),
            error: String::new(),
            outputs: [(key.into(), value)].into(),
        };
        self.requests.send(ConnectRequest { reports: vec![report], ..Default::default() }).unwrap();
        self.receive().await.unwrap()
    }
}

fn registration(session: u64, attempts: Vec<AttemptId>) -> Option<Registration> {
    Some(Registration {
        name: "worker".into(),
        session,
        slots: 1,
        handlers: vec!["double".into()],
        attempts,
        ..Default::default()
    })
}

#[tokio::test(flavor = "multi_thread")]
async fn a_worker_gets_its_handlers_tasks_with_their_inputs_and_keeps_them_across_a_reconnection() {
    let sandbox = Sandbox::new(
        r#"
tasks:
  source: {run: echo value=21 >> "$WATCHPOT_OUTPUT"}
  double: {handler: double, after: source, params: {factor: 2}}
  huge: {handler: double, after: double}
"#,
    );
    let _up = sandbox.up(".");
    let mut worker = Worker::connect(&sandbox, registration(1, Vec::new())).await.unwrap();
    sandbox.run("run huge").success();
    let assignment = worker.receive().await.unwrap().assignments.remove(0);
    assert_eq!((&*assignment.task, &assignment.work), ("double", &Some(Work::Handler("double".into()))));
    assert_eq!((&*assignment.params["factor"], &*assignment.inputs[0].outputs["value"]), ("2", "21"));

    let mut worker = Worker::connect(&sandbox, registration(1, Vec::from_iter(assignment.attempt))).await.unwrap();
    let answer = worker.report(assignment.attempt, "value", "42".into()).await;
    assert_eq!(answer.acknowledged, Vec::from_iter(assignment.attempt));
    worker.report(assignment.attempt, "value", "a repeat".into()).await;
    assert_eq!(sandbox.status("double")["outputs"], json!({"value": "42"}));

    worker.report(answer.assignments[0].attempt, "value", "x".repeat(300_000)).await;
    assert_eq!(sandbox.status("huge")["error"], "its outputs are larger than 256 KiB");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_worker_that_breaks_the_rules_is_told_which() {
    let sandbox = Sandbox::new("");
    let _cluster = sandbox.cluster("");
    let refusal = async |registration| Worker::connect(&sandbox, registration).await.err().unwrap();
    assert_contains(refusal(None).await.message(), &["first message"]);
    assert_contains(
        refusal(Some(Registration { name: "idle".into(), ..Default::default() })).await.message(),
        &["1 to 10000 slots"],
    );
    let _first = Worker::connect(&sandbox, registration(1, Vec::new())).await.unwrap();
    assert_eq!(reason(&refusal(registration(2, Vec::new())).await), Some(ErrorReason::RunnerNameTaken));
}
