use clap::Args;
use serde_json::json;
use watchpot_model::{Time, group::Metric};
use watchpot_proto::{
    time, timestamp,
    v1::{Decision, ListDecisionsRequest, ListReadingsRequest, Reading, scaling_service_client::ScalingServiceClient},
};

use super::{Global, explain};
use crate::{
    client::{Client, call, list},
    commands::options::past_time,
    output::{self, json_time, short_time},
};

const LATEST: u32 = 100;

#[derive(Args)]
pub struct History {
    group: String,
    /// A time or date in UTC, or how long ago: 2026-03-01T09:00, 2h [default: the latest 100, or an hour of --load]
    #[arg(long, value_name = "TIME", value_parser = past_time)]
    since: Option<Time>,
    /// Also the decisions that changed nothing
    #[arg(long)]
    all: bool,
    /// The load, the forecast and the replicas, minute by minute
    #[arg(long, conflicts_with = "all")]
    load: bool,
}

impl History {
    pub async fn run(self, global: &Global) -> anyhow::Result<()> {
        let client = global.client()?;
        if self.load { self.load(&client, global.json).await } else { self.decisions(&client, global.json).await }
    }

    async fn decisions(self, client: &Client, json: bool) -> anyhow::Result<()> {
        let page_size = if self.since.is_some() { 10 * LATEST } else { LATEST };
        let mut request =
            ListDecisionsRequest { group: self.group, changes_only: !self.all, page_size, ..Default::default() };
        let (is_wanted, mut decisions) = (|own: &Decision| own.time.map(time) >= self.since, Vec::new());
        loop {
            let page = call!(client, ScalingServiceClient::list_decisions, request)?;
            let is_last =
                self.since.is_none() || page.next_page_token.is_empty() || !page.decisions.iter().all(is_wanted);
            decisions.extend(page.decisions.into_iter().filter(is_wanted));
            if is_last {
                break;
            }
            request.page_token = page.next_page_token;
        }
        decisions.reverse();
        Ok(output::listing(json, &decisions, explain::object, ["TIME", "READY", "DECISION"], |decision| {
            let tuned: String = decision.tuned.iter().map(|change| format!("; tuned {change}")).collect();
            [short_time(decision.time), decision.ready.to_string(), explain::sentence(decision) + &tuned]
        })?)
    }

    async fn load(self, client: &Client, json: bool) -> anyhow::Result<()> {
        let request =
            ListReadingsRequest { group: self.group, start_time: self.since.map(timestamp), ..Default::default() };
        let readings = list!(client, ScalingServiceClient::list_readings, request, readings);
        let object = |Reading { time, ready, demand, expected, values }: &Reading| json!({ "time": json_time(*time), "ready": ready, "demand": demand, "expected": expected, "values": values });
        Ok(output::listing(json, &readings, object, ["TIME", "READY", "DEMAND", "EXPECTED", "SAMPLES"], |reading| {
            let show = |value: Option<f64>| value.map_or("-".to_owned(), |value| format!("{value:.1}"));
            let samples = reading.values.iter().filter_map(|(name, &value)| {
                Some(format!("{name}={}", Metric::named(name.rsplit('/').next()?)?.show(value)))
            });
            [
                short_time(reading.time),
                show(reading.ready),
                show(reading.demand),
                show(reading.expected),
                Vec::from_iter(samples).join(" "),
            ]
        })?)
    }
}
