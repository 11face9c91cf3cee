//! Someone runs a task: it and its missing or failed ancestors become due, as with make.

use std::collections::BTreeMap;

use foldhash::HashMap;
use watchpot_model::{CatchUp, Period, Reach, limits};

use super::{Engine, Key, RepairId, State, Target, TrackId, instance::Marks, walk::Walk};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Needed {
    pub made_due: usize,
    /// Those, and the ones that were due already or will be at their slots.
    pub unfinished: usize,
}

#[derive(Debug, thiserror::Error)]
#[error("this involves more than {} unfinished instances; name fewer tasks or periods", limits::INSTANCES_PER_CALL)]
pub struct TooMany;

/// How what a backfill needs differs from what a run does.
#[derive(Clone, Copy)]
pub struct Scope<'a> {
    pub id: RepairId,
    pub only: bool,
    /// Where skipped periods count as missing.
    pub skipped: &'a HashMap<TrackId, Period>,
    /// Finds whole ranges, for a preview.
    pub is_sketch: bool,
}

/// Works out all that a run needs before anything changes, so that a refusal changes nothing.
struct Search<'a> {
    engine: &'a Engine,
    scope: Option<Scope<'a>>,
    walk: Walk<'a>,
    /// The missing periods of tasks with `catch_up: latest`, by position. Only the newest of each will run.
    undecided: BTreeMap<(usize, TrackId), Vec<Period>>,
    found: Found,
}

#[derive(Default)]
pub struct Found {
    pub due: Vec<Target>,
    pub skipped: Vec<Target>,
    due_already: Vec<Key>,
    unfinished: usize,
}

impl Engine {
    pub fn need(&mut self, targets: &[Target]) -> Result<Needed, TooMany> {
        self.need_within(targets, None)
    }

    /// What [`Engine::need`] would make due.
    pub fn would_need(&self, targets: &[Target]) -> Result<Vec<Target>, TooMany> {
        Ok(self.search(targets, None)?.due)
    }

    pub(super) fn need_within(&mut self, targets: &[Target], scope: Option<Scope>) -> Result<Needed, TooMany> {
        let Found { mut due, skipped, due_already, unfinished } = self.search(targets, scope)?;
        for Target { track, span } in skipped {
            self.skip(track, span);
        }
        match scope {
            Some(Scope { id, .. }) => self.repairs.borrow(id, due_already),
            None => due_already.into_iter().for_each(|key| self.promote(key)),
        }
        // Ready instances start in the order in which they were woken: that of the definitions, oldest first.
        due.sort_unstable_by_key(|target| (self.tracks[target.track].position, target.span, target.track));
        let mut retried = Vec::new();
        self.end_sweep();
        let mut needed = Needed { made_due: due.len(), unfinished };
        for target in due {
            retried.extend(self.state(target.key()).is_failure().then_some(target));
            match scope {
                Some(Scope { id, .. }) => self.make_due_for(id, target),
                None => self.make_due(target.track, target.span, Marks::empty()),
            }
        }
        self.repeat_lenient_readers(&retried);
        // What has just lost its result may be among the targets, or their ancestors.
        if self.outdate_children(retried.iter().map(|target| target.track).collect())
            && let Ok(more) = self.need_within(targets, scope)
        {
            needed = Needed { made_due: (needed.made_due + more.made_due).min(more.unfinished), ..more };
        }
        Ok(needed)
    }

    pub(super) fn search(&self, targets: &[Target], scope: Option<Scope>) -> Result<Found, TooMany> {
        let walk = Walk::including(self, targets, scope.map(|scope| scope.skipped));
        let mut search = Search { engine: self, scope, walk, undecided: BTreeMap::new(), found: Found::default() };
        loop {
            while let Some(target) = search.walk.pop() {
                search.meet(target)?;
            }
            // The last defined is the likeliest to need the others, so it is decided first.
            let Some(((_, track), missing)) = search.undecided.pop_last() else { return Ok(search.found) };
            search.keep_newest(track, missing)?;
        }
    }
}

impl Search<'_> {
    fn meet(&mut self, Target { track, span }: Target) -> Result<(), TooMany> {
        let own = &self.engine.tracks[track];
        let runs_skipped = self.scope.is_some_and(|scope| scope.skipped.contains_key(&track));
        if self.engine.task(track).catch_up == CatchUp::All || runs_skipped {
            return self.visit_all(track, span);
        }
        let horizon = self.engine.horizon(track).clamp(span.start, span.end);
        let (past, future) = (Period { end: horizon, ..span }, Period { start: horizon, ..span });
        self.undecided.entry((own.position, track)).or_default().extend(own.missing(past));
        let failed = own.finished.pieces(past).filter(|piece| piece.state.is_failure()).map(|piece| piece.span);
        failed.chain(own.due_in(past)).chain([future]).try_for_each(|span| self.visit_all(track, span))
    }

    fn keep_newest(&mut self, track: TrackId, mut missing: Vec<Period>) -> Result<(), TooMany> {
        if let Some(newest) = self.engine.tracks[track].take_newest(&mut missing) {
            self.visit_all(track, newest)?;
        }
        self.found.skipped.extend(missing.into_iter().map(|span| Target { track, span }));
        Ok(())
    }

    fn visit_all(&mut self, track: TrackId, span: Period) -> Result<(), TooMany> {
        let own = &self.engine.tracks[track];
        if span.is_empty() || !own.is_scheduled() || self.scope.is_none_or(|scope| !scope.is_sketch) {
            return own.periods(span).try_for_each(|period| self.visit(track, period));
        }
        let past = Period { end: span.end.min(self.engine.horizon(track)), ..span };
        let finished = own.finished.pieces(past).filter(|piece| !matches!(piece.state, State::Idle | State::Waiting));
        let spans = own.missing(past).chain(finished.map(|piece| piece.span));
        self.found.due.extend(spans.map(|span| Target { track, span }));
        self.go_up(track, span)
    }

    fn visit(&mut self, track: TrackId, period: Period) -> Result<(), TooMany> {
        let key = Key::new(track, period);
        let instance = self.engine.tracks.instance(key);
        let id = self.scope.map(|scope| scope.id).filter(|&id| id != RepairId::NONE);
        let has_borrowed = |id| self.engine.repairs.open.get(&id).is_some_and(|open| open.borrowed.contains(&key));
        if id.zip(instance).is_some_and(|(id, instance)| instance.repair == id || has_borrowed(id)) {
            // The backfill has been here.
            return Ok(());
        }
        match self.engine.state(key) {
            state if state.is_due() && self.engine.tracks[key].has_a_run_ahead() => self.found.due_already.push(key),
            State::Running if self.engine.will_run(key) => {
                self.found.due_already.push(key);
                return self.count();
            }
            State::Idle if self.engine.awaits_slot(key) => {}
            _ => self.found.due.push(Target { track, span: period }),
        }
        self.go_up(track, period)
    }

    fn go_up(&mut self, track: TrackId, span: Period) -> Result<(), TooMany> {
        // A lag never makes anything due. A failure is retried even where the child would allow it.
        for edge in self.engine.edges(track).iter().filter(|edge| !edge.is_lagged()) {
            match self.scope {
                Some(Scope { only: true, is_sketch: true, .. }) => {}
                // A child waits for a missing parent by itself, but would not for a skipped one that is about to run.
                Some(Scope { only: true, .. }) => self.walk.push_skipped_parent(track, span, edge),
                Some(Scope { is_sketch: true, .. }) => self.walk.push_parents_of_range(track, span, edge),
                _ => self.walk.push_parent(track, span, edge, Reach::default()),
            }
        }
        self.count()
    }

    fn count(&mut self) -> Result<(), TooMany> {
        self.found.unfinished += 1;
        if self.found.unfinished > limits::INSTANCES_PER_CALL { Err(TooMany) } else { Ok(()) }
    }
}
