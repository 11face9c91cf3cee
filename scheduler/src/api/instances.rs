//! `InstanceService`.

use async_stream::try_stream;
use tonic::{Request, Response, Status};
use watchpot_chassis::{Responses, db::unavailable};
use watchpot_model::Period;
use watchpot_proto::{
    timestamp,
    v1::{self, ErrorReason, instance_service_server::InstanceService},
    wire_period,
};

use super::{
    Api, LISTED,
    page::{self, Page},
    selection::Selection,
    wire,
};
use crate::{
    engine::{Engine, Key, Target},
    leader::RequestId,
};

#[tonic::async_trait]
impl InstanceService for Api {
    async fn run(&self, request: Request<v1::RunRequest>) -> Result<Response<v1::RunResponse>, Status> {
        let (leader, request) = self.leadership.admit(request)?;
        let id = RequestId::new("Run", &request.request_id, &request)?;
        let mut selection = Selection::new(request.selection)?;
        let ran = leader.write(id, move |engine| {
            let as_of = Some(timestamp(selection.pin(engine.now())));
            let (past, future) = selection.split_at_slot(engine)?;
            let needed = engine.need(&past)?;
            let left_out = future.into_iter().take(LISTED).map(|Target { task, span }| v1::LeftOut {
                task: engine.task(task).name.to_string(),
                periods: wire_period(span),
                slot: engine.slot(Key::new(task, span)).map(timestamp),
            });
            let (made_due, unfinished) = (needed.made_due as u32, needed.unfinished as u32);
            Ok(v1::RunResponse { made_due, unfinished, left_out: left_out.collect(), as_of })
        });
        ran.await.map(Response::new)
    }

    type WatchProgressStream = Responses<v1::WatchProgressResponse>;

    async fn watch_progress(
        &self,
        request: Request<v1::WatchProgressRequest>,
    ) -> Result<Response<Self::WatchProgressStream>, Status> {
        let (leader, request) = self.leadership.admit(request)?;
        let mut selection = Selection::new(request.selection)?;
        let followed = leader.read(move |leader| {
            selection.pin(leader.engine.now());
            Ok(leader.followers.add(selection))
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
        let selection = Selection::new(request.selection)?;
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
        let size = request.page_size;
        let Listed { instances: mut listed, next_token, others_unfinished } =
            leader.read(move |leader| list(&leader.engine, request)).await?;

        let keys: Vec<Key> =
            listed.iter().filter(|(_, instance)| has_left_memory(instance)).map(|&(key, _)| key).collect();
        let past = leader.history.attempts(&keys).await.map_err(unavailable)?;
        for (key, instance) in &mut listed {
            if let Some(latest) = past.get(key).and_then(|attempts| attempts.last()) {
                instance.attempt = Some(wire::attempt(*key, latest));
            }
        }
        // The outputs that came from the store may have overfilled the page.
        let mut page = Page::new(size);
        page.next_token = next_token;
        listed.truncate(
            listed
                .iter()
                .take_while(|(key, instance)| page.admits(instance, || page::token(&instance.task, key.start)))
                .count(),
        );
        let instances = listed.into_iter().map(|(_, instance)| instance).collect();
        Ok(Response::new(v1::ListInstancesResponse { instances, next_page_token: page.next_token, others_unfinished }))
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
        let (key, mut instance) = found.await?;
        let in_memory = instance.attempt_id().map(|id| id.number);
        let from_store = if number == 0 { has_left_memory(&instance) } else { in_memory != Some(number) };
        if from_store {
            let past = leader.history.attempts(&[key]).await.map_err(unavailable)?.remove(&key).unwrap_or_default();
            let wanted = past.iter().rfind(|attempt| number == 0 || attempt.number == number);
            instance.attempt = wanted.map(|attempt| wire::attempt(key, attempt));
        }
        if number > 0 && instance.attempt.is_none() {
            return Err(ErrorReason::NoSuchAttempt.status(format!("`{}` has had no attempt {number}", instance.task)));
        }
        Ok(Response::new(v1::GetInstanceResponse { instance: Some(instance) }))
    }
}

fn has_left_memory(instance: &v1::Instance) -> bool {
    instance.period.is_some() && instance.state() == v1::State::Succeeded
}

/// One page as the engine knows it.
#[derive(Default)]
struct Listed {
    instances: Vec<(Key, v1::Instance)>,
    next_token: String,
    others_unfinished: u32,
}

fn list(engine: &Engine, request: v1::ListInstancesRequest) -> Result<Listed, Status> {
    let mut selection = request.selection.unwrap_or_default();
    let everything = selection.tasks.is_empty();
    if everything {
        selection.tasks.push("*".to_owned());
    }
    let selection = Selection::new(Some(selection))?;
    if everything && engine.graph().is_empty() {
        return Ok(Default::default());
    }
    let ((first, start), mut page) = (page::start(engine.graph(), &request.page_token)?, Page::new(request.page_size));
    let resume = |(position, Target { task, span }): (usize, Target)| {
        let span = if position == first { Period { start: start.max(span.start), ..span } } else { span };
        (!span.is_empty()).then_some(Target { task, span })
    };
    let instances = (selection.targets_from(engine, first)?.filter_map(resume))
        .flat_map(|target| engine.instances(target))
        .map(|key| (key, wire::instance(engine, key)))
        .take_while(|(key, instance)| page.admits(instance, || page::token(&instance.task, key.start)))
        .collect();
    let others_unfinished = if page.next_token.is_empty() { selection.others(engine)?.count() as u32 } else { 0 };
    Ok(Listed { instances, next_token: page.next_token, others_unfinished })
}
