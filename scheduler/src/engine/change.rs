//! A change reaches down through the tasks that have no schedule. It reruns no finished period.

use std::collections::BTreeSet;

use foldhash::HashSet;
use watchpot_model::Period;

use super::{Engine, Key, State, TaskId};

impl Engine {
    /// Makes due what depends on these tasks, each of which has a new period. A `manual` task goes idle instead.
    pub(super) fn invalidate_below(&mut self, changed: Vec<TaskId>) {
        let stale = self.unscheduled_below(changed);
        let manual: Vec<TaskId> = stale.iter().copied().filter(|&task| self.task(task).manual).collect();
        let left_idle: HashSet<TaskId> = self.outdate(manual).into_iter().collect();
        for task in stale.into_iter().filter(|task| !left_idle.contains(task)) {
            self.make_due(task, Period::UNSCHEDULED);
        }
    }

    /// A child that has no schedule, and accepted the failure of one of these tasks, is out of date now that it is
    /// being tried again. Returns whether there was any.
    pub(super) fn outdate_children(&mut self, retried: Vec<TaskId>) -> bool {
        let parents: BTreeSet<usize> = retried.into_iter().map(|task| self.tracks[task].position).collect();
        let children: BTreeSet<usize> = parents.into_iter().flat_map(|parent| self.graph().children(parent)).collect();
        let is_outdated = |&child: &TaskId| {
            matches!(self.state(Key::unscheduled(child)), State::Running | State::Succeeded)
                && self.first_blocker(child, Period::UNSCHEDULED, None).is_some()
        };
        !self.outdate(children.into_iter().map(|child| self.id(child)).filter(is_outdated).collect()).is_empty()
    }

    /// Takes away the result of each of these tasks that has no schedule, and of what depends on it.
    /// What is due stays due, and asks for its parents again. Returns the tasks reached.
    pub(super) fn outdate(&mut self, mut tasks: Vec<TaskId>) -> Vec<TaskId> {
        tasks.retain(|&task| !self.tracks[task].is_scheduled());
        tasks.extend(self.unscheduled_below(tasks.clone()));
        for &task in &tasks {
            let key = Key::unscheduled(task);
            match self.tracks[task].state(key.start) {
                State::Idle => {}
                State::Waiting | State::Ready => self.wait_afresh(key),
                State::Running if self.tracks[key].is_to_run_again() => {}
                _ => self.make_idle(key),
            }
        }
        tasks
    }

    fn unscheduled_below(&self, mut stack: Vec<TaskId>) -> Vec<TaskId> {
        let (mut found, mut seen) = (Vec::new(), HashSet::default());
        while let Some(task) = stack.pop() {
            for child in self.graph().children(self.tracks[task].position).map(|child| self.id(child)) {
                if !self.tracks[child].is_scheduled() && seen.insert(child) {
                    found.push(child);
                    stack.push(child);
                }
            }
        }
        found
    }
}
