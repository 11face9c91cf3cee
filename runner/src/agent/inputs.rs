//! The file that `WATCHPOT_INPUTS` names.

use std::{collections::BTreeMap, mem};

use futures::TryStreamExt;
use serde::Serialize;
use tonic::Status;
use watchpot_chassis::{Backoff, Peer};
use watchpot_model::Period;
use watchpot_proto::{
    is_transient,
    v1::{Assignment, AttemptId, Input, ReadInputsRequest, runner_service_client::RunnerServiceClient},
};

#[derive(Serialize)]
struct Entry {
    task: String,
    scenario: String,
    period: Option<Bounds>,
    state: String,
    outputs: BTreeMap<String, String>,
}

#[derive(Serialize)]
struct Bounds {
    start: String,
    end: String,
}

pub async fn file(server: &Peer, assignment: &mut Assignment) -> Result<Vec<u8>, String> {
    let entries = if assignment.fetch_inputs {
        fetch_patiently(server, assignment.attempt).await?
    } else {
        mem::take(&mut assignment.inputs).into_iter().map(entry).collect()
    };
    Ok(serde_json::to_vec(&entries).expect("the keys are strings"))
}

async fn fetch_patiently(server: &Peer, attempt: Option<AttemptId>) -> Result<Vec<Entry>, String> {
    let mut backoff = Backoff::default();
    loop {
        match fetch(server, attempt).await {
            Err(error) if is_transient(&error) => backoff.pause().await,
            fetched => return fetched.map_err(|error| format!("can't fetch its inputs: {}", error.message())),
        }
    }
}

async fn fetch(server: &Peer, attempt: Option<AttemptId>) -> Result<Vec<Entry>, Status> {
    let batches =
        RunnerServiceClient::new(server.clone()).read_inputs(ReadInputsRequest { attempt }).await?.into_inner();
    batches.map_ok(|batch| batch.inputs.into_iter().map(entry).collect()).try_concat().await
}

fn entry(input: Input) -> Entry {
    let bounds = |Period { start, end }| Bounds { start: start.to_string(), end: end.to_string() };
    Entry {
        state: input.state().to_string(),
        period: input.period.map(Period::from).map(bounds),
        task: input.task,
        scenario: input.scenario,
        outputs: input.outputs,
    }
}
