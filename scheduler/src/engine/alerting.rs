//! Once a second, finds the root cause of what has failed, is late or has no runner, and alerts as the rules say.
//!
//! A new leader finds again all that has not been told, so only incidents are stored.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use watchpot_model::{Destination, Trouble};

use super::{
    Alert, Engine, Key, News, Reason, State, Timer, TrackId,
    explain::{Holdups, SEARCHED_EDGES},
    incident::{COUNTED, Origin},
    instance::Marks,
};

const INTERVAL: Duration = Duration::from_secs(1);
/// While there is more than one review can do.
const BUSY_INTERVAL: Duration = Duration::from_millis(50);
/// Instances that one review may look at, and what it counts for each that it starts from.
const PER_REVIEW: usize = 50_000;
const PER_FAILURE: usize = 50;
const PER_LATE_INSTANCE: usize = 200;
/// Longer than a restart of the only runner takes.
const RUNNER_GRACE: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Review {
    /// An uptime.
    next: Duration,
    failed: BTreeSet<Key>,
    late: BTreeSet<Key>,
    /// Each kind of runner that work is waiting for, with the uptime at which to tell of that next.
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
        let lacking = std::mem::take(&mut self.review.lacking);
        self.clear_incidents(|origin| lacking.contains_key(origin) || matches!(origin, Origin::Group(..)));
        self.review.lacking = lacking;

        let (mut work, mut holdups, mut edges) = (0, Holdups::default(), SEARCHED_EDGES);
        while work < PER_REVIEW
            && let Some(key) = self.review.failed.pop_first()
        {
            work += PER_FAILURE + self.review_failure(key);
        }
        while work < PER_REVIEW
            && let Some(key) = self.review.late.pop_first()
        {
            edges = edges.max(PER_LATE_INSTANCE);
            work += PER_LATE_INSTANCE + self.review_lateness(key, &mut holdups, &mut edges);
        }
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
        let is_failed = |engine: &Engine, key: Key| {
            engine
                .tracks
                .instance(key)
                .is_some_and(|own| own.verdict == State::Failed && engine.exists(engine.only(key)))
        };
        let to = is_failed(self, key).then(|| self.destinations(Trouble::Failed, key.track));
        let Some(to) = to.filter(|to| !to.is_empty()) else { return 0 };
        let id = self.incident_of_failure(key).unwrap_or_else(|| {
            let id = self.incident_for(Origin::Failure(key.track.task), Trouble::Failed, key, key);
            self.incidents.edit(id).members.insert(key);
            id
        });
        self.tell(id, to, Trouble::Failed, key, |engine| {
            // Its other periods that have just failed will join.
            let others = engine.review.failed.range(Key::range_of(key.track.task)).copied().take(COUNTED);
            std::iter::once(key).chain(others.filter(|&other| is_failed(engine, other))).collect()
        })
    }

    /// `edges` is how far it may search for a root cause.
    fn review_lateness(&mut self, key: Key, holdups: &mut Holdups, edges: &mut usize) -> usize {
        let is_news = self.tracks.instance(key).is_some_and(|instance| !instance.marks.contains(Marks::TOLD_LATE))
            && self.is_late(key)
            && self.pause_of(key.track.task).is_none();
        let to = is_news.then(|| self.destinations(Trouble::Late, key.track));
        let Some(to) = to.filter(|to| !to.is_empty()) else { return 0 };
        let root = self.worst_cause(key, holdups.of(self, key), edges);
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
        let id = self.incident_of_failure(root).unwrap_or_else(|| {
            let ends_with_its_members = !matches!(origin, Origin::Need(..));
            // A delay moves down the graph, and is the same one still.
            let moved_on = self.incident_of_delay(root).filter(|_| ends_with_its_members);
            let id = moved_on.unwrap_or_else(|| self.incident_for(origin, Trouble::Late, key, root));
            self.incidents.edit(id).members.extend(ends_with_its_members.then_some(key));
            id
        });
        self.edit(key).marks |= Marks::TOLD_LATE;
        self.tell(id, to, Trouble::Late, key, |_| vec![root])
    }

    fn review_runners(&mut self) {
        let (known, uptime) = (std::mem::take(&mut self.review.lacking), self.clock.uptime);
        let (mut lacking, mut overdue) = (BTreeMap::new(), BTreeMap::<Origin, Vec<Key>>::new());
        for (first, line) in self.queue.ready.each().filter(|&(first, _)| !self.has_a_runner(first)) {
            let origin = self.need_of(first);
            let grace = || {
                self.group_for(self.task(first)).map_or(Duration::ZERO, |group| 2 * group.startup() + group.interval())
            };
            let next = known.get(&origin).copied().unwrap_or_else(|| uptime + RUNNER_GRACE + grace());
            if next <= uptime {
                overdue.entry(origin.clone()).or_default().extend(line.filter_map(|track| self.next_ready(track)));
            }
            lacking.insert(origin, if next <= uptime { uptime + RUNNER_GRACE } else { next });
        }
        self.review.lacking = lacking;
        for (origin, stranded) in overdue {
            let mut told = BTreeSet::new();
            for &key in &stranded {
                let to = self.destinations(Trouble::NoRunner, key.track);
                if !to.is_subset(&told) {
                    told.extend(to.iter().cloned());
                    let id = self.incident_for(origin.clone(), Trouble::NoRunner, key, key);
                    self.tell(id, to, Trouble::NoRunner, key, |_| stranded.iter().copied().take(COUNTED).collect());
                }
            }
        }
    }

    fn need_of(&self, track: TrackId) -> Origin {
        let task = self.task(track);
        Origin::Need(task.handler().map(str::to_owned), task.runner.clone())
    }
}
