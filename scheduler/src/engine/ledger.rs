//! A large change is stored as one list of what it made stale, and not as a row for each instance.
//!
//! Each row has the revision at which it was written. At recovery, an entry of the list counts if its row is older.

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use watchpot_model::Period;

use super::{
    Engine, Key, Record, RepairId, Revision, ScenarioId, State, TaskId, TrackId,
    instance::{Marks, Saved},
};

/// Fewer rows than this are not felt. Tests have small graphs, and must go both ways.
const FEWEST: usize = if cfg!(test) { 3 } else { 1000 };
/// The whole list is written each time, which must not cost more than the rows that it saves.
const ENTRIES_PER_ROW: usize = 8;

/// Instances with no schedule that went stale, each with the revision of that change and the marks that it left.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Ledger(Vec<(TaskId, ScenarioId, Revision, Marks)>);

/// The entries of a stored ledger that no row has outdated so far.
pub type Entries = HashMap<TrackId, (Revision, Marks)>;

impl Ledger {
    pub(super) fn entries(self) -> Entries {
        self.0.into_iter().map(|(task, scenario, lacks, marks)| (TrackId { task, scenario }, (lacks, marks))).collect()
    }
}

impl Engine {
    /// Whether a change that reaches `count` instances should list them.
    pub(super) fn should_list(&mut self, count: usize) -> bool {
        if count >= FEWEST {
            self.ledger.0.retain(|&(task, scenario, lacks, _)| {
                let instance = self.tracks.instance(Key::unscheduled(TrackId { task, scenario }));
                instance.is_some_and(|instance| instance.saved == Saved::InLedger && instance.lacks == lacks)
            });
        }
        count >= FEWEST.max(self.ledger.0.len() / ENTRIES_PER_ROW)
    }

    /// Lists an instance instead of writing it. It must be the last that was edited, and only to make it stale.
    pub(super) fn list(&mut self, key: Key) {
        debug_assert_eq!(self.pending.instances.last(), Some(&key));
        self.pending.instances.pop();
        self.pending.ledger = true;
        let instance = &mut self.tracks[key];
        instance.saved = Saved::InLedger;
        self.ledger.0.push((key.track.task, key.track.scenario, instance.lacks, instance.marks));
        self.notice(key);
    }

    pub(super) fn ledger_record(&self) -> Record {
        Record::Ledger(self.ledger.clone())
    }

    pub(super) fn restore_staleness(&mut self, entries: Entries) {
        for (id, (lacks, marks)) in entries {
            // The task or the scenario may be gone.
            let Some(track) = self.tracks.get_mut(id) else { continue };
            let instance = track.instances.get_or_idle(Period::UNSCHEDULED);
            instance.date_results(lacks);
            instance.refill_retries();
            instance.go_stale(lacks);
            instance.repair = RepairId::NONE;
            (instance.state, instance.marks, instance.saved) = (State::Waiting, marks, Saved::InLedger);
            self.ledger.0.push((id.task, id.scenario, lacks, marks));
        }
    }
}
