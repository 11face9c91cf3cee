//! `ScenarioService`.

use tonic::{Request, Response, Status};
use watchpot_model::{Time, check_name, limits};
use watchpot_proto::{
    v1::{self, ErrorReason, scenario_service_server::ScenarioService},
    wire_period,
};

use super::{
    Api,
    page::{self, Page},
    past,
    selection::{Selection, find_scenario, runnable},
    wire,
};
use crate::{
    engine::{CantCreate, Engine, Key, ScenarioId, TOUCH, TaskId},
    leader::RequestId,
};

const LISTED_OVERRIDES: usize = 100;
const LISTED_BYTES: usize = 64 << 10;

#[tonic::async_trait]
impl ScenarioService for Api {
    async fn create_scenario(
        &self,
        request: Request<v1::CreateScenarioRequest>,
    ) -> Result<Response<v1::CreateScenarioResponse>, Status> {
        let (leader, request) = self.leadership.admit(request)?;
        let id = RequestId::new("CreateScenario", &request.request_id, &request)?;
        check_name(&request.name).map_err(|why| ErrorReason::BadRequest.status(why))?;
        // Tasks keep their data apart by this name, often as a folder.
        if request.name.starts_with(['.', '-']) {
            return Err(ErrorReason::BadRequest.status("the name of a scenario can't start with `.` or `-`"));
        }
        let created = leader.write(id, move |engine| match engine.create_scenario(request.name.into()) {
            Ok(_) => Ok(v1::CreateScenarioResponse {}),
            Err(error @ CantCreate::Exists(_)) => Err(ErrorReason::ScenarioExists.status(error)),
            Err(error @ CantCreate::TooMany) => Err(ErrorReason::TooLarge.status(error)),
        });
        created.await.map(Response::new)
    }

    async fn list_scenarios(
        &self,
        request: Request<v1::ListScenariosRequest>,
    ) -> Result<Response<v1::ListScenariosResponse>, Status> {
        let (leader, v1::ListScenariosRequest { page_size, page_token, name }) = self.leadership.admit(request)?;
        let first = ScenarioId(page::number(&page_token)?.unwrap_or(0));
        let listed = leader.read(move |leader| {
            let (first, count) =
                if name.is_empty() { (first, usize::MAX) } else { (find_scenario(&leader.engine, &name)?, 1) };
            let all =
                leader.engine.scenarios(first).take(count).map(|(id, name)| (id.0, summary(&leader.engine, id, name)));
            let (scenarios, next_page_token) = Page::new(page_size).fill(all);
            Ok(v1::ListScenariosResponse { scenarios, next_page_token })
        });
        listed.await.map(Response::new)
    }

    async fn delete_scenario(
        &self,
        request: Request<v1::DeleteScenarioRequest>,
    ) -> Result<Response<v1::DeleteScenarioResponse>, Status> {
        let (leader, request) = self.leadership.admit(request)?;
        let id = RequestId::new("DeleteScenario", &request.request_id, &request)?;
        let deleted = leader.write(id, move |engine| match find_scenario(engine, &request.name)? {
            ScenarioId::BASE => Err(ErrorReason::BadRequest.status("`base` can't be deleted")),
            scenario => {
                engine.delete_scenario(scenario);
                Ok(v1::DeleteScenarioResponse {})
            }
        });
        deleted.await.map(Response::new)
    }

    async fn compare_scenarios(
        &self,
        request: Request<v1::CompareScenariosRequest>,
    ) -> Result<Response<v1::CompareScenariosResponse>, Status> {
        let (leader, request) = self.leadership.admit(request)?;
        let (width, size) = (request.scenarios.len(), request.page_size);
        if !(1..=limits::COMPARED).contains(&width) {
            return Err(ErrorReason::BadRequest.status(format!("name from 1 to {} scenarios", limits::COMPARED)));
        }
        let (mut cells, next_token) = leader.read(move |leader| compare(&leader.engine, request)).await?;
        past::complete(&leader, &mut cells).await?;

        let mut page = Page::new(size);
        page.next_token = next_token;
        let comparisons = (cells.chunks(width).map(|row| (row[0].0.start, comparison(row))))
            .take_while(|(start, row)| page.admits(row, || page::token(&row.instances[0].task, *start)))
            .map(|(_, row)| row)
            .collect();
        Ok(Response::new(v1::CompareScenariosResponse { comparisons, next_page_token: page.next_token }))
    }
}

fn summary(engine: &Engine, id: ScenarioId, name: &str) -> v1::Scenario {
    // In `base` a touch overrides nothing.
    let counts = |key: &str| key != TOUCH || id != ScenarioId::BASE;
    let overrides = engine.overrides(id).flat_map(|(task, overrides)| {
        overrides.iter().filter(move |(key, ..)| counts(key)).map(move |(key, span, value)| v1::Override {
            task: engine.task(task.base()).name.to_string(),
            key: key.to_owned(),
            value: if key == TOUCH { String::new() } else { value.to_owned() },
            periods: wire_period(span)
                .map(|periods| v1::Period { end: periods.end.filter(|_| span.end < Time::LATEST), ..periods }),
        })
    });
    let mut bytes = 0;
    let has_room = |next: &v1::Override| {
        bytes += next.value.len();
        bytes - next.value.len() < LISTED_BYTES
    };
    let runnable = engine.affected(id).filter(|&track| engine.barred_by(track).is_none());
    v1::Scenario {
        name: name.to_owned(),
        own_tasks: if id == ScenarioId::BASE { engine.graph().len() } else { runnable.count() } as u32,
        overridden_tasks: engine.overrides(id).filter(|(_, own)| own.iter().any(|(key, ..)| counts(key))).count()
            as u32,
        overrides: overrides.take(LISTED_OVERRIDES).take_while(has_room).collect(),
    }
}

/// One page of instances, row after row, and the token of the next.
fn compare(
    engine: &Engine,
    request: v1::CompareScenariosRequest,
) -> Result<(Vec<(Key, v1::Instance)>, String), Status> {
    let v1::CompareScenariosRequest { scenarios, tasks, period, page_size, page_token } = request;
    let scenarios: Vec<ScenarioId> =
        scenarios.iter().map(|name| find_scenario(engine, name)).collect::<Result<_, _>>()?;
    let is_by_default = tasks.is_empty();
    let selection = Selection::or_everything(v1::Selection { tasks, period, ..Default::default() })?;
    let from @ (first, _) = page::start(engine.graph(), &page_token)?;
    let runs_in_all = |task| scenarios.iter().try_for_each(|&scenario| runnable(engine, task, scenario).map(drop));
    if !is_by_default && page_token.is_empty() {
        selection.tasks(engine, runs_in_all)?;
    }
    let differs = |task, scenario| {
        let track = engine.resolve(task, scenario);
        !track.is_base() && (engine.barred_by(track).is_none() || engine.is_overridden(track))
    };
    let is_listed = |&task: &TaskId| match is_by_default {
        true => scenarios.iter().any(|&scenario| differs(task, scenario)),
        false => runs_in_all(task).is_ok(),
    };
    let tracks = selection.later_tasks(engine, first)?.filter(is_listed).map(TaskId::base);
    let (mut page, mut cells) = (Page::new(page_size), Vec::new());
    for Key { track, start } in selection.instances_of(engine, tracks, from) {
        let row: Vec<_> = scenarios.iter().map(|&scenario| cell(engine, track.task, scenario, start)).collect();
        if !page.admits(&comparison(&row), || page::token(&engine.task(track).name, start)) {
            break;
        }
        cells.extend(row);
    }
    Ok((cells, page.next_token))
}

fn cell(engine: &Engine, task: TaskId, scenario: ScenarioId, start: Time) -> (Key, v1::Instance) {
    let key = Key { track: engine.resolve(task, scenario), start };
    let mut instance = wire::instance(engine, key);
    if let Err(refusal) = runnable(engine, task, scenario) {
        (instance.waiting_for, instance.result) = (refusal.status(engine, task).message().to_owned(), None);
    }
    (key, instance)
}

fn comparison(row: &[(Key, v1::Instance)]) -> v1::Comparison {
    let mut instances: Vec<v1::Instance> = row.iter().map(|(_, instance)| instance.clone()).collect();
    // With each set of outputs once, the widest row fits a message.
    instances.iter_mut().flat_map(|instance| &mut instance.attempt).for_each(|attempt| attempt.outputs.clear());
    v1::Comparison { instances }
}
