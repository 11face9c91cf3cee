//! Checked definitions, with names resolved to positions.

use std::{collections::hash_map::Entry, sync::Arc, time::Duration};

use foldhash::{HashMap, HashMapExt, HashSet};
use globset::Glob;

use crate::{
    AlertRule, Definitions, Mistake, Moment, Parent, Patterns, Period, Place, Reach, Rounding, Schedule, Section, Task,
    Time, ZombiePolicy, cycle, did_you_mean,
    group::Group,
    limits,
    validate::{Checked, check_task, require},
};

/// More would scroll the first away, and each suggestion reads every name.
const MISTAKES_REPORTED: usize = 20;

/// Tasks are named by their position in the definitions.
#[derive(Debug, Default)]
pub struct Graph {
    definitions: Definitions,
    positions: HashMap<Arc<str>, u32>,
    nodes: Vec<Node>,
    shortest_retention: Option<Duration>,
    /// The tasks of each alert rule, and of each zombie policy.
    alerted: Vec<Patterns>,
    policed: Vec<Patterns>,
}

#[derive(Debug, Default)]
struct Node {
    timing: Option<Timing>,
    parents: Vec<Edge>,
    /// Each with the index of the edge among that child's.
    children: Vec<(u32, u32)>,
}

/// When a scheduled task runs.
#[derive(Clone, Debug)]
pub struct Timing {
    pub schedule: Arc<Schedule>,
    /// From `start` to `end`. Periods that don't overlap this count as skipped.
    pub lifetime: Period,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Edge {
    parent: u32,
    pub reach: Reach,
}

impl Edge {
    pub fn parent(&self) -> usize {
        self.parent as usize
    }

    pub fn is_lagged(&self) -> bool {
        self.reach.lag > 0
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct NoSuchTask(String);

/// Thousands of tasks share a few schedules, which are slow to check.
type Schedules<'a> = HashMap<(&'a str, Option<&'a str>, Option<Rounding>), Arc<Schedule>>;

impl Graph {
    pub fn new(definitions: Definitions) -> Result<Graph, Vec<Mistake>> {
        if definitions.tasks.len() > limits::TASKS {
            let message = format!("a namespace holds up to {} tasks", limits::TASKS);
            return Err(vec![Mistake { section: Section::Tasks, index: limits::TASKS, place: Place::Name, message }]);
        }
        let mut positions = HashMap::with_capacity(definitions.tasks.len());
        for (position, task) in definitions.tasks.iter().enumerate() {
            positions.entry(task.name.clone()).or_insert(position as u32);
        }
        let mut graph = Graph { definitions, positions, ..Graph::default() };
        graph.shortest_retention = graph.definitions.tasks.iter().filter_map(|task| task.retention).min();
        graph.nodes = graph.resolve()?;
        cycle::check(&graph).map_err(|mistake| vec![mistake])?;
        let Definitions { alerts, zombies, groups, .. } = &graph.definitions;
        Group::check_all(groups).map_err(|mistake| vec![mistake])?;
        let alerted = graph.scopes(Section::Alerts, alerts.iter().map(|rule| (rule.check(), &rule.tasks)))?;
        let policed = graph.scopes(Section::Zombies, zombies.iter().map(|policy| (policy.check(), &policy.tasks)))?;
        Ok(Graph { alerted, policed, ..graph })
    }

    pub fn definitions(&self) -> &Definitions {
        &self.definitions
    }

    pub fn into_definitions(self) -> Definitions {
        self.definitions
    }

    pub fn len(&self) -> usize {
        self.nodes.len()
    }

    pub fn is_empty(&self) -> bool {
        self.nodes.is_empty()
    }

    pub fn task(&self, position: usize) -> &Task {
        &self.definitions.tasks[position]
    }

    pub fn timing(&self, position: usize) -> Option<&Timing> {
        self.nodes[position].timing.as_ref()
    }

    /// How long the finished instances of a task are kept.
    pub fn retention(&self, position: usize) -> Duration {
        const DAY: Duration = Duration::from_secs(86_400);
        self.task(position).retention.unwrap_or_else(|| {
            let period = self.timing(position).map_or(DAY, |timing| timing.schedule.usual_period());
            // With room for short months, and for days on which the clocks change.
            DAY * match period.as_secs() / 3600 {
                650.. => 366,
                160.. => 92,
                23.. => 31,
                _ => 7,
            }
        })
    }

    /// Of those that tasks set themselves.
    pub fn shortest_retention(&self) -> Duration {
        self.shortest_retention.unwrap_or(Duration::MAX)
    }

    pub fn alert_rules(&self, task: &str) -> impl Iterator<Item = &AlertRule> {
        self.definitions.alerts.iter().zip(&self.alerted).filter(|(_, tasks)| tasks.matches(task)).map(|(rule, _)| rule)
    }

    pub fn zombie_policies(&self, task: &str) -> impl Iterator<Item = &ZombiePolicy> {
        self.definitions
            .zombies
            .iter()
            .zip(&self.policed)
            .filter(|(_, tasks)| tasks.matches(task))
            .map(|(policy, _)| policy)
    }

    /// Includes `after_previous`, as an edge from the task to itself.
    pub fn parents(&self, position: usize) -> &[Edge] {
        &self.nodes[position].parents
    }

    pub fn children(&self, position: usize) -> impl Iterator<Item = usize> {
        self.children_from(position, 0)
    }

    /// Those from the one at `index` on.
    pub fn children_from(&self, position: usize, index: usize) -> impl Iterator<Item = usize> {
        self.nodes[position].children[index..].iter().map(|&(child, _)| child as usize)
    }

    /// The edge to this task from its child at `index`.
    pub fn child_edge(&self, position: usize, index: usize) -> &Edge {
        let (child, edge) = self.nodes[position].children[index];
        &self.parents(child as usize)[edge as usize]
    }

    pub fn position(&self, name: &str) -> Option<usize> {
        self.positions.get(name).map(|&position| position as usize)
    }

    pub fn find(&self, name: &str) -> Result<usize, NoSuchTask> {
        self.position(name).ok_or_else(|| NoSuchTask(format!("no task is named `{name}`{}", self.suggest(name))))
    }

    /// The tasks that these names and globs match, in order of definition. Each must match something.
    pub fn select(&self, patterns: &[String]) -> Result<Vec<usize>, NoSuchTask> {
        let mut selected = Vec::new();
        for pattern in patterns.iter().collect::<std::collections::BTreeSet<_>>() {
            if !pattern.contains(['*', '?', '[', '{']) {
                selected.push(self.find(pattern)?);
                continue;
            }
            let glob = Glob::new(pattern).map_err(|error| NoSuchTask(error.to_string()))?.compile_matcher();
            let before = selected.len();
            selected.extend((0..self.len()).filter(|&task| pattern == "*" || glob.is_match(&*self.task(task).name)));
            if selected.len() == before {
                return Err(NoSuchTask(format!("no task matches `{pattern}`")));
            }
        }
        selected.sort();
        selected.dedup();
        Ok(selected)
    }

    fn suggest(&self, name: &str) -> String {
        did_you_mean(name, self.definitions.tasks.iter().map(|task| &*task.name))
    }

    fn resolve(&self) -> Result<Vec<Node>, Vec<Mistake>> {
        let mut schedules = Schedules::default();
        let mut former_names = HashSet::default();
        let mut nodes = Vec::with_capacity(self.definitions.tasks.len());
        let mut mistakes = Vec::new();
        for (position, task) in self.definitions.tasks.iter().enumerate() {
            let mut resolve = || {
                check_task(task, &self.definitions.pools)?;
                self.check_identity(position, &mut former_names)?;
                Ok(Node { timing: timing(task, &mut schedules)?, parents: self.edges(position)?, children: Vec::new() })
            };
            match resolve() {
                Ok(node) => nodes.push(node),
                Err((place, message)) => {
                    mistakes.push(Mistake { section: Section::Tasks, index: position, place, message })
                }
            }
            if mistakes.len() == MISTAKES_REPORTED {
                break;
            }
        }
        if !mistakes.is_empty() {
            return Err(mistakes);
        }
        for child in 0..nodes.len() {
            for edge in 0..nodes[child].parents.len() {
                let parent = nodes[child].parents[edge].parent();
                nodes[parent].children.push((child as u32, edge as u32));
            }
        }
        Ok(nodes)
    }

    /// Checks the rules of a section. A glob that matches nothing is a mistake, or a typo would turn an alert off.
    fn scopes<'a>(
        &self,
        section: Section,
        rules: impl Iterator<Item = (Checked, &'a Vec<String>)>,
    ) -> Result<Vec<Patterns>, Vec<Mistake>> {
        let scope = |index, checked: Checked, tasks: &[String]| {
            require(index < limits::RULES, Place::Name, &format!("`{section}` holds up to {} rules", limits::RULES))?;
            checked?;
            for (index, pattern) in
                tasks.iter().enumerate().filter(|&(_, name)| name != "*" && self.position(name).is_none())
            {
                let glob = Patterns::new(&tasks[index..=index]).map_err(|why| (Place::Item("tasks", index), why))?;
                if !self.definitions.tasks.iter().any(|task| glob.matches(&task.name)) {
                    return Err((
                        Place::Item("tasks", index),
                        format!("no task matches `{pattern}`{}", self.suggest(pattern)),
                    ));
                }
            }
            Patterns::new(tasks).map_err(|why| (Place::Key("tasks"), why))
        };
        let located = |(index, (checked, tasks)): (usize, (Checked, &Vec<String>))| {
            scope(index, checked, tasks).map_err(|(place, message)| vec![Mistake { section, index, place, message }])
        };
        rules.enumerate().map(located).collect()
    }

    /// A name, present or former, belongs to one task.
    fn check_identity<'a>(&'a self, position: usize, former_names: &mut HashSet<&'a str>) -> Checked {
        let task = self.task(position);
        if self.position(&task.name) != Some(position) {
            return Err((Place::Name, format!("duplicate task: `{}` is already defined", task.name)));
        }
        match task.renamed_from.as_deref() {
            Some(former) if self.position(former).is_some() || !former_names.insert(former) => {
                Err((Place::Key("renamed_from"), format!("another task has or had the name `{former}`")))
            }
            _ => Ok(()),
        }
    }

    fn edges(&self, position: usize) -> Checked<Vec<Edge>> {
        let task = self.task(position);
        let mut edges = Vec::with_capacity(task.after.len());
        for (index, parent) in task.after.iter().enumerate() {
            edges.push(self.edge(task, parent, Place::Item("after", index))?);
        }
        if task.after_previous {
            edges.push(Edge { parent: position as u32, reach: Reach { lag: 1, ..Reach::default() } });
        }
        if edges.len() > 1 {
            let mut seen = HashSet::with_capacity_and_hasher(edges.len(), Default::default());
            edges.retain(|&edge| seen.insert(edge));
        }
        Ok(edges)
    }

    fn edge(&self, child: &Task, Parent { task: name, reach }: &Parent, place: Place) -> Checked<Edge> {
        let Some(parent) = self.position(name) else {
            return Err((place, format!("unknown parent `{name}`{}", self.suggest(name))));
        };
        if reach.lag > 0 || reach.last.is_some() {
            let in_range = reach.lag <= limits::REACH && (1..=limits::REACH).contains(&reach.last.unwrap_or(1));
            require(in_range, place.clone(), &format!("`last` and `lag` go from 1 to {}", limits::REACH))?;
            let message = format!("`last` and `lag` count periods, but `{name}` has no `schedule`");
            require(self.task(parent).schedule.is_some(), place.clone(), &message)?;
            require(reach.lag == 0 || child.schedule.is_some(), place, "a task with a `lag` needs a `schedule`")?;
        }
        Ok(Edge { parent: parent as u32, reach: *reach })
    }
}

fn timing<'a>(task: &'a Task, schedules: &mut Schedules<'a>) -> Checked<Option<Timing>> {
    let Some(text) = &task.schedule else { return Ok(None) };
    let schedule = match schedules.entry((text, task.timezone.as_deref(), task.period)) {
        Entry::Occupied(known) => known.get().clone(),
        Entry::Vacant(new) => {
            let schedule = Schedule::new(text, task.timezone.as_deref(), task.period);
            new.insert(Arc::new(schedule.map_err(|bad| (Place::Key(bad.key), bad.message))?)).clone()
        }
    };
    let extent = |key, text: &Option<String>| {
        let moment = text.as_deref().map(str::parse::<Moment>).transpose().map_err(|why| (Place::Key(key), why))?;
        Ok(moment.map(|moment| moment.extent(schedule.zone())))
    };
    let lifetime = Period {
        start: extent("start", &task.start)?.map_or(Time::EARLIEST, |extent| extent.start),
        end: extent("end", &task.end)?.map_or(Time::LATEST, |extent| extent.end),
    };
    require(!lifetime.is_empty(), Place::Key("end"), "`end` is before `start`")?;
    Ok(Some(Timing { schedule, lifetime }))
}
