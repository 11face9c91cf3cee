//! `ChangeService`.

use std::sync::Arc;

use foldhash::HashSet;
use tonic::{Request, Response, Status};
use watchpot_model::{Period, limits};
use watchpot_proto::{
    caller, timestamp,
    v1::{self, ErrorReason, change_service_server::ChangeService, edit::Kind},
};

use super::{Api, off_thread, preview::Tally, refusal::Refusal, repairs::no_source, selection::Selection};
use crate::{
    engine::{Changed, Edit, Engine, ScenarioId, TOUCH, Target, TaskId, Terms, TooMany, TrackId},
    leader::{Leader, RequestId},
};

/// One edit of a request, before its globs are matched.
struct Wish {
    selection: Selection,
    /// Each key with its new value, or none.
    values: Vec<(Arc<str>, Option<Arc<str>>)>,
    is_touch: bool,
    unsets_all: bool,
}

#[tonic::async_trait]
impl ChangeService for Api {
    async fn change(&self, request: Request<v1::ChangeRequest>) -> Result<Response<v1::ChangeResponse>, Status> {
        let (leader, request) = self.leadership.admit(request)?;
        let id = RequestId::new("Change", &request.request_id, &request)?;
        if request.edits.is_empty() {
            return Err(ErrorReason::BadRequest.status("`edits` is empty"));
        }
        let wishes: Vec<Wish> = request.edits.into_iter().map(Wish::new).collect::<Result<_, _>>()?;
        let changed = leader.write(id, move |engine| {
            let mut edits = Vec::new();
            wishes.iter().try_for_each(|wish| wish.expand(engine, &mut edits))?;
            let Changed { revision, made_due, made_idle } =
                engine.change(&edits).map_err(|error| ErrorReason::TooLarge.status(error))?;
            Ok(v1::ChangeResponse { revision: revision.0, made_due: made_due as u32, made_idle: made_idle as u32 })
        });
        changed.await.map(Response::new)
    }

    async fn rerun(&self, request: Request<v1::RerunRequest>) -> Result<Response<v1::RerunResponse>, Status> {
        let (by, (leader, request)) = (caller(&request), self.leadership.admit(request)?);
        let id = RequestId::new("Rerun", &request.request_id, &request)?;
        let v1::RerunRequest { selection, only, exclude, max_parallel, dry_run, .. } = request;
        let mut selection = Selection::new(selection)?.strict().among(no_source);
        let max_parallel = (max_parallel > 0).then_some(max_parallel);
        let terms = Terms { title: selection.title(), by, max_parallel, only, runs_skipped: false };
        let mut resolve = move |engine: &Engine| {
            let as_of = Some(timestamp(selection.pin(engine.now())));
            let positions = engine.graph().select(&exclude).map_err(|error| ErrorReason::NoSuchTask.status(error))?;
            let excluded: HashSet<TaskId> = positions.into_iter().map(|position| engine.id(position)).collect();
            let mut targets = selection.past(engine)?;
            targets.retain(|target| !excluded.contains(&target.track.task));
            Ok::<_, Status>((targets, excluded, v1::RerunResponse { as_of, ..Default::default() }))
        };
        if dry_run {
            let previewed = leader.read(move |Leader { engine, .. }| {
                let (targets, excluded, response) = resolve(engine)?;
                Ok((Tally::new(engine, engine.preview_rerun(&targets, &terms, &excluded)?), response))
            });
            let (tally, response) = previewed.await?;
            let preview = Some(off_thread(move || Ok(tally.preview())).await?);
            return Ok(Response::new(v1::RerunResponse { preview, ..response }));
        }
        let rerun = leader.write(id, move |engine| {
            let (targets, excluded, response) = resolve(engine)?;
            if targets.is_empty() {
                return Ok(v1::RerunResponse { revision: engine.revision().0, ..response });
            }
            let (id, Changed { revision, made_due, made_idle }) = engine.rerun(&targets, terms, &excluded)?;
            let (made_due, made_idle, repair) = (made_due as u32, made_idle as u32, engine.repair_name(id));
            Ok(v1::RerunResponse { revision: revision.0, made_due, made_idle, repair, ..response })
        });
        rerun.await.map(Response::new)
    }
}

impl Wish {
    fn new(v1::Edit { selection, kind }: v1::Edit) -> Result<Wish, Status> {
        let bad = |message: &str| Err(ErrorReason::BadRequest.status(message));
        let (is_touch, unsets_all) =
            (matches!(kind, Some(Kind::Touch(_))), matches!(&kind, Some(Kind::Unset(unset)) if unset.all));
        let values: Vec<(Arc<str>, Option<Arc<str>>)> = match kind {
            None => return bad("an edit needs one of `touch`, `set` and `unset`"),
            Some(Kind::Touch(_)) => vec![(TOUCH.into(), Some("".into()))],
            Some(Kind::Set(set)) => {
                set.params.into_iter().map(|(key, value)| (key.into(), Some(value.into()))).collect()
            }
            Some(Kind::Unset(unset)) => unset.keys.into_iter().map(|key| (key.into(), None)).collect(),
        };
        if values.is_empty() && !unsets_all {
            return bad("an edit names no parameter");
        }
        if let Some((key, _)) =
            values.iter().find(|(_, value)| value.as_ref().is_some_and(|value| value.contains('\0')))
        {
            return bad(&format!("the value of `{key}` has a NUL character, which a process can't be given"));
        }
        Ok(Wish { selection: Selection::new(selection)?, values, is_touch, unsets_all })
    }

    /// Adds an edit for each task and key.
    fn expand(&self, engine: &Engine, edits: &mut Vec<Edit>) -> Result<(), Status> {
        let scenario = self.selection.scenario(engine)?;
        for task in self.selection.tasks(engine, |task| self.check(engine, task, scenario))? {
            let definition = engine.task(task.base());
            let all =
                definition.params.keys().map(String::as_str).chain((scenario != ScenarioId::BASE).then_some(TOUCH));
            let all = all.filter(|_| self.unsets_all).map(|key| (key.into(), None));
            let values: Vec<_> = self.values.iter().cloned().chain(all).collect();
            for span in self.spans(engine, task, scenario) {
                let target = Target { track: TrackId { task, scenario }, span };
                edits.extend(values.iter().cloned().map(|(key, value)| Edit { target, key, value }));
            }
            if edits.len() > limits::INSTANCES_PER_CALL {
                return Err(TooMany.into());
            }
        }
        Ok(())
    }

    fn check(&self, engine: &Engine, task: TaskId, scenario: ScenarioId) -> Result<(), Refusal> {
        let definition = engine.task(task.base());
        if self.is_touch {
            return if definition.is_source() { Ok(()) } else { Err(Refusal::NoSource) };
        }
        if let Some((key, _)) = self.values.iter().find(|(key, _)| !definition.params.contains_key(&**key)) {
            return Err(Refusal::NoSuchParam(key.clone()));
        }
        let sets = self.values.iter().any(|(_, value)| value.is_some());
        match sets && scenario != ScenarioId::BASE && !definition.scenarios && !definition.is_source() {
            true => Err(Refusal::BaseOnly { scenario, cause: task }),
            false => Ok(()),
        }
    }

    fn spans(&self, engine: &Engine, task: TaskId, scenario: ScenarioId) -> Vec<Period> {
        match engine.future(task.base()).filter(|_| !self.is_touch && !self.selection.names_a_period()) {
            // Only then can the scenario share the task again.
            Some(_) if self.unsets_all && scenario != ScenarioId::BASE => vec![Period::ALL_TIME],
            Some(future) => vec![future],
            None => {
                self.selection.targets_of(engine, engine.resolve(task, scenario)).map(|target| target.span).collect()
            }
        }
    }
}
