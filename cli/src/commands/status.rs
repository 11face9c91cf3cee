use clap::Args;
use serde_json::json;
use watchpot_proto::v1::{
    ListInstancesRequest, ListInstancesResponse, Selection, State, instance_service_client::InstanceServiceClient,
};

use super::{
    Global,
    options::{Which, variant},
};
use crate::{
    client::{Client, call},
    instances::Listing,
    output,
};

const STATES: &[&str] = &["idle", "waiting", "ready", "running", "succeeded", "skipped", "failed", "cancelled"];

#[derive(Args)]
pub struct Status {
    /// Names or globs [default: all]
    #[arg(value_name = "TASK")]
    tasks: Vec<String>,
    #[command(flatten)]
    which: Which,
    /// Only these states, separated by commas. Unfinished ones are looked for in every period
    #[arg(long = "state", value_name = "STATE", value_delimiter = ',', ignore_case = true, value_parser = variant("STATE", STATES, State::from_str_name))]
    states: Vec<State>,
    /// Only tasks with this tag. Repeat it to require more
    #[arg(long = "tag", value_name = "TAG")]
    tags: Vec<String>,
    /// Only tasks with this owner
    #[arg(long)]
    owner: Option<String>,
    /// Show each attempt, and not only the latest
    #[arg(long)]
    attempts: bool,
}

impl Status {
    pub async fn run(self, global: &Global) -> anyhow::Result<()> {
        let states = self.states.into_iter().map(Into::into).collect();
        let selection =
            Selection { states, tags: self.tags, owner: self.owner.unwrap_or_default(), ..self.which.of(self.tasks) };
        let request = ListInstancesRequest {
            selection: Some(selection.clone()),
            earlier_attempts: self.attempts,
            ..Default::default()
        };
        let last = print(&global.client()?, request, global.json).await?;
        if last.others_unfinished > 0 && selection.period.is_empty() && selection.from.is_empty() && !global.json {
            let others = output::count(last.others_unfinished, "unfinished instance");
            output::note(format_args!("Other periods have {others}: see --unfinished."));
        }
        let (runs, unwatched) = (last.recent_runs, last.recent_unwatched_runs);
        // Standard output has a line for each instance, and no other.
        match global.json {
            _ if selection != Selection { scenario: selection.scenario.clone(), ..Default::default() } || runs == 0 => {
            }
            true => output::note(
                json!({ "revision": last.revision, "recent_runs": runs, "recent_unwatched_runs": unwatched }),
            ),
            false => output::note(format_args!(
                "Revision {}. Of the last {}, {}% fed nothing core or watched, and could have been postponed.",
                last.revision,
                output::count(runs, "run"),
                (100 * unwatched + runs / 2) / runs
            )),
        }
        Ok(())
    }
}

/// Returns the last page.
pub async fn print(
    client: &Client,
    mut request: ListInstancesRequest,
    json: bool,
) -> anyhow::Result<ListInstancesResponse> {
    let mut listing = Listing::new(json);
    request.page_size = u32::MAX;
    loop {
        let page = call!(client, InstanceServiceClient::list_instances, request)?;
        listing.print(&page.instances)?;
        if page.next_page_token.is_empty() {
            return Ok(page);
        }
        request.page_token = page.next_page_token;
    }
}
