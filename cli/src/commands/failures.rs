//! Tells what stopped a run: the end of each failure's log, and what it blocked.

use futures::TryStreamExt;
use serde_json::json;
use tonic::{Response, Status};
use watchpot_model::Period;
use watchpot_proto::v1::{self, State, log_service_client::LogServiceClient};

use crate::{client::Client, instances, output};

const LOG_LINES: usize = 20;
const LOG_BYTES: u64 = 8 << 10;

pub async fn explain(client: &Client, obstacles: &[v1::Obstacle], json: bool) -> anyhow::Result<()> {
    for v1::Obstacle { instance, blocked_count, blocked } in obstacles {
        let Some(instance) = instance else { continue };
        let attempt = instance.attempt.clone().unwrap_or_default();
        let log = if instance.state() == State::Failed { end_of_log(client, instance).await? } else { Vec::new() };
        if json {
            let blocked: Vec<_> =
                blocked.iter().map(|child| output::json_period(&child.task, child.period.map(Period::from))).collect();
            let obstacle = instances::json(instance);
            output::line(
                json!({ "obstacle": obstacle, "log": log, "blocked_count": blocked_count, "blocked": blocked }),
            )?;
            continue;
        }
        let name = instance.name();
        output::note(match (instance.state(), attempt.id) {
            (State::Failed, Some(id)) => {
                format!("\n{name} failed on attempt {}: {}", id.number, output::tame(&attempt.error))
            }
            (State::Cancelled, _) => format!("\n{name} was cancelled"),
            (_, Some(_)) => format!("\n{name} ran, but its definition or a parent has changed since it started"),
            _ => format!("\n{name} has no current result, and is not due; run it"),
        });
        log.iter().for_each(|line| output::note(format_args!("  | {}", output::tame(line))));
        if *blocked_count > 0 {
            let mut names: Vec<String> = blocked.iter().map(v1::Instance::name).collect();
            names.extend((*blocked_count as usize > blocked.len()).then(|| "…".to_owned()));
            output::note(format_args!(
                "  It blocked {}: {}",
                output::count(*blocked_count, "instance"),
                names.join(", ")
            ));
        }
    }
    Ok(())
}

async fn end_of_log(client: &Client, instance: &v1::Instance) -> Result<Vec<String>, Status> {
    let request = v1::ReadLogRequest {
        selection: Some(instance.selection()),
        attempt: instance.attempt_id().map_or(0, |id| id.number),
        tail_bytes: LOG_BYTES,
        ..Default::default()
    };
    let read = async |server| {
        let parts = LogServiceClient::new(server).read_log(request.clone()).await?.into_inner();
        parts.map_ok(|part| part.data).try_concat().await.map(Response::new)
    };
    let bytes = client.call(read).await?;
    let text = String::from_utf8_lossy(&bytes);
    Ok(text.lines().skip(text.lines().count().saturating_sub(LOG_LINES)).map(str::to_owned).collect())
}
