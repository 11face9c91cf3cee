//! What the engine does for the autoscaler: it keeps work off the runners that are to go, and raises its alarms.

use std::collections::BTreeSet;

use watchpot_model::{Trouble, group::Group};

use super::{Cordon, Engine, Headline, cordon::TooManyCordons, incident::Origin};

impl Engine {
    /// The names of the runners that a group has retired. They stay so through a restart of their process.
    pub fn retired(&self, group: &str) -> impl Iterator<Item = &str> {
        self.cordons().filter_map(move |cordon| match cordon {
            Cordon::Retired { runner, group: own } if own == group => Some(&**runner),
            _ => None,
        })
    }

    /// Replaces them.
    pub fn retire_runners(&mut self, group: &str, runners: &[String]) -> Result<(), TooManyCordons> {
        let wanted = BTreeSet::from_iter(runners.iter().map(String::as_str));
        if self.group(group).is_none() || self.retired(group).eq(wanted.iter().copied()) {
            return Ok(());
        }
        self.cordons.retain(|cordon, _| match cordon {
            Cordon::Retired { runner, group: own } if own == group => wanted.contains(&**runner),
            _ => true,
        });
        self.assign_duties();
        let cordons = wanted.into_iter().map(|runner| Cordon::Retired { runner: runner.into(), group: group.into() });
        self.cordon(cordons.filter(|cordon| !self.cordons.contains_key(cordon)).collect())
    }

    /// Alerts of those of a group's troubles that are new, and clears those that it no longer has.
    pub fn alarm(&mut self, name: &str, alarms: Vec<(Trouble, String)>) {
        let Some(owner) = self.group(name).map(|group| group.owner.clone()) else { return };
        self.clear_group_incidents(|group, trouble| group != name || alarms.iter().any(|&(own, _)| own == trouble));
        for (trouble, summary) in alarms {
            let rules = self.graph().definitions().alerts.iter();
            let rules = rules.filter(|rule| rule.covers(trouble) && rule.tasks.is_empty());
            let to = rules.flat_map(|rule| rule.destinations()).collect();
            self.tell_of_group(
                Headline { trouble, subject: name.into(), period: None, owner: owner.clone() },
                summary,
                to,
            );
        }
    }

    /// Call this after an apply.
    pub(super) fn forget_removed_groups(&mut self) {
        let graph = self.graph().clone();
        let names = BTreeSet::from_iter(graph.definitions().groups.iter().map(|group| &group.name));
        let of_runners = graph.definitions().groups.iter().filter(|group| group.runners.is_some());
        let of_runners = BTreeSet::from_iter(of_runners.map(|group| &group.name));
        let is_stale = |cordon: &Cordon| matches!(cordon, Cordon::Retired { group, .. } if !of_runners.contains(group));
        if self.cordons().any(is_stale) {
            self.uncordon(is_stale);
        }
        self.clear_group_incidents(|group, _| names.contains(group));
    }

    fn clear_group_incidents(&mut self, lasts: impl Fn(&String, Trouble) -> bool) {
        let is_over = |origin: &Origin| matches!(origin, Origin::Group(name, trouble) if !lasts(name, *trouble));
        if self.incidents.open.values().any(|incident| is_over(&incident.origin)) {
            self.clear_incidents(|origin| !is_over(origin));
        }
    }

    fn group(&self, name: &str) -> Option<&Group> {
        self.graph().definitions().groups.iter().find(|group| group.name == name)
    }
}
