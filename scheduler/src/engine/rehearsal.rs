//! Plays the next minutes through with each task's usual time and slots for all, to see what would run when.

use std::{
    collections::{BTreeSet, VecDeque},
    time::Duration,
};

use foldhash::{HashMap, HashSet};
use watchpot_model::{Period, Task, Time};

use super::{Engine, Key, RepairId, State, Timer, TrackId, instance::Marks};

/// Instances and edges that one rehearsal may look at, and how many instances it starts from.
const BUDGET: usize = 200_000;
const STARTS_FROM: usize = 20_000;
/// For a task that has never succeeded.
const UNKNOWN_TIME: Duration = Duration::from_secs(60);

/// An attempt that is running, or would be.
pub struct Stint<'a> {
    pub task: &'a Task,
    pub span: Period,
    /// No slot announced it.
    pub is_unforeseen: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Job {
    track: TrackId,
    period: Period,
    /// Its parents before this edge are done.
    edge: usize,
}

/// What ends makes room for what comes at the same time.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Event {
    Ends,
    Comes,
}

/// What holds a limited number of attempts.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Limit<'a> {
    Track(TrackId),
    Pool(&'a str),
    Repair(RepairId),
}

#[derive(Default)]
struct Line {
    running: u32,
    waiting: VecDeque<Job>,
}

struct Rehearsal<'a, F> {
    engine: &'a Engine,
    has_a_runner: F,
    events: BTreeSet<(Time, Event, Job)>,
    /// Those that have had an event.
    known: HashSet<Key>,
    done: HashSet<Key>,
    /// Like [`Engine::waiters`], for what has moved on since.
    watchers: HashMap<Key, Vec<Job>>,
    lines: HashMap<Limit<'a>, Line>,
    stints: Vec<Stint<'a>>,
    work: usize,
}

impl Engine {
    /// What runs between now and `end`, in the order in which it starts.
    pub(super) fn rehearse<'a>(&'a self, end: Time, has_a_runner: impl FnMut(&'a Task) -> bool) -> Vec<Stint<'a>> {
        let (events, known, done, watchers, lines, stints, work) = Default::default();
        let mut play = Rehearsal { engine: self, has_a_runner, events, known, done, watchers, lines, stints, work };
        play.begin(end);
        while let Some((time, event, job)) = play.events.pop_first().filter(|&(time, ..)| time <= end)
            && play.work < BUDGET
        {
            play.work += 1;
            match event {
                Event::Comes => play.try_to_start(time, job),
                Event::Ends => play.finish(time, job),
            }
        }
        play.stints
    }
}

impl<'a, F: FnMut(&'a Task) -> bool> Rehearsal<'a, F> {
    fn begin(&mut self, end: Time) {
        let (engine, now) = (self.engine, self.engine.now());
        let mut tracks = BTreeSet::new();
        for key in engine.fleet.attempts().map(|(id, _)| id.key) {
            let attempt = engine.tracks.instance(key).and_then(|instance| instance.running_attempt());
            let Some(started) = attempt.filter(|_| self.known.insert(key)).map(|attempt| attempt.started) else {
                continue;
            };
            // One that is overdue goes on for as long again.
            let due = started + self.usual_time(key);
            self.start(Period { start: started, end: due.max(now + now.since(due)) }, self.job(key));
            tracks.insert(key.track);
        }

        // Each line has its share, so that a long one hides no other group's work.
        let share = (STARTS_FROM / engine.queue.ready.each().count().max(1)).max(1);
        tracks.extend(engine.queue.ready.each().flat_map(|(_, line)| line.take(share)));
        let share = (STARTS_FROM / tracks.len().max(1)).max(1);
        for key in tracks.into_iter().flat_map(|track| engine.all_ready(track).take(share)) {
            self.expect(now, self.job(key));
        }

        let limit = self.events.len() + STARTS_FROM;
        for &(time, timer) in engine.timers.iter().take_while(|&&(time, _)| time <= end).take(BUDGET) {
            match timer {
                Timer::Retry(key) if engine.tracks.instance(key).is_some_and(|own| own.state == State::Waiting) => {
                    self.expect(time, self.job(key))
                }
                Timer::Slot(task) => self.expect_slots(task.base(), end),
                _ => {}
            }
            if self.events.len() >= limit {
                break;
            }
        }
    }

    fn expect_slots(&mut self, id: TrackId, end: Time) {
        let track = &self.engine.tracks[id];
        let Some((timeline, lifetime)) = track.timeline().zip(track.lifetime) else { return };
        let coming = Period { start: timeline.covered, end: timeline.calendar.due_through(end) };
        for period in timeline.calendar.periods(coming.intersection(lifetime)).take(STARTS_FROM) {
            self.expect(timeline.calendar.slot(period).max(self.engine.now()), Job { track: id, period, edge: 0 });
        }
    }

    fn expect(&mut self, time: Time, job: Job) {
        if self.known.insert(job.key()) {
            self.events.insert((time, Event::Comes, job));
        }
    }

    fn try_to_start(&mut self, time: Time, mut job: Job) {
        let nature = self.engine.tracks[job.track].nature;
        if nature.is_paused || nature.is_source || !(self.has_a_runner)(self.engine.task(job.track)) {
            return;
        }
        if let Some(parent) = self.unfinished_parent(&mut job) {
            return self.watchers.entry(parent).or_default().push(job);
        }
        let is_full = |(limit, size): &(Limit, u32)| self.lines.get(limit).is_some_and(|line| line.running >= *size);
        match self.limits(job).find(is_full) {
            Some((limit, _)) => self.lines.entry(limit).or_default().waiting.push_back(job),
            None => self.start(Period { start: time, end: time + self.usual_time(job.key()) }, job),
        }
    }

    fn start(&mut self, span: Period, job: Job) {
        self.limits(job).for_each(|(limit, _)| self.lines.entry(limit).or_default().running += 1);
        self.events.insert((span.end, Event::Ends, job));
        let is_unforeseen =
            self.engine.tracks.instance(job.key()).is_some_and(|own| !own.marks.contains(Marks::SLOTTED));
        self.stints.push(Stint { task: self.engine.task(job.track), span, is_unforeseen });
    }

    fn finish(&mut self, time: Time, job: Job) {
        self.done.insert(job.key());
        let mut next = self.watchers.remove(&job.key()).unwrap_or_default();
        for (limit, _) in self.limits(job) {
            let line = self.lines.get_mut(&limit).expect("it was counted");
            line.running -= 1;
            next.extend(line.waiting.pop_front());
        }
        self.events.extend(next.into_iter().map(|job| (time, Event::Comes, job)));
        for key in self.engine.watchers(job.track, job.period).take(STARTS_FROM) {
            self.work += 1;
            self.expect(time, self.job(key));
        }
    }

    fn unfinished_parent(&mut self, job: &mut Job) -> Option<Key> {
        let (engine, revision) = (self.engine, self.engine.revision());
        while let Some(edge) = engine.edges(job.track).get(job.edge) {
            let needed = engine.needed(job.track, job.period, edge, revision);
            let unmet = engine.unmet(needed, edge.reach, revision);
            let periods = unmet.flat_map(|span| engine.tracks[needed.track].periods(span));
            let mut parents = periods.map(|period| Key::new(needed.track, period)).inspect(|_| self.work += 1);
            if let Some(parent) = parents.find(|parent| !self.done.contains(parent)) {
                return Some(parent);
            }
            (job.edge, self.work) = (job.edge + 1, self.work + 1);
        }
        None
    }

    fn limits(&self, job: Job) -> impl Iterator<Item = (Limit<'a>, u32)> + use<'a, F> {
        let (engine, task) = (self.engine, self.engine.task(job.track));
        let pool = task.pool.as_deref().map(|pool| (Limit::Pool(pool), engine.graph().definitions().pools[pool]));
        let gate = engine.tracks.instance(job.key()).map(|_| engine.gate(job.key()));
        let repair = gate.and_then(|id| Some((Limit::Repair(id), engine.gate_size(id)?)));
        [Some((Limit::Track(job.track), task.max_parallel())), pool, repair].into_iter().flatten()
    }

    fn usual_time(&self, key: Key) -> Duration {
        self.engine.usual_time(key).unwrap_or(UNKNOWN_TIME).max(Duration::from_millis(1))
    }

    fn job(&self, key: Key) -> Job {
        Job { track: key.track, period: self.engine.period(key), edge: 0 }
    }
}

impl Job {
    fn key(self) -> Key {
        Key::new(self.track, self.period)
    }
}
