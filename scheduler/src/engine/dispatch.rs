//! Pushes ready work to free slots.

use std::{cmp::Reverse, ops::Bound};

use watchpot_model::{CatchUp, Period, Task};

use super::{
    Attempt, AttemptId, Connection, Engine, Key, Order, Record, State, TaskId, Timer, instance::Afterwards, queue::Rank,
};

impl Engine {
    pub(super) fn make_ready(&mut self, key: Key) {
        let instance = &mut self.tracks[key];
        instance.state = State::Ready;
        if instance.ticket == 0 {
            instance.ticket = self.queue.new_ticket();
        }
        self.queue.ready.insert(key);
        self.requeue(key.task);
    }

    /// Call this when a task's ready or running instances have changed.
    pub(super) fn requeue(&mut self, task: TaskId) {
        let definition = self.task(task);
        let oldest = self.queue.ready_of(task).next().filter(|_| self.tracks[task].running < definition.max_parallel());
        let rank = oldest.map(|key| Rank { priority: Reverse(definition.priority), ticket: self.tracks[key].ticket });
        self.queue.rank(task, &mut self.tracks[task].place, rank);
    }

    /// Goes through the lines once, best first. Returns whether it took anything from them.
    pub(super) fn dispatch(&mut self) -> bool {
        let (mut passed, mut took) = (Bound::Unbounded, false);
        while self.fleet.has_free_slot()
            && let Some((rank, task)) = self.queue.head_after(passed)
        {
            let definition = self.task(task);
            let Some(runner) = self.pool_has_room(definition).then(|| self.fleet.choose(definition)).flatten() else {
                passed = Bound::Excluded(rank);
                continue;
            };
            took = true;
            let key = self.queue.ready_of(task).next().expect("a task in line has a ready instance");
            if self.first_blocker(task, self.tracks[key].period, None).is_some() {
                // A parent that it had found done is due again.
                self.wait_afresh(key);
            } else if self.is_overtaken(key) {
                self.finish(key, State::Skipped);
            } else {
                self.start(key, runner);
            }
        }
        took
    }

    pub(super) fn pool_has_room(&self, task: &Task) -> bool {
        task.pool.as_deref().is_none_or(|pool| self.fleet.in_pool(pool) < self.graph().definitions().pools[pool])
    }

    /// With `catch_up: latest`, a period that never started gives way to a newer one that needs nothing else.
    fn is_overtaken(&self, key: Key) -> bool {
        self.task(key.task).catch_up == CatchUp::Latest
            && self.tracks[key].attempt.is_none()
            && (self.queue.ready_of(key.task).nth(1).is_some()
                || self.watchers(key.task, Period::instant(key.start)).any(|next| next.task == key.task))
    }

    fn start(&mut self, key: Key, runner: Connection) {
        let previous = self.tracks[key].attempt.take();
        let attempt = Attempt {
            number: previous.as_ref().map_or(1, |previous| previous.number + 1),
            runner: self.fleet[runner].identity.clone(),
            started: self.clock.now,
            ending: None,
            pool: self.task(key.task).pool.clone(),
            timeout: self.task(key.task).timeout,
            stop: None,
            afterwards: Afterwards::TakeResult,
        };
        if let Some(previous) = previous {
            self.record(Record::Attempt(key, previous));
        }
        let id = AttemptId { key, number: attempt.number };
        self.fleet.hold(runner, id, attempt.pool.clone());
        self.order(runner, Order::Start(id));
        self.timers.extend(attempt.deadline().map(|deadline| (deadline, Timer::Timeout(key))));

        self.tracks[key.task].running += 1;
        self.stop_waiting(key);
        let instance = self.edit(key);
        (instance.state, instance.attempt, instance.ticket) = (State::Running, Some(Box::new(attempt)), 0);
    }
}
