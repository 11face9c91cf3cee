//! Someone runs a task: it and its missing or failed ancestors become due, as with make.

use std::collections::BTreeMap;

use watchpot_model::{CatchUp, Period, Reach, limits};

use super::{Engine, Key, State, Target, TrackId, instance::Marks, walk::Walk};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Needed {
    pub made_due: usize,
    /// Those, and the ones that were due already or will be at their slots.
    pub unfinished: usize,
}

#[derive(Debug, thiserror::Error)]
#[error("this involves more than {} unfinished instances; name fewer tasks or periods", limits::INSTANCES_PER_CALL)]
pub struct TooMany;

/// Works out all that a run needs before anything changes, so that a refusal changes nothing.
struct Search<'a> {
    engine: &'a Engine,
    walk: Walk<'a>,
    /// The missing periods of tasks with `catch_up: latest`, by position. Only the newest of each will run.
    undecided: BTreeMap<(usize, TrackId), Vec<Period>>,
    found: Found,
}

#[derive(Default)]
struct Found {
    due: Vec<(TrackId, Period)>,
    skipped: Vec<Target>,
    unfinished: usize,
}

impl Engine {
    pub fn need(&mut self, targets: &[Target]) -> Result<Needed, TooMany> {
        let search = Search {
            engine: self,
            walk: Walk::new(self, targets),
            undecided: BTreeMap::new(),
            found: Found::default(),
        };
        let Found { mut due, skipped, unfinished } = search.run()?;
        for Target { track, span } in skipped {
            self.skip(track, span);
        }
        // Ready instances start in the order in which they were woken: that of the definitions, oldest first.
        due.sort_by_key(|&(track, period)| (self.tracks[track].position, period));
        let mut retried = Vec::new();
        self.end_sweep();
        for &(track, period) in &due {
            retried.extend(self.state(Key::new(track, period)).is_failure().then_some(Target { track, span: period }));
            self.make_due(track, period, Marks::empty());
        }
        let mut needed = Needed { made_due: due.len(), unfinished };
        self.repeat_lenient_readers(&retried);
        // What has just lost its result may be among the targets, or their ancestors.
        if self.outdate_children(retried.iter().map(|target| target.track).collect())
            && let Ok(more) = self.need(targets)
        {
            needed = Needed { made_due: (needed.made_due + more.made_due).min(more.unfinished), ..more };
        }
        Ok(needed)
    }
}

impl Search<'_> {
    fn run(mut self) -> Result<Found, TooMany> {
        loop {
            while let Some(target) = self.walk.pop() {
                self.meet(target)?;
            }
            // The last defined is the likeliest to need the others, so it is decided first.
            let Some(((_, track), missing)) = self.undecided.pop_last() else { return Ok(self.found) };
            self.keep_newest(track, missing)?;
        }
    }

    fn meet(&mut self, Target { track, span }: Target) -> Result<(), TooMany> {
        let own = &self.engine.tracks[track];
        if self.engine.task(track).catch_up == CatchUp::All {
            return own.periods(span).try_for_each(|period| self.visit(track, period));
        }
        let horizon = self.engine.horizon(track).clamp(span.start, span.end);
        let (past, future) = (Period { end: horizon, ..span }, Period { start: horizon, ..span });
        self.undecided.entry((own.position, track)).or_default().extend(own.missing(past));
        let known = own.instances.within(past).filter(|instance| instance.state != State::Idle);
        known
            .map(|instance| instance.period)
            .chain(own.periods(future))
            .try_for_each(|period| self.visit(track, period))
    }

    fn keep_newest(&mut self, track: TrackId, mut missing: Vec<Period>) -> Result<(), TooMany> {
        if let Some(newest) = self.engine.tracks[track].take_newest(&mut missing) {
            self.visit(track, newest)?;
        }
        self.found.skipped.extend(missing.into_iter().map(|span| Target { track, span }));
        Ok(())
    }

    fn visit(&mut self, track: TrackId, period: Period) -> Result<(), TooMany> {
        self.found.unfinished += 1;
        if self.found.unfinished > limits::INSTANCES_PER_CALL {
            return Err(TooMany);
        }
        let key = Key::new(track, period);
        match self.engine.state(key) {
            state if state.is_due() && self.engine.tracks[key].has_a_run_ahead() => {}
            State::Running if self.engine.will_run(key) => return Ok(()),
            State::Idle if self.engine.awaits_slot(key) => {}
            _ => self.found.due.push((track, period)),
        }
        // A lag never makes anything due. A failure is retried even where the child would allow it.
        for edge in self.engine.edges(track).iter().filter(|edge| !edge.is_lagged()) {
            self.walk.push_parent(track, period, edge, Reach::default());
        }
        Ok(())
    }
}
