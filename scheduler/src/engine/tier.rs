//! What runs first. Tier 2 follows from claims. Tiers 1 and 3 belong to whole tracks, so that no change has to
//! work them out again.

use std::{collections::VecDeque, time::Duration};

use watchpot_model::{Time, limits};

use super::{Engine, Key, ScenarioId, TrackId};

const RECENT_RUNS: usize = 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tier {
    Core = 1,
    Requested = 2,
    Recent = 3,
    Rest = 4,
}

/// The place in the window of the best target that a track feeds: the lower, the more opened.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Warmth(u32);

/// The engine's copy of the priority service's ranking. It is not stored.
#[derive(Default)]
pub struct Window {
    /// As they were named: a scenario may share the task with `base`.
    targets: Vec<TrackId>,
    /// Those from here on have entered since the last full ranking.
    ranked: usize,
    warm: Vec<TrackId>,
    pub fades_at: Option<Time>,
    recent_runs: VecDeque<Tier>,
}

impl Default for Warmth {
    fn default() -> Warmth {
        Warmth(u32::MAX)
    }
}

impl Engine {
    /// `None` unless the instance is due.
    pub fn tier(&self, key: Key) -> Option<Tier> {
        let instance = self.tracks.instance(key).filter(|instance| instance.state.is_due())?;
        Some(match &self.tracks[key.track] {
            track if track.nature.is_core_link => Tier::Core,
            _ if instance.claim.is_subscribed() => Tier::Requested,
            track if track.warmth != Warmth::default() => Tier::Recent,
            _ => Tier::Rest,
        })
    }

    /// The tiers in which the latest attempts started.
    pub fn recent_runs(&self) -> impl Iterator<Item = Tier> {
        self.window.recent_runs.iter().copied()
    }

    /// Replaces the ranking with `targets`, best first. It fades after `lifetime`, unless another comes.
    pub fn rank_window(&mut self, mut targets: Vec<TrackId>, lifetime: Duration) {
        // The ranking may have been drawn up just before these entered.
        targets.extend(&self.window.targets[self.window.ranked..]);
        self.window.fades_at = (!targets.is_empty()).then(|| self.clock.now + lifetime);
        (self.window.ranked, self.window.targets) = (targets.len(), targets);
        self.rewarm();
    }

    pub(super) fn fade_window(&mut self) {
        self.window.ranked = self.window.targets.len();
        self.rank_window(Vec::new(), Duration::ZERO);
    }

    /// Adds targets to the end of the ranking.
    pub fn extend_window(&mut self, targets: &[TrackId], lifetime: Duration) {
        self.window.fades_at.get_or_insert(self.clock.now + lifetime);
        let (known, warm) = (self.window.targets.len(), self.window.warm.len());
        self.window.targets.extend(targets.iter().take((2 * limits::WINDOW).saturating_sub(known)));
        (known..self.window.targets.len()).for_each(|place| self.warm_ancestors(place));
        self.requeue_warm(warm);
    }

    pub(super) fn rewarm(&mut self) {
        let cooled = std::mem::take(&mut self.window.warm);
        for &track in &cooled {
            self.tracks.get_mut(track).into_iter().for_each(|track| track.warmth = Warmth::default());
        }
        (0..self.window.targets.len()).for_each(|place| self.warm_ancestors(place));
        self.requeue_warm(0);
        let is_cold = |&track: &TrackId| self.tracks.get(track).is_some_and(|track| track.warmth == Warmth::default());
        cooled.into_iter().filter(is_cold).collect::<Vec<_>>().into_iter().for_each(|track| self.requeue(track));
    }

    /// Call this when a scenario has other tracks of its own than it had. It costs those, and not the graph.
    pub(super) fn rewarm_scenario(&mut self, scenario: ScenarioId, own: &[TrackId]) {
        let places: Vec<usize> =
            (0..self.window.targets.len()).filter(|&place| self.window.targets[place].scenario == scenario).collect();
        if !places.is_empty() {
            let warm = self.window.warm.len();
            own.iter().for_each(|&track| self.tracks[track].warmth = Warmth::default());
            places.into_iter().for_each(|place| self.warm_ancestors(place));
            self.requeue_warm(warm);
        }
    }

    pub(super) fn mark_core_links(&mut self) {
        let graph = self.graph().clone();
        let mut is_link: Vec<bool> = graph.definitions().tasks.iter().map(|task| task.core).collect();
        let mut stack: Vec<usize> = (0..graph.len()).filter(|&position| is_link[position]).collect();
        while let Some(position) = stack.pop() {
            let parents = graph.parents(position).iter().map(|edge| edge.parent());
            stack.extend(parents.filter(|&parent| !std::mem::replace(&mut is_link[parent], true)));
        }
        for (&task, is_link) in self.version.ids.iter().zip(is_link) {
            self.tracks[task.base()].nature.is_core_link = is_link;
        }
    }

    pub(super) fn remember_tier(&mut self, key: Key) {
        if self.window.recent_runs.len() == RECENT_RUNS {
            self.window.recent_runs.pop_front();
        }
        self.window.recent_runs.extend(self.tier(key));
    }

    /// Labels the target at `place` and its ancestors, and stops at what an earlier one has labelled.
    fn warm_ancestors(&mut self, place: usize) {
        let TrackId { task, scenario } = self.window.targets[place];
        let is_known = self.tracks.get(task.base()).is_some() && self.scenario_name(scenario).is_some();
        let mut stack = Vec::from_iter(is_known.then(|| self.tracks.resolve(task, scenario)));
        while let Some(track) = stack.pop() {
            if self.tracks[track].warmth == Warmth::default() {
                self.tracks[track].warmth = Warmth(place as u32);
                self.window.warm.push(track);
                stack.extend(self.edges(track).iter().map(|edge| self.parent(track, edge)));
            }
        }
    }

    fn requeue_warm(&mut self, from: usize) {
        for index in from..self.window.warm.len() {
            let track = self.window.warm[index];
            if self.tracks[track].place.is_taken() {
                self.requeue(track);
            }
        }
    }
}
