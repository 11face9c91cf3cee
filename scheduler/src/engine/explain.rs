//! Why an instance stands where it does. That is derived when someone asks, and never stored.

use foldhash::HashMap;
use watchpot_model::Time;

use super::{
    Engine, Key, RepairId, State, Target,
    instance::{Marks, Stage},
    walk::Walk,
};

/// How many edges the search for a worse cause follows, which takes a few milliseconds.
pub const SEARCHED_EDGES: usize = 10_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    Done,
    Running,
    Failed,
    Cancelled,
    /// It has no current result, and nothing will make it due.
    Idle,
    AwaitsSlot(Time),
    AwaitsBackfill(RepairId),
    Paused,
    AwaitsTouch,
    AwaitsRetry(Time),
    AwaitsRecall,
    /// A parent, or a child that is reading it.
    AwaitsInstance,
    MaxParallel,
    RepairFull(RepairId),
    PoolFull,
    NoRunner,
    InLine,
}

/// For asking about many instances at one moment: it follows each chain once.
#[derive(Default)]
pub struct Holdups(HashMap<Key, Key>);

impl Holdups {
    pub fn of(&mut self, engine: &Engine, key: Key) -> Key {
        let mut known = None;
        let is_new = |step: &Key| {
            known = self.0.get(step).copied();
            known.is_none()
        };
        let path: Vec<Key> = engine.hindrances(key).take_while(is_new).collect();
        let holdup = known.or(path.last().copied()).unwrap_or(key);
        self.0.extend(path.into_iter().map(|step| (step, holdup)));
        holdup
    }
}

impl Reason {
    /// Whether it lasts until someone acts.
    pub fn is_lasting(self) -> bool {
        use Reason::*;
        matches!(self, Failed | Cancelled | Idle | Paused | AwaitsTouch | NoRunner)
    }
}

impl Engine {
    /// `orders.daily 2026-03-01`, and the scenario unless that is `base`.
    pub fn describe(&self, key: Key) -> String {
        let period = self.period_name(key).map(|period| format!(" {period}")).unwrap_or_default();
        let scenario = self.scenario_name(key.track.scenario).filter(|_| !key.track.is_base());
        let scenario = scenario.map(|name| format!(" in {name}")).unwrap_or_default();
        format!("{}{period}{scenario}", self.task(key.track).name)
    }

    /// Looks no further than the instance itself. Call this between turns.
    pub fn reason(&self, key: Key) -> Reason {
        match self.state(key) {
            State::Succeeded => Reason::Done,
            State::Skipped => self.coming_backfill(key).map_or(Reason::Done, Reason::AwaitsBackfill),
            State::Running => Reason::Running,
            State::Failed => Reason::Failed,
            State::Cancelled => Reason::Cancelled,
            State::Idle => match self.slot(key).filter(|_| self.awaits_slot(key)) {
                Some(slot) => Reason::AwaitsSlot(slot),
                None if self.is_source(key.track) => Reason::AwaitsTouch,
                None => self.coming_backfill(key).map_or(Reason::Idle, Reason::AwaitsBackfill),
            },
            State::Waiting => match &self.tracks[key] {
                _ if self.is_source(key.track) => Reason::AwaitsTouch,
                _ if self.tracks[key.track].nature.is_paused => Reason::Paused,
                instance if instance.blocker.is_some() => Reason::AwaitsInstance,
                instance if instance.time > self.clock.now => Reason::AwaitsRetry(instance.time),
                _ => Reason::AwaitsRecall,
            },
            State::Ready if !self.may_start_another(key.track) => Reason::MaxParallel,
            State::Ready if !self.has_a_runner(key.track) => Reason::NoRunner,
            State::Ready if !self.gate_has_room(self.gate(key)) => Reason::RepairFull(self.gate(key)),
            State::Ready if !self.pool_has_room(self.task(key.track)) => Reason::PoolFull,
            State::Ready => Reason::InLine,
        }
    }

    /// The next thing that a waiting or ready instance needs.
    pub fn waiting_for(&self, key: Key) -> Option<String> {
        let instance = self.tracks.instance(key).filter(|instance| instance.is_parked_or_ready())?;
        Some(match self.reason(key) {
            Reason::AwaitsInstance => match self.hindrance(key)? {
                child if instance.stage == Stage::Held => format!("{} to finish reading it", self.describe(child)),
                parent => format!("{}{}", self.describe(parent), self.remark(parent)),
            },
            Reason::Paused => "its task to be resumed".to_owned(),
            Reason::AwaitsTouch => "its data to arrive".to_owned(),
            Reason::AwaitsRetry(time) => format!("a retry at {time}"),
            Reason::MaxParallel => "another of its periods".to_owned(),
            Reason::RepairFull(id) => format!("a place in {}", self.repair_name(id)),
            Reason::PoolFull => format!("a place in the pool {}", self.task(key.track).pool.as_deref()?),
            Reason::NoRunner => "a runner that can run it".to_owned(),
            Reason::InLine => "a free slot".to_owned(),
            _ => "its earlier attempts to be read from the database".to_owned(),
        })
    }

    /// The instance at the far end of what `key` is waiting for: one that runs, is ready, or waits for no other.
    pub fn holdup(&self, key: Key) -> Key {
        self.hindrances(key).last().unwrap_or(key)
    }

    /// The holdup or, if that will pass by itself, an ancestor that will not.
    pub fn root_cause(&self, key: Key) -> Key {
        self.worst_cause(key, self.holdup(key), &mut { SEARCHED_EDGES })
    }

    /// Likewise, and takes the edges that it follows out of `room`.
    pub(super) fn worst_cause(&self, key: Key, holdup: Key, room: &mut usize) -> Key {
        let is_final = holdup == key || self.reason(holdup).is_lasting();
        if is_final { holdup } else { self.lasting_cause(key, room).unwrap_or(holdup) }
    }

    /// Whether its slot made a period due, its deadline has passed, and it is not done.
    pub fn is_late(&self, key: Key) -> bool {
        self.deadline(key).is_some_and(|deadline| deadline <= self.clock.now)
    }

    /// The running instances that keep a ready one from starting for `reason`.
    pub fn holders(&self, key: Key, reason: Reason) -> impl Iterator<Item = Key> {
        let pool = &self.task(key.track).pool;
        let holding = self.fleet.attempts().filter(move |(attempt, held)| match reason {
            Reason::MaxParallel => attempt.key.track == key.track,
            Reason::PoolFull => *held == pool,
            _ => false,
        });
        holding.map(|(attempt, _)| attempt.key).filter(|key| self.tracks.get(key.track).is_some())
    }

    /// When a period that its slot made due becomes late, unless it is done by then.
    pub(super) fn deadline(&self, key: Key) -> Option<Time> {
        let allowed = self.task(key.track).deadline?;
        let instance = self.tracks.instance(key).filter(|instance| instance.marks.contains(Marks::SLOTTED))?;
        (instance.state.is_due() || instance.state == State::Failed).then(|| Some(self.slot(key)? + allowed))?
    }

    /// From `key` itself to its holdup.
    fn hindrances(&self, key: Key) -> impl Iterator<Item = Key> {
        std::iter::successors(Some(key), |&key| {
            self.hindrance(key).filter(|_| !self.tracks[key.track].nature.is_paused)
        })
    }

    /// What an instance is watching or, if that is an earlier period of a parent than it needs in order to start, that one.
    fn hindrance(&self, key: Key) -> Option<Key> {
        let instance = self.tracks.instance(key)?;
        let watched = instance.blocker?;
        let may_differ = instance.stage == Stage::Behind && watched.key().is_period();
        let needed = may_differ.then(|| self.first_unmet(key, self.wanted_revision(key), Some(watched)));
        Some(needed.flatten().unwrap_or(watched).key())
    }

    /// An instance watches one parent at a time, so a failure may hide behind a parent that is merely slow.
    fn lasting_cause(&self, key: Key, room: &mut usize) -> Option<Key> {
        let mut walk = Walk::new(self, &[self.only(key)]);
        while let Some(Target { track: id, span }) = walk.pop() {
            let track = &self.tracks[id];
            let not_due = track.finished.pieces(span).find(|piece| piece.state.is_failure()).map(|piece| piece.span);
            let not_due = not_due.into_iter().chain(track.missing(span).next());
            for period in not_due.chain(track.due_in(span)) {
                let key = Key::new(id, period);
                *room = room.checked_sub(1)?;
                match self.reason(key) {
                    reason if reason.is_lasting() => return Some(key),
                    Reason::AwaitsInstance => {
                        for edge in self.edges(id).iter().take(*room) {
                            walk.push_parent(id, period, edge, edge.reach);
                            *room -= 1;
                        }
                    }
                    _ => {}
                }
            }
        }
        None
    }

    fn remark(&self, parent: Key) -> String {
        match self.reason(parent) {
            Reason::AwaitsSlot(slot) => format!(", whose slot is {slot}"),
            Reason::Idle if self.is_manual(parent.track) => ", which is manual".to_owned(),
            Reason::Idle => ", which nobody has run".to_owned(),
            Reason::Failed => ", which failed".to_owned(),
            Reason::Cancelled => ", which was cancelled".to_owned(),
            Reason::Paused => ", which is paused".to_owned(),
            _ => String::new(),
        }
    }
}
