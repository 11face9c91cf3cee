//! What a turn changed: records to store, and then orders to send.

use std::{collections::BTreeSet, mem, sync::Arc, time::Duration};

use serde::{Deserialize, Serialize};
use watchpot_model::{Graph, Period};

use super::{
    Alert, Applied, Attempt, AttemptId, Canary, Connection, Engine, Incident, IncidentId, Instance, Key, Ledger,
    Outcome, Overrides, Range, Repair, RepairId, Revision, ScenarioId, Standing, State, Target, TaskId, Timeline,
    TrackId, cordon::Cordons, instance::Saved,
};

#[derive(Default)]
pub struct Effects {
    pub orders: Vec<(Connection, Order)>,
    /// Periods that are back in memory, and whose past attempts must be passed to [`Engine::recall`].
    pub recalls: Vec<Key>,
    /// Instances that have subscribers, and may have changed.
    pub noticed: Vec<Key>,
    /// To be stored with the records, and then sent.
    pub alerts: Vec<Alert>,
    /// The attempts that have ended, and how long each took.
    pub ended: Vec<(AttemptId, Outcome, Duration)>,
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
    /// Without it, the version goes too.
    Applied(u64, Option<Applied>),
    Counters(Counters),
    Scenario(ScenarioId, Option<Arc<str>>),
    Overrides(TrackId, Option<Overrides>),
    Timeline(TaskId, Option<Timeline>),
    Range(Key, Option<Range>),
    /// With the revision at which it was written.
    Instance(Key, Option<(Revision, Instance)>),
    Ledger(Ledger),
    /// An attempt that has left memory: a later one replaced it, or its period succeeded.
    Attempt(Key, Box<Attempt>),
    /// Deletes such an attempt.
    Expiry(AttemptId),
    Cordons(Cordons),
    Canary(Box<Canary>),
    Incident(IncidentId, Option<Box<Incident>>),
    Standing(TrackId, Option<Box<Standing>>),
    Repair(RepairId, Option<Repair>),
    RepairTargets(RepairId, Option<Arc<[Target]>>),
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Counters {
    pub(super) revision: Revision,
    pub(super) last_scenario: ScenarioId,
    pub(super) last_repair: RepairId,
    pub(super) last_incident: IncidentId,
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
    records: Vec<Record>,
    pub instances: Vec<Key>,
    pub ranges: Vec<Key>,
    pub standings: BTreeSet<TrackId>,
    pub counters: bool,
    pub ledger: bool,
    pub canary: bool,
    /// Tasks that may have become zombies.
    pub suspects: BTreeSet<TaskId>,
    pub moved: Moved,
}

impl Engine {
    /// Call this before [`Engine::decide`], so that subscribers can follow in the same turn.
    pub fn take_moved(&mut self) -> Moved {
        mem::take(&mut self.pending.moved)
    }

    pub(super) fn record(&mut self, record: Record) {
        self.pending.records.push(record);
    }

    pub(super) fn order(&mut self, connection: Connection, order: Order) {
        self.pending.effects.orders.push((connection, order));
    }

    /// An instance, for a change that must be stored.
    pub(super) fn edit(&mut self, key: Key) -> &mut Instance {
        let instance = &mut self.tracks[key];
        if mem::replace(&mut instance.saved, Saved::No) != Saved::No {
            self.pending.instances.push(key);
        }
        instance
    }

    /// Records how the periods of `span` finished or, with `State::Idle`, that they no longer have.
    pub(super) fn set_finished(&mut self, track: TrackId, span: Period, state: State) {
        self.tracks[track].finished.set(span, state, |start| self.pending.ranges.push(Key { track, start }));
    }

    /// Hands over what has changed so far in this turn. After a large change, storing this early lets its caller be answered before
    /// the engine has worked out what can start.
    pub fn save(&mut self, records: &mut impl Extend<Record>) {
        records.extend(mem::take(&mut self.pending.records));
        records.extend(mem::take(&mut self.pending.counters).then_some(Record::Counters(self.counters)));
        records.extend(mem::take(&mut self.pending.ledger).then(|| self.ledger_record()));
        for key in mem::take(&mut self.pending.instances) {
            self.notice(key);
            let instance = self.tracks.instance_mut(key).map(|instance| {
                instance.saved = Saved::Yes;
                (self.counters.revision, instance.clone())
            });
            records.extend([Record::Instance(key, instance)]);
        }
        let mut ranges = mem::take(&mut self.pending.ranges);
        ranges.sort_unstable();
        ranges.dedup();
        for key in ranges {
            let range = self.tracks.get(key.track).and_then(|track| track.finished.at(key.start));
            records.extend([Record::Range(key, range.filter(|range| range.span.start == key.start))]);
        }
        for track in mem::take(&mut self.pending.standings) {
            records.extend([Record::Standing(track, self.tracks.get(track).and_then(|track| track.standing.clone()))]);
        }
        records.extend(self.repair_records());
        records.extend(
            mem::take(&mut self.pending.canary)
                .then(|| self.canary.clone())
                .flatten()
                .map(Box::new)
                .map(Record::Canary),
        );
    }

    /// Whether this turn has had a change so large that [`Engine::decide`] will take a while.
    pub fn has_large_change(&self) -> bool {
        self.pending.ledger
    }

    pub(super) fn take_effects(&mut self, records: &mut impl Extend<Record>) -> Effects {
        self.save(records);
        // These go with their alerts.
        records.extend(self.incidents.take_records());
        mem::take(&mut self.pending).effects
    }
}
