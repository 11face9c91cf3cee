//! Once a second, finds the root cause of what has failed, is late or has no runner, and alerts as the rules say.
//!
//! A new leader finds again all that has not been told, so only incidents are stored.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use watchpot_model::{Destination, Period, Trouble};

use super::{Alert, Engine, IncidentId, Key, News, Reason, State, Timer, TrackId, incident::Origin, instance::Marks};

const INTERVAL: Duration = Duration::from_secs(1);
/// While there is more than one review can do.
const BUSY_INTERVAL: Duration = Duration::from_millis(50);
/// Instances that one review may look at, and what it counts for each that it starts from.
const PER_REVIEW: usize = 50_000;
const PER_FAILURE: usize = 50;
const PER_LATE_INSTANCE: usize = 500;
/// Longer than a restart of the only runner takes.
const RUNNER_GRACE: Duration = Duration::from_secs(10);
/// Tasks of one line that the rules are matched against.
const STRANDED_TASKS: usize = 1000;
/// A task's failures this close together have one cause, even if it succeeds in between.
const SAME_TROUBLE: Duration = Duration::from_secs(3600);

#[derive(Default)]
pub struct Review {
    /// An uptime.
    next: Duration,
    failed: BTreeSet<Key>,
    late: BTreeSet<Key>,
    /// Since which uptime work has been waiting for each kind of runner.
    lacking: BTreeMap<Origin, Duration>,
}

impl Engine {
    /// The uptime of the next review, if any is needed.
    pub(super) fn next_review(&self) -> Option<Duration> {
        let is_needed = self.has_alert_rules() || !self.incidents.open.is_empty() || self.running_canary().is_some();
        is_needed.then_some(self.review.next)
    }

    /// Call this when nothing more can start. Returns whether one was due.
    pub(super) fn review(&mut self) -> bool {
        if self.next_review().is_none_or(|next| next > self.clock.uptime) {
            return false;
        }
        self.judge_canary(true);
        self.review_runners();
        let mut work = 0;
        while work < PER_REVIEW
            && let Some(key) = self.review.failed.pop_first()
        {
            work += PER_FAILURE + self.review_failure(key);
        }
        while work < PER_REVIEW
            && let Some(key) = self.review.late.pop_first()
        {
            work += PER_LATE_INSTANCE + self.review_lateness(key);
        }
        let lacking = std::mem::take(&mut self.review.lacking);
        self.clear_incidents(|origin| lacking.contains_key(origin));
        self.review.lacking = lacking;
        self.review.next = self.clock.uptime + if work < PER_REVIEW { INTERVAL } else { BUSY_INTERVAL };
        true
    }

    /// Call this when an instance has failed or its slot has come, and for each when the rules change.
    pub(super) fn keep_an_eye_on(&mut self, key: Key) {
        if !self.has_alert_rules() || !key.track.is_base() {
            return;
        }
        let instance = &self.tracks[key];
        self.review.failed.extend((instance.verdict == State::Failed).then_some(key));
        let deadline = self.deadline(key).filter(|_| !instance.marks.contains(Marks::TOLD_LATE));
        self.timers.extend(deadline.map(|deadline| (deadline, Timer::Deadline(key))));
    }

    pub(super) fn miss_deadline(&mut self, key: Key) {
        self.review.late.extend(self.tracks.instance(key).map(|_| key));
    }

    pub(super) fn alert_of_canary(&mut self) {
        let rules = self.graph().definitions().alerts.iter().filter(|rule| rule.covers(Trouble::CanaryHalted));
        let to = rules.flat_map(|rule| rule.destinations()).collect();
        let id = self.new_incident_id();
        self.pending.effects.alerts.push(Alert { id, to, news: News::CanaryHalted });
    }

    fn has_alert_rules(&self) -> bool {
        !self.graph().definitions().alerts.is_empty() && !self.settings.once
    }

    fn destinations(&self, trouble: Trouble, track: TrackId) -> BTreeSet<Destination> {
        let rules = self.graph().alert_rules(&self.task(track).name).filter(|rule| rule.covers(trouble));
        rules.flat_map(|rule| rule.destinations()).collect()
    }

    fn review_failure(&mut self, key: Key) -> usize {
        let is_failed = self.tracks.instance(key).is_some_and(|instance| instance.verdict == State::Failed);
        let Some(to) = is_failed.then(|| self.destinations(Trouble::Failed, key.track)).filter(|to| !to.is_empty())
        else {
            return 0;
        };
        let (origin, period, now) = (Origin::Failure(key.track.task), self.period(key), self.clock.now);
        let id = self.incident_of_failure(key).unwrap_or_else(|| self.open_incident(origin, Trouble::Failed, key));
        if !self.incidents.open[&id].members.contains(&key) {
            let incident = self.incidents.edit(id);
            incident.members.insert(key);
            (incident.span, incident.latest) = (incident.span.hull(period), now);
        }
        // Its other periods that have just failed will join.
        let others = self.review.failed.range(Key::range_of(key.track.task)).take(STRANDED_TASKS);
        let roots: Vec<Key> = others.copied().chain([key]).filter(|&key| self.tracks.instance(key).is_some()).collect();
        self.tell(id, to, Trouble::Failed, key, &roots)
    }

    /// An old failure that nobody has mended must not hush a new one.
    fn incident_of_failure(&self, key: Key) -> Option<IncidentId> {
        let (origin, period, track) = (Origin::Failure(key.track.task), self.period(key), &self.tracks[key.track]);
        let holding = self.incidents.of(&origin).find(|(_, incident)| incident.members.contains(&key));
        let continuing = || {
            self.incidents.of(&origin).find(|(_, incident)| {
                let between =
                    Period { start: incident.span.end.min(period.end), end: incident.span.start.max(period.start) };
                self.clock.now.since(incident.latest) < SAME_TROUBLE
                    || track.finished.pieces(between).all(|piece| piece.state != State::Succeeded)
            })
        };
        holding.or_else(continuing).map(|(id, _)| id)
    }

    fn review_lateness(&mut self, key: Key) -> usize {
        let is_news = self.tracks.instance(key).is_some_and(|instance| !instance.marks.contains(Marks::TOLD_LATE))
            && self.is_late(key)
            && self.pause_of(key.track.task).is_none();
        let Some(to) = is_news.then(|| self.destinations(Trouble::Late, key.track)).filter(|to| !to.is_empty()) else {
            return 0;
        };
        let root = self.root_cause(key);
        let origin = match (self.reason(root), &self.task(root.track).pool) {
            (Reason::NoRunner, _) if self.clock.uptime < RUNNER_GRACE => {
                // The runners have yet to come back to a new leader.
                self.timers.insert((self.clock.now + INTERVAL, Timer::Deadline(key)));
                return 0;
            }
            (Reason::NoRunner, _) => self.need_of(root.track),
            (Reason::PoolFull, Some(pool)) => Origin::Pool(pool.clone()),
            (Reason::InLine, _) => Origin::Slots,
            _ => Origin::Task(root.track.task),
        };
        let failure = self
            .incidents
            .of(&Origin::Failure(root.track.task))
            .find(|(_, incident)| incident.members.contains(&root))
            .map(|(id, _)| id);
        let known = failure.or_else(|| self.incidents.of(&origin).next().map(|(id, _)| id));
        let has_its_own_end = failure.is_some() || matches!(origin, Origin::Need(..));
        let id = known.unwrap_or_else(|| self.open_incident(origin, Trouble::Late, key));
        self.incidents.edit(id).members.extend((!has_its_own_end).then_some(key));
        self.edit(key).marks |= Marks::TOLD_LATE;
        self.tell(id, to, Trouble::Late, key, &[root])
    }

    fn review_runners(&mut self) {
        let mut stranded: BTreeMap<Origin, Vec<TrackId>> = BTreeMap::new();
        for (first, line) in self.queue.ready.each().filter(|&(first, _)| !self.has_a_runner(first)) {
            stranded.entry(self.need_of(first)).or_default().extend(line.take(STRANDED_TASKS));
        }
        self.review.lacking.retain(|origin, _| stranded.contains_key(origin));
        for (origin, tracks) in stranded {
            let since = *self.review.lacking.entry(origin.clone()).or_insert(self.clock.uptime);
            if self.clock.uptime < since + RUNNER_GRACE {
                continue;
            }
            let roots: Vec<Key> = tracks.iter().filter_map(|&track| self.next_ready(track)).collect();
            for &key in &roots {
                let to = self.destinations(Trouble::NoRunner, key.track);
                if !to.is_empty() {
                    let known = self.incidents.of(&origin).next().map(|(id, _)| id);
                    let id = known.unwrap_or_else(|| self.open_incident(origin.clone(), Trouble::NoRunner, key));
                    self.tell(id, to, Trouble::NoRunner, key, &roots);
                }
            }
        }
    }

    fn need_of(&self, track: TrackId) -> Origin {
        let task = self.task(track);
        Origin::Need(task.handler().map(str::to_owned), task.runner.clone())
    }
}
