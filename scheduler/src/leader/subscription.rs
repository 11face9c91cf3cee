//! One open wait or watch, and what it asks of the engine.

use std::collections::BTreeSet;

use tokio::sync::{oneshot, watch};
use tonic::Status;
use watchpot_model::limits;
use watchpot_proto::v1::{self, ErrorReason};

use crate::{
    api::selection::Selection,
    engine::{Engine, Key, RequestId, Revision, ScenarioId, TaskId},
};

pub struct Subscription {
    pub selection: Selection,
    pub scenario: ScenarioId,
    pub keys: BTreeSet<Key>,
    /// Of a wait, the keys that lack its revision. Of a watch, those whose latest state it has not been sent.
    pub owed: BTreeSet<Key>,
    pub kind: Kind,
}

pub enum Kind {
    Wait {
        request: RequestId,
        revision: Revision,
        reply: oneshot::Sender<Result<Served, Status>>,
    },
    /// Changes when something is owed, or holds the error that has ended the watch.
    Watch(watch::Sender<Result<(), Status>>),
}

pub struct Served {
    pub revision: Revision,
    /// The first of `count`.
    pub instances: Vec<(Key, v1::Instance)>,
    pub count: usize,
}

impl Subscription {
    /// Refuses more than `room` instances.
    pub fn named(&self, engine: &Engine, only: Option<TaskId>, room: usize) -> Result<BTreeSet<Key>, Status> {
        let tracks = match only {
            Some(task) => vec![self.selection.track(engine, task)?],
            None => self.selection.tracks(engine)?,
        };
        let keys: BTreeSet<Key> =
            self.selection.instances_of(engine, tracks, (0, Key::FIRST.start)).take(room + 1).collect();
        let too_many = || {
            format!("subscriptions may name up to {} instances in all; name fewer tasks or periods", limits::SUBSCRIBED)
        };
        if keys.len() > room { Err(ErrorReason::TooLarge.status(too_many())) } else { Ok(keys) }
    }

    pub fn add_key(&mut self, engine: &mut Engine, key: Key) {
        self.keys.insert(key);
        self.owed.insert(key);
        match self.kind {
            Kind::Wait { request, revision, .. } => engine.wait_for(key, request, revision),
            Kind::Watch(_) => engine.keep_watching(key),
        }
    }

    pub fn drop_key(&mut self, engine: &mut Engine, key: Key) {
        self.keys.remove(&key);
        self.owed.remove(&key);
        self.kind.leave(engine, key);
    }
}

impl Kind {
    pub fn leave(&self, engine: &mut Engine, key: Key) {
        match *self {
            Kind::Wait { request, .. } => engine.stop_waiting(key, request),
            Kind::Watch(_) => engine.stop_watching(key),
        }
    }
}
