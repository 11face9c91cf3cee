//! Names instances, and tells where they stand.

use watchpot_model::{Moment, Period, Time};

use super::{Attempt, Engine, Key, State, TaskId};

/// One period of a task, or several in a row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Target {
    pub task: TaskId,
    pub span: Period,
}

pub struct View<'a> {
    pub period: Period,
    pub state: State,
    /// `None` also for a period that has succeeded: its attempts are in the store.
    pub attempt: Option<&'a Attempt>,
}

impl Engine {
    /// The periods of a task that `moment` names, or else the latest whose slot had passed at `as_of`.
    pub fn target(&self, task: TaskId, moment: Option<Moment>, as_of: Time) -> Target {
        let span = self.tracks[task].timeline().map_or(Period::UNSCHEDULED, |timeline| match moment {
            Some(moment) => timeline.calendar.named(moment),
            None => timeline.calendar.ending(self.due_through(task, as_of)),
        });
        Target { task, span }
    }

    /// Cuts a target into the periods whose slots had passed at `as_of`, and the rest. Either may be empty.
    pub fn split_at_slot(&self, Target { task, span }: Target, as_of: Time) -> (Target, Period) {
        let cut = self.due_through(task, as_of).clamp(span.start, span.end);
        (Target { task, span: Period { end: cut, ..span } }, Period { start: cut, ..span })
    }

    pub fn instances(&self, Target { task, span }: Target) -> impl Iterator<Item = Key> {
        self.tracks[task].periods(span).map(move |period| Key::new(task, period))
    }

    /// The instances of `task` within `span` that are due, have failed or were cancelled.
    pub fn unfinished(&self, task: TaskId, span: Period) -> impl Iterator<Item = (Target, State)> {
        let track = &self.tracks[task];
        let own = track.instances_in(if track.is_scheduled() { span } else { Period::UNSCHEDULED });
        let unfinished = own.filter(|instance| instance.state.is_due() || instance.state.is_failure());
        unfinished.map(move |instance| (Target { task, span: instance.period }, instance.state))
    }

    /// When an instance of a scheduled task becomes due.
    pub fn slot(&self, key: Key) -> Option<Time> {
        let calendar = &self.tracks[key.task].timeline()?.calendar;
        Some(calendar.slot(calendar.starting(key.start)))
    }

    /// The local date on which the period of an instance starts.
    pub fn date(&self, task: TaskId, period: Period) -> Option<impl std::fmt::Display> {
        Some(self.tracks[task].timeline()?.calendar.date(period.scheduled()?))
    }

    pub fn period_name(&self, key: Key) -> Option<String> {
        Some(self.tracks[key.task].timeline()?.calendar.name(self.view(key).period.scheduled()?))
    }

    pub fn state(&self, key: Key) -> State {
        self.tracks.get(key.task).map_or(State::Idle, |track| track.state(key.start))
    }

    pub fn view(&self, key: Key) -> View<'_> {
        let (track, instance) = (&self.tracks[key.task], self.tracks.instance(key));
        let period = match (instance, track.timeline()) {
            (Some(instance), _) => instance.period,
            (None, Some(timeline)) => timeline.calendar.starting(key.start),
            (None, None) => Period::UNSCHEDULED,
        };
        View {
            period,
            state: track.state(key.start),
            attempt: instance.and_then(|instance| instance.attempt.as_deref()),
        }
    }

    /// For people: the next thing that a waiting or ready instance needs.
    pub fn waiting_for(&self, key: Key) -> Option<String> {
        let (instance, task) = (self.tracks.instance(key)?, self.task(key.task));
        Some(match (instance.state, instance.blocker) {
            (State::Waiting, Some(blocker)) => {
                let (parent, name) = (blocker.key(), &self.task(blocker.parent).name);
                let period = self.period_name(parent).map(|period| format!(" {period}")).unwrap_or_default();
                let remark = match (self.state(parent), self.slot(parent)) {
                    (State::Idle, Some(slot)) if self.awaits_slot(parent) => format!(", whose slot is {slot}"),
                    (State::Idle, _) => ", which nobody has run".to_owned(),
                    (State::Failed, _) => ", which failed".to_owned(),
                    (State::Cancelled, _) => ", which was cancelled".to_owned(),
                    _ => String::new(),
                };
                format!("{name}{period}{remark}")
            }
            (State::Waiting, None) if task.is_source() => "its data to arrive".to_owned(),
            (State::Waiting, None) => format!("a retry at {}", instance.retry_at),
            (State::Ready, _) if self.tracks[key.task].running >= task.max_parallel() => {
                "another of its periods".to_owned()
            }
            (State::Ready, _) => match task.pool.as_deref().filter(|_| !self.pool_has_room(task)) {
                Some(pool) => format!("a place in the pool {pool}"),
                None if self.fleet.anyone_suits(task) => "a free slot".to_owned(),
                None => "a runner that can run it".to_owned(),
            },
            _ => return None,
        })
    }

    fn due_through(&self, task: TaskId, as_of: Time) -> Time {
        match self.tracks[task].timeline() {
            None => Time::LATEST,
            Some(timeline) if as_of >= self.clock.now => timeline.covered,
            Some(timeline) => timeline.calendar.due_through(as_of).min(timeline.covered),
        }
    }
}
