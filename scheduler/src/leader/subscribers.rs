//! Open waits and watches. After a turn, only those whose instances have changed are looked at.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::atomic::{AtomicU64, Ordering},
};

use prost::Message;
use tokio::sync::{oneshot, watch};
use tonic::Status;
use watchpot_model::limits;
use watchpot_proto::{take_batch_by, v1};

use super::{
    sightings::Sightings,
    subscription::{Kind, Served, Subscription},
};
use crate::{
    api::{
        selection::{self, Selection},
        setback, wire,
    },
    engine::{Engine, Key, Moved, Revision, TaskId, TrackId},
};

/// Chosen by the call, so that it can close what it has opened without having heard back.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct SubscriptionId(u64);

pub struct Unsent {
    pub revision: Revision,
    pub instances: Vec<(Key, v1::Instance)>,
    pub is_all: bool,
}

#[derive(Default)]
pub struct Subscribers {
    open: BTreeMap<SubscriptionId, Subscription>,
    by_key: BTreeSet<(Key, SubscriptionId)>,
    /// What has been added in this turn, and is to be looked at after it.
    added: Vec<(Key, SubscriptionId)>,
    pub sightings: Sightings,
}

impl SubscriptionId {
    const FIRST: SubscriptionId = SubscriptionId(0);

    pub fn new() -> SubscriptionId {
        static NEXT: AtomicU64 = AtomicU64::new(1);
        SubscriptionId(NEXT.fetch_add(1, Ordering::Relaxed))
    }
}

impl Subscribers {
    pub fn wait(
        &mut self,
        engine: &mut Engine,
        id: SubscriptionId,
        mut selection: Selection,
        revision: Option<u64>,
        reply: oneshot::Sender<Result<Served, Status>>,
    ) {
        selection.pin(engine.now());
        match selection::revision(engine, revision) {
            Ok(revision) => self.subscribe(engine, id, selection, |engine| Kind::Wait {
                request: engine.new_request(),
                revision,
                reply,
            }),
            Err(error) => _ = reply.send(Err(error)),
        }
    }

    pub fn watch(
        &mut self,
        engine: &mut Engine,
        id: SubscriptionId,
        selection: Selection,
        news: watch::Sender<Result<(), Status>>,
    ) {
        self.subscribe(engine, id, selection, |_| Kind::Watch(news));
    }

    pub fn close(&mut self, engine: &mut Engine, id: SubscriptionId) {
        self.remove(engine, id);
    }

    /// Says what is holding a wait up, unless it has been answered.
    pub fn time_out(&self, engine: &Engine, id: SubscriptionId) -> Result<(), Status> {
        let owed = self.open.get(&id).and_then(|subscription| subscription.owed.first());
        owed.map_or(Ok(()), |&key| Err(setback::timed_out(engine, key)))
    }

    /// `None` if the watch has ended.
    pub fn take_unsent(&mut self, engine: &Engine, id: SubscriptionId) -> Option<Unsent> {
        let Subscription { owed, kind: Kind::Watch(news), .. } = self.open.get_mut(&id)? else { return None };
        let mut instances = describe(engine, std::iter::from_fn(|| owed.pop_first()));
        for (key, instance) in &mut instances {
            instance.obstacle =
                setback::obstructed(engine, *key, None).map(|error| error.message().to_owned()).unwrap_or_default();
        }
        if !owed.is_empty() {
            _ = news.send_replace(Ok(()));
        }
        Some(Unsent { revision: engine.revision(), instances, is_all: owed.is_empty() })
    }

    /// Keeps what is subscribed to in the window.
    pub fn sight_all(&mut self) {
        for Subscription { keys, scenario, .. } in self.open.values() {
            keys.iter()
                .take(limits::WINDOW)
                .for_each(|key| self.sightings.add(TrackId { scenario: *scenario, ..key.track }, 1));
        }
    }

    /// Call this before each turn's decision: an apply, a slot or an override can make a name mean another instance.
    pub fn follow_moves(&mut self, engine: &mut Engine) {
        let Moved { tasks, scenarios, everything } = engine.take_moved();
        if everything || !scenarios.is_empty() {
            let moved = self.open.iter().filter(|(_, own)| everything || scenarios.contains(&own.scenario));
            moved.map(|(&id, _)| id).collect::<Vec<_>>().into_iter().for_each(|id| self.resolve(engine, id, None));
        }
        for task in tasks {
            let keys = Key::range_of(task);
            let subscribed = self.by_key.range((keys.start, SubscriptionId::FIRST)..(keys.end, SubscriptionId::FIRST));
            subscribed
                .map(|&(_, id)| id)
                .collect::<BTreeSet<_>>()
                .into_iter()
                .for_each(|id| self.resolve(engine, id, Some(task)));
        }
    }

    /// Call this when a turn has been committed, with the instances that it changed.
    pub fn report(&mut self, engine: &mut Engine, noticed: Vec<Key>) {
        let mut changed = std::mem::take(&mut self.added);
        for key in noticed {
            changed.extend(self.by_key.range((key, SubscriptionId::FIRST)..).take_while(|&&(other, _)| other == key));
        }
        for (key, id) in changed {
            let Some(Subscription { keys, owed, kind, .. }) = self.open.get_mut(&id) else { continue };
            match kind {
                Kind::Watch(news) => {
                    owed.extend(keys.get(&key));
                    _ = news.send_replace(Ok(()));
                }
                Kind::Wait { request, revision, .. } => {
                    if engine.includes(key, *revision) {
                        owed.remove(&key);
                    }
                    if owed.is_empty() {
                        self.serve(engine, id);
                    } else if let Some(error) =
                        owed.contains(&key).then(|| setback::obstructed(engine, key, Some(*request))).flatten()
                    {
                        self.fail(engine, id, error);
                    }
                }
            }
        }
    }

    fn subscribe(
        &mut self,
        engine: &mut Engine,
        id: SubscriptionId,
        selection: Selection,
        kind: impl FnOnce(&mut Engine) -> Kind,
    ) {
        let scenario = selection.scenario(engine).unwrap_or_default();
        self.open.insert(
            id,
            Subscription { selection, scenario, keys: BTreeSet::new(), owed: BTreeSet::new(), kind: kind(engine) },
        );
        self.resolve(engine, id, None);
        let mut tasks: Vec<TaskId> =
            self.open.get(&id).into_iter().flat_map(|own| &own.keys).map(|key| key.track.task).collect();
        tasks.dedup();
        tasks.into_iter().for_each(|task| self.sightings.add(TrackId { task, scenario }, 1));
    }

    /// Finds the instances that a subscription names: those of one task, or all.
    fn resolve(&mut self, engine: &mut Engine, id: SubscriptionId, only: Option<TaskId>) {
        let Some(subscription) = self.open.get_mut(&id) else { return };
        let old: BTreeSet<Key> = match only {
            Some(task) => subscription.keys.range(Key::range_of(task)).copied().collect(),
            None => subscription.keys.clone(),
        };
        // A slot gives a wait nothing more to wait for.
        let is_wait = matches!(subscription.kind, Kind::Wait { .. });
        let track = only.and_then(|task| subscription.selection.track(engine, task).ok());
        if is_wait && track.is_some_and(|track| old.iter().all(|key| key.track == track)) {
            return;
        }
        let new = match subscription.named(engine, only, limits::SUBSCRIBED + old.len() - self.by_key.len()) {
            Ok(new) => new,
            Err(error) => return self.fail(engine, id, error),
        };
        for &key in old.difference(&new) {
            // When a slot has moved a watch on, it still sees the period before to its end.
            let is_passed = key.is_period()
                && engine.state(key).is_due()
                && new.range(key..).next().is_some_and(|next| next.track == key.track);
            if !is_passed {
                self.by_key.remove(&(key, id));
                subscription.drop_key(engine, key);
            }
        }
        for &key in new.difference(&old) {
            self.by_key.insert((key, id));
            self.added.push((key, id));
            subscription.add_key(engine, key);
        }
        if only.is_none() {
            // An apply may have changed them without a word, as with a new `end`.
            self.added.extend(old.intersection(&new).map(|&key| (key, id)));
        }
        // It is answered even if it names nothing, or has just lost all that it was owed.
        self.added.extend((subscription.owed.is_empty() && (is_wait || only.is_none())).then_some((Key::FIRST, id)));
    }

    fn serve(&mut self, engine: &mut Engine, id: SubscriptionId) {
        if let Some(Subscription { keys, kind: Kind::Wait { revision, reply, .. }, .. }) = self.remove(engine, id) {
            let mut keys = Vec::from_iter(keys);
            keys.sort_by_key(|key| engine.position(key.track));
            _ = reply.send(Ok(Served { revision, count: keys.len(), instances: describe(engine, keys.into_iter()) }));
        }
    }

    fn fail(&mut self, engine: &mut Engine, id: SubscriptionId, error: Status) {
        match self.remove(engine, id).map(|subscription| subscription.kind) {
            Some(Kind::Wait { reply, .. }) => _ = reply.send(Err(error)),
            Some(Kind::Watch(news)) => _ = news.send_replace(Err(error)),
            None => {}
        }
    }

    fn remove(&mut self, engine: &mut Engine, id: SubscriptionId) -> Option<Subscription> {
        let subscription = self.open.remove(&id)?;
        for &key in &subscription.keys {
            self.by_key.remove(&(key, id));
            subscription.kind.leave(engine, key);
        }
        Some(subscription)
    }
}

/// Takes keys until their instances fill a message.
fn describe(engine: &Engine, keys: impl Iterator<Item = Key>) -> Vec<(Key, v1::Instance)> {
    take_batch_by(&mut keys.map(|key| (key, wire::instance(engine, key))), |(_, instance)| instance.encoded_len())
}
