//! The engine decides what runs, when and where. It is a plain state machine, with no clock, socket or database.
//!
//! One turn is [`Engine::advance`], then any number of events, then [`Engine::decide`]. The caller must store the
//! records that this gives before it sends the orders or answers anyone.
//!
//! An instance moves through these files:
//!
//! | From, to | File |
//! |---|---|
//! | idle, waiting | `fire` (a slot has come), `need` (someone runs it), `backfill`, `pull` (a child needs it) |
//! | finished, waiting | `change` (an edit or a rerun), whose `wave` goes down the graph |
//! | waiting, ready | `wait`, with `reads` (its parents) and `clash` (no torn reads) |
//! | waiting, finished | `cutoff` (nothing that it reads has changed) |
//! | ready, running | `dispatch`, with `queue` and `fleet` |
//! | running, finished | `finish`, then `verdict` |
//!
//! The order of work comes from `tier`, and from the `claim` that an `audience` puts on what it needs,
//! which `labels` spreads.
//!
//! The person on call has `insight`, `explain`, `repair`, `intervene`, `cordon` and `canary`. The engine looks after itself with
//! `retention`, `alerting` (which opens an `incident`) and `zombie` (which goes by a task's `health`).
//!
//! The autoscaler is told of each group's `prospect`, which comes from a `rehearsal`, and acts through `groups`.

mod alerting;
mod apply;
mod attempt;
mod audience;
mod backfill;
mod canary;
mod change;
mod claim;
mod clash;
mod cordon;
mod cutoff;
mod descent;
mod dispatch;
mod effects;
mod explain;
mod finish;
mod fire;
mod fleet;
mod groups;
mod health;
mod ids;
mod incident;
mod inputs;
mod insight;
mod instance;
mod intervene;
mod labels;
mod ledger;
mod need;
mod obstacle;
mod overrides;
mod plan;
mod prospect;
mod provenance;
mod pull;
mod queue;
mod ranges;
mod reads;
mod recover;
mod rehearsal;
mod repair;
mod retention;
mod runners;
mod scenario;
mod select;
mod standing;
mod survey;
#[cfg(test)]
mod tests;
mod tier;
mod track;
mod variants;
mod verdict;
mod versions;
mod wait;
mod walk;
mod wave;
mod zombie;

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    sync::Arc,
    time::Duration,
};

pub use attempt::{Attempt, Ending, Identity, Outcome, Outputs};
pub use backfill::{CantBackfill, Outline};
pub use canary::{Canary, Phase, Sample};
pub use change::{Edit, TooLarge};
pub use cordon::Cordon;
pub use effects::{Counters, Effects, Moved, Order, Record, Version};
pub use explain::Reason;
pub use finish::Cancelled;
pub use fleet::{Connection, Duty, Load, Offer, Runner};
use foldhash::HashMap;
pub use ids::{AttemptId, IncidentId, Key, RepairId, RequestId, Revision, ScenarioId, TaskId, TrackId};
pub use incident::{Alert, Headline, Incident, News};
pub use inputs::Input;
pub use insight::Ancestry;
pub use instance::{Instance, State};
pub use intervene::Forced;
pub use ledger::Ledger;
pub use need::{Needed, TooMany};
pub use overrides::{Overrides, TOUCH};
pub use plan::Plan;
pub use prospect::Prospect;
pub use provenance::Call;
pub use ranges::Range;
pub use repair::{Repair, RepairKind, Terms};
pub use retention::Bookmark;
pub use runners::{NameTaken, Registration};
pub use scenario::CantCreate;
pub use select::{Target, View};
pub use standing::{Pause, Standing};
pub use survey::Survey;
pub use tier::Tier;
pub use track::Timeline;
pub use versions::Applied;
use watchpot_model::{Graph, Task, Time};
pub use wave::Changed;
pub use zombie::Zombie;

use self::{
    alerting::Review, audience::Audiences, cordon::Cordons, dispatch::Guard, effects::Pending, fleet::Fleet,
    incident::Incidents, labels::Labels, obstacle::Obstacles, provenance::Provenance, queue::Queue, repair::Repairs,
    scenario::Scenario, tier::Window, track::Tracks,
};

/// Room for the instances that a usual turn wakes. That for a million is given back.
const WOKEN_KEPT: usize = 4096;

#[derive(Clone, Copy, Debug, Default)]
pub struct Settings {
    /// How long a silent runner keeps its attempts.
    pub runner_lease: Duration,
    /// For throwaway state: no schedule fires, nothing waits for its slot, sources are present, and no rule acts.
    pub once: bool,
}

#[derive(Clone, Copy, Debug, Default)]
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
    Deadline(Key),
}

/// One namespace.
#[derive(Default)]
pub struct Engine {
    settings: Settings,
    clock: Clock,
    version: Version,
    versions: BTreeMap<u64, Applied>,
    counters: Counters,
    /// `base` is the first.
    scenarios: BTreeMap<ScenarioId, Scenario>,
    tracks: Tracks,
    ledger: Ledger,
    repairs: Repairs,
    fleet: Fleet,
    cordons: Cordons,
    canary: Option<Canary>,
    incidents: Incidents,
    pending: Pending,
    provenance: Provenance,

    // What people are looking at. They tell a new leader again.
    audiences: Audiences,
    window: Window,

    // Derived from the above by `reindex`, and kept up by each event.
    scenario_ids: HashMap<Arc<str>, ScenarioId>,
    /// How many tracks are outside `base`.
    scenario_tracks: usize,
    timers: BTreeSet<(Time, Timer)>,
    /// `(blocker, watcher)`: each blocked instance, under the one instance that it is watching.
    waiters: BTreeSet<(Key, Key)>,
    /// Waiting instances that have a reason to look again at what hinders them.
    woken: VecDeque<Key>,
    queue: Queue,
    guard: Guard,
    labels: Labels,
    obstacles: Obstacles,
    review: Review,
    /// Within one sweep a change stops at what is due, and was gone through by an earlier one. Never 0.
    sweep: u32,
}

impl Engine {
    /// Sets the time for the events that follow, and does what has come due.
    pub fn advance(&mut self, clock: Clock) {
        self.clock = clock;
        while let Some(&(at, timer)) = self.timers.first()
            && at <= clock.now
        {
            self.timers.pop_first();
            match timer {
                Timer::Slot(task) => self.fire(task),
                Timer::Retry(key) => self.woken.push_back(key),
                Timer::Timeout(key) => self.time_out(key),
                Timer::Deadline(key) => self.miss_deadline(key),
            }
        }
        self.fade_window();
        self.expire_runners();
    }

    /// Starts all that can start. What this turn changed goes to `records` one by one, as it may be millions.
    pub fn decide(&mut self, records: &mut impl Extend<Record>) -> Effects {
        self.labels.begin_turn();
        self.judge_canary(false);
        self.unfold_backfills();
        self.warm(labels::PER_TURN);
        self.drop_lapsed_claims();
        loop {
            while let Some(key) = self.woken.pop_front() {
                self.reconsider(key);
            }
            if !self.spread_claims() && !self.dispatch() && !self.apply_policies() && !self.review() {
                self.woken.shrink_to(WOKEN_KEPT);
                return self.take_effects(records);
            }
        }
    }

    /// How long the engine has nothing to do, unless an event comes.
    pub fn idle_for(&self, clock: Clock) -> Duration {
        if self.repairs.cursors.keys().any(|&id| self.has_room_to_unfold(id)) {
            return Duration::ZERO;
        }
        let times = [self.timers.first().map(|&(at, _)| at), self.window.next_time(), self.labels.next_time()];
        let next_timer = times.into_iter().flatten().min().map_or(Duration::MAX, |at| at.since(clock.now));
        let next_uptime = self.fleet.next_expiry().min(self.next_review().unwrap_or(Duration::MAX));
        next_timer.min(next_uptime.saturating_sub(clock.uptime))
    }

    pub fn now(&self) -> Time {
        self.clock.now
    }

    /// The tasks that have an instance which lacks only a slot or a place, once for each scenario.
    pub fn ready_count(&self) -> usize {
        self.queue.ready.each().map(|(_, line)| line.len()).sum()
    }

    pub fn version(&self) -> u64 {
        self.version.number
    }

    pub fn revision(&self) -> Revision {
        self.counters.revision
    }

    pub fn graph(&self) -> &Arc<Graph> {
        &self.version.graph
    }

    pub fn task(&self, track: TrackId) -> &Task {
        self.version.graph.task(self.position(track))
    }

    /// `None` if the task has been removed.
    pub fn task_name(&self, task: TaskId) -> Option<&Arc<str>> {
        self.tracks.get(task.base()).map(|track| &self.version.graph.task(track.position).name)
    }

    /// Where the task of a track is in the graph.
    pub fn position(&self, track: TrackId) -> usize {
        self.tracks[track].position
    }

    /// The id of the task at a position in the graph.
    pub fn id(&self, position: usize) -> TaskId {
        self.version.ids[position]
    }
}
