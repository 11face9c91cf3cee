//! Someone runs a task: it and its missing or failed ancestors become due, as with make.

use std::collections::BTreeMap;

use watchpot_model::{CatchUp, Period, Reach, limits};

use super::{
    Engine, Key, State, Target, TaskId,
    instance::{Afterwards, Stop},
    walk::Walk,
};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Needed {
    pub made_due: usize,
    /// Those, and the ones that were due already or will be at their slots.
    pub unfinished: usize,
}

#[derive(Debug, thiserror::Error)]
#[error("this involves more than {} unfinished instances; name fewer tasks or periods", limits::INSTANCES_PER_CALL)]
pub struct TooMany;

/// Worked out in full before anything changes, so that a refusal changes nothing.
#[derive(Default)]
struct Work {
    due: Vec<(TaskId, Period)>,
    skipped: Vec<Target>,
    unfinished: usize,
}

impl Engine {
    pub fn need(&mut self, targets: &[Target]) -> Result<Needed, TooMany> {
        let Work { mut due, skipped, unfinished } = self.find_work(targets)?;
        for Target { task, span } in skipped {
            self.skip(task, span);
        }
        // Ready instances start in the order in which they were woken: that of the definitions, oldest first.
        due.sort_by_key(|&(task, period)| (self.tracks[task].position, period));
        let failed = |&&(task, period): &&(TaskId, Period)| self.state(Key::new(task, period)).is_failure();
        let retried: Vec<TaskId> = due.iter().filter(failed).map(|&(task, _)| task).collect();
        for &(task, period) in &due {
            self.make_due(task, period);
        }
        let mut needed = Needed { made_due: due.len(), unfinished };
        // What has just lost its result may be among the targets, or their ancestors.
        if self.outdate_children(retried)
            && let Ok(more) = self.need(targets)
        {
            needed = Needed { made_due: (needed.made_due + more.made_due).min(more.unfinished), ..more };
        }
        Ok(needed)
    }

    fn find_work(&self, targets: &[Target]) -> Result<Work, TooMany> {
        let (mut walk, mut work) = (Walk::new(self, targets), Work::default());
        // With `catch_up: latest` only the newest missing period runs, so such tasks are decided when the rest of the
        // walk has asked for all that it will: the last defined first, as it is likeliest to need the others.
        let mut undecided: BTreeMap<usize, Vec<Period>> = BTreeMap::new();
        loop {
            while let Some(Target { task, span }) = walk.pop() {
                let track = &self.tracks[task];
                if self.task(task).catch_up == CatchUp::All {
                    track.periods(span).try_for_each(|period| self.visit(task, period, &mut walk, &mut work))?;
                    continue;
                }
                let horizon = self.horizon(task).clamp(span.start, span.end);
                undecided.entry(track.position).or_default().extend(track.missing(Period { end: horizon, ..span }));
                let known =
                    track.instances_in(Period { end: horizon, ..span }).filter(|known| known.state != State::Idle);
                (known.map(|instance| instance.period).chain(track.periods(Period { start: horizon, ..span })))
                    .try_for_each(|period| self.visit(task, period, &mut walk, &mut work))?;
            }
            let Some((position, mut missing)) = undecided.pop_last() else { return Ok(work) };
            let task = self.id(position);
            if let (Some(last), Some(timeline)) = (missing.iter_mut().max(), self.tracks[task].timeline()) {
                let newest = timeline.calendar.ending(last.end);
                last.end = newest.start;
                self.visit(task, newest, &mut walk, &mut work)?;
            }
            work.skipped.extend(missing.into_iter().filter(|span| !span.is_empty()).map(|span| Target { task, span }));
        }
    }

    fn visit(&self, task: TaskId, period: Period, walk: &mut Walk, work: &mut Work) -> Result<(), TooMany> {
        work.unfinished += 1;
        if work.unfinished > limits::INSTANCES_PER_CALL {
            return Err(TooMany);
        }
        let instance = self.tracks.instance(Key::new(task, period));
        match instance.and_then(|instance| instance.running_attempt()) {
            Some(attempt) if attempt.stop != Some(Stop::Cancelled) && attempt.afterwards == Afterwards::TakeResult => {
                return Ok(());
            }
            Some(_) => work.due.push((task, period)),
            None if instance.is_some_and(|instance| instance.state.is_due()) || period.start >= self.horizon(task) => {}
            None => work.due.push((task, period)),
        }
        // A lag never makes anything due. A failure is retried even where the child would allow it.
        for edge in self.edges(task).iter().filter(|edge| !edge.is_lagged()) {
            walk.push_parent(task, period, edge, Reach::default());
        }
        Ok(())
    }
}
