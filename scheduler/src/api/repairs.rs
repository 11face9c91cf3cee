//! `RepairService`.

use std::sync::Arc;

use tonic::{Request, Response, Status};
use watchpot_chassis::db::unavailable;
use watchpot_model::limits;
use watchpot_proto::{
    caller,
    v1::{self, ErrorReason, repair_service_server::RepairService},
};

use super::{
    Api, off_thread,
    page::{self, Page},
    preview::Tally,
    refusal::Refusal,
    selection::Selection,
    wire,
};
use crate::{
    engine::{Engine, Key, Outline, RepairId, TaskId, Terms, TooMany},
    leader::{Leader, RequestId},
};

#[tonic::async_trait]
impl RepairService for Api {
    async fn backfill(&self, request: Request<v1::BackfillRequest>) -> Result<Response<v1::BackfillResponse>, Status> {
        let (by, (leader, request)) = (caller(&request), self.leadership.admit(request)?);
        let id = RequestId::new("Backfill", &request.request_id, &request)?;
        let v1::BackfillRequest { selection, only, skipped: runs_skipped, max_parallel, dry_run, .. } = request;
        let mut selection = Selection::new(selection)?.strict().unbounded().among(periodic);
        if !selection.names_a_period() || selection.filters_by_state() {
            return Err(ErrorReason::BadRequest.status("a backfill takes `from` or `period`, and no filter by state"));
        }
        let max_parallel = (max_parallel > 0).then_some(max_parallel);
        let terms = Terms { title: selection.title(), by, max_parallel, only, runs_skipped };

        let outlined = leader.read(move |Leader { engine, .. }| {
            selection.pin(engine.now());
            let (past, future) = selection.split_at_slot(engine)?;
            let Outline { due, skipped, due_already } = engine.outline(&past, &terms)?;
            let tallies = [due, skipped].map(|targets| Tally::new(engine, targets));
            Ok((tallies, due_already as u64, wire::left_out(engine, future), selection, terms))
        });
        let (tallies, due_already, left_out, selection, terms) = outlined.await?;
        let [due, skipped] = off_thread(move || Ok(tallies.map(|tally| tally.preview()))).await?;
        let expected = due.instances;
        let response = v1::BackfillResponse {
            repair: String::new(),
            preview: Some(due),
            left_out,
            skipped: skipped.instances,
            due_already,
        };
        if dry_run {
            return Ok(Response::new(response));
        }
        let started = leader.write(id, move |engine| {
            let (past, _) = selection.split_at_slot(engine)?;
            let id = engine.backfill(&past, terms, expected).map_err(|error| ErrorReason::TooLarge.status(error))?;
            Ok(v1::BackfillResponse { repair: engine.repair_name(id), ..response })
        });
        started.await.map(Response::new)
    }

    async fn list_repairs(
        &self,
        request: Request<v1::ListRepairsRequest>,
    ) -> Result<Response<v1::ListRepairsResponse>, Status> {
        let (leader, v1::ListRepairsRequest { page_size, page_token }) = self.leadership.admit(request)?;
        let first = RepairId(page::number(&page_token)?.unwrap_or(u32::MAX));
        let listed = leader.read(move |Leader { engine, .. }| {
            let all = engine.repairs(first).filter_map(|(id, _)| Some((id.0, wire::repair(engine, id)?)));
            let (repairs, next_page_token) = Page::new(page_size).fill(all);
            Ok(v1::ListRepairsResponse { repairs, next_page_token })
        });
        listed.await.map(Response::new)
    }

    async fn cancel_repair(
        &self,
        request: Request<v1::CancelRepairRequest>,
    ) -> Result<Response<v1::CancelRepairResponse>, Status> {
        let (leader, request) = self.leadership.admit(request)?;
        let id = RequestId::new("CancelRepair", &request.request_id, &request)?;
        let cancelled = leader.write(id, move |engine| {
            let count = engine.cancel_repair(find_repair(engine, &request.repair)?);
            Ok(v1::CancelRepairResponse { cancelled: count.cancelled as u32, stopping: count.stopping as u32 })
        });
        cancelled.await.map(Response::new)
    }

    async fn succeed(&self, request: Request<v1::SucceedRequest>) -> Result<Response<v1::SucceedResponse>, Status> {
        let (by, (leader, request)) = (caller(&request), self.leadership.admit(request)?);
        let id = RequestId::new("Succeed", &request.request_id, &request)?;
        if request.reason.trim().is_empty() {
            return Err(ErrorReason::BadRequest.status("give a reason: it is kept with each instance"));
        }
        let note: Arc<str> = format!("by {by}: {}", reason(&request.reason)?).into();
        let mut selection = Selection::new(request.selection)?.unshared().among(no_source);

        let named = leader.read(move |Leader { engine, .. }| {
            selection.pin(engine.now());
            let mut keys = not_done(engine, &selection)?;
            keys.retain(|&key| engine.needs_recall(key));
            Ok((keys, selection))
        });
        let (recalled, selection) = named.await?;
        let mut past = leader.history.attempts(&recalled).await.map_err(unavailable)?;
        recalled.into_iter().for_each(|key| _ = past.entry(key).or_default());

        let forced = leader.write(id, move |engine| {
            let keys = not_done(engine, &selection)?;
            if keys.iter().any(|key| engine.needs_recall(*key) && !past.contains_key(key)) {
                return Err(ErrorReason::Unavailable.status("these instances have just changed; try again"));
            }
            let count = engine.force_success(&keys, note, |key| past.remove(&key).unwrap_or_default());
            Ok(v1::SucceedResponse { succeeded: count.succeeded as u32, stopping: count.stopping as u32 })
        });
        forced.await.map(Response::new)
    }

    async fn pause(&self, request: Request<v1::PauseRequest>) -> Result<Response<v1::PauseResponse>, Status> {
        let (by, (leader, request)) = (caller(&request), self.leadership.admit(request)?);
        let id = RequestId::new("Pause", &request.request_id, &request)?;
        let (selection, reason) = (Selection::of_tasks(request.tasks)?.among(no_source), reason(&request.reason)?);
        let paused = leader.write(id, move |engine| {
            let tasks = selection.tasks(engine, |_| Ok(()))?.into_iter();
            Ok(v1::PauseResponse {
                paused: tasks.filter(|&task| engine.pause(task, by.clone(), reason.clone())).count() as u32,
            })
        });
        paused.await.map(Response::new)
    }

    async fn resume(&self, request: Request<v1::ResumeRequest>) -> Result<Response<v1::ResumeResponse>, Status> {
        let (leader, request) = self.leadership.admit(request)?;
        let id = RequestId::new("Resume", &request.request_id, &request)?;
        let selection = Selection::of_tasks(request.tasks)?;
        let resumed = leader.write(id, move |engine| {
            let tasks = selection.tasks(engine, |_| Ok(()))?.into_iter();
            Ok(v1::ResumeResponse { resumed: tasks.filter(|&task| engine.resume(task)).count() as u32 })
        });
        resumed.await.map(Response::new)
    }

    async fn expedite(&self, request: Request<v1::ExpediteRequest>) -> Result<Response<v1::ExpediteResponse>, Status> {
        let (leader, request) = self.leadership.admit(request)?;
        let id = RequestId::new("Expedite", &request.request_id, &request)?;
        let selection = Selection::new(request.selection)?;
        let expedited = leader.write(id, move |engine| {
            Ok(v1::ExpediteResponse { expedited: engine.expedite(&selection.targets(engine)?)? as u32 })
        });
        expedited.await.map(Response::new)
    }
}

pub fn find_repair(engine: &Engine, name: &str) -> Result<RepairId, Status> {
    let id = name.split_once(':').and_then(|(_, number)| number.parse().ok()).map(RepairId);
    id.filter(|&id| engine.repair(id).is_some() && engine.repair_name(id) == name)
        .ok_or_else(|| ErrorReason::NoSuchRepair.status(format!("no backfill or rerun has the id `{name}`")))
}

pub fn reason(text: &str) -> Result<Arc<str>, Status> {
    let too_long = || ErrorReason::TooLarge.status(format!("a reason may have up to {} bytes", limits::REASON));
    (text.len() <= limits::REASON).then(|| text.trim().into()).ok_or_else(too_long)
}

pub fn no_source(engine: &Engine, task: TaskId) -> Result<(), Refusal> {
    if engine.task(task.base()).is_source() { Err(Refusal::Source) } else { Ok(()) }
}

fn periodic(engine: &Engine, task: TaskId) -> Result<(), Refusal> {
    no_source(engine, task)?;
    engine.calendar(task.base()).map(drop).ok_or(Refusal::NoSchedule)
}

fn not_done(engine: &Engine, selection: &Selection) -> Result<Vec<Key>, Status> {
    let keys = selection.past(engine)?.into_iter().flat_map(|target| engine.instances(target));
    let keys: Vec<Key> =
        keys.filter(|&key| !engine.state(key).is_done()).take(limits::INSTANCES_PER_CALL + 1).collect();
    if keys.len() > limits::INSTANCES_PER_CALL { Err(TooMany.into()) } else { Ok(keys) }
}
