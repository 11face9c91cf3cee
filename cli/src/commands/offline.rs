//! What can be told from the definitions alone.

use std::{
    io::{BufWriter, Write, stdout},
    path::PathBuf,
};

use clap::Args;
use serde_json::json;
use watchpot_model::{Calendar, Graph, Moment, Period, Time};

use super::Global;
use crate::{Usage, definitions, output};

#[derive(Args)]
pub struct Check {
    /// A YAML file, or a folder of them
    path: PathBuf,
}

#[derive(Args)]
pub struct Next {
    /// A YAML file, or a folder of them
    path: PathBuf,
    task: String,
    /// Show the slots after this time, in the task's zone or RFC 3339 [default: now]
    #[arg(long, value_name = "TIME")]
    from: Option<Moment>,
    #[arg(long, value_name = "N", default_value_t = 5)]
    count: usize,
}

#[derive(Args)]
pub struct Needs {
    /// A YAML file, or a folder of them
    path: PathBuf,
    task: String,
    /// A month, a date or a time: 2026-03, 2026-03-01, 2026-03-01T09:00 [default: the latest whose slot has passed]
    #[arg(long)]
    period: Option<Moment>,
}

impl Check {
    pub fn run(self, global: &Global) -> anyhow::Result<()> {
        let graph = definitions::load(&self.path)?.graph;
        let (tasks, pools, groups) = (graph.len(), graph.definitions().pools.len(), graph.definitions().groups.len());
        let scheduled = (0..tasks).filter(|&task| graph.timing(task).is_some()).count();
        let edges: usize = (0..tasks).map(|task| graph.parents(task).len()).sum();
        if global.json {
            return Ok(output::line(
                json!({ "tasks": tasks, "scheduled": scheduled, "edges": edges, "pools": pools, "groups": groups }),
            )?);
        }
        let [tasks, edges, pools, groups] = [(tasks, "task"), (edges, "edge"), (pools, "pool"), (groups, "group")]
            .map(|(count, noun)| output::count(count, noun));
        Ok(output::line(format_args!("No mistakes: {tasks} ({scheduled} scheduled), {edges}, {pools}, {groups}."))?)
    }
}

impl Next {
    pub fn run(self, global: &Global) -> anyhow::Result<()> {
        let graph = definitions::load(&self.path)?.graph;
        let task = only_task(&graph, &self.task)?;
        let (calendar, lifetime) =
            timeline(&graph, task).ok_or_else(|| Usage(format!("`{}` has no schedule", graph.task(task).name)))?;
        let from = self.from.map_or_else(Time::now, |from| from.extent(calendar.zone()).start);
        let upcoming = Period { start: calendar.due_through(from), end: Time::LATEST }.intersection(lifetime);

        let local = |time: Time| {
            time.timestamp().to_zoned_datetime(calendar.zone().clone()).strftime("%a %F %T %Z").to_string()
        };
        let mut out = BufWriter::new(stdout().lock());
        for period in calendar.periods(upcoming).take(self.count) {
            let (slot, Period { start, end }) = (calendar.slot(period), period);
            if global.json {
                writeln!(
                    out,
                    "{}",
                    json!({ "slot": slot.to_string(), "start": start.to_string(), "end": end.to_string() })
                )?;
            } else {
                writeln!(out, "{}  covers  {}  to  {}", local(slot), local(start), local(end))?;
            }
        }
        Ok(out.flush()?)
    }
}

impl Needs {
    pub fn run(self, global: &Global) -> anyhow::Result<()> {
        let graph = definitions::load(&self.path)?.graph;
        let (task, now) = (only_task(&graph, &self.task)?, Time::now());
        let child = timeline(&graph, task).map(|(calendar, _)| calendar);
        let mut out = BufWriter::new(stdout().lock());
        let mut listed = foldhash::HashSet::default();
        for edge in graph.parents(task) {
            let name = &graph.task(edge.parent()).name;
            let parent = timeline(&graph, edge.parent()).map(|(calendar, _)| calendar);
            let spans: Vec<Period> = match (&parent, &child) {
                (None, _) => vec![Period::UNSCHEDULED],
                (Some(parent), None) => vec![parent.latest(edge.reach.last.unwrap_or(1), parent.due_through(now))],
                (Some(parent), Some(child)) => {
                    let named =
                        self.period.map_or_else(|| child.ending(child.due_through(now)), |moment| child.named(moment));
                    child.periods(named).map(|period| parent.needed_by(child, period, edge.reach)).collect()
                }
            };
            let periods = |span| parent.as_ref().map_or_else(|| vec![span], |parent| parent.periods(span).collect());
            for period in spans.into_iter().flat_map(periods).filter(|&period| listed.insert((edge.parent(), period))) {
                match &parent {
                    _ if global.json => writeln!(out, "{}", output::json_period(name, period.scheduled()))?,
                    Some(parent) => {
                        writeln!(out, "{name}  {}  ({} to {})", parent.name(period), period.start, period.end)?
                    }
                    None => writeln!(out, "{name}")?,
                }
            }
        }
        Ok(out.flush()?)
    }
}

fn only_task(graph: &Graph, pattern: &str) -> Result<usize, Usage> {
    match graph.select(&[pattern.to_owned()]).map_err(|error| Usage(error.to_string()))?[..] {
        [task] => Ok(task),
        ref tasks => Err(Usage(format!("`{pattern}` matches {} tasks; name one", tasks.len()))),
    }
}

/// A task's calendar, and the periods from its `start` to its `end`.
fn timeline(graph: &Graph, task: usize) -> Option<(Calendar, Period)> {
    let timing = graph.timing(task)?;
    let calendar = Calendar::new(timing.schedule.clone());
    let lifetime = calendar.overlapping(timing.lifetime);
    Some((calendar, lifetime))
}
