use clap::Args;
use serde_json::json;
use watchpot_model::group::Metric;
use watchpot_proto::v1::{
    OnboardGroupRequest, OnboardGroupResponse, Threshold, scaling_service_client::ScalingServiceClient,
};

use super::{Global, status::json_threshold};
use crate::{client::call, output};

#[derive(Args)]
pub struct Onboard {
    /// One that has been applied. With `mode: observe` nothing is scaled meanwhile
    group: String,
}

impl Onboard {
    pub async fn run(self, global: &Global) -> anyhow::Result<()> {
        let request = OnboardGroupRequest { group: self.group };
        let OnboardGroupResponse { minutes, imported, min, max, thresholds } =
            call!(global.client()?, ScalingServiceClient::onboard_group, request)?;
        if global.json {
            let thresholds = Vec::from_iter(thresholds.iter().map(json_threshold));
            return Ok(output::line(
                json!({ "minutes": minutes, "imported": imported, "min": min, "max": max, "thresholds": thresholds }),
            )?);
        }

        let (minutes, imported) = (output::count(minutes, "minute"), output::count(imported, "minute"));
        let mut lines = vec![format!("# From {minutes} of history; Prometheus gave {imported}.")];
        lines.push(match min.zip(max) {
            Some((min, max)) => format!("min: {min}\nmax: {max}"),
            None => {
                "# `min` and `max` take 30 minutes of load. From Prometheus, that is `cpu` with `replicas`.".to_owned()
            }
        });
        lines.extend(
            (!thresholds.is_empty())
                .then(|| "# These are in force. Left out of the file, they go on being tuned.".to_owned()),
        );
        let mut sections = thresholds.chunk_by(|a, b| a.service == b.service).peekable();
        lines.extend(sections.next_if(|own| own[0].service.is_empty()).map(|own| format!("thresholds: {}", yaml(own))));
        lines.extend(sections.peek().map(|_| "services:".to_owned()));
        lines.extend(sections.map(|own| format!("  {}: {}", json!(own[0].service), yaml(own))));
        Ok(output::line(lines.join("\n"))?)
    }
}

fn yaml(thresholds: &[Threshold]) -> String {
    let entries = thresholds
        .iter()
        .filter_map(|own| Some(format!("{}: {}", own.metric, Metric::named(&own.metric)?.show(own.value))));
    format!("{{{}}}", Vec::from_iter(entries).join(", "))
}
