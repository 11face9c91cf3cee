//! `PriorityService`.

use std::collections::BTreeSet;

use tonic::{Request, Response, Status};
use watchpot_model::{BASE_SCENARIO, check_name, limits};
use watchpot_proto::{
    internal::{Sighting, Target},
    namespace,
    v1::{ErrorReason, RecordInterestRequest, RecordInterestResponse, priority_service_server::PriorityService},
};

use crate::Priority;

#[tonic::async_trait]
impl PriorityService for Priority {
    async fn record_interest(
        &self,
        request: Request<RecordInterestRequest>,
    ) -> Result<Response<RecordInterestResponse>, Status> {
        let RecordInterestRequest { tasks, scenario } = request.get_ref();
        let scenario = if scenario.is_empty() { BASE_SCENARIO } else { scenario };
        if !(1..=limits::INTEREST).contains(&tasks.len()) {
            return Err(ErrorReason::BadRequest.status(format!("name from 1 to {} tasks", limits::INTEREST)));
        }
        let names = tasks.iter().map(String::as_str);
        names.chain([scenario]).try_for_each(check_name).map_err(|why| ErrorReason::BadRequest.status(why))?;

        let sighting = |task: &String| Sighting {
            target: Some(Target { task: task.clone(), scenario: scenario.to_owned() }),
            opened: 1,
        };
        let sightings: Vec<Sighting> = tasks.iter().collect::<BTreeSet<_>>().into_iter().map(sighting).collect();
        let entered = self.record(namespace(&request), &sightings).await?;
        Ok(Response::new(RecordInterestResponse { entered: entered as u32 }))
    }
}
