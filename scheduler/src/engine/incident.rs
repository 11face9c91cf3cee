//! An incident is one root cause that people have been alerted to. All that follows from it joins it silently.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use serde::{Deserialize, Serialize};
use watchpot_model::{Destination, Labels, Period, Time, Trouble};

use super::{
    Engine, IncidentId, Key, Record, State, Target, TaskId, descent::Descent, explain::SEARCHED_EDGES, instance::Marks,
};

/// Blocked instances are counted up to here, which takes some ten milliseconds.
pub const COUNTED: usize = 100_000;
/// Troubles of one origin that come this close together have one cause.
const SAME_TROUBLE: Duration = Duration::from_secs(3600);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Incident {
    /// What it began with.
    pub headline: Headline,
    pub blocked: usize,
    pub began: Time,
    pub(super) origin: Origin,
    /// Its latest root, and since when.
    root: Key,
    latest: Time,
    /// The periods of its roots lie within this.
    span: Period,
    /// Retention has deleted one of its failures, which so was never mended.
    is_abandoned: bool,
    /// The failed or late instances that keep it open.
    pub(super) members: BTreeSet<Key>,
    told: BTreeMap<Destination, Headline>,
}

/// The trouble of one instance or group. An alert clears under the headline that it was sent with.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Headline {
    pub trouble: Trouble,
    /// The name of the task or group.
    pub subject: Arc<str>,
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
    /// The autoscaler says when it is over.
    Group(String, Trouble),
}

/// Something to tell people, once this turn is committed.
pub struct Alert {
    pub id: IncidentId,
    pub to: BTreeSet<Destination>,
    pub news: News,
}

pub enum News {
    Raised { headline: Headline, key: Key, blocked: usize },
    GroupRaised { headline: Headline, summary: String },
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

    /// The incident that the trouble of `key` belongs to, opened if there is none.
    pub(super) fn incident_for(&mut self, origin: Origin, trouble: Trouble, key: Key, root: Key) -> IncidentId {
        let known = self.incidents.of(&origin).find(|(_, incident)| self.is_same_trouble(incident, root));
        let id = known
            .map(|(id, _)| id)
            .unwrap_or_else(|| self.open_incident(origin, self.headline(trouble, key, root), root, self.period(root)));
        if self.incidents.open[&id].root != root {
            let (period, incident) = (self.period(root), self.incidents.edit(id));
            (incident.root, incident.latest, incident.span) = (root, self.clock.now, incident.span.hull(period));
        }
        id
    }

    pub(super) fn incident_of_failure(&self, key: Key) -> Option<IncidentId> {
        self.incidents
            .of(&Origin::Failure(key.track.task))
            .find(|(_, incident)| incident.members.contains(&key))
            .map(|(id, _)| id)
    }

    /// The incident that has `key` among its late instances.
    pub(super) fn incident_of_delay(&self, key: Key) -> Option<IncidentId> {
        self.tracks.instance(key).filter(|instance| instance.marks.contains(Marks::TOLD_LATE))?;
        self.incidents.open.iter().rfind(|(_, incident)| incident.members.contains(&key)).map(|(&id, _)| id)
    }

    /// An old trouble that nobody has mended must not hush a new one.
    fn is_same_trouble(&self, incident: &Incident, root: Key) -> bool {
        let (span, period) = (incident.span, self.period(root));
        let between = Period { start: span.end.min(period.end), end: span.start.max(period.start) };
        let last_success = || Some(self.tracks.instance(root)?.success()?.ending.as_ref()?.time);
        self.clock.now.since(incident.latest) < SAME_TROUBLE
            || match incident.origin {
                Origin::Need(..) => true,
                Origin::Pool(_) | Origin::Slots => self.state(incident.root) == State::Ready,
                _ if !root.is_period() => last_success() < Some(incident.latest),
                _ => self.tracks[root.track].finished.pieces(between).all(|piece| piece.state != State::Succeeded),
            }
    }

    fn open_incident(&mut self, origin: Origin, headline: Headline, root: Key, span: Period) -> IncidentId {
        let id = self.new_incident_id();
        let incident = Incident {
            headline,
            blocked: 0,
            began: self.clock.now,
            origin,
            latest: self.clock.now,
            root,
            span,
            is_abandoned: false,
            members: BTreeSet::new(),
            told: BTreeMap::new(),
        };
        self.incidents.insert(id, incident);
        self.incidents.edit(id);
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
        roots: impl FnOnce(&Engine) -> Vec<Key>,
    ) -> usize {
        to.retain(|destination| !self.incidents.open[&id].told.contains_key(destination));
        if to.is_empty() {
            return 0;
        }
        let roots = roots(self);
        let ((blocked, seen), headline) = (self.count_blocked(&roots), self.headline(trouble, key, roots[0]));
        let incident = self.incidents.edit(id);
        incident.told.extend(to.iter().map(|destination| (destination.clone(), headline.clone())));
        incident.blocked = blocked;
        self.pending.effects.alerts.push(Alert { id, to, news: News::Raised { headline, key, blocked } });
        // The letter will look for the root cause again.
        seen + SEARCHED_EDGES / 10
    }

    /// Likewise for the trouble of a group, whose incident it opens if need be.
    pub(super) fn tell_of_group(&mut self, headline: Headline, summary: String, mut to: BTreeSet<Destination>) {
        let origin = Origin::Group(headline.subject.to_string(), headline.trouble);
        let known = self.incidents.of(&origin).next();
        to.retain(|destination| known.is_none_or(|(_, incident)| !incident.told.contains_key(destination)));
        if to.is_empty() {
            return;
        }
        let id = known.map(|(id, _)| id);
        let id = id.unwrap_or_else(|| self.open_incident(origin, headline.clone(), Key::FIRST, Period::UNSCHEDULED));
        self.incidents.edit(id).told.extend(to.iter().map(|destination| (destination.clone(), headline.clone())));
        self.pending.effects.alerts.push(Alert { id, to, news: News::GroupRaised { headline, summary } });
    }

    /// Closes the incidents that have no members left, and whose origin no longer `lasts`.
    pub(super) fn clear_incidents(&mut self, lasts: impl Fn(&Origin) -> bool) {
        let mut open = std::mem::take(&mut self.incidents.open);
        let over = open.extract_if(.., |_, Incident { origin, members, is_abandoned, .. }| {
            // Each member is passed once, and so a large incident costs no more than a small one.
            while let Some(&key) = members.first().filter(|&&key| self.is_over(origin, key)) {
                *is_abandoned |= self.tracks.instance(key).is_none() && self.state(key).is_failure();
                members.pop_first();
            }
            members.is_empty() && !lasts(origin)
        });
        for (id, incident) in over.collect::<Vec<_>>() {
            self.incidents.by_origin.remove(&(incident.origin.clone(), id));
            self.incidents.edited.insert(id);
            let alert =
                |(to, headline)| Alert { id, to: [to].into(), news: News::Cleared { headline, began: incident.began } };
            self.pending.effects.alerts.extend(incident.told.into_iter().filter(|_| !incident.is_abandoned).map(alert));
        }
        self.incidents.open = open;
    }

    fn headline(&self, trouble: Trouble, key: Key, root: Key) -> Headline {
        let owner = [key, root].into_iter().find_map(|key| self.task(key.track).owner.clone());
        Headline { trouble, subject: self.task(key.track).name.clone(), period: self.period_name(key), owner }
    }

    /// Not as soon as it is tried again, or a failure that recurs would be announced anew each time.
    fn is_over(&self, origin: &Origin, key: Key) -> bool {
        self.tracks.instance(key).filter(|_| self.exists(self.only(key))).is_none_or(|instance| match instance.state {
            State::Idle | State::Succeeded | State::Skipped => true,
            State::Cancelled => !matches!(origin, Origin::Failure(_)),
            State::Failed => false,
            State::Waiting | State::Ready | State::Running => !key.is_period() && instance.verdict == State::Succeeded,
        })
    }

    /// The instances that wait below `roots`, and how many it looked at.
    fn count_blocked(&self, roots: &[Key]) -> (usize, usize) {
        let targets: Vec<Target> = roots.iter().map(|&key| self.only(key)).collect();
        let (roots, mut blocked, mut seen) = (BTreeSet::from_iter(roots), 0, 0);
        _ = Descent::new(self, COUNTED).run(&targets, |target| {
            let (is_root, is_waiting) = (roots.contains(&target.key()), self.state(target.key()) == State::Waiting);
            (blocked, seen) = (blocked + usize::from(is_waiting && !is_root), seen + 1);
            is_root || is_waiting
        });
        (blocked, seen)
    }
}
