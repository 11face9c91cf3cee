//! `RankingService`: the window, as the priority service keeps it.

use std::time::Duration;

use async_stream::try_stream;
use tonic::{Request, Response, Status};
use watchpot_chassis::Responses;
use watchpot_proto::{
    duration,
    internal::{self, ranking_service_server::RankingService},
    v1::ErrorReason,
};

use super::{Api, selection::find_scenario};
use crate::{
    engine::{Engine, TrackId},
    leader::{Leader, not_leading},
};

/// Sightings gather this long. An open subscription does not wait for them: it has a higher tier.
const GATHERING: Duration = Duration::from_millis(10);

#[tonic::async_trait]
impl RankingService for Api {
    type FollowStream = Responses<internal::FollowResponse>;

    async fn follow(&self, request: Request<internal::FollowRequest>) -> Result<Response<Self::FollowStream>, Status> {
        let (leader, _) = self.leadership.admit(request)?;
        let mut has_news = leader.read(|leader| Ok(leader.subscribers.sightings.follow())).await?;
        Ok(Response::new(Box::pin(try_stream! {
            yield internal::FollowResponse::default();
            loop {
                has_news.changed().await.map_err(|_| not_leading())?;
                let taken = leader.read(|Leader { engine, subscribers, .. }| Ok(subscribers.sightings.take(engine)));
                yield internal::FollowResponse { sightings: taken.await? };
                tokio::time::sleep(GATHERING).await;
            }
        })))
    }

    async fn notice(
        &self,
        request: Request<internal::NoticeRequest>,
    ) -> Result<Response<internal::NoticeResponse>, Status> {
        let (leader, internal::NoticeRequest { targets, lifetime }) = self.leadership.admit(request)?;
        let noticed = leader.write(None, move |engine| {
            let known: Vec<TrackId> = targets.iter().filter_map(|target| find(engine, target)).collect();
            engine.extend_window(&known, duration(lifetime.unwrap_or_default()));
            if let Some(unknown) =
                targets.iter().find(|target| known.len() < targets.len() && find(engine, target).is_none())
            {
                find_scenario(engine, &unknown.scenario)?;
                engine.graph().find(&unknown.task).map_err(|error| ErrorReason::NoSuchTask.status(error))?;
            }
            Ok(internal::NoticeResponse {})
        });
        noticed.await.map(Response::new)
    }

    async fn rank(&self, request: Request<internal::RankRequest>) -> Result<Response<internal::RankResponse>, Status> {
        let (leader, internal::RankRequest { targets, lifetime }) = self.leadership.admit(request)?;
        let rank = move |Leader { engine, subscribers, .. }: &mut Leader| {
            let known = targets.iter().filter_map(|target| find(engine, target)).collect();
            engine.rank_window(known, duration(lifetime.unwrap_or_default()));
            subscribers.sight_all();
        };
        leader.tell(rank).await?;
        Ok(Response::new(internal::RankResponse {}))
    }
}

fn find(engine: &Engine, target: &internal::Target) -> Option<TrackId> {
    Some(TrackId {
        task: engine.id(engine.graph().position(&target.task)?),
        scenario: engine.find_scenario(&target.scenario)?,
    })
}
