//! A window in this process. It has no clock of its own, so a simulation can use it too.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use watchpot_model::Time;

pub struct LocalWindow<T> {
    length: Duration,
    capacity: usize,
    /// When each was last seen, and its score.
    targets: BTreeMap<T, (Time, f64)>,
    by_time: BTreeSet<(Time, T)>,
}

impl<T: Clone + Ord> LocalWindow<T> {
    /// Past `capacity`, the target that was seen longest ago leaves early.
    pub fn new(length: Duration, capacity: usize) -> LocalWindow<T> {
        LocalWindow { length, capacity, targets: BTreeMap::new(), by_time: BTreeSet::new() }
    }

    pub fn is_empty(&self) -> bool {
        self.targets.is_empty()
    }

    /// Returns whether the target has newly entered the window.
    pub fn record(&mut self, target: &T, opened: u32, now: Time) -> bool {
        let before =
            self.targets.get(target).filter(|&&(seen, _)| now.since(seen) < self.length).map(|&(_, score)| score);
        let added = 2.0 * now.0 as f64 / self.length.as_millis() as f64 + f64::from(opened).log2();
        let score = before.map_or(added, |before| before.max(added) + (1.0 + (-(before - added).abs()).exp2()).log2());
        self.forget(target);
        self.targets.insert(target.clone(), (now, score));
        self.by_time.insert((now, target.clone()));
        self.drop_oldest_while(|window, _| window.targets.len() > window.capacity);
        before.is_none()
    }

    pub fn forget(&mut self, target: &T) {
        if let Some((target, (seen, _))) = self.targets.remove_entry(target) {
            self.by_time.remove(&(seen, target));
        }
    }

    /// The most opened first.
    pub fn ranking(&mut self, now: Time) -> Vec<T> {
        self.drop_oldest_while(|window, seen| now.since(seen) >= window.length);
        let mut ranking: Vec<_> = self.targets.iter().collect();
        ranking.sort_by(|(_, (_, a)), (_, (_, b))| b.total_cmp(a));
        ranking.into_iter().map(|(target, _)| target.clone()).collect()
    }

    fn drop_oldest_while(&mut self, leaves: impl Fn(&Self, Time) -> bool) {
        while let Some((_, oldest)) = self.by_time.first().filter(|&&(seen, _)| leaves(self, seen)).cloned() {
            self.forget(&oldest);
        }
    }
}
