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
        let CancelResponse { cancelled, stopping, others_due } = global.client()?.call(cancel).await?;
        if global.json {
            return Ok(output::line(
                json!({ "cancelled": cancelled, "stopping": stopping, "others_due": others_due }),
            )?);
        }
        let sentence =
            |number, text: &str| (number > 0).then(|| text.replace("{}", &output::count(number, "instance")));
        let sentences = [
            (cancelled + stopping == 0).then(|| "Nothing is due in the named periods.".to_owned()),
            sentence(cancelled, "Cancelled {}."),
            sentence(stopping, "Stopping {}."),
            sentence(others_due, "Other periods still have {} due: --unfinished cancels them all."),
        ];
        Ok(output::line(sentences.into_iter().flatten().collect::<Vec<_>>().join(" "))?)
    }
}
