use clap::Args;
use serde_json::{Value, json};
use watchpot_model::group::Metric;
use watchpot_proto::v1::{Action, GroupStatus, Threshold, Zone};

use super::{Global, explain, groups, plans};
use crate::output::{self, json_text, json_time, tame};

#[derive(Args, Default)]
pub struct Status {
    /// Show these alone, and in full
    #[arg(value_name = "GROUP")]
    groups: Vec<String>,
}

impl Status {
    pub async fn run(self, global: &Global) -> anyhow::Result<()> {
        let is_in_full = !self.groups.is_empty();
        let groups = groups(&global.client()?, self.groups).await?;
        output::listing(global.json, &groups, object, ["GROUP", "READY", "RANGE", "MODE", "DECISION"], |group| {
            let (replicas, ready) = headcount(group);
            [
                group.name.clone(),
                if group.zones.is_empty() { "-".to_owned() } else { format!("{ready}/{replicas}") },
                format!("{}-{}", group.min, group.max),
                group.mode().to_string(),
                group.decision.as_ref().map_or("none".to_owned(), explain::sentence),
            ]
        })?;
        for group in groups.iter().filter(|_| !global.json) {
            let details = if is_in_full { details(group) } else { Vec::new() };
            let problems = group.problems.iter().map(|problem| format!("problem: {problem}"));
            let lines: Vec<String> =
                details.into_iter().chain(problems).map(|line| format!("\n  {}", tame(&line))).collect();
            if !lines.is_empty() {
                output::line(format_args!("\n{}{}", group.name, lines.concat()))?;
            }
        }
        Ok(())
    }
}

pub async fn approvals(global: &Global) -> anyhow::Result<()> {
    let mut groups = groups(&global.client()?, Vec::new()).await?;
    groups.retain(|group| group.decision.as_ref().is_some_and(|decision| decision.action() == Action::Proposed));
    Ok(output::listing(global.json, &groups, object, ["GROUP", "FROM", "TO", "REASON"], |group| {
        let decision = group.decision.clone().unwrap_or_default();
        [group.name.clone(), decision.from.to_string(), decision.to.to_string(), decision.reason]
    })?)
}

fn details(group: &GroupStatus) -> Vec<String> {
    let mut lines = vec![format!("actuator: {}", group.actuator)];
    let zones = group.zones.iter().filter(|zone| !zone.name.is_empty());
    lines.extend(zones.map(|Zone { name, replicas, ready }| format!("zone {name}: {ready} of {replicas} ready")));
    lines.extend((!group.draining.is_empty()).then(|| format!("draining: {}", group.draining.join(", "))));
    lines.extend(group.thresholds.iter().filter_map(|threshold| {
        let metric = Metric::named(&threshold.metric)?;
        Some(format!(
            "threshold: {} {} ({})",
            metric.of(&threshold.service),
            metric.show(threshold.value),
            threshold.source()
        ))
    }));
    lines.extend(group.plans.iter().map(|plan| format!("plan {}: {}", plan.name, plans::terms(plan))));
    lines
}

fn headcount(group: &GroupStatus) -> (u32, u32) {
    group.zones.iter().fold((0, 0), |(replicas, ready), zone| (replicas + zone.replicas, ready + zone.ready))
}

pub fn object(group: &GroupStatus) -> Value {
    let (replicas, ready) = (!group.zones.is_empty()).then(|| headcount(group)).unzip();
    let zone = |Zone { name, replicas, ready }: &Zone| json!({ "zone": json_text(name), "replicas": replicas, "ready": ready });
    let pin = group
        .pin
        .as_ref()
        .map(|pin| json!({ "replicas": pin.replicas, "until": json_time(pin.end_time), "by": pin.by }));
    json!({
        "group": group.name, "actuator": group.actuator, "mode": group.mode().to_string(), "min": group.min, "max": group.max,
        "replicas": replicas, "ready": ready, "zones": Vec::from_iter(group.zones.iter().map(zone)), "draining": group.draining,
        "decision": group.decision.as_ref().map(explain::object), "pin": pin,
        "plans": Vec::from_iter(group.plans.iter().map(|plan| plans::object(&group.name, plan))),
        "thresholds": Vec::from_iter(group.thresholds.iter().map(json_threshold)), "problems": group.problems,
    })
}

pub fn json_threshold(own: &Threshold) -> Value {
    json!({ "service": json_text(&own.service), "metric": own.metric, "value": own.value, "source": own.source().to_string() })
}
