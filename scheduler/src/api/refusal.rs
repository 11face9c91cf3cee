//! Why a call does not apply to a task. A glob may meet a million of these, so one is put into words only when needed.

use std::sync::Arc;

use tonic::Status;
use watchpot_model::did_you_mean;
use watchpot_proto::v1::ErrorReason;

use crate::engine::{Engine, ScenarioId, TaskId};

pub enum Refusal {
    BaseOnly { scenario: ScenarioId, cause: TaskId },
    Shared(ScenarioId),
    NoSource,
    Source,
    NoSchedule,
    NoSuchParam(Arc<str>),
}

impl Refusal {
    pub fn status(self, engine: &Engine, task: TaskId) -> Status {
        let definition = engine.task(task.base());
        let (name, scenario_name) = (&definition.name, |id| engine.scenario_name(id).cloned().unwrap_or_default());
        let message = match self {
            Refusal::BaseOnly { scenario, cause } => {
                let culprit = if cause == task {
                    "it".to_owned()
                } else {
                    format!("it needs `{}`, which", engine.task(cause.base()).name)
                };
                let scenario = scenario_name(scenario);
                let message =
                    format!("`{name}` can't run in the scenario `{scenario}`: {culprit} lacks `scenarios: true`");
                return ErrorReason::BaseOnly.status(message);
            }
            Refusal::Shared(scenario) => {
                format!("the scenario `{}` shares `{name}` with `base`; name it there", scenario_name(scenario))
            }
            Refusal::NoSource => format!("`{name}` is no source, so it can't be touched; rerun it instead"),
            Refusal::Source => format!("`{name}` is a source, which runs nothing; touch it instead"),
            Refusal::NoSchedule => format!("`{name}` has no schedule, and so no periods to fill; run it instead"),
            Refusal::NoSuchParam(_) if definition.params.is_empty() => format!("`{name}` has no `params`"),
            Refusal::NoSuchParam(key) => {
                format!(
                    "`{name}` has no parameter `{key}`{}",
                    did_you_mean(&key, definition.params.keys().map(String::as_str))
                )
            }
        };
        ErrorReason::BadRequest.status(message)
    }
}
