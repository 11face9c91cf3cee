//! Ready work, in lines by what it needs. A full pool or a missing runner stops one line, and no other.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    ops::Bound,
};

use foldhash::HashMap;
use watchpot_model::{Graph, Time};

use super::{Key, TaskId};

/// The lower starts first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rank {
    pub priority: Reverse<i32>,
    pub ticket: u64,
}

/// A task stands in its line once, for its oldest ready period, and only while it may start another.
#[derive(Clone, Copy, Debug, Default)]
pub struct Place {
    line: u32,
    rank: Option<Rank>,
}

#[derive(Default)]
pub struct Queue {
    pub ready: BTreeSet<Key>,
    lines: Vec<BTreeMap<Rank, TaskId>>,
    /// The first of each line.
    heads: BTreeMap<Rank, TaskId>,
    tickets: u64,
}

impl Queue {
    /// Empties the queue, and returns the place of each task of `graph`.
    pub fn reset(&mut self, graph: &Graph) -> Vec<Place> {
        let mut lines = HashMap::default();
        let places = graph.definitions().tasks.iter().map(|task| {
            let next = lines.len() as u32;
            Place { line: *lines.entry((task.handler(), &task.runner, &task.pool)).or_insert(next), rank: None }
        });
        let places = places.collect();
        *self = Queue { lines: vec![BTreeMap::new(); lines.len()], tickets: self.tickets, ..Queue::default() };
        places
    }

    pub fn new_ticket(&mut self) -> u64 {
        self.tickets += 1;
        self.tickets
    }

    /// The ready instances of `task`, oldest first.
    pub fn ready_of(&self, task: TaskId) -> impl Iterator<Item = Key> {
        self.ready.range(Key::unscheduled(task)..Key { task, start: Time(i64::MAX) }).copied()
    }

    /// Moves a task within its line, or out of it.
    pub fn rank(&mut self, task: TaskId, place: &mut Place, rank: Option<Rank>) {
        if place.rank == rank {
            return;
        }
        let line = &mut self.lines[place.line as usize];
        if let Some((head, _)) = line.first_key_value() {
            self.heads.remove(head);
        }
        if let Some(old) = std::mem::replace(&mut place.rank, rank) {
            line.remove(&old);
        }
        line.extend(rank.map(|rank| (rank, task)));
        self.heads.extend(line.first_key_value());
    }

    /// The best of the lines' first tasks that ranks behind `passed`.
    pub fn head_after(&self, passed: Bound<Rank>) -> Option<(Rank, TaskId)> {
        self.heads.range((passed, Bound::Unbounded)).next().map(|(&rank, &task)| (rank, task))
    }
}
