//! A due instance waits for its parents.
//!
//! It checks them in order and watches only the first that isn't done, so it needs no edges of its own. When that one
//! finishes it goes on from there: over its whole wait it looks at each parent once, however many there are.

use watchpot_model::{Edge, Period, Reach, Time};

use super::{
    Engine, Key, State, TaskId, Timeline, Timer,
    instance::{Afterwards, Blocker},
};

impl Engine {
    /// Makes an instance due, with fresh retries. If it is running, it will run again.
    pub(super) fn make_due(&mut self, task: TaskId, period: Period) {
        let key = Key::new(task, period);
        match self.tracks[task].instance_or_idle(period).state {
            State::Running => return self.after_attempt(key, Afterwards::RunAgain),
            State::Failed | State::Cancelled if period != Period::UNSCHEDULED => {
                self.set_finished(task, period, State::Idle)
            }
            _ => {}
        }
        let instance = self.edit(key);
        (instance.failures, instance.losses, instance.retry_at) = (0, 0, Time::default());
        self.wait_afresh(key);
    }

    /// Has an instance check its parents from the first.
    pub(super) fn wait_afresh(&mut self, key: Key) {
        self.stop_waiting(key);
        self.tracks[key].state = State::Waiting;
        self.woken.push_back(key);
    }

    /// Takes an instance out of the waiters, or out of the ready queue.
    pub(super) fn stop_waiting(&mut self, key: Key) {
        let instance = &mut self.tracks[key];
        if let Some(blocker) = instance.blocker.take() {
            self.waiters.remove(&(blocker.key(), key));
        } else if instance.state == State::Ready {
            self.queue.ready.remove(&key);
            self.requeue(key.task);
        }
    }

    /// The instances that are watching a period of `task` within `span`.
    pub(super) fn watchers(&self, task: TaskId, span: Period) -> impl Iterator<Item = Key> {
        let bound = |start| (Key { task, start }, Key::FIRST);
        self.waiters.range(bound(span.start)..bound(span.end)).map(|&(_, child)| child)
    }

    pub(super) fn wake_watchers(&mut self, task: TaskId, span: Period) {
        let mut woken = std::mem::take(&mut self.woken);
        woken.extend(self.watchers(task, span));
        self.woken = woken;
    }

    /// Moves a woken instance on: to the next parent that blocks it, or to the ready queue.
    pub(super) fn reconsider(&mut self, key: Key) {
        let Some(instance) = self.tracks.instance(key).filter(|instance| instance.state == State::Waiting) else {
            return;
        };
        let (period, resume, retry_at) = (instance.period, instance.blocker, instance.retry_at);
        self.stop_waiting(key);

        if self.tracks[key.task].lifetime.is_some_and(|lifetime| !lifetime.overlaps(period)) {
            self.finish(key, State::Skipped);
        } else if self.task(key.task).is_source() {
            if self.settings.once || period == Period::UNSCHEDULED {
                self.finish(key, State::Succeeded);
            }
        } else if retry_at > self.clock.now {
            self.timers.insert((retry_at, Timer::Retry(key)));
        } else if let Some(blocker) = self.first_blocker(key.task, period, resume) {
            self.tracks[key].blocker = Some(blocker);
            self.waiters.insert((blocker.key(), key));
            if resume.is_none() || self.is_idle_and_unscheduled(blocker.parent) {
                self.need_idle_parents(key.task);
            }
        } else {
            self.make_ready(key);
        }
    }

    pub(super) fn first_blocker(&self, task: TaskId, period: Period, resume: Option<Blocker>) -> Option<Blocker> {
        let edges = self.edges(task);
        (resume.map_or(0, |blocker| blocker.edge as usize)..edges.len()).find_map(|index| {
            let (edge, parent) = (&edges[index], self.id(edges[index].parent()));
            let needed = match resume {
                Some(blocker) if blocker.edge as usize == index => blocker.rest,
                _ => self.needed(task, period, edge),
            };
            let start = self.unmet(parent, needed, edge.reach).next()?.start;
            Some(Blocker { edge: index as u32, parent, rest: Period { start, end: needed.end } })
        })
    }

    pub(super) fn edges(&self, task: TaskId) -> &[Edge] {
        self.graph().parents(self.tracks[task].position)
    }

    /// The periods of the parent on `edge` that one period of `task` needs.
    pub(super) fn needed(&self, task: TaskId, period: Period, edge: &Edge) -> Period {
        let Some(Timeline { calendar, covered }) = self.tracks[self.id(edge.parent())].timeline() else {
            return Period::UNSCHEDULED;
        };
        match self.tracks[task].timeline().filter(|_| period != Period::UNSCHEDULED) {
            Some(child) => calendar.needed_by(&child.calendar, period, edge.reach),
            None => calendar.latest(edge.reach.last.unwrap_or(1), *covered),
        }
    }

    /// The stretches of `needed`, periods of `task`, that a child with `reach` can't do with yet.
    pub(super) fn unmet(&self, task: TaskId, needed: Period, reach: Reach) -> impl Iterator<Item = Period> {
        let track = &self.tracks[task];
        let accepts = move |state: State| state.is_done() || (reach.allow_failure && state.is_failure());
        let unscheduled = (!track.is_scheduled() && !accepts(track.state(needed.start))).then_some(needed);

        let pieces =
            track.lifetime.into_iter().flat_map(move |lifetime| track.finished.pieces(needed.intersection(lifetime)));
        let scheduled = pieces.filter(move |piece| !accepts(piece.state)).flat_map(move |piece| {
            // A lag waits for what is due, or will be at its slot, but not for what nobody asked for.
            let lenient = reach.lag > 0 && piece.state == State::Idle;
            let horizon =
                if lenient { self.horizon(task).clamp(piece.span.start, piece.span.end) } else { piece.span.start };
            let due = track.due_in(Period { end: horizon, ..piece.span });
            due.chain(Some(Period { start: horizon, ..piece.span }).filter(|rest| !rest.is_empty()))
        });
        unscheduled.into_iter().chain(scheduled)
    }

    /// Periods of `task` from here on become due at their slots, and not before.
    pub(super) fn horizon(&self, task: TaskId) -> Time {
        self.tracks[task].timeline().filter(|_| !self.settings.once).map_or(Time::LATEST, |timeline| timeline.covered)
    }

    /// A parent with no schedule has no slot to make it due, so its child does. Its own parents follow in turn.
    fn need_idle_parents(&mut self, child: TaskId) {
        let by_schedule = self.tracks[child].is_scheduled();
        for index in 0..self.edges(child).len() {
            let parent = self.id(self.edges(child)[index].parent());
            if self.is_idle_and_unscheduled(parent) && (by_schedule || !self.task(parent).manual) {
                self.make_due(parent, Period::UNSCHEDULED);
            }
        }
    }

    pub(super) fn is_idle_and_unscheduled(&self, task: TaskId) -> bool {
        let track = &self.tracks[task];
        !track.is_scheduled() && track.state(Period::UNSCHEDULED.start) == State::Idle
    }
}
