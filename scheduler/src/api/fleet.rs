//! `FleetService`.

use std::sync::Arc;

use tonic::{Request, Response, Status};
use watchpot_model::{Labels, Patterns, did_you_mean, limits};
use watchpot_proto::{
    caller, timestamp,
    v1::{self, CanaryState, ErrorReason, RunnerState, fleet_service_server::FleetService},
    wire_duration,
};

use super::{Api, page::Page};
use crate::{
    engine::{Cordon, Duty, Engine, Load, Phase, Runner, Sample},
    leader::{Leader, RequestId},
};

const DEFAULT_PERCENT: u32 = 10;

#[tonic::async_trait]
impl FleetService for Api {
    async fn list_runners(
        &self,
        request: Request<v1::ListRunnersRequest>,
    ) -> Result<Response<v1::ListRunnersResponse>, Status> {
        let (leader, v1::ListRunnersRequest { page_size, page_token }) = self.leadership.admit(request)?;
        let listed = leader.read(move |Leader { engine, .. }| {
            let mut rest: Vec<&Runner> =
                engine.runners().filter(|runner| *runner.identity.name >= *page_token).collect();
            rest.sort_by_key(|runner| &runner.identity.name);
            let (runners, next_page_token) =
                Page::new(page_size).fill(rest.into_iter().map(|own| (&own.identity.name, runner(engine, own))));
            let cordons = engine.cordons().filter(|_| next_page_token.is_empty()).filter_map(|cordon| match cordon {
                Cordon::Labels(labels) => Some(v1::Runners { labels: labels.clone(), names: Vec::new() }),
                Cordon::Name(name) => Some(v1::Runners { names: vec![name.to_string()], labels: Labels::new() }),
                Cordon::Drain(..) | Cordon::Retired { .. } => None,
            });
            Ok(v1::ListRunnersResponse { runners, cordons: cordons.collect(), next_page_token })
        });
        listed.await.map(Response::new)
    }

    async fn cordon(&self, request: Request<v1::CordonRequest>) -> Result<Response<v1::CordonResponse>, Status> {
        let (leader, request) = self.leadership.admit(request)?;
        let which = Which::new(request.runners)?;
        let cordoned = leader.write(None, move |engine| {
            which.check_names(engine)?;
            engine.cordon(which.cordons()).map_err(|error| ErrorReason::TooLarge.status(error))?;
            Ok(v1::CordonResponse { names: names(which.among(engine)) })
        });
        cordoned.await.map(Response::new)
    }

    async fn uncordon(&self, request: Request<v1::UncordonRequest>) -> Result<Response<v1::UncordonResponse>, Status> {
        let (leader, request) = self.leadership.admit(request)?;
        let which = Which::new(request.runners)?;
        let lifted = leader.write(None, move |engine| {
            which.check_names(engine)?;
            let lifted: Vec<Cordon> = which.cordons().into_iter().chain(which.among(engine).map(drain)).collect();
            engine.uncordon(|cordon| lifted.contains(cordon));
            let working = which.among(engine).filter(|runner| runner.takes_work());
            Ok(v1::UncordonResponse { names: names(working) })
        });
        lifted.await.map(Response::new)
    }

    async fn drain(&self, request: Request<v1::DrainRequest>) -> Result<Response<v1::DrainResponse>, Status> {
        let (leader, request) = self.leadership.admit(request)?;
        let (id, which) = (RequestId::new("Drain", &request.request_id, &request)?, Which::new(request.runners)?);
        let drained = leader.write(id, move |engine| {
            which.check_names(engine)?;
            let (names, drains) = (names(which.among(engine)), which.among(engine).map(drain).collect());
            if names.is_empty() {
                return Err(ErrorReason::NoSuchRunner.status("no such runner is connected"));
            }
            engine.cordon(drains).map_err(|error| ErrorReason::TooLarge.status(error))?;
            Ok(v1::DrainResponse { names })
        });
        drained.await.map(Response::new)
    }

    async fn start_canary(
        &self,
        request: Request<v1::StartCanaryRequest>,
    ) -> Result<Response<v1::StartCanaryResponse>, Status> {
        let (leader, request) = self.leadership.admit(request)?;
        let id = RequestId::new("StartCanary", &request.request_id, &request)?;
        let v1::StartCanaryRequest { labels, tasks, percent, .. } = request;
        if labels.is_empty() || percent > 100 {
            return Err(ErrorReason::BadRequest.status("a canary needs `labels`, and a `percent` from 1 to 100"));
        }
        check_size(&labels, &tasks)?;
        Patterns::new(&tasks).map_err(|why| ErrorReason::BadRequest.status(why))?;
        let percent = if percent > 0 {
            percent
        } else if tasks.is_empty() {
            DEFAULT_PERCENT
        } else {
            100
        };
        let started = leader.write(id, move |engine| {
            if engine.running_canary().is_some() {
                return Err(ErrorReason::CanaryRunning.status("a canary is running; promote or halt it first"));
            }
            let chosen = engine.graph().select(&tasks).map_err(|error| ErrorReason::NoSuchTask.status(error))?;
            if !chosen.is_empty() && chosen.into_iter().all(|position| engine.is_core_link(engine.id(position))) {
                return Err(ErrorReason::BadRequest
                    .status("these tasks are core, or ancestors of a core task, and stay off a canary"));
            }
            engine.start_canary(labels, tasks, percent);
            Ok(v1::StartCanaryResponse { canary: canary(engine) })
        });
        started.await.map(Response::new)
    }

    async fn get_canary(
        &self,
        request: Request<v1::GetCanaryRequest>,
    ) -> Result<Response<v1::GetCanaryResponse>, Status> {
        let (leader, _) = self.leadership.admit(request)?;
        leader.read(|leader| Ok(v1::GetCanaryResponse { canary: canary(&leader.engine) })).await.map(Response::new)
    }

    async fn halt_canary(
        &self,
        request: Request<v1::HaltCanaryRequest>,
    ) -> Result<Response<v1::HaltCanaryResponse>, Status> {
        let (by, (leader, _)) = (caller(&request), self.leadership.admit(request)?);
        let halted =
            leader.write(None, move |engine| Ok(v1::HaltCanaryResponse { canary: end(engine, Phase::Halted, by)? }));
        halted.await.map(Response::new)
    }

    async fn promote_canary(
        &self,
        request: Request<v1::PromoteCanaryRequest>,
    ) -> Result<Response<v1::PromoteCanaryResponse>, Status> {
        let (by, (leader, _)) = (caller(&request), self.leadership.admit(request)?);
        let promoted = leader
            .write(None, move |engine| Ok(v1::PromoteCanaryResponse { canary: end(engine, Phase::Promoted, by)? }));
        promoted.await.map(Response::new)
    }
}

/// Some names, or else some labels.
struct Which(v1::Runners);

impl Which {
    fn new(runners: Option<v1::Runners>) -> Result<Which, Status> {
        let runners = runners.filter(|runners| runners.names.is_empty() != runners.labels.is_empty());
        let runners =
            runners.ok_or_else(|| ErrorReason::BadRequest.status("name runners either by name or by labels"))?;
        check_size(&runners.labels, &[])?;
        Ok(Which(runners))
    }

    fn among<'a>(&self, engine: &'a Engine) -> impl Iterator<Item = &'a Runner> {
        let v1::Runners { names, labels } = &self.0;
        let is_named = |runner: &Runner| names.iter().any(|name| **name == *runner.identity.name);
        engine.runners().filter(move |runner| if names.is_empty() { runner.has(labels) } else { is_named(runner) })
    }

    fn cordons(&self) -> Vec<Cordon> {
        let labels = Some(self.0.labels.clone()).filter(|labels| !labels.is_empty()).map(Cordon::Labels);
        self.0.names.iter().map(|name| Cordon::Name(name.as_str().into())).chain(labels).collect()
    }

    fn check_names(&self, engine: &Engine) -> Result<(), Status> {
        let cordoned =
            engine.cordons().filter_map(|cordon| if let Cordon::Name(name) = cordon { Some(&**name) } else { None });
        let known: std::collections::BTreeSet<&str> =
            engine.runners().map(|runner| &*runner.identity.name).chain(cordoned).collect();
        match self.0.names.iter().find(|name| !known.contains(name.as_str())) {
            Some(name) => {
                Err(ErrorReason::NoSuchRunner
                    .status(format!("no runner is named `{name}`{}", did_you_mean(name, known))))
            }
            None => Ok(()),
        }
    }
}

/// These are stored again with each change to the cordons or the canary.
fn check_size(labels: &Labels, tasks: &[String]) -> Result<(), Status> {
    let bytes: usize = labels.keys().chain(labels.values()).chain(tasks).map(|text| text.len() + 1).sum();
    let too_large =
        || ErrorReason::TooLarge.status(format!("labels and globs may take up to {} KiB", limits::LABELS >> 10));
    (bytes <= limits::LABELS).then_some(()).ok_or_else(too_large)
}

fn drain(runner: &Runner) -> Cordon {
    Cordon::Drain(runner.identity.name.clone(), runner.identity.session)
}

fn names<'a>(runners: impl Iterator<Item = &'a Runner>) -> Vec<String> {
    runners.map(|runner| runner.identity.name.to_string()).collect()
}

/// Repeating it changes nothing.
fn end(engine: &mut Engine, phase: Phase, by: Arc<str>) -> Result<Option<v1::Canary>, Status> {
    match engine.canary().map(|canary| canary.phase) {
        Some(present) if present == phase => {}
        None | Some(Phase::Promoted) => return Err(ErrorReason::NoCanary.status("no canary is running")),
        Some(_) => engine.end_canary(phase, format!("by {by}")),
    }
    Ok(canary(engine))
}

pub(super) fn runner(engine: &Engine, runner: &Runner) -> v1::Runner {
    let state = match runner.duty {
        _ if runner.offer.is_none() => RunnerState::Disconnected,
        _ if runner.is_draining() => RunnerState::Draining,
        Duty::Retired => RunnerState::Draining,
        Duty::Cordoned => RunnerState::Cordoned,
        Duty::Canary => RunnerState::Canary,
        Duty::Ordinary | Duty::Draining => RunnerState::Active,
    };
    let offer = runner.offer.clone().unwrap_or_default();
    v1::Runner {
        name: runner.identity.name.to_string(),
        state: state.into(),
        slots: offer.slots,
        labels: offer.labels,
        handlers: offer.handlers.into_iter().collect(),
        runs_commands: offer.runs_commands,
        running: runner.attempts.len() as u32,
        load: runner.load.map(|Load { time, cpu, load1, run_queue }| v1::Load {
            cpu,
            load1,
            run_queue,
            time: Some(timestamp(time)),
        }),
        retired: engine.is_retired(&runner.identity.name),
    }
}

fn canary(engine: &Engine) -> Option<v1::Canary> {
    let sample = |Sample { attempts, failed, slow, took, usual }| {
        Some(v1::Sample { attempts, failed, slow, took: Some(wire_duration(took)), usual: Some(wire_duration(usual)) })
    };
    let canary = engine.canary()?;
    let state = match canary.phase {
        Phase::Running => CanaryState::Running,
        Phase::Halted => CanaryState::Halted,
        Phase::Promoted => CanaryState::Promoted,
    };
    Some(v1::Canary {
        labels: canary.labels.clone(),
        tasks: canary.tasks.clone(),
        percent: canary.percent,
        state: state.into(),
        verdict: canary.verdict.clone(),
        start_time: Some(timestamp(canary.began)),
        runners: engine.runners().filter(|runner| runner.has(&canary.labels)).count() as u32,
        on_canary: sample(canary.on_canary),
        elsewhere: sample(canary.elsewhere),
    })
}
