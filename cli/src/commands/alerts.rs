use anyhow::ensure;
use clap::{Args, Subcommand};
use serde_json::{Value, json};
use watchpot_proto::v1::{self, alert_service_client::AlertServiceClient};

use super::Global;
use crate::{
    Reported,
    client::{call, list},
    output::{self, json_text},
};

#[derive(Args)]
pub struct Alerts {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(Subcommand)]
enum Action {
    /// List the alerts that have not cleared. This is the default
    List,
    /// Send a test message to each destination
    Test,
}

impl Alerts {
    pub async fn run(self, global: &Global) -> anyhow::Result<()> {
        let (client, json) = (global.client()?, global.json);
        if let Some(Action::Test) = self.action {
            let deliveries = call!(client, AlertServiceClient::test_alerts, v1::TestAlertsRequest {})?.deliveries;
            ensure!(!deliveries.is_empty(), "the definitions have no `alerts`");
            output::listing(json, &deliveries, json_delivery, ["DESTINATION", "RESULT"], |own| {
                [own.destination.clone(), if own.error.is_empty() { "sent".to_owned() } else { own.error.clone() }]
            })?;
            ensure!(deliveries.iter().all(|delivery| delivery.error.is_empty()), Reported);
            return Ok(());
        }
        let alerts = list!(client, AlertServiceClient::list_alerts, v1::ListAlertsRequest::default(), alerts);
        output::listing(
            json,
            &alerts,
            json_alert,
            ["ALERT", "TROUBLE", "OF", "PERIOD", "OWNER", "BLOCKED", "SINCE"],
            |alert| {
                let v1::Alert { id, task, group, period_name, owner, blocked, start_time, .. } = alert.clone();
                [
                    id.to_string(),
                    alert.trouble().to_string(),
                    task + &group,
                    period_name,
                    owner,
                    blocked.to_string(),
                    output::short_time(start_time),
                ]
            },
        )?;
        let request = v1::ListAlertsRequest { page_size: 1, ..Default::default() };
        for delivery in call!(client, AlertServiceClient::list_alerts, request)?
            .undelivered
            .iter()
            .filter(|own| !own.error.is_empty())
        {
            let v1::Delivery { destination, waiting, error } = delivery;
            let text =
                format!("{destination} has {} waiting: {}", output::count(*waiting, "message"), output::tame(error));
            output::note(if json { json_delivery(delivery).to_string() } else { text });
        }
        Ok(())
    }
}

fn json_alert(alert: &v1::Alert) -> Value {
    json!({
        "alert": alert.id, "trouble": alert.trouble().to_string(), "task": json_text(&alert.task), "period": json_text(&alert.period_name),
        "group": json_text(&alert.group), "owner": json_text(&alert.owner), "blocked": alert.blocked, "since": output::json_time(alert.start_time),
    })
}

fn json_delivery(v1::Delivery { destination, waiting, error }: &v1::Delivery) -> Value {
    json!({ "destination": destination, "waiting": waiting, "error": json_text(error) })
}
