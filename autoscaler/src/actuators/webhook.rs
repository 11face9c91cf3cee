//! Asks and tells a receiver of the user's. `docs/autoscaling.md` has the messages.

use anyhow::{Context, ensure};
use serde::Deserialize;
use serde_json::{Value, json};
use watchpot_chassis::Http;
use watchpot_model::{group, limits};

use super::{Actuator, Found, Order};
use crate::{policy::Headcount, store::Key};

pub struct Webhook {
    pub http: Http,
    pub key: Key,
    pub settings: group::Webhook,
}

#[derive(Deserialize)]
struct Count {
    replicas: u32,
    ready: Option<u32>,
}

#[tonic::async_trait]
impl Actuator for Webhook {
    async fn find(&self, zone: &str) -> anyhow::Result<Found> {
        let answer = self.post(zone, json!({ "action": "get" })).await?;
        let Count { replicas, ready } =
            serde_json::from_slice(&answer).ok().context(r#"its answer is not like {"replicas": 3, "ready": 2}"#)?;
        ensure!(replicas <= limits::REPLICAS, "it has {replicas} replicas, and the limit is {}", limits::REPLICAS);
        Ok(Found {
            headcount: Headcount { replicas, ready: ready.unwrap_or(replicas).min(replicas) },
            ..Found::default()
        })
    }

    async fn set(&self, Order { zone, replicas, remove, keep, step, .. }: Order) -> anyhow::Result<()> {
        self.post(
            &zone,
            json!({ "action": "set", "replicas": replicas, "remove": remove, "keep": keep, "step": step.0 }),
        )
        .await
        .map(drop)
    }

    fn advice(&self) -> String {
        "see the replicas, and whether its answers count those that are starting and not those that are stopping"
            .to_owned()
    }
}

impl Webhook {
    async fn post(&self, zone: &str, mut message: Value) -> anyhow::Result<Vec<u8>> {
        let Webhook { http, key, settings } = self;
        (message["namespace"], message["group"], message["zone"]) =
            (json!(key.namespace), json!(key.name), json!(zone));
        http.webhook(&settings.secret, Some(&settings.signing_secret), message.to_string()).await
    }
}
