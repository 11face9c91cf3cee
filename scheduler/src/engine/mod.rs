//! The engine decides what runs, when and where. It is a plain state machine, with no clock, socket or database.
//!
//! One turn is [`Engine::advance`], then any number of events, then [`Engine::decide`]. The caller must store the
//! records that this returns before it sends the orders or answers anyone.
//!
//! An instance moves through these files:
//!
//! | From, to | File |
//! |---|---|
//! | idle, waiting | `fire` (a slot has come), `need` (someone runs it), `change` (a parent has a new period) |
//! | waiting, ready | `wait` |
//! | ready, running | `dispatch`, with `queue` and `fleet` |
//! | running, finished | `finish` |

mod apply;
mod change;
mod dispatch;
mod effects;
mod finish;
mod fire;
mod fleet;
mod inputs;
mod instance;
mod need;
mod plan;
mod queue;
mod ranges;
mod recover;
mod runners;
mod select;
mod survey;
#[cfg(test)]
mod tests;
mod track;
mod wait;
mod walk;

use std::{
    collections::{BTreeSet, VecDeque},
    sync::Arc,
    time::Duration,
};

pub use effects::{Effects, Order, Record, Version};
pub use finish::Cancelled;
pub use fleet::{Connection, Offer};
pub use inputs::Input;
pub use instance::{Attempt, AttemptId, Ending, Identity, Instance, Key, Outcome, Outputs, State, TaskId};
pub use need::{Needed, TooMany};
pub use plan::Plan;
pub use ranges::Range;
pub use runners::{NameTaken, Registration};
pub use select::{Target, View};
pub use survey::Survey;
pub use track::Timeline;
use watchpot_model::{Graph, Task, Time};

use self::{effects::Pending, fleet::Fleet, queue::Queue, track::Tracks};

#[derive(Clone, Copy, Debug)]
pub struct Settings {
    /// How long a silent runner keeps its attempts.
    pub runner_lease: Duration,
    /// For throwaway state: no schedule fires, nothing waits for its slot, and sources are present.
    pub once: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Clock {
    pub now: Time,
    /// Never jumps. Leases count in this, so that setting the clock can't start a task twice.
    pub uptime: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Timer {
    Slot(TaskId),
    Retry(Key),
    Timeout(Key),
}

/// One namespace.
pub struct Engine {
    settings: Settings,
    clock: Clock,
    version: Version,
    tracks: Tracks,
    fleet: Fleet,
    pending: Pending,

    // Derived from the above by `reindex`, and kept up by each event.
    timers: BTreeSet<(Time, Timer)>,
    /// `(parent, child)`: each blocked instance, under the one parent that it is watching.
    waiters: BTreeSet<(Key, Key)>,
    /// Waiting instances that have a reason to look at their parents.
    woken: VecDeque<Key>,
    queue: Queue,
}

impl Engine {
    /// Sets the time for the events that follow, and does what has come due.
    pub fn advance(&mut self, clock: Clock) {
        self.clock = clock;
        let mut fired = Vec::new();
        while let Some(&(at, timer)) = self.timers.first()
            && at <= clock.now
        {
            self.timers.pop_first();
            match timer {
                Timer::Slot(task) => fired.extend(self.fire(task).then_some(task)),
                Timer::Retry(key) => self.woken.push_back(key),
                Timer::Timeout(key) => self.time_out(key),
            }
        }
        self.invalidate_below(fired);
        self.expire_runners();
    }

    /// Starts all that can start, and returns what this turn changed.
    pub fn decide(&mut self) -> Effects {
        loop {
            while let Some(key) = self.woken.pop_front() {
                self.reconsider(key);
            }
            if !self.dispatch() {
                return self.take_effects();
            }
        }
    }

    /// How long the engine has nothing to do, unless an event comes.
    pub fn idle_for(&self, clock: Clock) -> Duration {
        let next_timer = self.timers.first().map_or(Duration::MAX, |&(at, _)| at.since(clock.now));
        next_timer.min(self.fleet.next_expiry().saturating_sub(clock.uptime))
    }

    pub fn now(&self) -> Time {
        self.clock.now
    }

    pub fn version(&self) -> u64 {
        self.version.number
    }

    pub fn graph(&self) -> &Arc<Graph> {
        &self.version.graph
    }

    pub fn task(&self, task: TaskId) -> &Task {
        self.version.graph.task(self.tracks[task].position)
    }

    /// The id of the task at a position in the graph.
    pub fn id(&self, position: usize) -> TaskId {
        self.version.ids[position]
    }
}
