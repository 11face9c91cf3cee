//! What has finished long enough ago is deleted. The ranges stay, so nothing that is done runs again.
//!
//! A pass goes through the failures in memory and then the attempts in the store, a few in each turn.

use std::{cell::OnceCell, time::Duration};

use serde::{Deserialize, Serialize};
use watchpot_model::{Period, Time};

use super::{
    Attempt, AttemptId, Engine, Instance, Key, Record, State, TaskId, TrackId, instance::Marks, ranges::Ranges,
};

/// Tracks, failures and their children that one turn looks at.
const PER_TURN: usize = 1000;
/// A pass is made ten times in the shortest retention, within these bounds.
const INTERVALS: (Duration, Duration) = (Duration::from_secs(1), Duration::from_secs(3600));

/// All that is left of the deleted attempts of a track's periods: enough that no number is used twice.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Expired {
    span: Period,
    highest_number: u32,
}

/// How far a pass has got through the store.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Bookmark {
    /// Attempts up to this one have been looked at.
    pub after: AttemptId,
    /// That one was kept, so later ones of its instance are too: the last says which number is next.
    is_kept: bool,
}

/// What holds for all the attempts of one track.
struct Keep {
    ended_after: Time,
    /// Its latest success, and the latest period that has finished at all.
    latest: [Option<Time>; 2],
    /// Where the periods in this page start.
    starts: Period,
    /// Those of them that a child has yet to read.
    unread: OnceCell<Ranges>,
}

impl Bookmark {
    pub const START: Bookmark = Bookmark { after: AttemptId { key: Key::FIRST, number: 0 }, is_kept: false };
}

impl Engine {
    pub fn retention_interval(&self) -> Duration {
        (self.graph().shortest_retention() / 10).clamp(INTERVALS.0, INTERVALS.1)
    }

    /// Leaves old failures from `first` on to the ranges and the store. Returns where to go on, unless that was all.
    pub fn expire_failures(&mut self, first: Key) -> Option<Key> {
        let tasks = (first.track.task.0..self.version.next_id.0).map(TaskId);
        let tracks = tasks.filter(|task| self.tracks.get(task.base()).is_some()).flat_map(|task| self.tracks.of(task));
        let mut candidates = tracks.filter(|&track| track >= first.track).flat_map(|track| {
            let start = if track == first.track { first.start } else { Time::EARLIEST };
            let failures = self.tracks[track].instances.within(Period { start, end: Time::LATEST });
            let starts = failures.filter(|instance| instance.state.is_failure()).map(|instance| instance.period.start);
            // A track without failures costs a look too.
            starts.chain([Time::LATEST]).map(move |start| Key { track, start })
        });
        let (mut expired, mut work) = (Vec::new(), 0);
        while work < PER_TURN
            && let Some(key) = candidates.next()
        {
            work += 1;
            if self.is_old_failure(key) {
                work += self.graph().children(self.position(key.track)).count();
                let blocks = self.find_reader(key, 0, |_, _, reader| reader.state.is_due().then_some(())).is_some();
                expired.extend((!blocks).then_some(key));
            }
        }
        let next = candidates.next();
        drop(candidates);
        for key in expired {
            self.edit(key);
            self.let_go(key);
        }
        next
    }

    /// Deletes those of `page`, the stored attempts that follow `from`, that have expired.
    pub fn expire_attempts(&mut self, mut from: Bookmark, page: &[(Key, Attempt)]) -> Bookmark {
        for attempts in page.chunk_by(|(a, _), (b, _)| a.track == b.track) {
            let (first, last) = (attempts[0].0, attempts[attempts.len() - 1].0);
            if self.task_name(first.track.task).is_some() && self.scenario_name(first.track.scenario).is_some() {
                // A new leader has no track for a task that the scenario shares again, though its attempts still count.
                self.own_track(first.track);
            }
            // A removed task or scenario has nothing to keep.
            let keep = self
                .tracks
                .get(first.track)
                .map(|_| self.keep(first.track, Period { start: first.start, end: last.start.just_after() }));
            for &(key, ref attempt) in attempts {
                let follows_a_kept_one = from.is_kept && from.after.key == key && key.is_period();
                let is_kept = follows_a_kept_one || keep.as_ref().is_some_and(|keep| self.keeps(keep, key, attempt));
                from = Bookmark { after: AttemptId { key, number: attempt.number }, is_kept };
                if !is_kept {
                    self.delete_attempt(from.after);
                }
            }
            // A period can't have finished before it started.
            if keep.is_some_and(|keep| keep.ended_after < from.after.key.start) {
                from.after.key.start = Time::LATEST;
            }
        }
        from
    }

    /// Whether an attempt is in memory, as opposed to in the store or nowhere.
    pub fn holds(&self, AttemptId { key, number }: AttemptId) -> bool {
        let attempts =
            self.tracks.instance(key).into_iter().flat_map(|own| own.attempt.iter().chain(&own.earlier_success));
        attempts.map(|attempt| attempt.number).any(|own| own == number)
    }

    pub(super) fn next_attempt_number(&self, key: Key) -> u32 {
        let instance = &self.tracks[key];
        let deleted = || {
            let expired = self.standing(key.track)?.expired.filter(|_| instance.marks.contains(Marks::READ))?;
            expired.span.overlaps(instance.period).then_some(expired.highest_number)
        };
        instance.attempt.as_ref().map(|previous| previous.number).or_else(deleted).unwrap_or(0) + 1
    }

    fn is_old_failure(&self, key: Key) -> bool {
        let Some(instance) = self.tracks.instance(key).filter(|own| !own.marks.contains(Marks::FORGOTTEN)) else {
            return false;
        };
        let is_latest =
            self.tracks[key.track].finished.all().last().is_some_and(|last| last.span.end == instance.period.end);
        instance.time + self.graph().retention(self.position(key.track)) <= self.clock.now
            && !is_latest
            // An open backfill would take it for a missing period.
            && !self.repairs.open.contains_key(&instance.repair)
    }

    fn keep(&self, id: TrackId, starts: Period) -> Keep {
        let (track, calendar) = (&self.tracks[id], self.calendar(id));
        let latest = |counts: fn(State) -> bool| {
            Some(calendar?.ending(track.finished.all().iter().rfind(|range| counts(range.state))?.span.end).start)
        };
        Keep {
            ended_after: self.clock.now - self.graph().retention(track.position),
            latest: [latest(|state| state == State::Succeeded), latest(|state| state != State::Skipped)],
            starts,
            unread: OnceCell::new(),
        }
    }

    /// At least the periods of `id` within `span` that an unfinished child needs, or one whose slot is to come.
    fn unread(&self, id: TrackId, span: Period) -> Ranges {
        let mut unread = Ranges::default();
        let Some(calendar) = self.calendar(id) else { return unread };
        let span = calendar.overlapping(span.intersection(Period::ALL_TIME));
        for (index, child) in self.children(id, 0) {
            let (track, edge) = (&self.tracks[child], self.child_edge(id, index));
            let need = |period| self.needed(child, period, edge, self.revision()).span;
            let mut add = |needed: Period| unread.set(needed, State::Waiting, |_| {});
            let Some((own, lifetime)) = track.timeline().zip(track.lifetime) else {
                add(Period { end: Time::LATEST, ..need(Period::UNSCHEDULED) });
                continue;
            };
            let near = calendar.near_needers(&own.calendar, span, edge.reach, own.covered);
            track.instances.within(near).for_each(|unfinished| add(need(unfinished.period)));
            let next = own.calendar.starting(own.covered.max(lifetime.start));
            if next.overlaps(lifetime) {
                add(Period { end: Time::LATEST, ..need(next) });
            }
        }
        unread
    }

    fn keeps(&self, keep: &Keep, key: Key, attempt: &Attempt) -> bool {
        let instance = self.tracks.instance(key);
        if attempt.ending.as_ref().is_some_and(|ending| ending.time > keep.ended_after) {
            return true;
        } else if !key.is_period() {
            // It is one instance for ever, so it keeps its last result and the tries of its present run.
            let is_a_retry_of = |own: &Instance| {
                let tries = own.failures.saturating_add(own.losses.into());
                own.state.is_due()
                    && attempt.number.saturating_add(tries) >= own.attempt.as_ref().map_or(0, |last| last.number)
            };
            return self.holds(AttemptId { key, number: attempt.number }) || instance.is_some_and(is_a_retry_of);
        }
        let is_unread = || keep.unread.get_or_init(|| self.unread(key.track, keep.starts)).at(key.start).is_some();
        instance.is_some_and(|instance| instance.state != State::Idle)
            || keep.latest.contains(&Some(key.start))
            || (attempt.outputs().is_some_and(|outputs| !outputs.is_empty()) && is_unread())
    }

    fn delete_attempt(&mut self, id @ AttemptId { key, number }: AttemptId) {
        self.record(Record::Expiry(id));
        if key.is_period() && self.tracks.get(key.track).is_some() {
            let (expired, span) = (&mut self.edit_standing(key.track).expired, Period::instant(key.start));
            let before = expired.unwrap_or(Expired { span, highest_number: 0 });
            *expired =
                Some(Expired { span: before.span.hull(span), highest_number: before.highest_number.max(number) });
        }
    }
}
