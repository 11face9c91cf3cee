//! Campaigns for every namespace, as namespaces come and go.

use std::{
    collections::{BTreeSet, HashMap},
    sync::{Arc, RwLock},
    time::Duration,
};

use tokio::sync::{Mutex, watch};
use tonic::{Request, Status};
use watchpot_chassis::Shutdown;
use watchpot_proto::{DEFAULT_NAMESPACE, v1::ErrorReason};

use super::{
    Handle,
    campaign::{Candidate, campaign},
    not_leading,
};
use crate::store::Namespaces;

/// How soon a standby learns of a namespace that another scheduler has created or deleted.
const POLL: Duration = Duration::from_secs(1);

/// Which namespaces this process leads.
#[derive(Clone)]
pub struct Leadership(Arc<Shared>);

struct Shared {
    candidate: Candidate,
    campaigns: RwLock<HashMap<String, Campaign>>,
    /// The deleted namespaces whose data is known to be gone. Locked while campaigns start and stop.
    purged: Mutex<BTreeSet<String>>,
}

struct Campaign {
    handle: watch::Receiver<Option<Handle>>,
    stop: Shutdown,
}

impl Leadership {
    /// Returns once it leads each namespace, or has found that another does.
    pub async fn start(candidate: Candidate, shutdown: &Shutdown) -> anyhow::Result<Leadership> {
        let leadership =
            Leadership(Arc::new(Shared { candidate, campaigns: RwLock::default(), purged: Mutex::default() }));
        leadership.namespaces().create(DEFAULT_NAMESPACE).await?;
        leadership.catch_up().await?;
        let (own, stop) = (leadership.clone(), shutdown.clone());
        shutdown.spawn(async move {
            tokio::select! {
                () = own.keep_up() => {}
                () = stop.requested() => {}
            }
            let campaigns = std::mem::take(&mut *own.0.campaigns.write().unwrap());
            futures::future::join_all(campaigns.values().map(|campaign| campaign.stop.complete())).await;
        });
        Ok(leadership)
    }

    pub fn namespaces(&self) -> Namespaces<'_> {
        Namespaces(&self.0.candidate.db)
    }

    /// The leader of the namespace that a call is for, and the call's message.
    pub fn admit<T>(&self, request: Request<T>) -> Result<(Handle, T), Status> {
        let (namespace, campaigns) = (watchpot_proto::namespace(&request), self.0.campaigns.read().unwrap());
        let handle = match campaigns.get(namespace) {
            Some(campaign) => campaign.handle.borrow().clone(),
            // It has stopped, and so knows of none.
            None if campaigns.is_empty() => None,
            None => return Err(ErrorReason::NoSuchNamespace.status(format!("no namespace is named `{namespace}`"))),
        };
        Ok((handle.ok_or_else(not_leading)?, request.into_inner()))
    }

    /// Starts and stops campaigns to match the database.
    pub async fn catch_up(&self) -> anyhow::Result<()> {
        let mut purged = self.0.purged.lock().await;
        for namespace in self.namespaces().all().await? {
            let name = namespace.name;
            if !namespace.is_deleted && !self.0.campaigns.read().unwrap().contains_key(&name) {
                let stop = Shutdown::default();
                let handle = campaign(self.0.candidate.clone(), &name, &stop).await?;
                self.0.campaigns.write().unwrap().insert(name, Campaign { handle, stop });
            } else if namespace.is_deleted && !purged.contains(&name) {
                let ended = self.0.campaigns.write().unwrap().remove(&name);
                if let Some(campaign) = ended {
                    campaign.stop.complete().await;
                }
                self.namespaces().purge(&name).await?;
                purged.insert(name);
            }
        }
        Ok(())
    }

    async fn keep_up(&self) {
        loop {
            tokio::time::sleep(POLL).await;
            if let Err(error) = self.catch_up().await {
                tracing::debug!("can't look for new namespaces: {error:#}");
            }
        }
    }
}
