//! What people can tell a loop. Each command is followed by a round, which commits it.

use tonic::Status;
use watchpot_model::{Time, limits};
use watchpot_proto::v1::ErrorReason;

use super::round::Control;
use crate::policy::{Approval, Decision, EventPlan, Minute, Pin};

pub enum Command {
    Pin(Option<Pin>),
    /// Books the plan of a name, or cancels it.
    Plan(String, Option<EventPlan>),
    Approve(Approval),
    Import(Vec<Minute>),
}

impl Control {
    pub(super) async fn obey(&mut self, command: Command) -> Result<(), Status> {
        let (state, limit) = (&mut self.scaler.state, limits::GROUP_PARTS);
        match command {
            Command::Pin(pin) => state.pin = pin,
            Command::Plan(name, Some(_)) if state.plans.len() >= limit && !state.plans.contains_key(&name) => {
                return Err(ErrorReason::TooLarge.status(format!("a group has up to {limit} plans")));
            }
            Command::Plan(name, Some(plan)) => _ = state.plans.insert(name, plan),
            Command::Plan(name, None) => _ = state.plans.remove(&name),
            Command::Approve(approval) => return self.approve(approval).await,
            Command::Import(past) => self.import(past).await?,
        }
        self.round(Time::now(), None).await.map(drop)
    }

    /// The votes are cast again, so that nobody approves a step which is no longer wanted.
    async fn approve(&mut self, approval: Approval) -> Result<(), Status> {
        let Some(Decision { from, to, reason, .. }) = self.round(Time::now(), Some(&approval)).await? else {
            let cause = self.failure.iter().chain(&self.problems).next().cloned().unwrap_or_default();
            return Err(ErrorReason::NoProposal.status(format!("nothing can be decided at present: {cause}")));
        };
        let (size, replicas) = (self.scaler.state.size.unwrap_or(from), approval.replicas);
        if size == replicas || (size != from && size.cmp(&from) == replicas.cmp(&from)) {
            return Ok(());
        }
        let wish = if to == size { format!("it stays at {to}") } else { format!("it would go from {from} to {to}") };
        Err(ErrorReason::NoProposal.status(format!("no step towards {replicas} awaits approval; {wish}: {reason}")))
    }
}
