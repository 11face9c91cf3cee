//! Spreads claims from children to their ancestors, depth first and a little in each turn. A request with 100,000
//! ancestors so reaches ready work at once, and holds up no other call.

use std::{collections::BTreeMap, ops::Bound, time::Duration};

use watchpot_model::Time;

use super::{Engine, Key, RequestId, Target, TrackId, claim::Claim};

/// Instances that pass their claims on in one turn, which takes about a third of a millisecond.
pub const PER_TURN: usize = 400;
/// Likewise before a dispatch looks again at what is best.
pub const PER_LOOK: usize = 64;
/// Each puts off the next repair by several times as long as it took, up to a limit.
const PAUSE_PER_INSTANCE: Duration = Duration::from_micros(4);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

/// The labels of a request count for nothing once it is closed. Others may have stopped at them, though, and so a
/// **repair** has every open request go through its ancestors again.
#[derive(Default)]
pub struct Labels {
    /// For each request, the instances that have yet to pass it on.
    backlog: BTreeMap<RequestId, Vec<Key>>,
    /// What is left of this turn's share.
    room: usize,
    /// Numbers the repairs.
    pub pass: u16,
    /// Requests up to this one had been spread before the last repair, and so hold up no dispatch.
    repaired: RequestId,
    /// The front of the queue may still be ranked by closed requests.
    has_lapsed: bool,
    not_before: Time,
    repair_at: Option<Time>,
}

impl Labels {
    pub fn begin_turn(&mut self) {
        self.room = PER_TURN;
    }

    /// When there is more to do.
    pub fn next_time(&self) -> Option<Time> {
        if self.backlog.is_empty() && !self.has_lapsed { self.repair_at } else { Some(Time::EARLIEST) }
    }

    pub fn repair_soon(&mut self) {
        self.repair_at.get_or_insert(self.not_before);
    }

    fn charge(&mut self, instances: usize, now: Time) {
        self.not_before = (self.not_before.max(now) + PAUSE_PER_INSTANCE * instances as u32).min(now + LONGEST_PAUSE);
    }
}

impl Engine {
    /// Has an instance pass its claim on to the ancestors that it needs.
    pub(super) fn press(&mut self, key: Key) {
        let claim = self.claim(key);
        if claim.is_held() {
            self.labels.backlog.entry(claim.request).or_default().push(key);
        }
    }

    /// Does this turn's share, oldest request first. Returns whether there was any.
    pub(super) fn spread_claims(&mut self) -> bool {
        let is_repairing = self.labels.backlog.range(..=self.labels.repaired).next().is_some();
        if self.labels.repair_at.take_if(|at| *at <= self.clock.now && !is_repairing).is_some() {
            self.begin_repair();
        }
        // Requests without a subscriber add little to the work that made their instances due.
        let mut count = self.work_off(RequestId::NONE, usize::MAX);
        let room = self.labels.room;
        while self.labels.room > 0
            && let Some(&request) = self.labels.backlog.keys().next()
        {
            self.labels.room -= self.work_off(request, self.labels.room);
        }
        count += room - self.labels.room;
        self.labels.charge(room - self.labels.room, self.clock.now);
        count > 0
    }

    /// Before work goes to `request`, an older one must have found any that it needs. Returns whether one had not.
    pub(super) fn spread_claims_before(&mut self, request: RequestId) -> bool {
        let first = RequestId(self.labels.repaired.0 + 1);
        let older = self.labels.backlog.range(first..request.max(first)).next().map(|(&older, _)| older);
        older.map(|older| self.work_off(older, PER_LOOK)).is_some()
    }

    /// Moves ready work whose subscriber has gone from the front of the queue, before a dispatch has to.
    pub(super) fn drop_lapsed_claims(&mut self) {
        let mut left = 4 * PER_TURN;
        while left > 0
            && self.queue.ready.head_after(Bound::Unbounded).is_some_and(|(_, track, _)| self.drop_lapsed_claim(track))
        {
            left -= 1;
        }
        self.labels.has_lapsed = left == 0;
    }

    /// Returns whether `track` was in its place in line for a subscriber that has gone.
    pub(super) fn drop_lapsed_claim(&mut self, track: TrackId) -> bool {
        let lapsed = self.most_urgent(track).filter(|&key| self.claim(key).request != self.tracks[key].claim.request);
        lapsed.map(|key| self.raise(key, Claim::default())).is_some()
    }

    fn begin_repair(&mut self) {
        self.labels.pass = self.labels.pass.wrapping_add(1);
        let unspread = self.labels.backlog.keys().next().copied().unwrap_or(RequestId::NONE).min(self.new_request());
        self.labels.repaired = RequestId(unspread.0 - 1);
        for (key, claim) in self.open_requests() {
            self.submit(key, claim);
        }
        self.labels.charge(self.audience_count(), self.clock.now);
    }

    /// Has up to `most` instances pass a request on, and returns their number.
    fn work_off(&mut self, request: RequestId, most: usize) -> usize {
        let mut stack =
            self.labels.backlog.remove(&request).filter(|_| request == RequestId::NONE || self.is_open(request));
        let (mut count, mut parents) = (0, Vec::new());
        while count < most
            && let Some(stack) = &mut stack
            && let Some(child) = stack.pop()
        {
            let claim = self.needed_parents(child, &mut parents);
            stack.extend(parents.drain(..).filter(|&parent| self.raise(parent, claim)));
            count += 1;
        }
        self.labels.backlog.extend(stack.filter(|stack| !stack.is_empty()).map(|stack| (request, stack)));
        count
    }

    /// Lists the parents that the claim of `child` passes to, and returns that claim.
    fn needed_parents(&mut self, child: Key, parents: &mut Vec<Key>) -> Claim {
        let (claim, mut obstacle) = (self.claim_passed_by(child), None);
        if !claim.is_held() {
            return claim;
        }
        for edge in self.edges(child.track) {
            // A period holds a request of its own, so only a subscriber's adds anything.
            if !claim.is_subscribed() && self.tracks[self.parent(child.track, edge)].is_scheduled() {
                continue;
            }
            let needed @ Target { track, .. } =
                self.needed(child.track, self.tracks[child].period, edge, claim.revision);
            for span in self.unmet(needed, edge.reach, claim.revision) {
                parents.extend(self.tracks[track].instances.within(span).map(|parent| Key::new(track, parent.period)));
                obstacle = obstacle.or_else(|| self.obstacle_in(child, edge, span, claim.revision));
            }
        }
        if let Some(obstacle) = obstacle.filter(|_| claim.is_subscribed()) {
            self.obstruct(child, obstacle);
        }
        claim
    }
}
