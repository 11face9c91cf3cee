//! `InstanceService`.

use async_stream::try_stream;
use tonic::{Request, Response, Status};
use watchpot_chassis::{Responses, db::unavailable};
use watchpot_proto::{
    namespace, timestamp,
    v1::{self, ErrorReason, instance_service_server::InstanceService},
};

use super::{
    Api, off_thread,
    page::{self, Page},
    past,
    preview::Tally,
    repairs::find_repair,
    selection::{self, Selection},
    why::why,
    wire,
};
use crate::{
    engine::{Engine, Key, Tier},
    leader::{Leader, RequestId, Subject},
};

#[tonic::async_trait]
impl InstanceService for Api {
    async fn run(&self, request: Request<v1::RunRequest>) -> Result<Response<v1::RunResponse>, Status> {
        let (leader, request) = self.leadership.admit(request)?;
        let id = RequestId::new("Run", &request.request_id, &request)?;
        let mut selection = Selection::new(request.selection)?.strict();
        if request.dry_run {
            let tally = leader.read(move |Leader { engine, .. }| {
                Ok(Tally::new(engine, engine.would_need(&selection.split_at_slot(engine)?.0)?))
            });
            let tally = tally.await?;
            let preview = Some(off_thread(move || Ok(tally.preview())).await?);
            return Ok(Response::new(v1::RunResponse { preview, ..Default::default() }));
        }
        let ran = leader.write(id, move |engine| {
            let as_of = Some(timestamp(selection.pin(engine.now())));
            let (past, future) = selection.split_at_slot(engine)?;
            let needed = engine.need(&past)?;
            let (made_due, unfinished) = (needed.made_due as u32, needed.unfinished as u32);
            Ok(v1::RunResponse { made_due, unfinished, left_out: wire::left_out(engine, future), as_of, preview: None })
        });
        ran.await.map(Response::new)
    }

    type WatchProgressStream = Responses<v1::WatchProgressResponse>;

    async fn watch_progress(
        &self,
        request: Request<v1::WatchProgressRequest>,
    ) -> Result<Response<Self::WatchProgressStream>, Status> {
        let (leader, request) = self.leadership.admit(request)?;
        let followed = leader.read(move |Leader { engine, followers, .. }| {
            let subject = if request.repair.is_empty() {
                let mut selection = Selection::new(request.selection)?.strict();
                selection.pin(engine.now());
                let revision = selection::revision(engine, request.revision)?;
                Subject::Selection { selection: Box::new(selection), with_descendants: request.descendants, revision }
            } else {
                Subject::Repair(find_repair(engine, &request.repair)?)
            };
            Ok(followers.add(subject))
        });
        let mut updates = followed.await?;
        Ok(Response::new(Box::pin(try_stream! {
            let mut settled = false;
            while !settled {
                updates.changed().await.map_err(|_| ErrorReason::Unavailable.status("the scheduler stopped leading"))?;
                let progress = updates.borrow_and_update().clone();
                let progress = progress?;
                settled = progress.settled;
                yield progress;
            }
        })))
    }

    async fn cancel(&self, request: Request<v1::CancelRequest>) -> Result<Response<v1::CancelResponse>, Status> {
        let (leader, request) = self.leadership.admit(request)?;
        let id = RequestId::new("Cancel", &request.request_id, &request)?;
        let selection = Selection::new(request.selection)?.unshared();
        let cancelled = leader.write(id, move |engine| {
            let count = engine.cancel(&selection.targets(engine)?);
            let others_due = selection.others(engine)?.filter(|state| state.is_due()).count() as u32;
            Ok(v1::CancelResponse { cancelled: count.cancelled as u32, stopping: count.stopping as u32, others_due })
        });
        cancelled.await.map(Response::new)
    }

    async fn list_instances(
        &self,
        request: Request<v1::ListInstancesRequest>,
    ) -> Result<Response<v1::ListInstancesResponse>, Status> {
        let (leader, request) = self.leadership.admit(request)?;
        let (size, with_earlier) = (request.page_size, request.earlier_attempts);
        let (mut listed, mut response) = leader.read(move |leader| list(&leader.engine, request)).await?;
        past::complete(&leader, &mut listed).await?;
        if with_earlier {
            past::add_earlier_attempts(&leader, &mut listed).await?;
        }
        // The outputs that came from the store may have overfilled the page.
        let mut page = Page::new(size);
        page.next_token = response.next_page_token;
        let fitting = listed
            .into_iter()
            .take_while(|(key, instance)| page.admits(instance, || page::token(&instance.task, key.start)));
        response.instances = fitting.map(|(_, instance)| instance).collect();
        response.next_page_token = page.next_token;
        Ok(Response::new(response))
    }

    async fn get_instance(
        &self,
        request: Request<v1::GetInstanceRequest>,
    ) -> Result<Response<v1::GetInstanceResponse>, Status> {
        let (leader, v1::GetInstanceRequest { selection, attempt: number }) = self.leadership.admit(request)?;
        let selection = Selection::new(selection)?;
        let found = leader.read(move |leader| {
            let key = selection.only_instance(&leader.engine)?;
            Ok((key, wire::instance(&leader.engine, key)))
        });
        let mut found = [found.await?];
        past::complete(&leader, &mut found).await?;
        let [(key, mut instance)] = found;
        if number > 0 && instance.attempt_id().is_none_or(|latest| latest.number != number) {
            let past = leader.history.attempts(&[key]).await.map_err(unavailable)?.remove(&key).unwrap_or_default();
            instance.attempt =
                past.iter().find(|attempt| attempt.number == number).map(|attempt| wire::attempt(key, attempt));
        }
        if number > 0 && instance.attempt.is_none() {
            return Err(ErrorReason::NoSuchAttempt
                .status(format!("`{}` has had no attempt {number}, or its retention has passed", instance.task)));
        }
        Ok(Response::new(v1::GetInstanceResponse { instance: Some(instance) }))
    }

    async fn why(&self, request: Request<v1::WhyRequest>) -> Result<Response<v1::WhyResponse>, Status> {
        let (namespace, (leader, request)) = (namespace(&request).to_owned(), self.leadership.admit(request)?);
        let selection = Selection::new(request.selection)?;
        let found = leader.read(move |Leader { engine, .. }| {
            let others = if selection.names_a_period() { 0 } else { selection.others(engine)?.count() };
            Ok(v1::WhyResponse {
                others_unfinished: others as u32,
                ..why(engine, &namespace, selection.first_in_trouble(engine)?)
            })
        });
        found.await.map(Response::new)
    }
}

/// One page as the engine knows it, and the rest of the response.
fn list(
    engine: &Engine,
    request: v1::ListInstancesRequest,
) -> Result<(Vec<(Key, v1::Instance)>, v1::ListInstancesResponse), Status> {
    let selection = Selection::or_everything(request.selection.unwrap_or_default())?.unbounded();
    let mut page = Page::new(request.page_size);
    let instances = (selection.instances_from(engine, page::start(engine.graph(), &request.page_token)?)?)
        .map(|key| (key, wire::instance(engine, key)))
        .take_while(|(key, instance)| page.admits(instance, || page::token(&instance.task, key.start)))
        .collect();
    let response = v1::ListInstancesResponse {
        instances: Vec::new(),
        others_unfinished: if page.next_token.is_empty() { selection.others(engine)?.count() as u32 } else { 0 },
        next_page_token: page.next_token,
        revision: engine.revision().0,
        recent_runs: engine.recent_runs().count() as u32,
        recent_unwatched_runs: engine.recent_runs().filter(|&tier| tier >= Tier::Rest).count() as u32,
    };
    Ok((instances, response))
}
