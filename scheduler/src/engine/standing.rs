//! What is stored of a track beside its instances. Most tracks have none of it.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use watchpot_model::Time;

use super::{Engine, TaskId, TrackId, health::Health, retention::Expired};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Standing {
    /// These two in `base` alone.
    pub(super) pause: Option<Pause>,
    pub(super) health: Health,
    pub(super) expired: Option<Expired>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pause {
    pub since: Time,
    pub by: Arc<str>,
    pub reason: Arc<str>,
}

impl Engine {
    pub fn pause_of(&self, task: TaskId) -> Option<&Pause> {
        self.standing(task.base())?.pause.as_ref()
    }

    pub(super) fn standing(&self, track: TrackId) -> Option<&Standing> {
        self.tracks[track].standing.as_deref()
    }

    /// For a change that must be stored.
    pub(super) fn edit_standing(&mut self, track: TrackId) -> &mut Standing {
        self.pending.standings.insert(track);
        self.tracks[track].standing.get_or_insert_default()
    }
}
