//! Gives a new group the past that Prometheus has of it, and proposes its settings.

use tonic::Status;
use watchpot_model::{Period, Time};
use watchpot_proto::v1::{ErrorReason, OnboardGroupResponse};

use super::wire;
use crate::{
    control::{Command, Handle, Tools},
    policy::{Minute, Scaler, propose_bounds},
    samples::Queries,
    store::HOUR,
};

pub async fn onboard(tools: &Tools, handle: &Handle) -> Result<OnboardGroupResponse, Status> {
    let past = past(tools, handle).await.map_err(|error| ErrorReason::PrometheusFailed.status(format!("{error:#}")))?;
    let imported = past.len() as u32;
    handle.call(Command::Import(past)).await?;

    let scaler = Scaler::new(handle.group.clone(), tools.store.record(&handle.key).await?.state, &[]);
    let propose = move |history: Vec<Minute>| {
        let (min, max) = propose_bounds(&scaler, &history).unzip();
        let minutes =
            history.iter().filter(|minute| minute.demand.is_some() || !minute.values.is_empty()).count() as u32;
        OnboardGroupResponse { minutes, imported, min, max, thresholds: wire::thresholds(&scaler) }
    };
    tools.study(&handle.key, propose).await
}

async fn past(tools: &Tools, Handle { key, group, .. }: &Handle) -> anyhow::Result<Vec<Minute>> {
    let Some(source) = group.prometheus.clone() else { return Ok(Vec::new()) };
    tools.check_trust(key)?;
    // Only whole hours are read back, and the minute in progress is the loop's.
    let span = Period { start: (Time::now() - Scaler::MEMORY).floor(HOUR) + HOUR, end: Time::now() };
    let mut past = Queries { http: tools.http.clone(), source }.past(span).await?;
    // The demand on runners is in slots, which Prometheus does not know.
    past.iter_mut().filter(|_| group.runners.is_some()).for_each(|minute| (minute.demand, minute.peak) = (None, None));
    Ok(past)
}
