//! Event plans.

use std::time::Duration;

use anyhow::ensure;
use clap::Args;
use jiff::tz::TimeZone;
use serde_json::{Value, json};
use watchpot_model::{Moment, Period, Time, parse_duration};
use watchpot_proto::{
    timestamp,
    v1::{self, EventPlan, scaling_service_client::ScalingServiceClient},
};

use super::{Global, group, groups, steer::report};
use crate::{
    client::call,
    output::{self, json_time, short_time},
};

#[derive(Args)]
pub struct Plans {
    #[arg(value_name = "GROUP")]
    groups: Vec<String>,
}

#[derive(Args)]
pub struct Book {
    group: String,
    /// The event's name
    name: String,
    /// Up to the group's `max`. They are ready before it starts
    #[arg(long, value_name = "N")]
    replicas: u32,
    /// A date or time, in UTC or with an offset: 2026-11-11, 2026-11-11T00:00+08:00 [default: now]
    #[arg(long, value_name = "TIME")]
    from: Option<Moment>,
    /// Likewise. A date means its end
    #[arg(long, value_name = "TIME", required_unless_present = "length")]
    to: Option<Moment>,
    /// Instead of --to
    #[arg(long = "for", value_name = "DURATION", value_parser = parse_duration, conflicts_with = "to")]
    length: Option<Duration>,
    /// During it an expansion needs approval, as a contraction does
    #[arg(long)]
    approve_expansion: bool,
}

#[derive(Args)]
pub struct Unbook {
    group: String,
    /// The event's name
    name: String,
}

impl Plans {
    pub async fn run(self, global: &Global) -> anyhow::Result<()> {
        let groups = groups(&global.client()?, self.groups).await?;
        let plans: Vec<_> =
            groups.iter().flat_map(|group| group.plans.iter().map(|plan| (&group.name, plan))).collect();
        let row =
            |&(group, plan): &(&String, &EventPlan)| [group.clone(), plan.name.clone(), plan.by.clone(), terms(plan)];
        Ok(output::listing(
            global.json,
            &plans,
            |(group, plan)| object(group, plan),
            ["GROUP", "EVENT", "BY", "BOOKED"],
            row,
        )?)
    }
}

impl Book {
    pub async fn run(self, global: &Global) -> anyhow::Result<()> {
        let start = self.from.map_or_else(Time::now, |from| from.extent(&TimeZone::UTC).start);
        let end = self.to.map(|to| to.extent(&TimeZone::UTC)).map(|Period { end, .. }| end.to_the_second());
        let plan = EventPlan {
            name: self.name,
            start_time: Some(timestamp(start)),
            end_time: Some(timestamp(end.unwrap_or(start + self.length.unwrap_or_default()))),
            replicas: self.replicas,
            approve_expansion: self.approve_expansion,
            by: String::new(),
        };
        let (done, request) =
            (format!("Booked {}.", terms(&plan)), v1::BookEventRequest { group: self.group, plan: Some(plan) });
        report(global, &done, call!(global.client()?, ScalingServiceClient::book_event, request)?.group)
    }
}

impl Unbook {
    pub async fn run(self, global: &Global) -> anyhow::Result<()> {
        let (client, Unbook { group: owner, name }) = (global.client()?, self);
        ensure!(
            group(&client, &owner).await?.plans.iter().any(|plan| plan.name == name),
            "{owner} has no plan `{name}`"
        );
        let request = v1::CancelEventRequest { group: owner, name };
        report(global, "Removed.", call!(client, ScalingServiceClient::cancel_event, request)?.group)
    }
}

pub fn terms(plan: &EventPlan) -> String {
    let guard = if plan.approve_expansion { ", and more only with approval" } else { "" };
    format!(
        "{} from {} to {}{guard}",
        output::count(plan.replicas, "replica"),
        short_time(plan.start_time),
        short_time(plan.end_time)
    )
}

pub fn object(group: &str, plan: &EventPlan) -> Value {
    json!({
        "group": group, "event": plan.name, "replicas": plan.replicas, "from": json_time(plan.start_time), "to": json_time(plan.end_time),
        "approve_expansion": plan.approve_expansion, "by": plan.by,
    })
}
