use serde_json::json;
use watchpot_proto::v1::{ListVersionsRequest, Version, definition_service_client::DefinitionServiceClient};

use super::Global;
use crate::{client::call, output};

pub async fn run(global: &Global) -> anyhow::Result<()> {
    let versions = call!(global.client()?, DefinitionServiceClient::list_versions, ListVersionsRequest {})?.versions;
    let object = |version: &Version| {
        let Version { number, apply_time, by, restores, tasks, added, changed, removed } = version;
        json!({
            "version": number, "applied": output::json_time(*apply_time), "by": by, "restores": restores,
            "tasks": tasks, "added": added, "changed": changed, "removed": removed,
        })
    };
    let row = |Version { number, apply_time, by, restores, tasks, added, changed, removed }: &Version| {
        let rollback = restores.map(|version| format!("; rolls back to {version}")).unwrap_or_default();
        let changes = format!("{added} added, {changed} changed, {removed} removed{rollback}");
        [number.to_string(), output::short_time(*apply_time), by.clone(), tasks.to_string(), changes]
    };
    Ok(output::listing(global.json, &versions, object, ["VERSION", "APPLIED", "BY", "TASKS", "CHANGES"], row)?)
}
