//! How a task's runs in `base` have gone lately.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use watchpot_model::Time;

use super::{Engine, Key, Outcome, State, TaskId, instance::Marks};

/// A task that always succeeds this quickly is not worth a row for each run.
const QUICK: Duration = Duration::from_millis(100);
/// How often it is stored that a task still has subscribers.
const SEEN_PRECISION: Duration = Duration::from_secs(86_400);
const ROWS: &str = "rows";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Health {
    /// A moving mean of its successes, on runners that were no canaries.
    pub usual: Option<Duration>,
    pub failing: Streak,
    /// Successes that reported `rows=0`.
    pub empty: Streak,
    /// Runs since it last had a parent, a child or a subscriber.
    pub unread: Streak,
    /// When it last had a subscriber, if it has no parent or child.
    pub seen: Option<Time>,
}

/// Runs in a row.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Streak {
    pub count: u32,
    pub since: Option<Time>,
    /// With their retries.
    pub time: Duration,
}

impl Streak {
    /// Takes an attempt, which may end a run, and which either goes on with the streak or breaks it.
    fn follow(&mut self, goes_on: bool, started: Time, took: Duration, ends_a_run: bool) {
        let (count, since) = (self.count.saturating_add(ends_a_run.into()), self.since.or(Some(started)));
        *self = if goes_on { Streak { count, since, time: self.time + took } } else { Streak::default() };
    }
}

impl Engine {
    pub(super) fn health(&self, task: TaskId) -> Option<&Health> {
        self.standing(task.base()).map(|standing| &standing.health)
    }

    /// Call this when an attempt has ended, with the verdict that follows from it.
    pub(super) fn observe(&mut self, key: Key, verdict: Option<State>) {
        let (instance, task) = (&self.tracks[key], key.track.task);
        let attempt = instance.attempt.as_deref().expect("it has run");
        let (counts, is_backfill) =
            (key.track.is_base() && attempt.note.is_none(), instance.marks.contains(Marks::BACKFILL));
        let Some(ending) = attempt.ending.as_ref().filter(|_| counts) else { return };
        let (started, took, is_on_canary) = (attempt.started, ending.time.since(attempt.started), attempt.is_on_canary);
        let is_empty = ending.outputs.get(ROWS).is_some_and(|rows| rows.trim().parse() == Ok(0.0));
        let is_success = match ending.outcome {
            Outcome::Succeeded => true,
            Outcome::Failed | Outcome::Lost if !is_on_canary => false,
            _ => return,
        };
        let is_alone = || self.is_alone(task) && !self.has_audience(task);
        if is_success && !is_empty && took < QUICK && self.health(task).is_none() && !(key.is_period() && is_alone()) {
            return;
        }
        let is_alone = is_alone();
        let health = &mut self.edit_standing(key.track).health;
        if is_success && !is_on_canary {
            health.usual = Some(health.usual.map_or(took, |usual| (3 * usual + took) / 4));
        }
        // Old periods often lack data, which says nothing of the task today.
        if is_backfill {
            return;
        }
        let ends_a_run = verdict.is_some();
        health.unread.follow(is_alone, started, took, ends_a_run);
        health.failing.follow(!is_success, started, took, ends_a_run);
        if is_success {
            health.empty.follow(is_empty, started, took, ends_a_run);
        }
        self.suspect(task);
    }

    /// Call this when someone looks at a task.
    pub(super) fn note_subscriber(&mut self, task: TaskId) {
        let now = self.clock.now;
        let is_known = |seen: Time| {
            now.since(seen) < SEEN_PRECISION && self.health(task).is_some_and(|health| health.unread.count == 0)
        };
        if self.is_alone(task) && !self.health(task).and_then(|health| health.seen).is_some_and(is_known) {
            let health = &mut self.edit_standing(task.base()).health;
            (health.seen, health.unread) = (Some(now), Streak::default());
        }
    }

    /// `None` unless the task has succeeded on an ordinary runner.
    pub(super) fn usual_time(&self, key: Key) -> Option<Duration> {
        let was_quick = || {
            let mut finished = self.tracks[key.track].finished.all().iter();
            key.track.is_base()
                && (self.tracks.instance(key).is_some_and(|instance| instance.earlier_success.is_some())
                    || finished.rfind(|range| range.state == State::Succeeded).is_some())
        };
        self.health(key.track.task).map_or_else(|| was_quick().then_some(QUICK), |health| health.usual)
    }

    pub(super) fn was_failing_at(&self, task: TaskId, time: Time) -> bool {
        self.health(task).is_some_and(|health| health.failing.count > 0 && health.failing.since < Some(time))
    }

    /// Whether a task has no parent and no child, but for itself.
    pub(super) fn is_alone(&self, task: TaskId) -> bool {
        let (graph, own) = (self.graph(), self.position(task.base()));
        graph.parents(own).iter().map(|edge| edge.parent()).chain(graph.children(own)).all(|other| other == own)
    }
}
