//! Turns a size into an order for the actuator: how many replicas each zone has, and which runners go.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use serde::{Deserialize, Serialize};
use watchpot_model::{Time, group::Group};

use super::series::Pace;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Headcount {
    pub replicas: u32,
    pub ready: u32,
}

/// A runner of the group, as the scheduler knows it.
#[derive(Clone, Debug, Default)]
pub struct Runner {
    pub name: String,
    /// The index of its zone.
    pub zone: usize,
    pub running: u32,
    pub is_connected: bool,
    pub takes_work: bool,
    /// The scheduler has stopped giving it work, because it was told to.
    pub is_retired: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Placement {
    /// The replicas that each zone should have, those that are draining among them.
    pub counts: Vec<u32>,
    /// Runners that get no more work, each with its zone.
    pub draining: BTreeMap<String, usize>,
    /// Those that have drained and are to be removed, each with the last time that it was seen to be on its way out.
    pub leaving: BTreeMap<String, (usize, Time)>,
}

impl Placement {
    /// Those that the scheduler must give no work.
    pub fn retired(&self) -> BTreeSet<String> {
        self.draining.keys().chain(self.leaving.keys()).cloned().collect()
    }

    /// The runners that count for the size of a zone.
    pub fn working<'a>(&self, zone: usize, runners: &'a [Runner]) -> impl Iterator<Item = &'a Runner> {
        let is_retired =
            |runner: &Runner| self.draining.contains_key(&runner.name) || self.leaving.contains_key(&runner.name);
        runners.iter().filter(move |runner| runner.zone == zone && runner.is_connected && !is_retired(runner))
    }

    /// `size` replicas should serve. A service has no `runners`. With `may_lack_some`, one that is busy may be missing.
    pub fn update(
        &mut self,
        now: Time,
        size: u32,
        group: &Group,
        zones: &[Headcount],
        runners: &[Runner],
        may_lack_some: bool,
    ) {
        let known: BTreeMap<&str, &Runner> = runners.iter().map(|runner| (runner.name.as_str(), runner)).collect();
        self.leaving.retain(|name, &mut (zone, _)| known.contains_key(name.as_str()) && zone < zones.len());
        self.draining.retain(|name, &mut zone| known.contains_key(name.as_str()) && zone < zones.len());
        self.recall_passed_over(now, group, zones, runners);

        let shares = self.shares(size, group.max, zones);
        let count = |(zone, &Headcount { replicas, .. })| {
            // One that is missing looks like one that is starting, and those go without a drain.
            self.fit(zone, shares[zone], replicas, runners).max(if may_lack_some { replicas } else { 0 })
        };
        self.counts = zones.iter().enumerate().map(count).collect();
        // Only the scheduler's word that it is retired shows that no work is on its way to it.
        let is_drained =
            |name: &String, _: &mut usize| known[name.as_str()].is_retired && known[name.as_str()].running == 0;
        for (name, zone) in self.draining.extract_if(.., is_drained) {
            self.counts[zone] -= 1;
            self.leaving.insert(name, (zone, now));
        }
    }

    /// An actuator may remove another replica than it was told to. That shows once every runner is among its replicas,
    /// and none of those can still be starting.
    fn recall_passed_over(&mut self, now: Time, group: &Group, zones: &[Headcount], runners: &[Runner]) {
        let mut present = vec![0; zones.len()];
        runners.iter().filter(|own| own.takes_work || own.is_retired).for_each(|own| present[own.zone] += 1);
        self.leaving.retain(|_, (zone, seen)| {
            *seen = if present[*zone] > zones[*zone].replicas { now } else { now.min(*seen) };
            now.since(*seen) < group.startup() + Pace::of(group).minutes(1)
        });
    }

    /// Level shares. A zone that has too many gives them up only as those of the others become ready.
    fn shares(&self, size: u32, max: u32, zones: &[Headcount]) -> Vec<u32> {
        let mut largest_first: Vec<usize> = (0..zones.len()).collect();
        largest_first.sort_by_key(|&zone| Reverse(zones[zone].replicas.saturating_sub(self.draining_in(zone))));
        let mut shares = vec![size / zones.len() as u32; zones.len()];
        largest_first.iter().take(size as usize % zones.len()).for_each(|&zone| shares[zone] += 1);

        let lacking: u32 = shares.iter().zip(zones).map(|(share, zone)| share.saturating_sub(zone.ready)).sum();
        let mut to_keep = lacking.min(max.saturating_sub(size));
        for (share, zone) in shares.iter_mut().zip(zones) {
            let kept = zone.ready.min(zone.replicas).saturating_sub(*share).min(to_keep);
            (*share, to_keep) = (*share + kept, to_keep - kept);
        }
        shares
    }

    /// Drains the least busy runners of a zone, or puts the busiest back to work. Returns its count.
    fn fit(&mut self, zone: usize, share: u32, replicas: u32, runners: &[Runner]) -> u32 {
        let mut working: Vec<&Runner> = self.working(zone, runners).collect();
        let staying = replicas.saturating_sub(self.draining_in(zone)) as usize;
        // Replicas that are still starting go first, and need no drain.
        let surplus = working.len().min(staying).saturating_sub(share as usize);
        working.sort_by_key(|runner| (runner.takes_work, runner.running));
        let lacking = (share as usize).saturating_sub(working.len().min(staying));
        self.draining.extend(working.iter().take(surplus).map(|runner| (runner.name.clone(), zone)));

        let mut draining: Vec<&Runner> =
            runners.iter().filter(|runner| self.draining.get(&runner.name) == Some(&zone)).collect();
        draining.sort_by_key(|runner| Reverse(runner.running));
        draining.iter().take(lacking).for_each(|runner| _ = self.draining.remove(&runner.name));
        share + self.draining_in(zone)
    }

    fn draining_in(&self, zone: usize) -> u32 {
        self.draining.values().filter(|&&own| own == zone).count() as u32
    }
}
