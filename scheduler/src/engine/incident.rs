//! An incident is one root cause that people have been alerted to. All that follows from it joins it silently.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use serde::{Deserialize, Serialize};
use watchpot_model::{Destination, Labels, Period, Time, Trouble};

use super::{Engine, IncidentId, Key, Record, State, Target, TaskId, descent::Descent};

/// Blocked instances are counted up to here, which takes some ten milliseconds.
const COUNTED: usize = 100_000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Incident {
    /// What it began with.
    pub headline: Headline,
    pub blocked: usize,
    pub began: Time,
    pub(super) origin: Origin,
    /// When it last had a new member.
    pub(super) latest: Time,
    /// The periods of its failures lie within this.
    pub(super) span: Period,
    /// The failed or late instances that keep it open.
    pub(super) members: BTreeSet<Key>,
    told: BTreeMap<Destination, Headline>,
}

/// The trouble of one instance. An alert clears under the headline that it was sent with.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Headline {
    pub trouble: Trouble,
    pub task: Arc<str>,
    pub period: Option<String>,
    pub owner: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Origin {
    Failure(TaskId),
    /// No runner has this handler and these labels.
    Need(Option<String>, Labels),
    // What others are late for.
    Task(TaskId),
    Pool(Arc<str>),
    Slots,
}

/// Something to tell people, once this turn is committed.
pub struct Alert {
    pub id: IncidentId,
    pub to: BTreeSet<Destination>,
    pub news: News,
}

pub enum News {
    Raised { headline: Headline, key: Key, blocked: usize },
    Cleared { headline: Headline, began: Time },
    CanaryHalted,
}

#[derive(Default)]
pub struct Incidents {
    pub open: BTreeMap<IncidentId, Incident>,
    by_origin: BTreeSet<(Origin, IncidentId)>,
    edited: BTreeSet<IncidentId>,
}

impl Incidents {
    pub fn insert(&mut self, id: IncidentId, incident: Incident) {
        self.by_origin.insert((incident.origin.clone(), id));
        self.open.insert(id, incident);
    }

    /// Newest first.
    pub fn of(&self, origin: &Origin) -> impl Iterator<Item = (IncidentId, &Incident)> {
        let ids = self.by_origin.range((origin.clone(), IncidentId(0))..=(origin.clone(), IncidentId(u64::MAX)));
        ids.rev().map(|&(_, id)| (id, &self.open[&id]))
    }

    pub fn edit(&mut self, id: IncidentId) -> &mut Incident {
        self.edited.insert(id);
        self.open.get_mut(&id).expect("the incident is open")
    }

    pub fn take_records(&mut self) -> impl Iterator<Item = Record> {
        std::mem::take(&mut self.edited)
            .into_iter()
            .map(|id| Record::Incident(id, self.open.get(&id).cloned().map(Box::new)))
    }
}

impl Engine {
    /// From `first` to the newest.
    pub fn incidents(&self, first: IncidentId) -> impl Iterator<Item = (IncidentId, &Incident)> {
        self.incidents.open.range(first..).map(|(&id, incident)| (id, incident))
    }

    pub(super) fn open_incident(&mut self, origin: Origin, trouble: Trouble, key: Key) -> IncidentId {
        let id = self.new_incident_id();
        let incident = Incident {
            headline: self.headline(trouble, key, key),
            blocked: 0,
            began: self.clock.now,
            origin,
            latest: self.clock.now,
            span: self.period(key),
            members: BTreeSet::new(),
            told: BTreeMap::new(),
        };
        self.incidents.insert(id, incident);
        id
    }

    pub(super) fn new_incident_id(&mut self) -> IncidentId {
        self.counters.last_incident.0 += 1;
        self.pending.counters = true;
        self.counters.last_incident
    }

    /// Alerts those who have not heard of an incident yet. Returns how many instances it had to look at.
    pub(super) fn tell(
        &mut self,
        id: IncidentId,
        mut to: BTreeSet<Destination>,
        trouble: Trouble,
        key: Key,
        roots: &[Key],
    ) -> usize {
        to.retain(|destination| !self.incidents.open[&id].told.contains_key(destination));
        if to.is_empty() {
            return 0;
        }
        let ((blocked, seen), headline) = (self.count_blocked(roots), self.headline(trouble, key, roots[0]));
        let incident = self.incidents.edit(id);
        incident.told.extend(to.iter().map(|destination| (destination.clone(), headline.clone())));
        incident.blocked = blocked;
        self.pending.effects.alerts.push(Alert { id, to, news: News::Raised { headline, key, blocked } });
        seen
    }

    /// Closes the incidents that are over. `is_lacking` says whether work still waits for such a runner.
    pub(super) fn clear_incidents(&mut self, is_lacking: impl Fn(&Origin) -> bool) {
        let mut open = std::mem::take(&mut self.incidents.open);
        let over = open.extract_if(.., |_, Incident { origin, members, .. }| {
            // Each member is passed once, and so a large incident costs no more than a small one.
            while members.first().is_some_and(|&key| self.is_over(origin, key)) {
                members.pop_first();
            }
            members.is_empty() && !is_lacking(origin)
        });
        for (id, incident) in over.collect::<Vec<_>>() {
            self.incidents.by_origin.remove(&(incident.origin.clone(), id));
            self.incidents.edited.insert(id);
            // A failure that retention has deleted was never mended.
            let is_mended = match incident.origin {
                Origin::Failure(task) => self.state(Key::new(task.base(), incident.span)) != State::Failed,
                _ => true,
            };
            let alert =
                |(to, headline)| Alert { id, to: [to].into(), news: News::Cleared { headline, began: incident.began } };
            self.pending.effects.alerts.extend(incident.told.into_iter().filter(|_| is_mended).map(alert));
        }
        self.incidents.open = open;
    }

    fn headline(&self, trouble: Trouble, key: Key, root: Key) -> Headline {
        let owner = [key, root].into_iter().find_map(|key| self.task(key.track).owner.clone());
        Headline { trouble, task: self.task(key.track).name.clone(), period: self.period_name(key), owner }
    }

    /// Not as soon as it is tried again, or a failure that recurs would be announced anew each time.
    fn is_over(&self, origin: &Origin, key: Key) -> bool {
        self.tracks.instance(key).is_none_or(|instance| match instance.state {
            State::Idle | State::Succeeded | State::Skipped => true,
            State::Cancelled => !matches!(origin, Origin::Failure(_)),
            State::Failed => false,
            State::Waiting | State::Ready | State::Running => !key.is_period() && instance.verdict == State::Succeeded,
        })
    }

    /// The instances that wait below `roots`, and how many it looked at.
    fn count_blocked(&self, roots: &[Key]) -> (usize, usize) {
        let targets: Vec<Target> =
            roots.iter().map(|&key| Target { track: key.track, span: self.period(key) }).collect();
        let (roots, mut blocked, mut seen) = (BTreeSet::from_iter(roots), 0, 0);
        _ = Descent::new(self, COUNTED).run(&targets, |target| {
            let (is_root, is_waiting) = (roots.contains(&target.key()), self.state(target.key()) == State::Waiting);
            (blocked, seen) = (blocked + usize::from(is_waiting && !is_root), seen + 1);
            is_root || is_waiting
        });
        (blocked, seen)
    }
}
