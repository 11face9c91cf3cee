//! Samples that replicas, or their monitors, send by themselves.

use tonic::Status;
use watchpot_model::{Time, group::Metric};
use watchpot_proto::{
    time,
    v1::{ErrorReason, GroupSample},
};

use super::find;
use crate::{roster::Roster, samples::Sample};

/// Takes none if any is a mistake. Returns how many values don't count.
pub async fn take(roster: &Roster, namespace: &str, reports: &[GroupSample]) -> Result<u32, Status> {
    // They come too often to ask the scheduler each time.
    let mut handles = roster.known(namespace);
    if reports.iter().any(|report| !handles.contains_key(&report.group)) {
        handles = roster.current(namespace).await?;
    }
    let (now, mut samples) = (Time::now(), Vec::new());
    for GroupSample { group, replica, service, time: measured, values } in reports {
        let handle = find(&handles, group)?;
        for (name, &value) in values {
            let sample = Metric::among(Metric::all(), name).and_then(|metric| {
                let sample = Sample { replica, service, metric, time: measured.map_or(now, time), value };
                sample.check().map(|()| sample)
            });
            samples.push((handle, sample.map_err(|why| ErrorReason::BadRequest.status(why))?));
        }
    }
    Ok(samples.into_iter().filter(|&(handle, sample)| !handle.inbox.lock().unwrap().take(now, sample)).count() as u32)
}
