//! What a turn changed: records to store, and then orders to send.

use std::{mem, sync::Arc};

use serde::{Deserialize, Serialize};
use watchpot_model::{Graph, Period};

use super::{
    Attempt, AttemptId, Connection, Engine, Instance, Key, Overrides, Range, Revision, ScenarioId, State, TaskId,
    Timeline, TrackId,
};

#[derive(Default)]
pub struct Effects {
    pub records: Vec<Record>,
    pub orders: Vec<(Connection, Order)>,
    /// Periods that are due again, and whose past attempts must be passed to [`Engine::recall`].
    pub recalls: Vec<Key>,
    /// Instances that have subscribers, and may have changed.
    pub noticed: Vec<Key>,
}

/// Where the same names may now mean other instances.
#[derive(Default)]
pub struct Moved {
    /// Each has a new latest period, or another role in a scenario.
    pub tasks: Vec<TaskId>,
    /// These are gone.
    pub scenarios: Vec<ScenarioId>,
    pub everything: bool,
}

/// A new value for one piece of durable state. `None` deletes it.
#[derive(Clone, Debug)]
pub enum Record {
    Version(Version),
    Counters(Counters),
    Scenario(ScenarioId, Option<Arc<str>>),
    Overrides(TrackId, Option<Overrides>),
    Timeline(TaskId, Option<Timeline>),
    Range(Key, Option<Range>),
    Instance(Key, Option<Instance>),
    /// An attempt that has left memory: a later one replaced it, or its period succeeded.
    Attempt(Key, Box<Attempt>),
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Counters {
    pub(super) revision: Revision,
    pub(super) last_scenario: ScenarioId,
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
    pub counters: bool,
    pub moved: Moved,
}

impl Engine {
    /// Call this before [`Engine::decide`], so that subscribers can follow in the same turn.
    pub fn take_moved(&mut self) -> Moved {
        mem::take(&mut self.pending.moved)
    }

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
    pub(super) fn set_finished(&mut self, track: TrackId, span: Period, state: State) {
        self.tracks[track].finished.set(span, state, |start| self.pending.ranges.push(Key { track, start }));
    }

    pub(super) fn take_effects(&mut self) -> Effects {
        let instances = mem::take(&mut self.pending.instances);
        instances.iter().for_each(|&key| self.notice(key));
        let Pending { mut effects, mut ranges, counters, .. } = mem::take(&mut self.pending);
        effects.records.extend(counters.then_some(Record::Counters(self.counters)));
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
            let range = self.tracks.get(key.track).and_then(|track| track.finished.at(key.start));
            effects.records.push(Record::Range(key, range.filter(|range| range.span.start == key.start)));
        }
        effects
    }
}
