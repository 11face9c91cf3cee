//! Tells a subscriber why an instance has no new result.

use tonic::Status;
use watchpot_proto::v1::ErrorReason;

use crate::engine::{Engine, Key, RequestId, State};

/// `None` unless it will get none until someone acts.
pub fn obstructed(engine: &Engine, key: Key, wait: Option<RequestId>) -> Option<Status> {
    let obstacle = engine.obstacle(key, wait)?;
    let view = engine.view(obstacle);
    let (reason, fate) = match (view.state, view.attempt.and_then(|attempt| attempt.ending.as_ref())) {
        (State::Failed, Some(ending)) if !ending.error.is_empty() => {
            (ErrorReason::UnderFailure, format!("failed: {}", ending.error))
        }
        (State::Failed, _) => (ErrorReason::UnderFailure, "failed".to_owned()),
        (State::Cancelled, _) => (ErrorReason::UnderFailure, "was cancelled".to_owned()),
        _ if engine.task(obstacle.track).manual => {
            (ErrorReason::Idle, "is idle, and manual: only `run` starts it".to_owned())
        }
        _ => (ErrorReason::Idle, "is idle: it has no current result, and `run` would make one".to_owned()),
    };
    Some(reason.status(format!("{} {fate}", subject(engine, key, obstacle))))
}

pub fn timed_out(engine: &Engine, key: Key) -> Status {
    let holdup = engine.holdup(key);
    let fate = match (engine.waiting_for(holdup), engine.slot(holdup)) {
        (Some(need), _) => format!("is waiting for {need}"),
        (None, Some(slot)) if engine.state(holdup) == State::Idle => format!("has its slot at {slot}"),
        (None, _) if engine.state(holdup) == State::Running => "is still running".to_owned(),
        (None, _) => "has no current result".to_owned(),
    };
    ErrorReason::TimedOut.status(format!("timed out: {} {fate}", subject(engine, key, holdup)))
}

fn subject(engine: &Engine, key: Key, cause: Key) -> String {
    let name = engine.describe(key);
    if cause == key { name } else { format!("{name} needs {}, which", engine.describe(cause)) }
}
