use anyhow::Context;
use clap::Args;
use serde_json::{Value, json};
use watchpot_model::Time;
use watchpot_proto::{
    timestamp,
    v1::{Action, Choice, Decision, ListDecisionsRequest, Vote, scaling_service_client::ScalingServiceClient},
};

use super::{Global, group};
use crate::{
    client::call,
    commands::options::past_time,
    output::{self, json_time, short_time, tame},
    table::Table,
};

#[derive(Args)]
pub struct Explain {
    group: String,
    /// A time in UTC, or how long ago: 2026-03-01T09:00, 2h [default: now]
    #[arg(long, value_name = "TIME", value_parser = past_time)]
    at: Option<Time>,
}

impl Explain {
    pub async fn run(self, global: &Global) -> anyhow::Result<()> {
        let (client, name) = (global.client()?, &self.group);
        let decision = match self.at {
            Some(at) => {
                // `history` prints whole seconds, and each must name its decision.
                let end = if at == at.to_the_second() { Time(at.0 + 999) } else { at };
                let request = ListDecisionsRequest {
                    group: name.clone(),
                    end_time: Some(timestamp(end)),
                    page_size: 1,
                    ..Default::default()
                };
                let found = call!(client, ScalingServiceClient::list_decisions, request)?.decisions.pop();
                found.with_context(|| format!("no decision on {name} is kept from {} or before", at.to_the_second()))?
            }
            None => {
                let group = group(&client, name).await?;
                group.problems.iter().for_each(|problem| output::note(format_args!("problem: {}", tame(problem))));
                group
                    .decision
                    .with_context(|| format!("there is no decision on {name} at present; --at shows an earlier one"))?
            }
        };
        if global.json {
            return Ok(output::line(object(&decision))?);
        }
        output::line(format_args!(
            "{}  {name}, with {} ready: {}",
            short_time(decision.time),
            decision.ready,
            tame(&sentence(&decision))
        ))?;
        decision.tuned.iter().try_for_each(|change| output::line(format_args!("tuned: {}", tame(change))))?;
        output::line("")?;
        let rows =
            decision.votes.iter().map(|vote| vec![vote.strategy().to_string(), choice(vote), vote.reason.clone()]);
        Ok(Table::new(["STRATEGY", "VOTE", "REASON"]).print(rows)?)
    }
}

pub fn sentence(decision @ Decision { from, to, reason, .. }: &Decision) -> String {
    match decision.action() {
        Action::Kept => format!("stays at {to}: {reason}"),
        Action::Proposed | Action::Observed => format!("would go from {from} to {to}: {reason}"),
        action => format!("{action} from {from} to {to}: {reason}"),
    }
}

fn choice(vote: &Vote) -> String {
    match vote.choice() {
        Choice::Expand | Choice::Contract => format!("{} to {}", vote.choice(), vote.replicas),
        Choice::Floor => format!("at least {}", vote.replicas),
        other => other.to_string(),
    }
}

pub fn object(decision: &Decision) -> Value {
    let vote = |vote: &Vote| {
        let replicas = (!matches!(vote.choice(), Choice::Abstain | Choice::Hold)).then_some(vote.replicas);
        json!({ "strategy": vote.strategy().to_string(), "vote": vote.choice().to_string(), "replicas": replicas, "reason": vote.reason })
    };
    json!({
        "time": json_time(decision.time), "action": decision.action().to_string(), "from": decision.from, "to": decision.to,
        "ready": decision.ready, "reason": decision.reason, "votes": Vec::from_iter(decision.votes.iter().map(vote)), "tuned": decision.tuned,
    })
}
