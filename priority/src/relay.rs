//! Between the window and the leading scheduler: subscriptions come in, and targets go out.

use std::{collections::HashMap, convert::Infallible, sync::Arc, time::Duration};

use tokio_util::task::AbortOnDropHandle;
use tonic::Status;
use watchpot_chassis::{Backoff, Peer, call_in, list_namespaces};
use watchpot_proto::{
    DEFAULT_NAMESPACE,
    internal::{FollowRequest, NoticeRequest, RankRequest, Sighting, ranking_service_client::RankingServiceClient},
    is_transient, wire_duration,
};

use crate::Priority;

/// Until a new namespace is seen, its leader keeps the subscriptions that it has to report.
const NAMESPACE_POLL: Duration = Duration::from_secs(1);

impl Priority {
    /// Puts targets in the window, and tells the scheduler of those that were not there. Returns their number.
    pub(crate) async fn record(&self, namespace: &str, sightings: &[Sighting]) -> Result<usize, Status> {
        let entered = self.window.record(namespace, sightings).await;
        if entered.is_empty() {
            return Ok(0);
        }
        let notice = NoticeRequest { targets: entered.clone(), lifetime: Some(wire_duration(self.window.length())) };
        match self.scheduler().notice(call_in(namespace, notice)).await {
            // Left in the window, a misspelt name would be refused only once.
            Err(refusal) if !is_transient(&refusal) => {
                self.window.forget(namespace, &entered).await;
                Err(refusal)
            }
            // A scheduler that was away gets a full pass when it is back.
            _ => Ok(entered.len()),
        }
    }

    /// Keeps a relay going for each namespace that there is.
    pub(crate) async fn relay_everywhere(self: Arc<Self>) {
        let mut relays: HashMap<String, AbortOnDropHandle<()>> = HashMap::new();
        let mut names = vec![DEFAULT_NAMESPACE.to_owned()];
        loop {
            relays.retain(|name, _| names.contains(name));
            for name in &names {
                let start = || AbortOnDropHandle::new(tokio::spawn(self.clone().keep_relaying(name.clone())));
                relays.entry(name.clone()).or_insert_with(start);
            }
            tokio::time::sleep(NAMESPACE_POLL).await;
            names = list_namespaces(&self.scheduler).await.unwrap_or(names);
        }
    }

    async fn keep_relaying(self: Arc<Self>, namespace: String) {
        let mut backoff = Backoff::default();
        loop {
            let Err(error) = self.relay(&namespace, &mut backoff).await;
            if backoff.is_fresh() {
                tracing::info!(namespace, "waiting for a scheduler: {}", error.message());
            }
            backoff.pause().await;
        }
    }

    /// For one leader's term. That begins with a full pass, because a new leader has no ranking.
    async fn relay(&self, namespace: &str, backoff: &mut Backoff) -> Result<Infallible, Status> {
        let mut reports = self.scheduler().follow(call_in(namespace, FollowRequest {})).await?.into_inner();
        let mut passes = tokio::time::interval(self.full_pass);
        passes.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        *backoff = Backoff::default();
        loop {
            tokio::select! {
                _ = passes.tick() => self.send_ranking(namespace).await?,
                report = reports.message() => {
                    let report = report?.ok_or_else(|| Status::unavailable("the scheduler ended the stream"))?;
                    // A target may have been removed since it was subscribed to.
                    _ = self.record(namespace, &report.sightings).await;
                }
            }
        }
    }

    /// Without Redis it sends nothing, and the scheduler's last ranking fades.
    async fn send_ranking(&self, namespace: &str) -> Result<(), Status> {
        let Some(targets) = self.window.ranking(namespace).await else { return Ok(()) };
        let ranking = RankRequest { targets, lifetime: Some(wire_duration(self.window.length())) };
        self.scheduler().rank(call_in(namespace, ranking)).await.map(drop)
    }

    fn scheduler(&self) -> RankingServiceClient<Peer> {
        RankingServiceClient::new(self.scheduler.clone())
    }
}
