//! One try at delivering a letter.

use std::time::Duration;

use anyhow::{Context, anyhow};
use lettre::{
    AsyncSmtpTransport, AsyncTransport, Message, Tokio1Executor,
    message::{Mailbox, header::ContentType},
};
use serde_json::json;
use watchpot_chassis::{Http, named_secret};
use watchpot_model::{Destination, Time};

use super::Letter;

const SMTP_URL: &str = "SMTP_URL";
const MAIL_TIMEOUT: Duration = Duration::from_secs(30);

/// How this installation sends alerts.
#[derive(Clone)]
pub struct Post {
    /// Where people reach Watchpot.
    pub public_url: String,
    sender: Mailbox,
    http: Http,
}

impl Post {
    pub fn new(public_url: String, sender: &str) -> anyhow::Result<Post> {
        let sender = sender.parse().with_context(|| format!("`{sender}` is not an e-mail address"))?;
        Ok(Post { public_url, sender, http: Http::default() })
    }

    /// `key` names the secret to sign a post with. No error holds a secret.
    pub async fn deliver(&self, Letter { to, notice, .. }: &Letter, key: Option<&str>) -> anyhow::Result<()> {
        match to {
            Destination::Webhook(url) => {
                let mut body = json!(notice);
                // Slack reads `text` and ignores the rest. These three would start a link or a mention there.
                let text = format!("{}\n{}", notice.subject(), notice.body());
                body["text"] = json!(text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;"));
                body["sent"] = json!(Time::now().to_string());
                self.http.webhook(url, key, body.to_string()).await.map(drop)
            }
            Destination::Email(address) => {
                let message =
                    Message::builder().from(self.sender.clone()).to(address.parse()?).subject(notice.subject());
                let message = message.message_id(None).header(ContentType::TEXT_PLAIN).body(notice.body() + "\n")?;
                let server = AsyncSmtpTransport::<Tokio1Executor>::from_url(&named_secret(SMTP_URL)?);
                let server = server
                    .map_err(|_| anyhow!("the secret {SMTP_URL} is no smtp:// or smtps:// URL"))?
                    .build::<Tokio1Executor>();
                let sent = tokio::time::timeout(MAIL_TIMEOUT, server.send(message)).await;
                // Its text has its cause in it already.
                sent.context("the mail server does not answer")?.map(drop).map_err(|error| anyhow!("{error}"))
            }
        }
    }
}
