//! One group's loop. It owns the group's state; others reach it through a [`Handle`].

mod alarms;
mod books;
mod command;
mod round;
mod sight;

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    sync::{Arc, Mutex},
    time::Duration,
};

use anyhow::ensure;
pub use command::Command;
use tokio::sync::{Semaphore, mpsc, oneshot, watch};
use tokio_util::sync::CancellationToken;
use tonic::Status;
use watchpot_chassis::{Backoff, Http};
use watchpot_model::{Time, group::Group};
use watchpot_proto::v1::{self, ErrorReason};

use self::round::Control;
use crate::{
    Powers,
    actuators::Cluster,
    api::wire,
    samples::Inbox,
    scheduler::Scheduler,
    store::{Key, Store},
};

/// What all the loops of a term share.
pub struct Tools {
    pub store: Store,
    pub powers: Powers,
    pub http: Http,
    pub cluster: Cluster,
    /// A group's history takes megabytes to hold, and a core for a moment, so few are read at a time.
    pub readers: Semaphore,
}

pub struct Handle {
    pub key: Key,
    pub group: Group,
    pub inbox: Mutex<Inbox>,
    status: watch::Sender<v1::GroupStatus>,
    calls: mpsc::Sender<Call>,
    stop: CancellationToken,
}

type Call = (Command, oneshot::Sender<Result<(), Status>>);

impl Tools {
    pub fn new(store: Store, powers: Powers) -> Tools {
        Tools { store, powers, http: Http::default(), cluster: Cluster::default(), readers: Semaphore::new(2) }
    }

    pub fn check_trust(&self, Key { namespace, .. }: &Key) -> anyhow::Result<()> {
        ensure!(
            self.powers.trusted.contains(namespace),
            "the autoscaler needs `--trust {namespace}` to serve this namespace"
        );
        Ok(())
    }
}

impl Handle {
    pub fn start(group: Group, tools: Arc<Tools>, scheduler: Arc<Scheduler>, term: &CancellationToken) -> Arc<Handle> {
        let (calls, queue) = mpsc::channel(16);
        let handle = Arc::new(Handle {
            key: Key { namespace: scheduler.namespace.clone(), name: group.name.clone() },
            inbox: Mutex::new(Inbox::new(group.interval())),
            status: watch::Sender::new(wire::settings(&group)),
            stop: term.child_token(),
            group,
            calls,
        });
        // It can be dropped at any point, as it can be killed at any.
        tokio::spawn(handle.stop.clone().run_until_cancelled_owned(handle.clone().run(tools, scheduler, queue)));
        handle
    }

    pub async fn stop(&self) {
        self.stop.cancel();
        self.calls.closed().await;
    }

    pub fn is_stopped(&self) -> bool {
        self.stop.is_cancelled() || self.calls.is_closed()
    }

    pub fn status(&self) -> v1::GroupStatus {
        self.status.borrow().clone()
    }

    /// Returns once a round has committed it.
    pub async fn call(&self, command: Command) -> Result<v1::GroupStatus, Status> {
        let (answer, answered) = oneshot::channel();
        _ = self.calls.send((command, answer)).await;
        answered.await.map_err(|_| {
            ErrorReason::Unavailable.status("the group was reloaded, before or after this took effect")
        })??;
        Ok(self.status())
    }

    async fn run(self: Arc<Self>, tools: Arc<Tools>, scheduler: Arc<Scheduler>, mut queue: mpsc::Receiver<Call>) {
        let mut backoff = Backoff::default();
        let mut control = loop {
            match Control::load(self.clone(), tools.clone(), scheduler.clone()).await {
                Ok(control) => break control,
                Err(error) => self.status.send_modify(|status| status.problems = vec![error.message().to_owned()]),
            }
            backoff.pause().await;
        };
        let (mut due, mut wait) = (Time::now(), Duration::ZERO);
        loop {
            tokio::select! {
                biased;
                () = tokio::time::sleep(wait) => drop(control.round(due, None).await),
                Some((command, answer)) = queue.recv() => {
                    // A caller who has given up takes it as not done.
                    if !answer.is_closed() {
                        _ = answer.send(control.obey(command).await);
                    }
                }
            }
            let now = Time::now();
            due = self.tick_after(now) + self.group.interval() * control.rounds_to_skip();
            wait = due.since(now);
        }
    }

    /// Groups spread their calls over the interval. A namespace's runners go together, to share one survey.
    fn tick_after(&self, time: Time) -> Time {
        let (interval, mut hasher) = (self.group.interval(), DefaultHasher::new());
        (&self.key.namespace, self.group.runners.is_none().then_some(&self.key.name)).hash(&mut hasher);
        let offset = Duration::from_millis(hasher.finish() % interval.as_millis() as u64);
        (time - offset).floor(interval) + offset + interval
    }
}
