//! Pins and approvals.

use std::time::Duration;

use anyhow::Context;
use clap::Args;
use watchpot_model::parse_duration;
use watchpot_proto::{
    v1::{self, Action, GroupStatus, scaling_service_client::ScalingServiceClient},
    wire_duration,
};

use super::{Global, explain, group, status};
use crate::{
    client::call,
    output::{self, tame},
};

#[derive(Args)]
pub struct Pin {
    group: String,
    /// It may be outside `min` and `max`
    replicas: u32,
    #[arg(long = "for", value_name = "DURATION", value_parser = parse_duration)]
    length: Duration,
}

#[derive(Args)]
pub struct Unpin {
    group: String,
}

#[derive(Args)]
pub struct Approve {
    group: String,
    /// Go no further than this [default: the size that is proposed]
    replicas: Option<u32>,
}

impl Pin {
    pub async fn run(self, global: &Global) -> anyhow::Result<()> {
        let request = v1::PinGroupRequest {
            group: self.group,
            replicas: Some(self.replicas),
            duration: Some(wire_duration(self.length)),
        };
        report(global, "Pinned.", call!(global.client()?, ScalingServiceClient::pin_group, request)?.group)
    }
}

impl Unpin {
    pub async fn run(self, global: &Global) -> anyhow::Result<()> {
        let request = v1::UnpinGroupRequest { group: self.group };
        report(global, "Not pinned.", call!(global.client()?, ScalingServiceClient::unpin_group, request)?.group)
    }
}

impl Approve {
    pub async fn run(self, global: &Global) -> anyhow::Result<()> {
        let client = global.client()?;
        let proposal = group(&client, &self.group).await?.decision.filter(|own| own.action() == Action::Proposed);
        let replicas = self.replicas.or(proposal.map(|proposal| proposal.to));
        let replicas = replicas.with_context(|| format!("no step of {} awaits approval", self.group))?;
        let request = v1::ApproveStepRequest { group: self.group, replicas: Some(replicas) };
        report(global, "Approved.", call!(client, ScalingServiceClient::approve_step, request)?.group)
    }
}

/// Says what was `done`, and what the group has made of it.
pub fn report(global: &Global, done: &str, group: Option<GroupStatus>) -> anyhow::Result<()> {
    let group = group.unwrap_or_default();
    let decision = group.decision.as_ref().map(|own| format!(" {} {}.", group.name, tame(&explain::sentence(own))));
    output::result(global.json, status::object(&group), format_args!("{done}{}", decision.unwrap_or_default()))?;
    group
        .problems
        .iter()
        .filter(|_| !global.json)
        .for_each(|problem| output::note(format_args!("problem: {}", tame(problem))));
    Ok(())
}
