//! The history of the definitions.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use watchpot_model::{Time, limits};

use super::{Engine, Plan, Record};

/// What is remembered of a version, beside its definitions, which stay in the store.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Applied {
    pub time: Time,
    pub by: Arc<str>,
    /// The version that it was rolled back to.
    pub restores: Option<u64>,
    pub tasks: usize,
    pub added: usize,
    pub changed: usize,
    pub removed: usize,
}

impl Engine {
    /// Those that are kept, oldest first.
    pub fn versions(&self) -> impl DoubleEndedIterator<Item = (u64, &Applied)> {
        self.versions.iter().map(|(&number, applied)| (number, applied))
    }

    /// Call this before `plan` becomes the next version.
    pub(super) fn remember_version(&mut self, plan: &Plan) {
        let applied = Applied {
            time: self.clock.now,
            by: plan.by.clone(),
            restores: plan.restores,
            tasks: plan.graph.len(),
            added: plan.added.len(),
            changed: plan.changed.len(),
            removed: plan.removed.len(),
        };
        self.versions.insert(self.version() + 1, applied.clone());
        self.record(Record::Applied(self.version() + 1, Some(applied)));

        // There is always one to roll back to.
        while self.versions.len() > 2
            && (self.versions.len() > limits::VERSIONS
                || self.versions.values().map(|applied| applied.tasks).sum::<usize>() > limits::VERSIONED_TASKS)
            && let Some((oldest, _)) = self.versions.pop_first()
        {
            self.record(Record::Applied(oldest, None));
        }
    }
}
