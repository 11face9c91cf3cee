//! Work in lines by what it needs. A full pool or a missing runner stops one line, and no other.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    ops::Bound,
};

use foldhash::HashMap;
use watchpot_model::{Graph, Time};

use super::{
    Engine, Instance, Key, RequestId, Revision, State, TrackId,
    instance::{Marks, Stage},
    tier::Warmth,
};

/// The order in which ready work starts: the lower first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rank {
    pub is_core_link: Reverse<bool>,
    pub is_favoured: Reverse<bool>,
    pub request: RequestId,
    warmth: Warmth,
    priority: Reverse<i32>,
    ticket: u64,
}

/// The order in which the guard against starvation picks: the oldest missing change, and then the ticket.
type Staleness = (Revision, u64);

/// A track stands in its line once, for one of its periods, and only while it may start another.
#[derive(Clone, Copy, Debug, Default)]
pub struct Place {
    line: u32,
    rank: Option<Rank>,
    staleness: Option<Staleness>,
}

#[derive(Default)]
pub struct Queue {
    pub ready: Lines<Rank>,
    /// What could make progress, ready or not.
    pub able: Lines<Staleness>,
    /// The periods from which a track's candidates are chosen, oldest first.
    periods: BTreeSet<(TrackId, Kind, Time)>,
    tickets: u64,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    Ready,
    /// Ready, and lending its rank to the older periods that must start before it.
    Urgent,
    Able,
}

pub struct Lines<R> {
    lines: Vec<BTreeMap<R, TrackId>>,
    /// The first of each line.
    heads: BTreeMap<R, TrackId>,
}

impl Kind {
    fn admits(self, instance: &Instance) -> bool {
        let is_favoured = instance.marks.contains(Marks::FAVOURED);
        match self {
            Kind::Ready => instance.state == State::Ready,
            Kind::Urgent => instance.state == State::Ready && (is_favoured || instance.claim.is_subscribed()),
            Kind::Able => instance.stage == Stage::Able && !is_favoured,
        }
    }
}

impl Place {
    /// For another track of the same task.
    pub fn beside(self) -> Place {
        Place { line: self.line, ..Place::default() }
    }

    pub fn is_taken(&self) -> bool {
        self.rank.is_some()
    }
}

impl Queue {
    /// Empties the queue, and returns the place of each task of `graph`.
    pub fn reset(&mut self, graph: &Graph) -> Vec<Place> {
        let mut lines = HashMap::default();
        let places = graph.definitions().tasks.iter().map(|task| {
            let next = lines.len() as u32;
            Place { line: *lines.entry((task.handler(), &task.runner, &task.pool)).or_insert(next), ..Place::default() }
        });
        let places = places.collect();
        let (ready, able) = (Lines::new(lines.len()), Lines::new(lines.len()));
        *self = Queue { ready, able, periods: BTreeSet::new(), tickets: self.tickets };
        places
    }
}

impl<R: Copy + Ord> Lines<R> {
    fn new(count: usize) -> Lines<R> {
        Lines { lines: vec![BTreeMap::new(); count], heads: BTreeMap::new() }
    }

    /// The best of the lines' first tracks that ranks behind `passed`.
    pub fn head_after(&self, passed: Bound<R>) -> Option<(R, TrackId)> {
        self.heads.range((passed, Bound::Unbounded)).next().map(|(&rank, &track)| (rank, track))
    }

    #[cfg(test)]
    pub fn tracks(&self) -> BTreeSet<TrackId> {
        self.lines.iter().flat_map(BTreeMap::values).copied().collect()
    }

    /// Moves a track within its line, or out of it.
    fn rank(&mut self, track: TrackId, line: u32, held: &mut Option<R>, rank: Option<R>) {
        if *held == rank {
            return;
        }
        let line = &mut self.lines[line as usize];
        let head = line.keys().next().copied();
        if let Some(old) = std::mem::replace(held, rank) {
            line.remove(&old);
        }
        line.extend(rank.map(|rank| (rank, track)));
        if line.keys().next() != head.as_ref() {
            head.and_then(|head| self.heads.remove(&head));
            self.heads.extend(line.first_key_value());
        }
    }
}

impl<R: Copy + Ord> Default for Lines<R> {
    fn default() -> Lines<R> {
        Lines::new(0)
    }
}

impl Engine {
    /// Puts an instance in the queue, moves it or takes it out, as its state, stage and claim say.
    pub(super) fn enqueue(&mut self, key: Key) {
        let mut instance = self.tracks.instance_mut(key);
        if let Some(instance) =
            instance.as_deref_mut().filter(|instance| instance.stage == Stage::Able && instance.ticket == 0)
        {
            self.queue.tickets += 1;
            instance.ticket = self.queue.tickets;
        }
        for kind in [Kind::Ready, Kind::Urgent, Kind::Able].into_iter().filter(|_| key.is_period()) {
            let entry = (key.track, kind, key.start);
            let belongs = instance.as_deref().is_some_and(|instance| kind.admits(instance));
            _ = if belongs { self.queue.periods.insert(entry) } else { self.queue.periods.remove(&entry) };
        }
        self.requeue(key.track);
    }

    /// Call this when a track's warmth, or the number of its running instances, has changed.
    pub(super) fn requeue(&mut self, id: TrackId) {
        let (track, may_start) = (&self.tracks[id], self.may_start_another(id));
        let rank = self.next_ready(id).filter(|_| may_start).map(|key| {
            let urgent = &self.tracks[self.most_urgent(id).unwrap_or(key)];
            Rank {
                is_core_link: Reverse(track.nature.is_core_link),
                is_favoured: Reverse(urgent.marks.contains(Marks::FAVOURED)),
                request: urgent.claim.request,
                warmth: track.warmth,
                priority: Reverse(self.task(id).priority),
                ticket: self.tracks[key].ticket,
            }
        });
        let stalest = self.next_able(id).filter(|_| may_start && !track.nature.is_core_link);
        let staleness = stalest.map(|key| (self.tracks[key].lacks, self.tracks[key].ticket));
        let place = &mut self.tracks[id].place;
        self.queue.ready.rank(id, place.line, &mut place.rank, rank);
        self.queue.able.rank(id, place.line, &mut place.staleness, staleness);
    }

    pub(super) fn may_start_another(&self, track: TrackId) -> bool {
        self.tracks[track].running == 0 || self.tracks[track].running < self.task(track).max_parallel()
    }

    pub(super) fn next_ready(&self, track: TrackId) -> Option<Key> {
        self.queued(track, Kind::Ready).next()
    }

    pub(super) fn most_urgent(&self, track: TrackId) -> Option<Key> {
        self.queued(track, Kind::Urgent).next()
    }

    pub(super) fn next_able(&self, track: TrackId) -> Option<Key> {
        self.queued(track, Kind::Able).next()
    }

    pub(super) fn newest_ready(&self, track: TrackId) -> Option<Key> {
        self.queued(track, Kind::Ready).next_back()
    }

    fn queued(&self, track: TrackId, kind: Kind) -> impl DoubleEndedIterator<Item = Key> {
        let only =
            Some(Key::unscheduled(track)).filter(|&key| self.tracks.instance(key).is_some_and(|own| kind.admits(own)));
        let bounds = (track, kind, Time::EARLIEST)..(track, kind, Time::LATEST);
        let periods = self.tracks[track].is_scheduled().then(|| self.queue.periods.range(bounds));
        only.into_iter().chain(periods.into_iter().flatten().map(move |&(.., start)| Key { track, start }))
    }
}
