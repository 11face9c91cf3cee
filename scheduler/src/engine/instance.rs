//! Instances and attempts. These are stored as they are, field by field in order: add fields at the end.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use serde::{Deserialize, Serialize};
use watchpot_model::{Period, Time};

/// Survives every apply, and a rename. Never reused.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct TaskId(pub u32);

/// Names an instance: a task, and the start of a period.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    pub task: TaskId,
    pub start: Time,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct AttemptId {
    pub key: Key,
    pub number: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum State {
    Idle,
    Waiting,
    Ready,
    Running,
    Succeeded,
    Skipped,
    Failed,
    Cancelled,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Instance {
    pub(super) period: Period,
    pub(super) state: State,
    /// Failed and lost attempts since it was made due.
    pub(super) failures: u32,
    pub(super) losses: u8,
    pub(super) retry_at: Time,
    /// The latest attempt. Earlier ones have gone to the store.
    pub(super) attempt: Option<Box<Attempt>>,
    #[serde(skip)]
    pub(super) blocker: Option<Blocker>,
    /// Its number in the line of ready instances; 0 until it has one.
    #[serde(skip)]
    pub(super) ticket: u64,
    /// Changed in this turn.
    #[serde(skip)]
    pub(super) dirty: bool,
}

const _: () = assert!(size_of::<Instance>() <= 96, "a million of these wait at once");

/// How far a waiting instance has got through its parents. All that comes before was found done.
#[derive(Clone, Copy, Debug)]
pub struct Blocker {
    pub edge: u32,
    pub parent: TaskId,
    /// The periods still to check on this edge. The first is the one that blocks.
    pub rest: Period,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Attempt {
    pub number: u32,
    pub runner: Identity,
    pub started: Time,
    pub ending: Option<Ending>,
    // As they were defined at the start: an apply doesn't change a running attempt.
    pub(super) pool: Option<Arc<str>>,
    pub(super) timeout: Option<Duration>,
    pub(super) stop: Option<Stop>,
    pub(super) afterwards: Afterwards,
}

/// One process of a runner.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Identity {
    pub name: Arc<str>,
    pub session: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ending {
    pub time: Time,
    pub outcome: Outcome,
    pub error: String,
    pub outputs: Outputs,
}

pub type Outputs = BTreeMap<String, String>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Outcome {
    Succeeded,
    Failed,
    Cancelled,
    /// The runner died or was cut off, perhaps because of this task.
    Lost,
    /// The runner was shut down, or never received the attempt.
    Interrupted,
}

/// Why a runner was told to stop an attempt.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stop {
    Cancelled,
    TimedOut,
}

/// What becomes of an instance when its running attempt ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Afterwards {
    TakeResult,
    /// The result is out of date, and a new one is wanted.
    RunAgain,
    /// The result is out of date, and nobody has asked for a new one.
    GoIdle,
}

impl Key {
    pub const FIRST: Key = Key { task: TaskId(0), start: Time(i64::MIN) };

    pub fn new(task: TaskId, period: Period) -> Key {
        Key { task, start: period.start }
    }

    pub fn unscheduled(task: TaskId) -> Key {
        Key::new(task, Period::UNSCHEDULED)
    }
}

impl State {
    pub fn is_due(self) -> bool {
        matches!(self, State::Waiting | State::Ready | State::Running)
    }

    /// Finished in a way that any child accepts.
    pub fn is_done(self) -> bool {
        matches!(self, State::Succeeded | State::Skipped)
    }

    pub fn is_failure(self) -> bool {
        matches!(self, State::Failed | State::Cancelled)
    }
}

impl Instance {
    pub(super) fn idle(period: Period) -> Instance {
        Instance {
            period,
            state: State::Idle,
            failures: 0,
            losses: 0,
            retry_at: Time::default(),
            attempt: None,
            blocker: None,
            ticket: 0,
            dirty: false,
        }
    }

    pub(super) fn will_keep_its_result(&self) -> bool {
        let counts =
            |attempt: &Attempt| attempt.stop != Some(Stop::Cancelled) && attempt.afterwards == Afterwards::TakeResult;
        self.running_attempt().is_some_and(counts)
    }

    pub(super) fn is_to_run_again(&self) -> bool {
        self.running_attempt().is_some_and(|attempt| attempt.afterwards == Afterwards::RunAgain)
    }

    pub(super) fn running_attempt(&self) -> Option<&Attempt> {
        self.attempt.as_deref().filter(|_| self.state == State::Running)
    }
}

impl Blocker {
    pub fn key(self) -> Key {
        Key::new(self.parent, self.rest)
    }
}

impl Attempt {
    pub(super) fn deadline(&self) -> Option<Time> {
        self.timeout.map(|timeout| self.started + timeout)
    }
}
