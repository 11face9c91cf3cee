//! The engine's types as protobuf messages, and back.

use prost::Message;
use watchpot_model::{BASE_SCENARIO, Time};
use watchpot_proto::{
    timestamp,
    v1::{self, assignment::Work},
    wire_duration, wire_period,
};

use crate::engine::{Attempt, AttemptId, Engine, Identity, Input, Key, Offer, Outcome, Registration, State, TaskId};

/// Larger inputs would hold up the stream, so the runner fetches them.
const INLINE_INPUT_BYTES: usize = 32 << 10;

const OUTCOMES: [(Outcome, v1::Outcome); 5] = [
    (Outcome::Succeeded, v1::Outcome::Succeeded),
    (Outcome::Failed, v1::Outcome::Failed),
    (Outcome::Cancelled, v1::Outcome::Cancelled),
    (Outcome::Lost, v1::Outcome::Lost),
    (Outcome::Interrupted, v1::Outcome::Interrupted),
];

pub fn attempt_id(AttemptId { key, number }: AttemptId) -> v1::AttemptId {
    v1::AttemptId { number, task_id: key.task.0, scenario_id: 0, period_id: key.start.0 }
}

pub fn engine_attempt_id(id: v1::AttemptId) -> AttemptId {
    AttemptId { key: Key { task: TaskId(id.task_id), start: Time(id.period_id) }, number: id.number }
}

pub fn engine_outcome(wire: v1::Outcome) -> Outcome {
    OUTCOMES.iter().find(|&&(_, other)| other == wire).map_or(Outcome::Failed, |&(outcome, _)| outcome)
}

fn outcome(outcome: Outcome) -> i32 {
    OUTCOMES.iter().find(|&&(other, _)| other == outcome).map_or(0, |&(_, wire)| wire.into())
}

fn state(state: State) -> i32 {
    i32::from(match state {
        State::Idle => v1::State::Idle,
        State::Waiting => v1::State::Waiting,
        State::Ready => v1::State::Ready,
        State::Running => v1::State::Running,
        State::Succeeded => v1::State::Succeeded,
        State::Skipped => v1::State::Skipped,
        State::Failed => v1::State::Failed,
        State::Cancelled => v1::State::Cancelled,
    })
}

pub fn registration(wire: v1::Registration) -> Registration {
    let v1::Registration { name, session, slots, labels, handlers, runs_commands, attempts } = wire;
    Registration {
        identity: Identity { name: name.into(), session },
        offer: Offer { slots, labels, handlers: handlers.into_iter().collect(), runs_commands },
        attempts: attempts.into_iter().map(engine_attempt_id).collect(),
    }
}

pub fn instance(engine: &Engine, key: Key) -> v1::Instance {
    let view = engine.view(key);
    v1::Instance {
        task: engine.task(key.task).name.to_string(),
        scenario: BASE_SCENARIO.to_owned(),
        period: wire_period(view.period),
        state: state(view.state),
        attempt: view.attempt.map(|latest| attempt(key, latest)),
        period_name: engine.period_name(key).unwrap_or_default(),
        waiting_for: engine.waiting_for(key).unwrap_or_default(),
    }
}

pub fn attempt(key: Key, attempt: &Attempt) -> v1::Attempt {
    let started = v1::Attempt {
        id: Some(attempt_id(AttemptId { key, number: attempt.number })),
        runner: attempt.runner.name.to_string(),
        start_time: Some(timestamp(attempt.started)),
        ..Default::default()
    };
    let Some(ending) = &attempt.ending else { return started };
    v1::Attempt {
        end_time: Some(timestamp(ending.time)),
        outcome: outcome(ending.outcome),
        error: ending.error.clone(),
        outputs: ending.outputs.clone(),
        ..started
    }
}

pub fn assignment(engine: &Engine, id: AttemptId) -> v1::Assignment {
    let (task, period) = (engine.task(id.key.task), engine.view(id.key).period);
    let command = |argv| v1::Command {
        argv,
        env: task.env.clone(),
        secrets: task.secrets.clone(),
        dir: task.dir.clone().unwrap_or_default(),
        kill_grace: Some(wire_duration(task.kill_grace())),
    };
    let inputs = inline_inputs(engine, id);
    v1::Assignment {
        attempt: Some(attempt_id(id)),
        task: task.name.to_string(),
        scenario: BASE_SCENARIO.to_owned(),
        period: wire_period(period),
        date: engine.date(id.key.task, period).map(|date| date.to_string()).unwrap_or_default(),
        params: task.params.clone(),
        work: task
            .argv()
            .map(command)
            .map(Work::Command)
            .or_else(|| task.handler().map(|name| Work::Handler(name.into()))),
        fetch_inputs: inputs.is_none(),
        inputs: inputs.unwrap_or_default(),
    }
}

pub fn input(engine: &Engine, input: &Input) -> v1::Input {
    v1::Input {
        task: engine.task(input.task).name.to_string(),
        scenario: BASE_SCENARIO.to_owned(),
        period: wire_period(input.period),
        state: state(input.state),
        outputs: input.outputs.cloned().unwrap_or_default(),
    }
}

/// `None` if they are too large, or not all in memory.
fn inline_inputs(engine: &Engine, id: AttemptId) -> Option<Vec<v1::Input>> {
    let mut bytes = 0;
    let inline = |known: Input| {
        let message = known.outputs.map(|_| input(engine, &known))?;
        bytes += message.encoded_len();
        (bytes <= INLINE_INPUT_BYTES).then_some(message)
    };
    engine.inputs(id)?.map(inline).collect()
}
