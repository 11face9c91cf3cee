//! `watchpot scale`, a file for each kind of thing that it does.

mod explain;
mod history;
mod onboard;
mod plans;
mod replay;
mod status;
mod steer;

use clap::{Args, Subcommand};
use watchpot_proto::v1::{GroupStatus, ListGroupsRequest, scaling_service_client::ScalingServiceClient};

use super::Global;
use crate::client::{Client, list};

#[derive(Args)]
pub struct Scale {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(Subcommand)]
enum Action {
    /// Show each group's size and latest decision. This is the default
    Status(status::Status),
    /// Show a decision vote by vote, also one to do nothing
    Explain(explain::Explain),
    /// List a group's steps, or its load
    History(history::History),
    /// Hold a group at one size for a while, whatever else applies
    Pin(steer::Pin),
    /// End a pin
    Unpin(steer::Unpin),
    /// List the steps that await approval
    Approvals,
    /// Take the step that awaits approval
    Approve(steer::Approve),
    /// List event plans
    Plans(plans::Plans),
    /// Book capacity for an event, or change its plan
    Book(plans::Book),
    /// Remove an event plan
    Unbook(plans::Unbook),
    /// Copy a group's past from Prometheus, tune it, and propose settings
    Onboard(onboard::Onboard),
    /// Compare Watchpot, Ark and the Kubernetes HPA on a trace of load, offline
    Replay(replay::Replay),
}

impl Scale {
    pub async fn run(self, global: &Global) -> anyhow::Result<()> {
        match self.action.unwrap_or(Action::Status(Default::default())) {
            Action::Status(status) => status.run(global).await,
            Action::Explain(explain) => explain.run(global).await,
            Action::History(history) => history.run(global).await,
            Action::Pin(pin) => pin.run(global).await,
            Action::Unpin(unpin) => unpin.run(global).await,
            Action::Approvals => status::approvals(global).await,
            Action::Approve(approve) => approve.run(global).await,
            Action::Plans(plans) => plans.run(global).await,
            Action::Book(book) => book.run(global).await,
            Action::Unbook(unbook) => unbook.run(global).await,
            Action::Onboard(onboard) => onboard.run(global).await,
            Action::Replay(replay) => replay.run(global),
        }
    }
}

/// All of them, if none is named.
async fn groups(client: &Client, groups: Vec<String>) -> anyhow::Result<Vec<GroupStatus>> {
    Ok(list!(client, ScalingServiceClient::list_groups, ListGroupsRequest { groups, ..Default::default() }, groups))
}

async fn group(client: &Client, name: &str) -> anyhow::Result<GroupStatus> {
    Ok(groups(client, vec![name.to_owned()]).await?.pop().unwrap_or_default())
}
