//! All that the engine remembers of one task.

use std::{
    collections::BTreeMap,
    ops::{Index, IndexMut},
};

use watchpot_model::{Calendar, Period, Time};

use super::{Instance, Key, Outputs, State, TaskId, queue::Place, ranges::Ranges};

#[derive(Default)]
pub struct Track {
    /// Where its definition is in the current graph.
    pub position: usize,
    /// The periods from its `start` to its `end`, if it has a schedule now.
    pub lifetime: Option<Period>,
    /// Kept if it loses its schedule, because `finished` is cut along these boundaries.
    pub timeline: Option<Timeline>,
    pub finished: Ranges,
    /// By the start of their periods. One that succeeds or is skipped leaves, and lives on in `finished`.
    /// Boxed, because most tasks have one and a node of the tree has room for eleven.
    pub instances: BTreeMap<Time, Box<Instance>>,
    pub recent: Option<Box<Recent>>,
    pub running: u32,
    pub place: Place,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Timeline {
    pub calendar: Calendar,
    /// Every period up to here has had its slot.
    pub covered: Time,
}

/// The newest outputs, which are what children usually read. Later periods have none; earlier ones are in the store.
pub struct Recent {
    pub start: Time,
    pub outputs: Outputs,
}

impl Track {
    /// `None` while the task has no schedule.
    pub fn timeline(&self) -> Option<&Timeline> {
        self.lifetime.and(self.timeline.as_ref())
    }

    pub fn is_scheduled(&self) -> bool {
        self.lifetime.is_some()
    }

    /// The periods of `span`, which is [`Period::UNSCHEDULED`] for a task with no schedule.
    pub fn periods(&self, span: Period) -> impl Iterator<Item = Period> {
        let scheduled = self.timeline().into_iter().flat_map(move |timeline| timeline.calendar.periods(span));
        scheduled.chain((!self.is_scheduled()).then_some(span))
    }

    pub fn instance(&self, start: Time) -> Option<&Instance> {
        self.instances.get(&start).map(Box::as_ref)
    }

    /// The instances that start within `span`.
    pub fn instances_in(&self, span: Period) -> impl Iterator<Item = &Instance> {
        self.instances.range(span.start..span.end.max(span.start)).map(|(_, instance)| &**instance)
    }

    /// The periods within `span` that are waiting, ready or running.
    pub fn due_in(&self, span: Period) -> impl Iterator<Item = Period> {
        self.instances_in(span).filter(|instance| instance.state.is_due()).map(|instance| instance.period)
    }

    pub fn instance_or_idle(&mut self, period: Period) -> &mut Instance {
        self.instances.entry(period.start).or_insert_with(|| Box::new(Instance::idle(period)))
    }

    pub fn state(&self, start: Time) -> State {
        let held = self.instance(start).map(|instance| instance.state).filter(|&state| state != State::Idle);
        held.or_else(|| self.finished.at(start).map(|range| range.state)).unwrap_or(match self.lifetime {
            Some(lifetime) if !lifetime.overlaps(Period::instant(start)) => State::Skipped,
            _ => State::Idle,
        })
    }

    /// The parts of `span` that are neither finished nor due.
    pub fn missing(&self, span: Period) -> Vec<Period> {
        let mut missing = Vec::new();
        for gap in self.finished.gaps(span) {
            let mut start = gap.start;
            for due in self.due_in(gap) {
                missing.push(Period { start, end: due.start });
                start = due.end;
            }
            missing.push(Period { start, end: gap.end });
        }
        missing.retain(|span| !span.is_empty());
        missing
    }
}

/// Indexed by id. A removed task leaves a hole the size of a pointer.
#[derive(Default)]
pub struct Tracks(Vec<Option<Box<Track>>>);

impl Tracks {
    pub fn get(&self, task: TaskId) -> Option<&Track> {
        self.0.get(task.0 as usize)?.as_deref()
    }

    pub fn get_mut(&mut self, task: TaskId) -> Option<&mut Track> {
        self.0.get_mut(task.0 as usize)?.as_deref_mut()
    }

    pub fn get_or_new(&mut self, task: TaskId) -> &mut Track {
        let index = task.0 as usize;
        if self.0.len() <= index {
            self.0.resize_with(index + 1, || None);
        }
        self.0[index].get_or_insert_default()
    }

    pub fn remove(&mut self, task: TaskId) {
        self.0[task.0 as usize] = None;
    }

    pub fn instance(&self, key: Key) -> Option<&Instance> {
        self.get(key.task)?.instance(key.start)
    }

    pub fn instance_mut(&mut self, key: Key) -> Option<&mut Instance> {
        self.get_mut(key.task)?.instances.get_mut(&key.start).map(Box::as_mut)
    }
}

impl Index<TaskId> for Tracks {
    type Output = Track;

    fn index(&self, task: TaskId) -> &Track {
        self.get(task).expect("the task is defined")
    }
}

impl IndexMut<TaskId> for Tracks {
    fn index_mut(&mut self, task: TaskId) -> &mut Track {
        self.get_mut(task).expect("the task is defined")
    }
}

impl Index<Key> for Tracks {
    type Output = Instance;

    fn index(&self, key: Key) -> &Instance {
        self.instance(key).expect("the instance is in memory")
    }
}

impl IndexMut<Key> for Tracks {
    fn index_mut(&mut self, key: Key) -> &mut Instance {
        self.instance_mut(key).expect("the instance is in memory")
    }
}
