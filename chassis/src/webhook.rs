//! Posts signed JSON to URLs that are kept as secrets.

use std::{env, sync::Arc, time::Duration};

use anyhow::{Context, anyhow, ensure};
use hmac::{Hmac, KeyInit, Mac};
use reqwest::{Client, header::CONTENT_TYPE, redirect::Policy};
use sha2::Sha256;
use tokio::sync::OnceCell;

const SIGNATURE_HEADER: &str = "watchpot-signature";
const TIMEOUT: Duration = Duration::from_secs(10);

/// Reads the system's certificates on first use.
#[derive(Clone, Default)]
pub struct Webhooks(Arc<OnceCell<Client>>);

/// The secret that users call `name`.
pub fn named_secret(name: &str) -> anyhow::Result<String> {
    let value = env::var(format!("WATCHPOT_SECRET_{name}")).map(|value| value.trim().to_owned());
    value.map_err(|_| anyhow!("the server has no secret {name}: set WATCHPOT_SECRET_{name}"))
}

impl Webhooks {
    /// `url` and `key` name secrets, which no error repeats.
    pub async fn post(&self, url: &str, key: Option<&str>, body: String) -> anyhow::Result<()> {
        // A redirect would turn the post into a GET, and take the signature to another host.
        let client =
            self.0.get_or_try_init(async || Client::builder().timeout(TIMEOUT).redirect(Policy::none()).build());
        let target = reqwest::Url::parse(&named_secret(url)?).with_context(|| format!("the secret {url} is no URL"))?;
        let mut request = client.await?.post(target).header(CONTENT_TYPE, "application/json");
        if let Some(key) = key {
            let digest = Hmac::<Sha256>::new_from_slice(named_secret(key)?.as_bytes())?.chain_update(&body).finalize();
            request = request.header(SIGNATURE_HEADER, format!("sha256={}", hex::encode(digest.into_bytes())));
        }
        let status = request.body(body).send().await.map_err(reqwest::Error::without_url)?.status();
        ensure!(status.is_success(), "it answered {status}");
        Ok(())
    }
}
