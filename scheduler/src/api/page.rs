//! Page tokens for lists of tasks and instances.

use tonic::Status;
pub use watchpot_chassis::page::{Page, number};
use watchpot_model::{Graph, Time};
use watchpot_proto::v1::ErrorReason;

/// Where a page begins: a task's position, and the start of a period.
pub fn start(graph: &Graph, token: &str) -> Result<(usize, Time), Status> {
    if token.is_empty() {
        return Ok((0, Time(i64::MIN)));
    }
    let read =
        || token.split_once('/').and_then(|(task, start)| Some((graph.position(task)?, Time(start.parse().ok()?))));
    read().ok_or_else(|| ErrorReason::BadRequest.status("the page token is malformed, or its task has been removed"))
}

pub fn token(task: &str, start: Time) -> String {
    format!("{task}/{}", start.0)
}
