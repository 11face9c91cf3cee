//! Samples that replicas, or their monitors, send by themselves.

use tonic::Status;
use watchpot_model::{Time, group::Metric};
use watchpot_proto::{
    time,
    v1::{ErrorReason, GroupSample},
};

use super::find;
use crate::{roster::Roster, samples::Sample};

/// Returns how many values don't count, or the first mistake. One group's mistake must not blind the others, so the rest are taken.
pub async fn take(roster: &Roster, namespace: &str, reports: &[GroupSample]) -> Result<u32, Status> {
    // They come too often to ask the scheduler each time.
    let mut handles = roster.known(namespace);
    if reports.iter().any(|report| !handles.contains_key(&report.group)) {
        handles = roster.current(namespace).await?;
    }
    let (now, mut outcome) = (Time::now(), Ok(0));
    for GroupSample { group, replica, service, time: measured, values } in reports {
        // Looking for a near miss is too slow to do for each of many.
        let Some(handle) = handles.get(group) else {
            outcome = outcome.and_then(|_| find(&handles, group).map(|_| 0));
            continue;
        };
        for (name, &value) in values {
            let take = || {
                let refusal = |why| ErrorReason::BadRequest.status(format!("a sample of {group}: {why}"));
                let metric = Metric::among(Metric::all(), name).map_err(refusal)?;
                let sample = Sample { replica, service, metric, time: measured.map_or(now, time), value };
                sample.check().map_err(refusal)?;
                Ok(handle.inbox.lock().unwrap().take(now, sample))
            };
            let counts: Result<bool, Status> = take();
            outcome = outcome.and_then(|ignored| Ok(ignored + u32::from(!counts?)));
        }
    }
    outcome
}
