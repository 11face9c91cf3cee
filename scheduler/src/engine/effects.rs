//! What a turn changed: records to store, and then orders to send.

use std::{mem, sync::Arc};

use watchpot_model::{Graph, Period};

use super::{Attempt, AttemptId, Connection, Engine, Instance, Key, Range, State, TaskId, Timeline};

#[derive(Default)]
pub struct Effects {
    pub records: Vec<Record>,
    pub orders: Vec<(Connection, Order)>,
}

/// A new value for one piece of durable state. `None` deletes it.
#[derive(Clone, Debug)]
pub enum Record {
    Version(Version),
    Timeline(TaskId, Option<Timeline>),
    Range(Key, Option<Range>),
    Instance(Key, Option<Instance>),
    /// An attempt that has left memory: a later one replaced it, or its period succeeded.
    Attempt(Key, Box<Attempt>),
}

/// One numbered version of the definitions.
#[derive(Clone, Debug, Default)]
pub struct Version {
    pub number: u64,
    pub graph: Arc<Graph>,
    /// The id of the task at each position of the graph.
    pub ids: Arc<[TaskId]>,
    pub next_id: TaskId,
}

/// A message for a runner.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    Start(AttemptId),
    Stop(AttemptId),
    Acknowledge(AttemptId),
    /// Echoes a heartbeat.
    Renew(u64),
    Drained,
    /// The connection counts no longer.
    Close,
}

/// The effects of the turn so far. What changes several times is recorded once, at the end.
#[derive(Default)]
pub struct Pending {
    pub effects: Effects,
    pub instances: Vec<Key>,
    pub ranges: Vec<Key>,
}

impl Engine {
    pub(super) fn record(&mut self, record: Record) {
        self.pending.effects.records.push(record);
    }

    pub(super) fn order(&mut self, connection: Connection, order: Order) {
        self.pending.effects.orders.push((connection, order));
    }

    /// An instance, for a change that must be stored.
    pub(super) fn edit(&mut self, key: Key) -> &mut Instance {
        let instance = &mut self.tracks[key];
        if !mem::replace(&mut instance.dirty, true) {
            self.pending.instances.push(key);
        }
        instance
    }

    /// Records how the periods of `span` finished or, with `State::Idle`, that they no longer have.
    pub(super) fn set_finished(&mut self, task: TaskId, span: Period, state: State) {
        self.tracks[task].finished.set(span, state, |start| self.pending.ranges.push(Key { task, start }));
    }

    pub(super) fn take_effects(&mut self) -> Effects {
        let Pending { mut effects, instances, mut ranges } = mem::take(&mut self.pending);
        for key in instances {
            let instance = self.tracks.instance_mut(key).map(|instance| {
                instance.dirty = false;
                instance.clone()
            });
            effects.records.push(Record::Instance(key, instance));
        }
        ranges.sort_unstable();
        ranges.dedup();
        for key in ranges {
            let range = self.tracks.get(key.task).and_then(|track| track.finished.at(key.start));
            effects.records.push(Record::Range(key, range.filter(|range| range.span.start == key.start)));
        }
        effects
    }
}
