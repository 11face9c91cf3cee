use clap::Args;
use serde_json::json;
use watchpot_proto::v1::{
    ListInstancesRequest, ListInstancesResponse, Selection, instance_service_client::InstanceServiceClient,
};

use super::{Global, options::Which};
use crate::{client::Client, instances::Listing, output};

#[derive(Args)]
pub struct Status {
    /// Names or globs [default: all]
    #[arg(value_name = "TASK")]
    tasks: Vec<String>,
    #[command(flatten)]
    which: Which,
}

impl Status {
    pub async fn run(self, global: &Global) -> anyhow::Result<()> {
        let selection = self.which.of(self.tasks);
        let last = print(&global.client()?, &selection, global.json).await?;
        if last.others_unfinished > 0 && selection.period.is_empty() && !global.json {
            let others = output::count(last.others_unfinished, "unfinished instance");
            output::note(format_args!("Other periods have {others}: see --unfinished."));
        }
        let (runs, unwatched) = (last.recent_runs, last.recent_unwatched_runs);
        // Standard output has a line for each instance, and no other.
        match global.json {
            _ if !selection.tasks.is_empty() || runs == 0 => {}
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
pub async fn print(client: &Client, selection: &Selection, json: bool) -> anyhow::Result<ListInstancesResponse> {
    let (mut listing, mut token) = (Listing::new(json), String::new());
    loop {
        let page = page(client, selection, u32::MAX, token).await?;
        listing.print(&page.instances)?;
        if page.next_page_token.is_empty() {
            return Ok(page);
        }
        token = page.next_page_token;
    }
}

pub async fn page(
    client: &Client,
    selection: &Selection,
    page_size: u32,
    page_token: String,
) -> anyhow::Result<ListInstancesResponse> {
    let request = ListInstancesRequest { selection: Some(selection.clone()), page_size, page_token };
    Ok(client.call(async |server| InstanceServiceClient::new(server).list_instances(request.clone()).await).await?)
}
