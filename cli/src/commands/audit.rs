use clap::Args;
use serde_json::{Value, json};
use watchpot_model::Time;
use watchpot_proto::{
    timestamp,
    v1::{AuditEntry, ListAuditEntriesRequest, audit_service_client::AuditServiceClient},
};

use super::{Global, options::past_time};
use crate::{client::call, output};

const DEFAULT_LIMIT: usize = 100;

#[derive(Args)]
pub struct Audit {
    /// A time or date in UTC, or how long ago: 2026-03-01T09:00, 2h
    #[arg(long, value_name = "TIME", value_parser = past_time)]
    since: Option<Time>,
    /// Show no more than the latest N [default: 100, or all with --since]
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
}

impl Audit {
    pub async fn run(self, global: &Global) -> anyhow::Result<()> {
        let limit = self.limit.unwrap_or(if self.since.is_some() { usize::MAX } else { DEFAULT_LIMIT });
        let (client, mut entries) = (global.client()?, Vec::new());
        let mut request = ListAuditEntriesRequest { since: self.since.map(timestamp), ..Default::default() };
        while entries.len() < limit {
            request.page_size = (limit - entries.len()).try_into().unwrap_or(u32::MAX);
            let page = call!(client, AuditServiceClient::list_audit_entries, request)?;
            entries.extend(page.entries);
            request.page_token = page.next_page_token;
            if request.page_token.is_empty() {
                break;
            }
        }
        entries.reverse();
        Ok(output::listing(global.json, &entries, object, ["TIME", "BY", "METHOD", "OUTCOME", "REQUEST"], |entry| {
            let outcome = if entry.outcome.is_empty() { "unknown" } else { &entry.outcome };
            [
                output::short_time(entry.time),
                entry.token_name.clone(),
                entry.method.clone(),
                outcome.to_owned(),
                entry.request.clone(),
            ]
        })?)
    }
}

fn object(entry: &AuditEntry) -> Value {
    json!({
        "time": output::json_time(entry.time), "by": entry.token_name, "token_id": entry.token_id,
        "role": entry.role().to_string(), "method": entry.method, "request": entry.request.parse::<Value>().ok(),
        "outcome": output::json_text(&entry.outcome), "error": output::json_text(&entry.error),
    })
}
