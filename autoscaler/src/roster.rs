//! Keeps a control loop going for each group of each namespace, as their definitions change.

use std::{
    collections::BTreeMap,
    convert::Infallible,
    sync::{Arc, Mutex},
    time::Duration,
};

use futures::future::join_all;
use tokio_util::sync::CancellationToken;
use tonic::Status;
use watchpot_chassis::{Peer, list_namespaces};
use watchpot_model::group::{Actuator, Group};
use watchpot_proto::{reason, v1::ErrorReason};

use crate::{
    Powers,
    control::{Handle, Tools},
    scheduler::Scheduler,
    store::Store,
};

const POLL: Duration = Duration::from_secs(1);

pub type Handles = Arc<BTreeMap<String, Arc<Handle>>>;

pub struct Roster {
    pub tools: Arc<Tools>,
    scheduler: Peer,
    namespaces: Mutex<BTreeMap<String, Arc<Namespace>>>,
    /// Ends every loop.
    term: CancellationToken,
}

struct Namespace {
    scheduler: Arc<Scheduler>,
    /// That of the definitions which `handles` follows. Whoever holds it may replace them.
    version: tokio::sync::Mutex<Option<u64>>,
    handles: Mutex<Handles>,
}

impl Roster {
    pub async fn load(store: Store, scheduler: Peer, powers: Powers) -> sqlx::Result<Roster> {
        // One that has been deleted since is listed nowhere else.
        let stored = store.namespaces().await?;
        let tools = Arc::new(Tools::new(store, powers));
        let roster = Roster { tools, scheduler, namespaces: Mutex::default(), term: CancellationToken::new() };
        stored.iter().for_each(|name| drop(roster.namespace(name)));
        Ok(roster)
    }

    pub async fn follow(&self) -> Infallible {
        loop {
            if let Ok(Ok(listed)) = tokio::time::timeout(5 * POLL, list_namespaces(&self.scheduler)).await {
                let known: Vec<String> = self.namespaces.lock().unwrap().keys().cloned().collect();
                join_all(known.iter().filter(|name| !listed.contains(name)).map(|name| self.forget(name))).await;
                join_all(listed.iter().map(|name| self.current(name))).await;
            }
            tokio::time::sleep(POLL).await;
        }
    }

    pub fn dismiss(&self) {
        self.term.cancel();
    }

    /// The groups as last seen.
    pub fn known(&self, namespace: &str) -> Handles {
        self.namespace(namespace).handles.lock().unwrap().clone()
    }

    /// Those of the latest apply or, while the scheduler is away, as last seen.
    pub async fn current(&self, name: &str) -> Result<Handles, Status> {
        let namespace = self.namespace(name);
        let mut version = namespace.version.lock().await;
        // A loop that has panicked is started again, as after a change.
        let is_whole = !self.known(name).values().any(|handle| handle.is_stopped());
        match namespace.scheduler.groups(version.filter(|_| is_whole)).await {
            Ok(Some((latest, groups))) => {
                self.replace(&namespace, groups).await?;
                *version = Some(latest);
            }
            Err(error) if version.is_none() => return Err(error),
            Ok(None) | Err(_) => {}
        }
        Ok(namespace.handles.lock().unwrap().clone())
    }

    async fn forget(&self, name: &str) {
        let namespace = self.namespace(name);
        let mut version = namespace.version.lock().await;
        // It may have been created since the listing.
        let found = namespace.scheduler.groups(*version).await;
        if found.is_err_and(|error| reason(&error) == Some(ErrorReason::NoSuchNamespace)) {
            *version = None;
            if self.replace(&namespace, Vec::new()).await.is_ok() {
                self.namespaces.lock().unwrap().remove(name);
            }
        }
    }

    /// A changed group's loop is cut off as by a crash, and another takes over from the store.
    async fn replace(&self, namespace: &Namespace, groups: Vec<Group>) -> Result<(), Status> {
        let (name, before) = (&namespace.scheduler.namespace, namespace.handles.lock().unwrap().clone());
        let groups: BTreeMap<String, Group> = groups.into_iter().map(|group| (group.name.clone(), group)).collect();
        let outdated = before.values().filter(|handle| groups.get(&handle.group.name) != Some(&handle.group));
        join_all(outdated.map(|handle| handle.stop())).await;
        // This also waits for the last commits of those loops.
        self.tools.store.keep_only(name, |group| groups.contains_key(group)).await?;
        if let Some(host) = self.tools.powers.host.clone() {
            let local = groups.values().filter(|group| matches!(group.actuator, Some(Actuator::Processes(_))));
            let (name, local) = (name.clone(), local.map(|group| group.name.clone()).collect());
            _ = tokio::task::spawn_blocking(move || host.keep_only(&name, &local)).await;
        }

        let handles = groups.into_iter().map(|(name, group)| {
            let kept = before.get(&name).filter(|handle| !handle.is_stopped()).cloned();
            let start = || Handle::start(group, self.tools.clone(), namespace.scheduler.clone(), &self.term);
            (name, kept.unwrap_or_else(start))
        });
        *namespace.handles.lock().unwrap() = Arc::new(handles.collect());
        Ok(())
    }

    fn namespace(&self, name: &str) -> Arc<Namespace> {
        let new = || {
            let scheduler = Arc::new(Scheduler::new(self.scheduler.clone(), name.to_owned()));
            Arc::new(Namespace { scheduler, version: Default::default(), handles: Mutex::default() })
        };
        self.namespaces.lock().unwrap().entry(name.to_owned()).or_insert_with(new).clone()
    }
}
