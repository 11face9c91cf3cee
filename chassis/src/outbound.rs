//! Calls to the users' own servers, among them webhooks: signed JSON, to URLs that are kept as secrets.

use std::{env, sync::Arc, time::Duration};

use anyhow::{Context, anyhow, ensure};
use hmac::{Hmac, KeyInit, Mac};
use http_body_util::{BodyExt, Limited};
use reqwest::{Body, Client, RequestBuilder, StatusCode, header::CONTENT_TYPE, redirect::Policy};
use sha2::Sha256;
use tokio::sync::OnceCell;
use watchpot_model::limits;

const SIGNATURE_HEADER: &str = "watchpot-signature";
const TIMEOUT: Duration = Duration::from_secs(10);

/// Reads the system's certificates on first use.
#[derive(Clone, Default)]
pub struct Http(Arc<OnceCell<Client>>);

/// The secret that users call `name`.
pub fn named_secret(name: &str) -> anyhow::Result<String> {
    let value = env::var(format!("WATCHPOT_SECRET_{name}")).map(|value| value.trim().to_owned());
    value.map_err(|_| anyhow!("the server has no secret {name}: set WATCHPOT_SECRET_{name}"))
}

impl Http {
    pub async fn post(&self, url: &str) -> anyhow::Result<RequestBuilder> {
        // A redirect would turn the post into a GET, and take the signature to another host.
        let client =
            self.0.get_or_try_init(async || Client::builder().timeout(TIMEOUT).redirect(Policy::none()).build());
        Ok(client.await?.post(url))
    }

    /// No error repeats the URL.
    pub async fn send(request: RequestBuilder) -> anyhow::Result<(StatusCode, Vec<u8>)> {
        let unreached = |error: reqwest::Error| anyhow!("no answer: {}", anyhow!(error.without_url()).root_cause());
        let response = request.send().await.map_err(unreached)?;
        let status = response.status();
        let body = Limited::new(Body::from(response), limits::ANSWER).collect().await;
        Ok((status, body.map_err(|error| anyhow!("can't read its answer: {error}"))?.to_bytes().into()))
    }

    /// `url` and `key` name secrets. Returns the answer.
    pub async fn webhook(&self, url: &str, key: Option<&str>, body: String) -> anyhow::Result<Vec<u8>> {
        let target = reqwest::Url::parse(&named_secret(url)?).with_context(|| format!("the secret {url} is no URL"))?;
        let mut request = self.post(target.as_str()).await?.header(CONTENT_TYPE, "application/json");
        if let Some(key) = key {
            let digest = Hmac::<Sha256>::new_from_slice(named_secret(key)?.as_bytes())?.chain_update(&body).finalize();
            request = request.header(SIGNATURE_HEADER, format!("sha256={}", hex::encode(digest.into_bytes())));
        }
        let (status, answer) = Http::send(request.body(body)).await?;
        ensure!(status.is_success(), "it answered {status}");
        Ok(answer)
    }
}
