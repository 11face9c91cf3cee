use clap::Args;
use serde_json::json;
use watchpot_chassis::random_id;
use watchpot_proto::v1::{CancelRequest, CancelResponse, instance_service_client::InstanceServiceClient};

use super::{Global, options::Which};
use crate::output;

#[derive(Args)]
pub struct Cancel {
    /// Names or globs
    #[arg(value_name = "TASK", required = true)]
    tasks: Vec<String>,
    #[command(flatten)]
    which: Which,
}

impl Cancel {
    pub async fn run(self, global: &Global) -> anyhow::Result<()> {
        let request = CancelRequest { selection: Some(self.which.of(self.tasks)), request_id: random_id() };
        let cancel = async |server| InstanceServiceClient::new(server).cancel(request.clone()).await;
        let CancelResponse { cancelled, stopping } = global.client()?.call(cancel).await?;
        let all = output::count(cancelled + stopping, "instance");
        Ok(match (cancelled, stopping) {
            _ if global.json => output::line(json!({ "cancelled": cancelled, "stopping": stopping })),
            (0, 0) => output::line("Nothing to cancel: none of these is due."),
            (_, 0) => output::line(format_args!("Cancelled {all}.")),
            _ => output::line(format_args!("Cancelled {all}; stopping the {stopping} running.")),
        }?)
    }
}
