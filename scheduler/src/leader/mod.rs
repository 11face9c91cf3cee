//! The one task that owns a namespace's engine: decide, commit, act.

pub mod answers;
mod campaign;
mod handle;
pub mod links;
mod namespaces;
mod progress;
mod sightings;
mod subscribers;
mod subscription;
mod telemetry;
mod tidy;

use std::{
    collections::VecDeque,
    mem,
    time::{Duration, Instant},
};

pub use answers::RequestId;
use anyhow::Context;
pub use campaign::Candidate;
pub use handle::{Handle, not_leading};
pub use namespaces::Leadership;
pub use progress::Subject;
pub use subscribers::{SubscriptionId, Unsent};
pub use subscription::Served;
use tokio::{sync::mpsc, task::JoinSet, time::timeout};
use watchpot_chassis::{Shutdown, lease::Lease};
use watchpot_model::Time;

use self::{
    answers::Answers, handle::Job, links::Links, progress::Followers, subscribers::Subscribers, telemetry::Telemetry,
};
use crate::{
    alerts::{Outbox, Post},
    api::insight::Overview,
    engine::{Clock, Engine, Key, Settings},
    store::{Entry, History, Journal, Recovered},
};

/// Calls that may wait for a turn. Beyond this, callers wait to be let in.
const JOBS: usize = 4096;
/// A connection can die without a word, as in a failover. Half a runner's default lease leaves time for a new one.
const COMMIT_TIMEOUT: Duration = Duration::from_secs(30);

/// Periods whose past is fetched at a time. The first can start meanwhile, and no turn takes long.
const RECALLED: usize = 2000;

/// What exists only while this process leads. Stepping down drops it, which ends every stream and pending call.
pub struct Leader {
    pub links: Links,
    pub followers: Followers,
    pub subscribers: Subscribers,
    pub outbox: Outbox,
    pub overview: Overview,
    answers: Answers,
    telemetry: Telemetry,
    /// What this turn will commit.
    entry: Entry,
    /// What waits for that commit.
    replies: Vec<Box<dyn FnOnce() + Send>>,
    /// What waits for the end of the turn.
    afterwards: Vec<Job>,
    began: Instant,
    /// Last, so that the streams end before this is freed.
    pub engine: Engine,
}

impl Leader {
    fn new(namespace: String, recovered: Recovered, settings: Settings, post: Post, epoch: i64) -> Leader {
        let began = Instant::now();
        Leader {
            engine: Engine::recover(settings, clock(began), recovered.records),
            links: Links::new(epoch as u64, settings.runner_lease),
            followers: Followers::default(),
            subscribers: Subscribers::default(),
            telemetry: Telemetry::new(namespace.clone()),
            outbox: Outbox::new(namespace, post, recovered.letters),
            overview: Overview::default(),
            answers: Answers::new(recovered.answers),
            entry: Entry::default(),
            replies: Vec::new(),
            afterwards: Vec::new(),
            began,
        }
    }

    /// Leads until shutdown, or until the store or the lease fails.
    async fn lead(
        &mut self,
        mut inbox: mpsc::Receiver<Job>,
        mut journal: Journal,
        lease: &mut Lease,
        shutdown: &Shutdown,
    ) -> anyhow::Result<()> {
        let (mut jobs, mut forgotten, mut recalls) = (Vec::<Job>::new(), VecDeque::new(), JoinSet::new());
        let mut stop = std::pin::pin!(shutdown.requested());
        loop {
            // Decide. Everything that arrived during the last commit shares the next, so batches grow with load.
            self.engine.advance(clock(self.began));
            for job in jobs.drain(..) {
                job(self);
            }
            if self.engine.has_large_change() {
                // Its caller need not wait until the engine has looked at all that it made stale.
                self.engine.save(&mut self.entry);
                self.commit(&mut journal, lease).await?;
                tokio::task::yield_now().await;
            }
            self.subscribers.follow_moves(&mut self.engine);
            let effects = self.engine.decide(&mut self.entry);

            // Commit.
            self.outbox.add(&self.engine, &effects.alerts, &mut self.entry);
            self.commit(&mut journal, lease).await?;

            // Act.
            self.links
                .send(&mut self.engine, effects.orders, |engine, attempt| self.telemetry.started(engine, attempt));
            self.telemetry.ended(&effects.ended);
            self.telemetry.sample(&self.engine, &self.outbox);
            self.outbox.send();
            self.subscribers.report(&mut self.engine, effects.noticed);
            forgotten.extend(effects.recalls);
            if recalls.is_empty() && !forgotten.is_empty() {
                recalls.spawn(recall(journal.history(), forgotten.drain(..forgotten.len().min(RECALLED)).collect()));
            }
            for job in mem::take(&mut self.afterwards) {
                job(self);
            }
            let next_report = self.followers.report(&self.engine);

            let next_timer = Instant::now().checked_add(self.engine.idle_for(clock(self.began)));
            let wake = [next_timer, next_report].into_iter().flatten().fold(lease.next_renewal(), Instant::min);
            tokio::select! {
                biased;
                () = &mut stop => return Ok(()),
                error = journal.broken() => return Err(error),
                Some(recalled) = recalls.join_next() => jobs.push(recalled??),
                Some(outcome) = self.outbox.tried() => self.outbox.settle(outcome, Time::now(), &mut self.entry),
                _ = inbox.recv_many(&mut jobs, JOBS) => {}
                () = tokio::time::sleep_until(wake.into()) => {}
            }
        }
    }

    /// Stores the entry, and answers the calls that brought it about.
    async fn commit(&mut self, journal: &mut Journal, lease: &mut Lease) -> anyhow::Result<()> {
        let commit = async {
            let (began, is_empty) = (Instant::now(), self.entry.is_empty());
            journal.commit(mem::take(&mut self.entry)).await?;
            if !is_empty {
                self.telemetry.committed(began.elapsed());
            }
            // Renewing here means that a stuck leader loses its lease, and a deposed one renews no runner's.
            anyhow::Ok(lease.keep().await?)
        };
        timeout(COMMIT_TIMEOUT, commit).await.context("the database does not answer")??;
        self.replies.drain(..).for_each(|reply| reply());
        Ok(())
    }
}

/// Reads past attempts while the leader goes on, and returns the job that hands them to the engine.
async fn recall(history: History, keys: Vec<Key>) -> anyhow::Result<Job> {
    let mut past = history.attempts(&keys).await?;
    Ok(Box::new(move |leader| {
        keys.into_iter().for_each(|key| leader.engine.recall(key, past.remove(&key).unwrap_or_default()))
    }))
}

fn clock(began: Instant) -> Clock {
    Clock { now: Time::now(), uptime: began.elapsed() }
}
