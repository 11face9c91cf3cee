//! The numbers by which the engine knows things. None is ever reused.

use serde::{Deserialize, Serialize};
use watchpot_model::{Period, Time};

/// Survives every apply, and a rename.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct TaskId(pub u32);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ScenarioId(pub u32);

/// One task in one scenario.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct TrackId {
    pub task: TaskId,
    pub scenario: ScenarioId,
}

/// Names an instance: a track, and the start of a period.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Key {
    pub track: TrackId,
    pub start: Time,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct AttemptId {
    pub key: Key,
    pub number: u32,
}

/// Numbers the changes of a namespace.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Revision(pub u64);

/// Numbers the requests of subscribers, oldest first. They are not stored.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RequestId(pub(super) u64);

/// Numbers the backfills and reruns of a namespace.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct RepairId(pub u32);

/// Numbers the alerts of a namespace.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct IncidentId(pub u64);

impl TaskId {
    pub fn base(self) -> TrackId {
        TrackId { task: self, scenario: ScenarioId::BASE }
    }
}

impl ScenarioId {
    pub const BASE: ScenarioId = ScenarioId(0);
}

impl TrackId {
    pub fn is_base(self) -> bool {
        self.scenario == ScenarioId::BASE
    }
}

impl Key {
    pub const FIRST: Key =
        Key { track: TrackId { task: TaskId(0), scenario: ScenarioId::BASE }, start: Time(i64::MIN) };

    pub fn new(track: TrackId, period: Period) -> Key {
        Key { track, start: period.start }
    }

    pub fn unscheduled(track: TrackId) -> Key {
        Key::new(track, Period::UNSCHEDULED)
    }

    /// The keys of a task, in every scenario.
    pub fn range_of(task: TaskId) -> std::ops::Range<Key> {
        Key::unscheduled(task.base())..Key::unscheduled(TaskId(task.0 + 1).base())
    }

    pub fn is_period(self) -> bool {
        self.start != Period::UNSCHEDULED.start
    }
}

impl Revision {
    /// Later than every revision. It is what a fresh result lacks.
    pub const NONE: Revision = Revision(u64::MAX);
}

impl RepairId {
    pub const NONE: RepairId = RepairId(0);
}

impl RequestId {
    /// Later than every request.
    pub(super) const NONE: RequestId = RequestId(u64::MAX);
}
