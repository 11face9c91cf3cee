//! Deletes the logs of attempts that the scheduler has deleted. The registry asks about the logs that it has, so no
//! message can be lost, and an attempt that printed nothing costs nothing.

use std::{collections::HashMap, time::Duration};

use tokio::time::{Instant, sleep};
use watchpot_chassis::call_in;
use watchpot_proto::{
    duration,
    internal::{FindExpiredRequest, FindExpiredResponse, retention_service_client::RetentionServiceClient},
    reason,
    v1::{AttemptId, ErrorReason},
};

use super::{Registry, store::Log};

const POLL: Duration = Duration::from_secs(2);
/// After each step, this many times as long as it took.
const REST: u32 = 3;

impl Registry {
    pub(super) async fn keep_tidying(&self) {
        let mut passes = HashMap::new();
        loop {
            sleep(POLL).await;
            if let Err(error) = self.tidy_all(&mut passes).await {
                tracing::debug!("can't delete old logs: {error:#}");
            }
        }
    }

    /// `passes` has the time of the last pass through each namespace.
    async fn tidy_all(&self, passes: &mut HashMap<String, Instant>) -> anyhow::Result<()> {
        let mut namespace = String::new();
        while let Some(next) = self.store.namespace_after(&namespace).await? {
            namespace = next;
            // A namespace without a leader must not hold up the others.
            let Ok(FindExpiredResponse { interval, .. }) = self.find_expired(&namespace, Vec::new()).await else {
                continue;
            };
            if passes.get(&namespace).is_none_or(|last| last.elapsed() >= duration(interval.unwrap_or_default())) {
                self.tidy(&namespace).await?;
                passes.insert(namespace.clone(), Instant::now());
            }
        }
        Ok(())
    }

    async fn tidy(&self, namespace: &str) -> anyhow::Result<()> {
        let mut last =
            Log { namespace: namespace.to_owned(), attempt: AttemptId { period_id: i64::MIN, ..AttemptId::default() } };
        loop {
            let (began, attempts) = (Instant::now(), self.store.attempts_after(&last).await?);
            let Some(&attempt) = attempts.last() else { return Ok(()) };
            last.attempt = attempt;
            self.store.delete(namespace, &self.find_expired(namespace, attempts).await?.expired).await?;
            sleep(began.elapsed() * REST).await;
        }
    }

    async fn find_expired(
        &self,
        namespace: &str,
        attempts: Vec<AttemptId>,
    ) -> Result<FindExpiredResponse, tonic::Status> {
        let request = call_in(namespace, FindExpiredRequest { attempts: attempts.clone() });
        match RetentionServiceClient::new(self.scheduler.clone()).find_expired(request).await {
            Err(error) if reason(&error) == Some(ErrorReason::NoSuchNamespace) => {
                Ok(FindExpiredResponse { expired: attempts, interval: None })
            }
            found => Ok(found?.into_inner()),
        }
    }
}
