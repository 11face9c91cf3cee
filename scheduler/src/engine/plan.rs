//! What a new version of the definitions would change.

use std::{collections::BTreeMap, sync::Arc};

use foldhash::HashSet;
use watchpot_model::{Calendar, Graph, Period, Task};

use super::{Engine, TaskId, Timeline, Version};

pub struct Plan {
    pub added: Vec<Arc<str>>,
    pub changed: Vec<Arc<str>>,
    pub removed: Vec<Arc<str>>,
    /// `(former, new)`, among the changed.
    pub renamed: Vec<(Arc<str>, Arc<str>)>,
    /// New, or of another size.
    pub changed_pools: Vec<Arc<str>>,
    pub removed_pools: Vec<Arc<str>>,
    /// New, or different.
    pub changed_groups: Vec<Arc<str>>,
    pub removed_groups: Vec<Arc<str>>,
    /// Of `alerts` and `zombies`.
    pub changed_sections: Vec<Arc<str>>,
    /// Tasks on a new schedule or zone, each with its first period there.
    pub rescheduled: Vec<(Arc<str>, Period)>,
    /// `(child, parent)`: the child's next period needs periods from before the parent's first slot.
    pub missing_history: Vec<(Arc<str>, Arc<str>)>,
    /// Who applies it.
    pub by: Arc<str>,

    pub(super) restores: Option<u64>,
    pub(super) graph: Arc<Graph>,
    pub(super) adopt: bool,
    pub(super) ids: Vec<TaskId>,
    pub(super) next_id: TaskId,
    /// For each position, a timeline that is new or differs.
    pub(super) timelines: Vec<Option<Timeline>>,
    pub(super) dropped: Vec<TaskId>,
    /// Tasks whose result, if they have no schedule, is not one of the new definition.
    pub(super) outdated: Vec<TaskId>,
}

impl Plan {
    /// The new tasks that have a `renamed_from`, which so names no task.
    pub fn stray_renames(&self) -> impl Iterator<Item = (&str, &str)> {
        let added = self.added.iter().filter_map(|name| Some(self.graph.task(self.graph.position(name)?)));
        added.filter_map(|task| Some((&*task.name, task.renamed_from.as_deref()?)))
    }

    pub fn changes_definitions(&self) -> bool {
        let lists = [
            &self.added,
            &self.changed,
            &self.removed,
            &self.changed_pools,
            &self.removed_pools,
            &self.changed_groups,
            &self.removed_groups,
            &self.changed_sections,
        ];
        lists.iter().any(|list| !list.is_empty())
    }
}

impl Engine {
    /// With `adopt`, all missing earlier periods will count as done elsewhere.
    pub fn plan(&self, graph: Arc<Graph>, adopt: bool) -> Plan {
        let old = self.graph();
        let former = |task: &Task| old.position(&task.name).or_else(|| old.position(task.renamed_from.as_deref()?));
        let formers = graph.definitions().tasks.iter().map(former).collect();
        self.plan_from(graph, formers, adopt)
    }

    /// Tasks are matched by id, so that a rename is undone. One that was removed since may be back under its name.
    pub fn plan_rollback(&self, Version { number, graph, ids, .. }: Version) -> Plan {
        let by_id: Vec<Option<usize>> = ids.iter().map(|task| Some(self.tracks.get(task.base())?.position)).collect();
        let taken: HashSet<usize> = by_id.iter().flatten().copied().collect();
        let by_name = |task: &Task| self.graph().position(&task.name).filter(|position| !taken.contains(position));
        let formers = by_id
            .iter()
            .zip(&graph.definitions().tasks)
            .map(|(former, task)| former.or_else(|| by_name(task)))
            .collect();
        Plan { restores: Some(number), ..self.plan_from(graph, formers, false) }
    }

    /// `formers` has the present position of each task of `graph` that is not new.
    fn plan_from(&self, graph: Arc<Graph>, formers: Vec<Option<usize>>, adopt: bool) -> Plan {
        let (old, tasks) = (self.graph(), &graph.definitions().tasks);
        let mut next_id = self.version.next_id;
        let mut new_id = || {
            next_id.0 += 1;
            TaskId(next_id.0 - 1)
        };
        let ids: Vec<TaskId> =
            formers.iter().map(|former| former.map_or_else(&mut new_id, |old| self.id(old))).collect();

        let mut kept = vec![false; old.len()];
        let (mut added, mut changed, mut renamed, mut outdated) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for (position, (task, former)) in tasks.iter().zip(formers).enumerate() {
            let Some(former) = former else {
                added.push(task.name.clone());
                continue;
            };
            kept[former] = true;
            if task != old.task(former) {
                changed.push(task.name.clone());
                renamed.extend(
                    (task.name != old.task(former).name).then(|| (old.task(former).name.clone(), task.name.clone())),
                );
            }
            let old_parents = old.parents(former).iter().map(|edge| (self.id(edge.parent()), edge.reach));
            let parents = graph.parents(position).iter().map(|edge| (ids[edge.parent()], edge.reach));
            let same_kind = task.schedule.is_some() == old.task(former).schedule.is_some();
            if !(same_kind && task.computation() == old.task(former).computation() && parents.eq(old_parents)) {
                outdated.push(ids[position]);
            }
        }
        let dropped: Vec<TaskId> = (0..old.len()).filter(|&position| !kept[position]).map(|old| self.id(old)).collect();

        let timelines: Vec<_> =
            (0..graph.len()).map(|position| self.new_timeline(&graph, position, ids[position])).collect();
        let rescheduling = |position: usize| {
            let Timeline { calendar, covered } = timelines[position].as_ref()?;
            self.tracks.get(ids[position].base())?.timeline()?;
            Some((tasks[position].name.clone(), calendar.starting(*covered)))
        };
        let (new, was) = (graph.definitions(), old.definitions());
        let sections = [("alerts", new.alerts != was.alerts), ("zombies", new.zombies != was.zombies)];
        let (changed_pools, removed_pools) = differences(&new.pools, &was.pools);
        let [groups, old_groups] =
            [new, was].map(|own| own.groups.iter().map(|group| (group.name.clone(), group)).collect());
        let (changed_groups, removed_groups) = differences(&groups, &old_groups);
        let mut plan = Plan {
            added,
            changed,
            renamed,
            removed: dropped.iter().map(|&task| self.task(task.base()).name.clone()).collect(),
            changed_pools,
            removed_pools,
            changed_groups,
            removed_groups,
            changed_sections: sections
                .into_iter()
                .filter(|&(_, differs)| differs)
                .map(|(name, _)| name.into())
                .collect(),
            rescheduled: (0..graph.len()).filter_map(rescheduling).collect(),
            missing_history: Vec::new(),
            by: Arc::default(),
            restores: None,
            graph,
            adopt,
            ids,
            next_id,
            timelines,
            dropped,
            outdated,
        };
        if !adopt && !self.settings.once {
            plan.missing_history =
                (0..plan.graph.len()).filter_map(|child| self.missing_history(&plan, child)).collect();
        }
        plan
    }

    fn new_timeline(&self, graph: &Graph, position: usize, task: TaskId) -> Option<Timeline> {
        let schedule = &graph.timing(position)?.schedule;
        let track = self.tracks.get(task.base());
        let Some(mut timeline) = track.and_then(|track| track.timeline.clone()) else {
            // A new task begins with its first slot after now.
            let calendar = Calendar::new(schedule.clone());
            return Some(Timeline { covered: calendar.due_through(self.clock.now), calendar });
        };
        timeline.calendar.switch(timeline.covered, schedule.clone());
        match track?.timeline() {
            Some(current) => (timeline != *current).then_some(timeline),
            // So does one that gets a schedule back: it owes nothing for the time without.
            None => Some(Timeline {
                covered: timeline.calendar.due_through(self.clock.now).max(timeline.covered),
                ..timeline
            }),
        }
    }

    /// The first parent that lacks a period which the next period of `child` needs, and that no slot will bring.
    fn missing_history(&self, plan: &Plan, child: usize) -> Option<(Arc<str>, Arc<str>)> {
        let track = |position: usize| self.tracks.get(plan.ids[position].base());
        let timeline = |position: usize| {
            let lifetime = plan.graph.timing(position)?.lifetime;
            Some((plan.timelines[position].as_ref().or_else(|| track(position)?.timeline())?, lifetime))
        };
        let edges = plan.graph.parents(child);
        let (Timeline { calendar, covered }, lifetime) = timeline(child).filter(|_| !edges.is_empty())?;
        let next = calendar.overlapping(Period::instant(lifetime.start.max(*covered)));
        let lacking = edges.iter().filter(|edge| !edge.is_lagged() && next.overlaps(lifetime)).find(|edge| {
            timeline(edge.parent()).is_some_and(|(parent, lifetime)| {
                let needed = parent.calendar.needed_by(calendar, next, edge.reach);
                let past = Period { end: needed.end.min(parent.covered), ..needed };
                let missing = track(edge.parent()).map_or_else(|| vec![past], |track| track.missing(past).collect());
                missing.iter().any(|span| span.overlaps(lifetime))
            })
        })?;
        Some((plan.graph.task(child).name.clone(), plan.graph.task(lacking.parent()).name.clone()))
    }
}

/// The names that are new or have another value, and those that are gone.
fn differences<T: PartialEq>(new: &BTreeMap<String, T>, old: &BTreeMap<String, T>) -> (Vec<Arc<str>>, Vec<Arc<str>>) {
    let changed =
        new.iter().filter(|&(name, value)| old.get(name) != Some(value)).map(|(name, _)| name.as_str().into());
    (changed.collect(), old.keys().filter(|&name| !new.contains_key(name)).map(|name| name.as_str().into()).collect())
}
