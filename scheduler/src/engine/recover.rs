//! Builds an engine from stored records, and its indexes from its instances.

use std::collections::{BTreeSet, VecDeque};

use watchpot_model::Period;

use super::{
    AttemptId, Clock, Engine, Key, Record, Settings, State, Timer, Version,
    effects::Pending,
    fleet::Fleet,
    queue::Queue,
    track::{Recent, Tracks},
};

impl Engine {
    /// `records` holds the latest version, and the last value of each timeline, range and instance.
    pub fn recover(settings: Settings, clock: Clock, records: impl IntoIterator<Item = Record>) -> Engine {
        let mut engine = Engine {
            settings,
            clock,
            version: Version::default(),
            tracks: Tracks::default(),
            fleet: Fleet::default(),
            pending: Pending::default(),
            timers: BTreeSet::new(),
            waiters: BTreeSet::new(),
            woken: VecDeque::new(),
            queue: Queue::default(),
        };
        for record in records {
            engine.restore(record);
        }
        engine.adopt_definitions();
        engine.reindex();
        engine
    }

    fn restore(&mut self, record: Record) {
        match record {
            Record::Version(version) => self.version = version,
            Record::Timeline(task, timeline) => self.tracks.get_or_new(task).timeline = timeline,
            Record::Range(key, Some(range)) => {
                let track = self.tracks.get_or_new(key.task);
                track.finished.set(range.span, range.state, |_| {});
                // Whatever outputs these periods have are in the store.
                let newest = track.finished.all().last().unwrap_or(&range).span.end;
                track.recent = Some(Box::new(Recent { start: newest.just_before(), outputs: Default::default() }));
            }
            Record::Instance(key, Some(instance)) => {
                if let Some(attempt) = instance.running_attempt() {
                    // A new leader gives every runner a whole lease to come back in.
                    let runner = self.fleet.expect(&attempt.runner, self.clock.uptime + self.settings.runner_lease);
                    self.fleet.hold(runner, AttemptId { key, number: attempt.number }, attempt.pool.clone());
                }
                let period = instance.period;
                *self.tracks.get_or_new(key.task).instance_or_idle(period) = instance;
            }
            Record::Range(_, None) | Record::Instance(_, None) | Record::Attempt(..) => {}
        }
    }

    /// Points each track at its definition in the current version.
    pub(super) fn adopt_definitions(&mut self) {
        for (position, &task) in self.version.ids.iter().enumerate() {
            let track = self.tracks.get_or_new(task);
            track.position = position;
            track.lifetime =
                self.version.graph.timing(position).zip(track.timeline.as_ref()).map(|(timing, timeline)| {
                    if timing.lifetime == Period::ALL_TIME {
                        timing.lifetime
                    } else {
                        timeline.calendar.overlapping(timing.lifetime)
                    }
                });
        }
    }

    /// Derives timers and queues anew. Every due instance that isn't running looks at its parents again.
    pub(super) fn reindex(&mut self) {
        self.timers.clear();
        self.waiters.clear();
        self.woken.clear();
        let places = self.queue.reset(&self.version.graph);
        for (&task, place) in self.version.ids.clone().iter().zip(places) {
            self.await_slot(task);
            let track = &mut self.tracks[task];
            (track.place, track.running) = (place, 0);
            for instance in track.instances.values_mut() {
                let key = Key::new(task, instance.period);
                instance.blocker = None;
                if let Some(attempt) = instance.running_attempt() {
                    track.running += 1;
                    self.timers.extend(attempt.deadline().map(|deadline| (deadline, Timer::Timeout(key))));
                } else if instance.state.is_due() {
                    instance.state = State::Waiting;
                    self.woken.push_back(key);
                }
            }
        }
    }
}
