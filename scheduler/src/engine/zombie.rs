//! Tasks that go on although they seem to be of no use.

use std::{sync::Arc, time::Duration};

use watchpot_model::{Period, Time, ZOMBIE_AFTER, ZombieAction, ZombieKind};

use super::{Engine, Key, Reason, State, TaskId, health::Streak, instance::Marks};

/// How long after its last subscriber a task with no parent or child is an orphan.
const FORSAKEN_AFTER: Duration = Duration::from_secs(31 * 86_400);
/// What a policy signs its actions with.
const POLICY: &str = "the zombies policy";

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Zombie {
    pub task: TaskId,
    pub kind: ZombieKind,
    /// Runs in a row or, of a stuck task, instances.
    pub count: u32,
    pub since: Option<Time>,
    pub wasted: Duration,
    after: u32,
}

impl Engine {
    /// Whether a task is of this kind, after so many runs or periods.
    pub fn zombie(&self, task: TaskId, kind: ZombieKind, after: u32) -> Option<Zombie> {
        let (health, nature) = (self.health(task), self.tracks[task.base()].nature);
        let Streak { count, since, time: wasted } = match kind {
            ZombieKind::Stuck => {
                let (mut overdue, none) = (self.overdue(task, after), Duration::ZERO);
                let oldest = overdue.next()?;
                // Hours that wait for their day's slot are as they should be.
                (!matches!(self.reason(self.holdup(oldest)), Reason::AwaitsSlot(_))).then_some(())?;
                Streak { count: overdue.count() as u32 + 1, since: self.slot(oldest), time: none }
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
        Some(Zombie { task, kind, count, since, wasted, after })
    }

    pub fn evidence(&self, &Zombie { task, kind, count, since, after, .. }: &Zombie) -> String {
        let since = since.map(|since| format!(", since {:.0}", since.timestamp())).unwrap_or_default();
        match kind {
            ZombieKind::Empty => format!("its last {count} runs reported rows=0{since}"),
            ZombieKind::Failing => format!("its last {count} runs failed{since}"),
            ZombieKind::Stuck => {
                let need =
                    self.overdue(task, after).next().and_then(|oldest| self.waiting_for(oldest)).unwrap_or_default();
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

    /// Call this when every waiting instance has found what blocks it. Returns whether it has changed anything.
    pub(super) fn apply_policies(&mut self) -> bool {
        let (graph, mut has_acted) = (self.graph().clone(), false);
        for task in std::mem::take(&mut self.pending.suspects) {
            let Some(name) = self.task_name(task).filter(|_| self.pause_of(task).is_none()).cloned() else { continue };
            for policy in graph.zombie_policies(&name) {
                let after = policy.after.unwrap_or(ZOMBIE_AFTER);
                // A new task is an orphan at once, but is not acted on until it has run in vain.
                let is_proven = |zombie: &Zombie| zombie.kind != ZombieKind::Orphan || zombie.count >= after;
                let zombies: Vec<Zombie> =
                    policy.when.iter().filter_map(|&kind| self.zombie(task, kind, after)).filter(is_proven).collect();
                for (zombie, &action) in zombies.iter().zip(policy.action.iter().cycle()) {
                    has_acted |= self.clear_zombie(zombie, action, POLICY.into(), "").is_some();
                }
            }
        }
        has_acted
    }

    /// The instances that the evidence is about, and that have not finished well.
    fn hopeless(&self, &Zombie { task, kind, after, since, .. }: &Zombie) -> Vec<Key> {
        let instances = self.tracks[task.base()].instances.iter();
        let failed = instances
            .filter(|own| own.state == State::Failed && Some(own.time) >= since)
            .map(|own| Key::new(task.base(), own.period));
        let keys: Vec<Key> = match kind {
            ZombieKind::Failing => failed.collect(),
            ZombieKind::Stuck => self.overdue(task, after).collect(),
            ZombieKind::Empty | ZombieKind::Orphan => Vec::new(),
        };
        keys.into_iter().filter(|&key| !self.needs_recall(key)).collect()
    }

    /// The periods that their slots made due, and that have waited while `slots` more came.
    fn overdue(&self, task: TaskId, slots: u32) -> impl Iterator<Item = Key> {
        let track = &self.tracks[task.base()];
        let timeline = track.timeline().filter(|_| track.instances.period_count() > 0);
        timeline.into_iter().flat_map(move |timeline| {
            let later = timeline.calendar.latest(slots, timeline.covered);
            let first_later_slot = timeline.calendar.slot(timeline.calendar.starting(later.start));
            let earlier = track.instances.within(Period { end: later.start, ..Period::ALL_TIME });
            // After downtime many are old, but have only just become due.
            let overdue = earlier.filter(move |own| {
                own.is_parked_or_ready() && own.marks.contains(Marks::SLOTTED) && own.time < first_later_slot
            });
            overdue.map(move |own| Key::new(task.base(), own.period))
        })
    }
}
