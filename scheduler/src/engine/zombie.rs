//! Tasks that go on although they seem to be of no use.

use std::{sync::Arc, time::Duration};

use watchpot_model::{Period, Time, ZOMBIE_AFTER, ZombieAction, ZombieKind};

use super::{
    Engine, Instance, Key, Reason, State, TaskId, Timeline, explain::Holdups, health::Streak, instance::Marks,
};

/// How long after its last subscriber a task with no parent or child is an orphan.
const FORSAKEN_AFTER: Duration = Duration::from_secs(31 * 86_400);
/// What a policy signs its actions with.
const POLICY: &str = "the zombies policy";

#[derive(Clone, Debug)]
pub struct Zombie {
    pub task: TaskId,
    pub kind: ZombieKind,
    /// Runs in a row or, of a stuck task, instances.
    pub count: u32,
    pub since: Option<Time>,
    pub wasted: Duration,
    after: u32,
    overdue: Vec<Key>,
}

impl Engine {
    /// Each of `tasks` once for each of `kinds` that it is of, after so many runs or periods.
    pub fn zombies(&self, tasks: &[TaskId], kinds: &[ZombieKind], after: u32) -> Vec<Zombie> {
        let (pairs, mut holdups) =
            (tasks.iter().flat_map(|&task| kinds.iter().map(move |&kind| (task, kind))), Holdups::default());
        pairs.filter_map(|(task, kind)| self.zombie(task, kind, after, &mut holdups)).collect()
    }

    fn zombie(&self, task: TaskId, kind: ZombieKind, after: u32, holdups: &mut Holdups) -> Option<Zombie> {
        let (health, nature, mut overdue) = (self.health(task), self.tracks[task.base()].nature, Vec::new());
        let Streak { count, since, time: wasted } = match kind {
            ZombieKind::Stuck => {
                overdue = self.overdue(task, after, holdups)?;
                Streak { count: overdue.len() as u32, since: self.slot(*overdue.first()?), time: Duration::ZERO }
            }
            _ if nature.is_paused || nature.is_source => return None,
            ZombieKind::Empty => Some(health?.empty).filter(|streak| streak.count >= after)?,
            ZombieKind::Failing => Some(health?.failing).filter(|streak| streak.count >= after)?,
            ZombieKind::Orphan => {
                let is_seen = health
                    .and_then(|health| health.seen)
                    .is_some_and(|seen| self.clock.now.since(seen) < FORSAKEN_AFTER);
                let is_forsaken = self.is_alone(task) && !is_seen && !self.has_audience(task);
                is_forsaken.then(|| health.map(|health| health.unread).unwrap_or_default())?
            }
        };
        Some(Zombie { task, kind, count, since, wasted, after, overdue })
    }

    pub fn evidence(&self, &Zombie { kind, count, since, after, ref overdue, .. }: &Zombie) -> String {
        let since = since.map(|since| format!(", since {:.0}", since.timestamp())).unwrap_or_default();
        match kind {
            ZombieKind::Empty => format!("its last {count} runs reported rows=0{since}"),
            ZombieKind::Failing => format!("its last {count} runs failed{since}"),
            ZombieKind::Stuck => {
                let need = overdue.first().and_then(|&oldest| self.waiting_for(oldest)).unwrap_or_default();
                format!("{count} of its instances have waited {after} periods or more{since}, the oldest for {need}")
            }
            ZombieKind::Orphan => "it has no parent, no child, and no recent subscriber".to_owned(),
        }
    }

    pub fn is_core_link(&self, task: TaskId) -> bool {
        self.tracks[task.base()].nature.is_core_link
    }

    /// How many instances `action` would mark as succeeded. `None` if it would do nothing.
    pub fn effect_on(&self, zombie: &Zombie, action: ZombieAction) -> Option<usize> {
        let nature = self.tracks[zombie.task.base()].nature;
        match action {
            _ if nature.is_core_link || nature.is_source => None,
            ZombieAction::Pause => (!nature.is_paused).then_some(0),
            ZombieAction::Succeed => Some(self.hopeless(zombie).len()).filter(|&count| count > 0),
        }
    }

    /// Returns its effect. Without a reason, the evidence is given as one.
    pub fn clear_zombie(&mut self, zombie: &Zombie, action: ZombieAction, by: Arc<str>, reason: &str) -> Option<usize> {
        let effect = self.effect_on(zombie, action)?;
        let reason = if reason.is_empty() { self.evidence(zombie) } else { reason.to_owned() };
        match action {
            ZombieAction::Pause => _ = self.pause(zombie.task, by, reason.into()),
            ZombieAction::Succeed => {
                _ = self.force_success(&self.hopeless(zombie), format!("by {by}: {reason}").into(), |_| Vec::new())
            }
        }
        Some(effect)
    }

    /// Has the policies look at a task in this turn.
    pub(super) fn suspect(&mut self, task: TaskId) {
        if !self.graph().definitions().zombies.is_empty() && !self.settings.once {
            self.pending.suspects.insert(task);
        }
    }

    /// Call this when nothing more can start. Returns whether it has changed anything.
    pub(super) fn apply_policies(&mut self) -> bool {
        let (mut holdups, mut verdicts) = (Holdups::default(), Vec::new());
        for task in std::mem::take(&mut self.pending.suspects) {
            let Some(name) = self.task_name(task).filter(|_| self.pause_of(task).is_none()) else { continue };
            for policy in self.graph().zombie_policies(name) {
                let after = policy.after.unwrap_or(ZOMBIE_AFTER);
                let zombies = policy.when.iter().filter_map(|&kind| self.zombie(task, kind, after, &mut holdups));
                // A new task is an orphan at once, but is not acted on until it has run in vain.
                let proven = zombies.filter(|zombie| zombie.kind != ZombieKind::Orphan || zombie.count >= after);
                verdicts.extend(proven.filter_map(|zombie| Some((zombie, policy.action?))));
            }
        }
        verdicts
            .into_iter()
            .filter_map(|(zombie, action)| self.clear_zombie(&zombie, action, POLICY.into(), ""))
            .count()
            > 0
    }

    /// The instances that the evidence is about, and that have not finished well.
    fn hopeless(&self, &Zombie { task, kind, since, ref overdue, .. }: &Zombie) -> Vec<Key> {
        let instances = self.tracks[task.base()].instances.iter();
        let failed = instances
            .filter(|own| own.state == State::Failed && Some(own.time) >= since)
            .map(|own| Key::new(task.base(), own.period));
        let keys: Vec<Key> = match kind {
            ZombieKind::Failing => failed.collect(),
            ZombieKind::Stuck => overdue.iter().copied().filter(|&key| self.state(key).is_due()).collect(),
            ZombieKind::Empty | ZombieKind::Orphan => Vec::new(),
        };
        keys.into_iter().filter(|&key| !self.needs_recall(key)).collect()
    }

    /// The periods that their slots made due, and for which nothing has moved while `slots` more came.
    fn overdue(&self, task: TaskId, slots: u32, holdups: &mut Holdups) -> Option<Vec<Key>> {
        let track = &self.tracks[task.base()];
        let waits = |own: &&Instance| own.is_parked_or_ready() && own.marks.contains(Marks::SLOTTED);
        let Timeline { calendar, covered } =
            track.timeline().filter(|_| track.instances.iter().any(|own| waits(&own)))?;
        let later = calendar.latest(slots, *covered);
        let first_later_slot = calendar.slot(calendar.starting(later.start));
        let earlier = track.instances.within(Period { end: later.start, ..Period::ALL_TIME }).filter(waits);
        let is_still =
            |&key: &Key| self.still_since(holdups.of(self, key)).is_some_and(|since| since < first_later_slot);
        Some(earlier.map(|own| Key::new(task.base(), own.period)).filter(is_still).collect())
    }

    /// Since when a holdup has not moved. `None` if it will at a time that is set.
    fn still_since(&self, key: Key) -> Option<Time> {
        let (instance, reason) = (self.tracks.instance(key), self.reason(key));
        let own = instance.map_or(Time::EARLIEST, |instance| instance.time);
        let started = |key: Key| Some(self.tracks.instance(key)?.running_attempt()?.started);
        match reason {
            Reason::Paused => Some(own.max(self.pause_of(key.track.task)?.since)),
            Reason::Failed | Reason::Cancelled | Reason::Idle | Reason::AwaitsTouch => Some(own),
            Reason::Running => started(key),
            Reason::MaxParallel => self.holders(key, reason).filter_map(started).max(),
            // Time without a leader is not the task's doing.
            Reason::NoRunner | Reason::PoolFull | Reason::InLine => Some(own.max(self.clock.now - self.clock.uptime)),
            _ => None,
        }
    }
}
