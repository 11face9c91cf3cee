//! `succeed`, `pause`, `resume` and `expedite`.

use clap::Args;
use serde_json::json;
use watchpot_chassis::random_id;
use watchpot_proto::v1::{self, repair_service_client::RepairServiceClient};

use super::{Global, options::Which};
use crate::{
    client::call,
    output::{self, count},
};

#[derive(Args)]
pub struct Succeed {
    /// Names or globs
    #[arg(value_name = "TASK", required = true)]
    tasks: Vec<String>,
    /// Why. It is kept with each instance
    #[arg(long)]
    reason: String,
    #[command(flatten)]
    which: Which,
}

#[derive(Args)]
pub struct Pause {
    /// Names or globs
    #[arg(value_name = "TASK", required = true)]
    tasks: Vec<String>,
    /// Why. `watchpot why` shows it
    #[arg(long)]
    reason: Option<String>,
}

#[derive(Args)]
pub struct Resume {
    /// Names or globs
    #[arg(value_name = "TASK", required = true)]
    tasks: Vec<String>,
}

#[derive(Args)]
pub struct Expedite {
    /// Names or globs
    #[arg(value_name = "TASK", required = true)]
    tasks: Vec<String>,
    #[command(flatten)]
    which: Which,
}

impl Succeed {
    pub async fn run(self, global: &Global) -> anyhow::Result<()> {
        let selection = Some(self.which.of(self.tasks));
        let request = v1::SucceedRequest { selection, reason: self.reason, request_id: random_id() };
        let v1::SucceedResponse { succeeded, stopping } =
            call!(global.client()?, RepairServiceClient::succeed, request)?;
        let text = match (succeeded, stopping) {
            (0, 0) => "All of these are done already.".to_owned(),
            (_, 0) => format!("Marked {} as succeeded.", count(succeeded, "instance")),
            _ => format!(
                "Marked {} as succeeded, {stopping} of them once stopped.",
                count(succeeded + stopping, "instance")
            ),
        };
        Ok(output::result(global.json, json!({ "succeeded": succeeded, "stopping": stopping }), text)?)
    }
}

impl Pause {
    pub async fn run(self, global: &Global) -> anyhow::Result<()> {
        let request =
            v1::PauseRequest { tasks: self.tasks, reason: self.reason.unwrap_or_default(), request_id: random_id() };
        let paused = call!(global.client()?, RepairServiceClient::pause, request)?.paused;
        let text = match paused {
            0 => "All of these are paused already.".to_owned(),
            _ => format!("Paused {}. Running attempts go on.", count(paused, "task")),
        };
        Ok(output::result(global.json, json!({ "paused": paused }), text)?)
    }
}

impl Resume {
    pub async fn run(self, global: &Global) -> anyhow::Result<()> {
        let request = v1::ResumeRequest { tasks: self.tasks, request_id: random_id() };
        let resumed = call!(global.client()?, RepairServiceClient::resume, request)?.resumed;
        let text = match resumed {
            0 => "None of these is paused.".to_owned(),
            _ => format!("Resumed {}.", count(resumed, "task")),
        };
        Ok(output::result(global.json, json!({ "resumed": resumed }), text)?)
    }
}

impl Expedite {
    pub async fn run(self, global: &Global) -> anyhow::Result<()> {
        let request = v1::ExpediteRequest { selection: Some(self.which.of(self.tasks)), request_id: random_id() };
        let expedited = call!(global.client()?, RepairServiceClient::expedite, request)?.expedited;
        let text = match expedited {
            0 => "Nothing is due in the named periods.".to_owned(),
            _ => format!("Expedited {}.", count(expedited, "instance")),
        };
        Ok(output::result(global.json, json!({ "expedited": expedited }), text)?)
    }
}
