use clap::Args;
use watchpot_proto::v1::{
    ListInstancesRequest, ListInstancesResponse, Selection, instance_service_client::InstanceServiceClient,
};

use super::{Global, options::Which};
use crate::{client::Client, output};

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
        print(&global.client()?, &self.which.of(self.tasks), global.json).await
    }
}

pub async fn print(client: &Client, selection: &Selection, json: bool) -> anyhow::Result<()> {
    let mut token = String::new();
    loop {
        let is_first = token.is_empty();
        let page = page(client, selection, u32::MAX, token).await?;
        output::instances(json, &page.instances, is_first)?;
        token = page.next_page_token;
        if token.is_empty() {
            if page.others_unfinished > 0 && selection.period.is_empty() && !json {
                let others = output::count(page.others_unfinished, "unfinished instance");
                output::note(format_args!("Other periods have {others}: see --unfinished."));
            }
            return Ok(());
        }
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
