//! How many slots each group of runners is about to need, from a `rehearsal` of the work ahead.

use std::{cmp::Reverse, collections::BinaryHeap};

use foldhash::HashMap;
use watchpot_model::{
    Labels, Task, Time,
    group::{GROUP_LABEL, Group, Mode, ZONE_LABEL},
};

use super::{Cordon, Duty, Engine, Offer, fleet::Runner, rehearsal::Stint};

/// Slots are counted in thousandths.
const WHOLE: u64 = 1000;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Prospect {
    /// The most slots in use at once, until a runner that is started at the next decision is ready.
    pub slots: f64,
    /// The slots that are wanted now for work that no slot announced.
    pub unforeseen: f64,
}

/// Runners that are alike.
struct Supply<'a> {
    source: Source<'a>,
    size: u64,
    used: u64,
}

enum Source<'a> {
    /// Nobody scales these, so they are filled first.
    Standing(&'a Offer),
    /// With its index among the groups of runners.
    Group(usize, &'a Group),
}

struct Supplies<'a> {
    all: Vec<Supply<'a>>,
    suitable: HashMap<(Option<&'a str>, &'a Labels), Vec<usize>>,
}

impl Engine {
    pub fn prospects(&self) -> Vec<(&Group, Prospect)> {
        let groups = self.graph().definitions().groups.iter().filter(|group| group.runners.is_some());
        let mut prospects: Vec<_> = groups.map(|group| (group, Prospect::default())).collect();
        let horizon = |group: &Group| self.now() + group.startup() + group.interval();
        let Some(end) = prospects.iter().map(|(group, _)| horizon(group)).max() else { return prospects };

        // Work that one slot gets through between two decisions shares it: no runner is worth starting for less.
        let grain = prospects.iter().map(|(group, _)| group.interval()).min().expect("there are groups");
        let mut supplies = self.supplies(prospects.iter().map(|&(group, _)| group).collect());
        let mut ends: BinaryHeap<Reverse<(Time, usize, u64)>> = BinaryHeap::new();
        for Stint { task, span, is_unforeseen } in self.rehearse(end, |task| !supplies.suitable(task).is_empty()) {
            let start = span.start.max(self.now());
            while let Some(&Reverse((_, index, share))) = ends.peek().filter(|Reverse((end, ..))| *end <= start) {
                supplies.all[index].used -= share;
                ends.pop();
            }
            let share = (span.end.since(span.start).div_duration_f64(grain).min(1.0) * WHOLE as f64).ceil() as u64;
            let Some(index) = supplies.choose(task, share) else { continue };
            let supply = &mut supplies.all[index];
            supply.used += share;
            ends.push(Reverse((span.end.max(span.start + grain).max(start.just_after()), index, share)));
            if let Source::Group(number, group) = supply.source
                && start <= horizon(group)
            {
                let prospect = &mut prospects[number].1;
                let slots = supply.used as f64 / WHOLE as f64;
                // Zones are level, so what one of them needs they all get.
                let in_each_zone = || slots.max(slots_of(group) as f64) * group.zones().len() as f64;
                prospect.slots =
                    prospect.slots.max(if task.runner.contains_key(ZONE_LABEL) { in_each_zone() } else { slots });
                prospect.unforeseen +=
                    if is_unforeseen && start == self.now() { share as f64 / WHOLE as f64 } else { 0.0 };
            }
        }
        // A runner that is cordoned by name keeps its place, and others do its work. Cordoned labels would be the others' too.
        let cordoned =
            self.slots_by_group(|runner| self.cordons.contains_key(&Cordon::Name(runner.identity.name.clone())));
        for (group, prospect) in prospects.iter_mut().filter(|(_, prospect)| prospect.slots > 0.0) {
            prospect.slots += cordoned.get(&*group.name).copied().unwrap_or(0) as f64;
        }
        prospects
    }

    /// The group that starts runners for `task` when there are none.
    pub fn group_for(&self, task: &Task) -> Option<&Group> {
        self.graph().definitions().groups.iter().find(|group| group.mode != Mode::Observe && group.suits(task))
    }

    fn slots_by_group(&self, counts: impl Fn(&Runner) -> bool) -> HashMap<&str, u64> {
        let mut slots = HashMap::default();
        for offer in self.runners().filter(|runner| counts(runner)).filter_map(|runner| runner.offer.as_ref()) {
            *slots.entry(offer.labels.get(GROUP_LABEL).map_or("", String::as_str)).or_default() +=
                u64::from(offer.slots);
        }
        slots
    }

    fn supplies<'a>(&'a self, groups: Vec<&'a Group>) -> Supplies<'a> {
        let is_scaled = |offer: &Offer| {
            offer.labels.get(GROUP_LABEL).is_some_and(|name| groups.iter().any(|group| group.name == *name))
        };
        let mut standing = HashMap::default();
        let mut all: Vec<Supply> = Vec::new();
        let active = self.runners().filter(|runner| runner.duty == Duty::Ordinary && !runner.is_draining());
        for offer in active.filter_map(|runner| runner.offer.as_ref()).filter(|offer| !is_scaled(offer)) {
            let index = *standing.entry((&offer.labels, &offer.handlers, offer.runs_commands)).or_insert_with(|| {
                all.push(Supply { source: Source::Standing(offer), size: 0, used: 0 });
                all.len() - 1
            });
            all[index].size += u64::from(offer.slots) * WHOLE;
        }
        // One that will start no runners must not take the work of one that would.
        let (mut groups, connected) = (
            Vec::from_iter(groups.into_iter().enumerate()),
            self.slots_by_group(|runner| runner.duty == Duty::Ordinary),
        );
        groups.sort_by_key(|(_, group)| (group.follows_work(), group.mode == Mode::Observe));
        all.extend(groups.into_iter().map(|(number, group)| {
            let present = connected.get(&*group.name).copied().unwrap_or(0);
            let slots = if group.follows_work() { u64::from(group.max) * slots_of(group) } else { present };
            Supply { source: Source::Group(number, group), size: slots * WHOLE, used: 0 }
        }));
        Supplies { all, suitable: HashMap::default() }
    }
}

impl<'a> Supplies<'a> {
    fn suitable(&mut self, task: &'a Task) -> &[usize] {
        let suits = |&index: &usize| match self.all[index].source {
            Source::Standing(offer) => offer.suits(task),
            Source::Group(_, group) => group.suits(task),
        };
        let all = 0..self.all.len();
        self.suitable.entry((task.handler(), &task.runner)).or_insert_with(|| all.filter(suits).collect())
    }

    /// The first that has room. What fits nowhere shows as the last one's shortage.
    fn choose(&mut self, task: &'a Task, share: u64) -> Option<usize> {
        self.suitable(task);
        let suitable = &self.suitable[&(task.handler(), &task.runner)];
        let has_room = |&&index: &&usize| self.all[index].used + share <= self.all[index].size;
        suitable.iter().find(has_room).or(suitable.last()).copied()
    }
}

/// Of one runner.
fn slots_of(group: &Group) -> u64 {
    group.runners.as_ref().map_or(0, |runners| runners.slots.into())
}
