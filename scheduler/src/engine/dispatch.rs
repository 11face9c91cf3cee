//! Pushes ready work to free slots, and sees to it that nothing starves.

use std::ops::Bound;

use watchpot_model::{CatchUp, Period, Task};

use super::{
    Attempt, AttemptId, Connection, Engine, Key, Order, Record, RepairId, RequestId, Revision, State, Tier, Timer,
    TrackId, attempt::Afterwards, claim::Claim, fleet::Duty, instance::Marks, queue::Lines,
};

/// Every tenth dispatch is the guard's.
const STARTS_BETWEEN_PICKS: u32 = 9;

/// Attempts started since the guard against starvation last picked an instance.
#[derive(Default)]
pub struct Guard {
    ordinary_starts: u32,
    core_starts: u32,
}

impl Engine {
    /// Goes through the lines once, best first. Returns whether it has changed anything.
    pub(super) fn dispatch(&mut self) -> bool {
        let (mut passed, mut took) = (Bound::Unbounded, false);
        while let Some((rank, track, runner)) = self.first_with_a_slot(&self.queue.ready, &mut passed) {
            let is_ordinary = !rank.is_core_link.0 && !rank.is_favoured.0;
            let key = self.next_ready(track).expect("a track in line has a ready instance");
            if self.drop_lapsed_claim(track) {
                // It has a new place.
            } else if is_ordinary && (self.spread_claims_before(rank.request) || self.warm_before(key)) {
                // Something better may be about to be found.
                return true;
            } else if is_ordinary && self.guard.ordinary_starts >= STARTS_BETWEEN_PICKS {
                self.favour_stalest();
            } else if rank.request != RequestId::NONE && self.begin_request(rank.request) {
                return true;
            } else {
                self.try_to_start(key, runner);
            }
            took = true;
            // What that has woken may rank higher than the rest.
            if !self.woken.is_empty() {
                return true;
            }
        }
        // The guard takes no slot from core work, but a busy core link must not starve its children of spare ones.
        took || (self.guard.core_starts >= STARTS_BETWEEN_PICKS && self.fleet.has_free_slot() && self.favour_stalest())
    }

    /// A runner with a free slot for `track`, unless its pool or the repair `gate` is full.
    pub(super) fn runner_for(&self, track: TrackId, gate: RepairId) -> Option<Connection> {
        (self.pool_has_room(self.task(track)) && self.gate_has_room(gate)).then(|| self.choose_runner(track))?
    }

    pub(super) fn pool_has_room(&self, task: &Task) -> bool {
        task.pool.as_deref().is_none_or(|pool| self.fleet.in_pool(pool) < self.graph().definitions().pools[pool])
    }

    fn first_with_a_slot<R: Copy + Ord>(
        &self,
        lines: &Lines<R>,
        passed: &mut Bound<R>,
    ) -> Option<(R, TrackId, Connection)> {
        while self.fleet.has_free_slot() {
            let (rank, track, gate) = lines.head_after(*passed)?;
            match self.runner_for(track, gate) {
                Some(runner) => return Some((rank, track, runner)),
                None => *passed = Bound::Excluded(rank),
            }
        }
        None
    }

    /// Puts the instance that has been stale longest, and can make progress, at the front. Returns whether there is one.
    fn favour_stalest(&mut self) -> bool {
        self.guard = Guard::default();
        let stalest = self.first_with_a_slot(&self.queue.able, &mut Bound::Unbounded);
        let Some(key) = stalest.and_then(|(_, track, _)| self.next_able(track)) else { return false };
        self.tracks[key].marks |= Marks::FAVOURED;
        // A request of its own lets it start before later changes arrive, and makes its parents hold still for it.
        self.raise(key, Claim::implicit(self.tracks[key].lacks));
        self.enqueue(key);
        true
    }

    fn try_to_start(&mut self, mut key: Key, mut runner: Connection) {
        loop {
            let wanted = self.wanted_revision(key);
            if self.first_unmet(key, wanted, None).is_some() {
                // A parent that it had found done is due again.
                return self.wait_afresh(key);
            } else if self.is_overtaken(key) {
                return self.finish(key, State::Skipped);
            } else if self.cut_off(key, wanted) || self.stands_aside(key, None) {
                return;
            }
            let Some(child) = self.child_to_go_first(key) else { return self.start(key, runner, wanted) };
            (key, runner) = child;
        }
    }

    /// With `catch_up: latest`, a period that never started gives way to a newer one that needs nothing else.
    fn is_overtaken(&self, key: Key) -> bool {
        self.task(key.track).catch_up == CatchUp::Latest
            && self.tracks[key].attempt.is_none()
            && !self.tracks[key].marks.intersects(Marks::REACHES_BACK | Marks::BACKFILL)
            && (self.newest_ready(key.track) > Some(key)
                || self.watchers(key.track, Period::instant(key.start)).any(|next| next.track == key.track))
    }

    /// The parents include `revision`. What the result will include is fixed here.
    fn start(&mut self, key: Key, runner: Connection, revision: Revision) {
        let (task, lacks) = (self.task(key.track), self.parents_lack(key, revision));
        let attempt = Attempt {
            number: self.next_attempt_number(key),
            runner: self.fleet[runner].identity.clone(),
            started: self.clock.now,
            ending: None,
            pool: task.pool.clone(),
            timeout: task.timeout,
            stop: None,
            afterwards: match lacks {
                Revision::NONE => Afterwards::TakeResult,
                _ if task.manual => Afterwards::GoIdle,
                _ => Afterwards::RunAgain,
            },
            lacks,
            basis: self.basis(key, revision),
            version: self.version(),
            note: None,
            is_on_canary: self.fleet[runner].duty == Duty::Canary,
        };
        let id = AttemptId { key, number: attempt.number };
        self.fleet.hold(runner, id, attempt.pool.clone());
        self.order(runner, Order::Start(id));
        self.timers.extend(attempt.deadline().map(|deadline| (deadline, Timer::Timeout(key))));
        self.count_start(key);
        self.charge_canary(key.track, attempt.is_on_canary);

        self.tracks[key.track].running += 1;
        self.move_to(key, State::Running);
        self.count_for_repair(key);
        let instance = self.edit(key);
        instance.marks -= Marks::MUST_RUN | Marks::FAVOURED | Marks::WAS_SKIPPED;
        instance.ticket = 0;
        if let Some(previous) = instance.attempt.replace(Box::new(attempt)) {
            if previous.has_succeeded() {
                instance.earlier_success = Some(previous.clone());
            }
            self.record(Record::Attempt(key, previous));
        }
    }

    fn count_start(&mut self, key: Key) {
        let tier = self.tier(key).expect("it is due");
        if tier == Tier::Core {
            self.guard.core_starts = self.guard.core_starts.saturating_add(1);
        } else if !self.tracks[key].marks.contains(Marks::FAVOURED) {
            self.guard.ordinary_starts += 1;
        }
        self.remember_tier(tier);
    }
}
