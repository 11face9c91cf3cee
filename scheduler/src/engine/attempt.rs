//! Attempts. These are stored as they are, by position: add fields and variants at the end.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use serde::{Deserialize, Serialize};
use serde_repr::{Deserialize_repr, Serialize_repr};
use watchpot_model::Time;

use super::Revision;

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
    /// The oldest change that its result does not include.
    pub lacks: Revision,
    /// A hash of all that it started with, if that can be compared.
    pub(super) basis: Option<u64>,
    /// Of the definitions that it started with.
    pub version: u64,
    /// Who made it count as a success, and why.
    pub note: Option<Arc<str>>,
    pub(super) is_on_canary: bool,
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

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize_repr, Deserialize_repr)]
#[repr(u8)]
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
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize_repr, Deserialize_repr)]
#[repr(u8)]
pub enum Stop {
    Cancelled,
    TimedOut,
    /// It is to count as a success.
    Forced,
}

/// What becomes of an instance when its running attempt ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize_repr, Deserialize_repr)]
#[repr(u8)]
pub enum Afterwards {
    TakeResult,
    /// The result is stale, and a new one is wanted.
    RunAgain,
    /// The result is stale, and nobody has asked for a new one.
    GoIdle,
}

impl Attempt {
    /// For a fresh success that is only in the store. It keeps count of changes until that has been recalled.
    pub(crate) fn stand_in() -> Attempt {
        Attempt {
            number: 0,
            runner: Identity { name: "".into(), session: 0 },
            started: Time::default(),
            ending: None,
            pool: None,
            timeout: None,
            stop: None,
            afterwards: Afterwards::TakeResult,
            lacks: Revision::NONE,
            basis: None,
            version: 0,
            note: None,
            is_on_canary: false,
        }
    }

    pub fn has_succeeded(&self) -> bool {
        self.ending.as_ref().is_some_and(|ending| ending.outcome == Outcome::Succeeded)
    }

    /// `None` while it runs.
    pub fn outputs(&self) -> Option<&Outputs> {
        self.ending.as_ref().map(|ending| &ending.outputs)
    }

    pub(super) fn deadline(&self) -> Option<Time> {
        self.timeout.map(|timeout| self.started + timeout)
    }
}
