//! What starts and stops replicas, a file for each. One is told a count, never a difference, so an order can be repeated.

mod host;
mod kubernetes;
mod processes;
mod webhook;

use std::time::Duration;

use anyhow::Context;
pub use host::Host;
pub use kubernetes::Cluster;
use watchpot_model::{
    Time,
    group::{self, Group},
};

use crate::{control::Tools, policy::Headcount, store::Key};

const TIMEOUT: Duration = Duration::from_secs(10);

#[tonic::async_trait]
pub trait Actuator: Send + Sync {
    async fn find(&self, zone: &str) -> anyhow::Result<Found>;

    /// It must leave alone what a later order has set: this one may come from a former leader.
    async fn set(&self, order: Order) -> anyhow::Result<()>;

    /// Where to look when the replicas are not as it was told, though it reported no error.
    fn advice(&self) -> String;
}

/// One zone, as its actuator has it.
#[derive(Clone, Copy, Default)]
pub struct Found {
    pub headcount: Headcount,
    /// For an actuator that can't remember steps: it changes whenever the count is set.
    pub generation: Option<i64>,
    /// Some replicas are from an earlier definition, and an order would replace them.
    pub is_outdated: bool,
}

pub struct Order {
    pub zone: String,
    pub replicas: u32,
    /// Runners that have drained, and those that must be the last to go.
    pub remove: Vec<String>,
    pub keep: Vec<String>,
    /// Higher in each later order.
    pub step: Time,
    /// What the decision saw.
    pub found: Found,
}

/// Gives a call its time, and names the zone in its error.
pub async fn in_time<T>(zone: &str, call: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    let answer = tokio::time::timeout(TIMEOUT, call).await.ok().context("it does not answer").flatten();
    if zone.is_empty() { answer } else { answer.with_context(|| format!("in the zone {zone}")) }
}

pub fn of(key: &Key, group: &Group, tools: &Tools) -> anyhow::Result<Box<dyn Actuator>> {
    tools.check_trust(key)?;
    Ok(match group.actuator.clone().context("the group has none")? {
        group::Actuator::Processes(settings) => {
            let host = tools.powers.host.as_ref().context("this autoscaler starts no processes without --dir")?;
            Box::new(processes::Processes::new(host, key, group, settings))
        }
        group::Actuator::Kubernetes(settings) => {
            Box::new(kubernetes::Kubernetes { cluster: tools.cluster.clone(), settings })
        }
        group::Actuator::Webhook(settings) => {
            Box::new(webhook::Webhook { http: tools.http.clone(), key: key.clone(), settings })
        }
    })
}
