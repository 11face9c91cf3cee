//! `RetentionService`.

use tonic::{Request, Response, Status};
use watchpot_chassis::db::unavailable;
use watchpot_proto::{
    internal::{FindExpiredRequest, FindExpiredResponse, retention_service_server::RetentionService},
    wire_duration,
};

use super::{Api, wire};
use crate::{engine::AttemptId, leader::Leader};

#[tonic::async_trait]
impl RetentionService for Api {
    async fn find_expired(
        &self,
        request: Request<FindExpiredRequest>,
    ) -> Result<Response<FindExpiredResponse>, Status> {
        let (leader, FindExpiredRequest { attempts }) = self.leadership.admit(request)?;
        // Memory comes first, because an attempt that leaves it in between is then found in the store.
        let looked = leader.read(|Leader { engine, .. }| {
            let absent = attempts.into_iter().map(wire::engine_attempt_id).filter(|&id| !engine.holds(id));
            Ok((absent.collect::<Vec<AttemptId>>(), engine.retention_interval()))
        });
        let (absent, interval) = looked.await?;
        let stored = leader.history.stored(&absent).await.map_err(unavailable)?;
        let expired = absent.into_iter().filter(|id| !stored.contains(id)).map(wire::attempt_id).collect();
        Ok(Response::new(FindExpiredResponse { expired, interval: Some(wire_duration(interval)) }))
    }
}
