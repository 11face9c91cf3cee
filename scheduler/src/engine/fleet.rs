//! The runners, and the slots and pool places that their attempts hold.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    hash::{DefaultHasher, Hash, Hasher},
    iter,
    ops::{Bound, Index},
    sync::Arc,
    time::Duration,
};

use foldhash::{HashMap, HashSet};
use watchpot_model::{Graph, Labels, Task, Time};

use super::{AttemptId, Identity};

/// One stream from a runner. A later stream has a higher number. A runner is known by its latest, even once that broke.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Connection(u64);

/// What a runner can do.
#[derive(Clone, Debug, Default)]
pub struct Offer {
    pub slots: u32,
    pub labels: Labels,
    pub handlers: BTreeSet<String>,
    pub runs_commands: bool,
}

/// What a runner is given, as follows from the cordons and the canary.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Duty {
    Ordinary,
    Canary,
    Cordoned,
    /// Nothing, until the autoscaler removes it.
    Retired,
    /// Nothing, and it is told to exit once it holds nothing.
    Draining,
}

/// How busy a runner's machine was at some time.
#[derive(Clone, Copy, Debug)]
pub struct Load {
    pub time: Time,
    pub cpu: f64,
    pub load1: f64,
    pub run_queue: f64,
}

pub struct Runner {
    pub identity: Identity,
    /// `None` while it is not connected.
    pub offer: Option<Offer>,
    /// It has asked for that itself.
    pub draining: bool,
    pub duty: Duty,
    pub load: Option<Load>,
    /// The uptime at which its lease ends.
    pub expires: Duration,
    /// Each with the pool that it takes a place in.
    pub attempts: BTreeMap<AttemptId, Option<Arc<str>>>,
    /// A hash of all in its offer that any task cares about.
    pub(super) kind: u64,
}

/// Runners that can be given the same tasks: by their kind, and by whether they are canaries.
type Alike = (u64, bool);
/// A runner that has free slots, behind those that are alike and have more.
type Vacancy = (Alike, Reverse<usize>, Connection);

#[derive(Default)]
pub struct Fleet {
    runners: BTreeMap<Connection, Runner>,
    names: HashMap<Arc<str>, Connection>,
    free: BTreeSet<Vacancy>,
    /// The labels that tasks ask for.
    asked: HashSet<(String, String)>,
    pools: HashMap<Arc<str>, u32>,
    connections: u64,
    /// No lease ends before this, so the runners are looked through about once a lease.
    next_expiry: Option<Duration>,
}

impl Offer {
    pub fn suits(&self, task: &Task) -> bool {
        task.handler().map_or(self.runs_commands, |handler| self.handlers.contains(handler)) && self.has(&task.runner)
    }

    fn has(&self, labels: &Labels) -> bool {
        labels.iter().all(|(key, value)| self.labels.get(key) == Some(value))
    }
}

impl Runner {
    /// One that has yet to connect.
    pub fn new(identity: Identity, expires: Duration) -> Runner {
        let (duty, attempts) = (Duty::Ordinary, BTreeMap::new());
        Runner { identity, offer: None, draining: false, duty, load: None, expires, attempts, kind: 0 }
    }

    pub fn has(&self, labels: &Labels) -> bool {
        self.offer.as_ref().is_some_and(|offer| offer.has(labels))
    }

    pub fn is_draining(&self) -> bool {
        self.draining || self.duty == Duty::Draining
    }

    pub fn takes_work(&self) -> bool {
        !self.draining && matches!(self.duty, Duty::Ordinary | Duty::Canary)
    }

    fn takes(&self, task: &Task, duty: Duty) -> bool {
        self.duty == duty && !self.draining && self.offer.as_ref().is_some_and(|offer| offer.suits(task))
    }

    fn vacancy(&self, connection: Connection) -> Option<Vacancy> {
        let slots = self.offer.as_ref().filter(|_| self.takes_work())?.slots as usize;
        let free = slots.checked_sub(self.attempts.len()).filter(|&free| free > 0)?;
        Some(((self.kind, self.duty == Duty::Canary), Reverse(free), connection))
    }
}

impl Fleet {
    pub fn open(&mut self) -> Connection {
        self.connections += 1;
        Connection(self.connections)
    }

    pub fn get(&self, connection: Connection) -> Option<&Runner> {
        self.runners.get(&connection)
    }

    pub fn named(&self, name: &str) -> Option<Connection> {
        self.names.get(name).copied()
    }

    /// The runner that a stored attempt names, which has until `expires` to connect.
    pub fn expect(&mut self, identity: &Identity, expires: Duration) -> Connection {
        self.named(&identity.name).unwrap_or_else(|| {
            let connection = self.open();
            self.insert(connection, Runner::new(identity.clone(), expires));
            connection
        })
    }

    /// The pool places of the runner's attempts must have been counted already.
    pub fn insert(&mut self, connection: Connection, mut runner: Runner) {
        if let Some(Offer { labels, handlers, runs_commands, .. }) = &runner.offer {
            let asked = labels.clone().into_iter().filter(|label| self.asked.contains(label));
            let mut hasher = DefaultHasher::new();
            (handlers, runs_commands, Vec::from_iter(asked)).hash(&mut hasher);
            runner.kind = hasher.finish();
        }
        self.names.insert(runner.identity.name.clone(), connection);
        self.next_expiry = Some(self.next_expiry().min(runner.expires));
        self.free.extend(runner.vacancy(connection));
        self.runners.insert(connection, runner);
    }

    pub fn remove(&mut self, connection: Connection) -> Runner {
        let runner = self.runners.remove(&connection).expect("the runner is known");
        self.names.remove(&runner.identity.name);
        runner.vacancy(connection).inspect(|vacancy| _ = self.free.remove(vacancy));
        runner
    }

    /// Call this when the definitions have changed, as runners that were alike may be so no longer.
    pub fn sort_for(&mut self, graph: &Graph) {
        self.asked = graph.definitions().tasks.iter().flat_map(|task| task.runner.clone()).collect();
        for connection in Vec::from_iter(self.runners.keys().copied()) {
            let runner = self.remove(connection);
            self.insert(connection, runner);
        }
    }

    /// Changes a runner, if it is known, and keeps the index of free slots true.
    pub fn update<T>(&mut self, connection: Connection, change: impl FnOnce(&mut Runner) -> T) -> Option<T> {
        let runner = self.runners.get_mut(&connection)?;
        runner.vacancy(connection).inspect(|vacancy| _ = self.free.remove(vacancy));
        let result = change(runner);
        self.free.extend(runner.vacancy(connection));
        Some(result)
    }

    pub fn hold(&mut self, connection: Connection, attempt: AttemptId, pool: Option<Arc<str>>) {
        if let Some(pool) = &pool {
            *self.pools.entry(pool.clone()).or_default() += 1;
        }
        self.update(connection, |runner| runner.attempts.insert(attempt, pool));
    }

    pub fn release(&mut self, connection: Connection, attempt: AttemptId) {
        if let Some(Some(Some(pool))) = self.update(connection, |runner| runner.attempts.remove(&attempt)) {
            *self.pools.get_mut(&pool).expect("the place was counted") -= 1;
        }
    }

    pub fn in_pool(&self, pool: &str) -> u32 {
        self.pools.get(pool).copied().unwrap_or(0)
    }

    /// Each with the pool that it takes a place in.
    pub fn attempts(&self) -> impl Iterator<Item = (&AttemptId, &Option<Arc<str>>)> {
        self.runners.values().flat_map(|runner| &runner.attempts)
    }

    pub fn has_free_slot(&self) -> bool {
        !self.free.is_empty()
    }

    /// Of the runners that can run `task`, the one with the most free slots. It looks at one of those that are alike.
    pub fn choose(&self, task: &Task, duty: Duty) -> Option<Connection> {
        let next = |&&(alike, ..): &&Vacancy| {
            self.free.range((Bound::Excluded((alike, Reverse(0), Connection(0))), Bound::Unbounded)).next()
        };
        let firsts = iter::successors(self.free.first(), next).map(|&(_, free, connection)| (free, connection));
        Some(firsts.filter(|&(_, connection)| self[connection].takes(task, duty)).min()?.1)
    }

    pub fn anyone_suits(&self, task: &Task, duty: Duty) -> bool {
        self.runners.values().any(|runner| runner.takes(task, duty))
    }

    pub fn next_expiry(&self) -> Duration {
        self.next_expiry.unwrap_or(Duration::MAX)
    }

    pub fn expired(&mut self, uptime: Duration) -> Vec<Connection> {
        if uptime < self.next_expiry() {
            return Vec::new();
        }
        self.next_expiry = self.runners.values().map(|runner| runner.expires).filter(|&expires| expires > uptime).min();
        self.runners.iter().filter(|(_, runner)| runner.expires <= uptime).map(|(&connection, _)| connection).collect()
    }

    pub fn runners(&self) -> impl Iterator<Item = (Connection, &Runner)> {
        self.runners.iter().map(|(&connection, runner)| (connection, runner))
    }
}

impl Index<Connection> for Fleet {
    type Output = Runner;

    fn index(&self, connection: Connection) -> &Runner {
        &self.runners[&connection]
    }
}
