use clap::Args;
use serde_json::json;
use watchpot_chassis::random_id;
use watchpot_proto::v1::{
    CancelRepairRequest, CancelRequest, CancelResponse, instance_service_client::InstanceServiceClient,
    repair_service_client::RepairServiceClient,
};

use super::{Global, options::Which};
use crate::{client::call, output};

#[derive(Args)]
pub struct Cancel {
    /// Names or globs, or the ids of backfills and reruns, such as backfill:3
    #[arg(value_name = "TASK|ID", required = true)]
    names: Vec<String>,
    #[command(flatten)]
    which: Which,
}

impl Cancel {
    pub async fn run(self, global: &Global) -> anyhow::Result<()> {
        let (client, mut sum) = (global.client()?, CancelResponse::default());
        let (repairs, tasks): (Vec<String>, Vec<String>) = self.names.into_iter().partition(|name| name.contains(':'));
        let nothing = if tasks.is_empty() {
            "Nothing is due that it alone needs."
        } else {
            "Nothing is due in the named periods."
        };
        if !tasks.is_empty() {
            let request = CancelRequest { selection: Some(self.which.of(tasks)), request_id: random_id() };
            sum = call!(client, InstanceServiceClient::cancel, request)?;
        }
        for repair in repairs {
            let request = CancelRepairRequest { repair, request_id: random_id() };
            let count = call!(client, RepairServiceClient::cancel_repair, request)?;
            (sum.cancelled, sum.stopping) = (sum.cancelled + count.cancelled, sum.stopping + count.stopping);
        }
        let CancelResponse { cancelled, stopping, others_due } = sum;
        let sentence =
            |number, text: &str| (number > 0).then(|| text.replace("{}", &output::count(number, "instance")));
        let sentences = [
            (cancelled + stopping == 0).then(|| nothing.to_owned()),
            sentence(cancelled, "Cancelled {}."),
            sentence(stopping, "Stopping {}."),
            sentence(others_due, "Other periods still have {} due: --unfinished cancels them all."),
        ];
        let object = json!({ "cancelled": cancelled, "stopping": stopping, "others_due": others_due });
        Ok(output::result(global.json, object, sentences.into_iter().flatten().collect::<Vec<_>>().join(" "))?)
    }
}
