//! Which instances read which: up from a child to its parents, and down from a parent to its readers.

use std::ops::ControlFlow;

use watchpot_model::{Edge, Period, Reach, Time};

use super::{
    Engine, Instance, Key, Range, Revision, ScenarioId, State, Target, Timeline, TrackId, instance::Marks, track::Role,
};

impl Engine {
    pub(super) fn edges(&self, track: TrackId) -> &[Edge] {
        self.graph().parents(self.tracks[track].position)
    }

    pub(super) fn parent(&self, child: TrackId, edge: &Edge) -> TrackId {
        self.tracks.resolve(self.id(edge.parent()), child.scenario)
    }

    /// The periods on `edge` that one period of `child` reads, for a result that includes `revision`.
    pub(super) fn needed(&self, child: TrackId, period: Period, edge: &Edge, revision: Revision) -> Target {
        let track = self.parent(child, edge);
        let Some(Timeline { calendar, covered }) = self.tracks[track].timeline() else {
            return Target { track, span: Period::UNSCHEDULED };
        };
        let span = match self.tracks[child].timeline().filter(|_| period != Period::UNSCHEDULED) {
            Some(child) => calendar.needed_by(&child.calendar, period, edge.reach),
            None => calendar.latest(edge.reach.last.unwrap_or(1), self.covered_at(track, *covered, revision)),
        };
        Target { track, span }
    }

    /// Each new period is a change. One that came after `revision` is not waited for, if the one before it will do.
    fn covered_at(&self, track: TrackId, mut covered: Time, revision: Revision) -> Time {
        let track = &self.tracks[track];
        // After its `end` a task has no new periods.
        covered = track.lifetime.map_or(covered, |lifetime| covered.min(lifetime.end));
        for newest in track.instances.within(Period { end: covered, ..Period::ALL_TIME }).rev() {
            let is_later =
                newest.period.end == covered && newest.lacks > revision && newest.marks.contains(Marks::FIRED);
            let start = newest.period.start;
            let has_a_substitute = || {
                let before = track.timeline().map(|timeline| track.state(timeline.calendar.ending(start).start));
                before.is_some_and(|state| state.is_done() || state.is_due())
            };
            if !is_later || !has_a_substitute() {
                break;
            }
            covered = start;
        }
        covered
    }

    /// The stretches of `needed` that a child with `reach` can't do with yet, for a result that includes `revision`.
    pub(super) fn unmet(&self, needed: Target, reach: Reach, revision: Revision) -> impl Iterator<Item = Period> {
        let track = &self.tracks[needed.track];
        let offers = move |instance: &Instance| instance.offers(revision, reach);
        let is_met = track.is_scheduled() || track.instances.get(needed.span.start).is_some_and(offers);

        let within_lifetime = track.lifetime.into_iter().map(move |lifetime| needed.span.intersection(lifetime));
        let pieces = within_lifetime.flat_map(|span| track.finished.pieces(span));
        let scheduled =
            pieces.filter(move |piece| !piece.state.satisfies(reach)).flat_map(move |Range { span, state }| {
                // Up to the cut only due instances hinder, and from there on every period does.
                let cut = match state {
                    State::Waiting => span.end,
                    // A lag waits for what is due, or will be at its slot, but not for what nobody asked for.
                    State::Idle if reach.lag > 0 => self.horizon(needed.track).clamp(span.start, span.end),
                    _ => span.start,
                };
                let due = track
                    .instances
                    .within(Period { end: cut, ..span })
                    .filter(move |own| own.state.is_due() && !offers(own));
                due.map(|own| own.period).chain(Some(Period { start: cut, ..span }).filter(|rest| !rest.is_empty()))
            });
        (!is_met).then_some(needed.span).into_iter().chain(scheduled)
    }

    /// Periods of `track` from here on become due at their slots, and not before.
    pub(super) fn horizon(&self, track: TrackId) -> Time {
        self.tracks[track].timeline().filter(|_| !self.settings.once).map_or(Time::LATEST, |timeline| timeline.covered)
    }

    /// The tracks that have `parent` on an edge, each with the index of its task among the children, from `from` on.
    pub(super) fn children(&self, parent: TrackId, from: usize) -> impl Iterator<Item = (usize, TrackId)> {
        (from..).zip(self.graph().children_from(self.position(parent), from)).flat_map(move |(index, child)| {
            let task = self.id(child);
            // A track of a scenario has children there alone. One of `base` has them wherever it is shared.
            let variants = &self.tracks[task.base()].variants;
            let variants = if parent.is_base() { variants.all() } else { variants.only(parent.scenario) };
            let variants = variants.iter().filter(move |(scenario, track)| {
                track.role == Role::Own && self.tracks.resolve(parent.task, *scenario) == parent
            });
            let scenarios =
                parent.is_base().then_some(ScenarioId::BASE).into_iter().chain(variants.map(|&(scenario, _)| scenario));
            scenarios.map(move |scenario| (index, TrackId { task, scenario }))
        })
    }

    pub(super) fn child_edge(&self, parent: TrackId, index: usize) -> &Edge {
        self.graph().child_edge(self.position(parent), index)
    }

    /// Calls `visit` with each instance of the child at `index` that depends on `parent`: its one instance if it has
    /// no schedule, and else its periods that are due and, under a parent with a schedule, those that have run.
    pub(super) fn readers_in<B>(
        &self,
        parent: Target,
        (index, child): (usize, TrackId),
        mut visit: impl FnMut(Period) -> ControlFlow<B>,
    ) -> ControlFlow<B> {
        let (track, edge) = (&self.tracks[child], || self.child_edge(parent.track, index));
        let reads_it =
            |&period: &Period| self.needed(child, period, edge(), self.revision()).span.overlaps(parent.span);
        match (self.tracks[parent.track].timeline(), track.timeline()) {
            (None, None) => visit(Period::UNSCHEDULED),
            (Some(Timeline { covered, .. }), None) => {
                // While it is stale, it may yet read the periods that were the latest when it went so.
                let lacks = track.instances.get(Period::UNSCHEDULED.start).map_or(Revision::NONE, |own| own.lacks);
                let start = self.needed(child, Period::UNSCHEDULED, edge(), lacks.min(self.revision())).span.start;
                (Period { start, end: *covered })
                    .overlaps(parent.span)
                    .then_some(Period::UNSCHEDULED)
                    .into_iter()
                    .try_for_each(visit)
            }
            (None, Some(_)) => track.due_in(Period::ALL_TIME).try_for_each(visit),
            (Some(Timeline { calendar, .. }), Some(own)) => {
                let span = calendar.near_needers(&own.calendar, parent.span, edge().reach, own.covered);
                track.reached_in(span).filter(reads_it).try_for_each(visit)
            }
        }
    }

    /// Goes through the readers of one instance that are in memory, from the child at `from` on, until `look` finds
    /// something. It is given each reader with the index of its task among the children.
    pub(super) fn find_reader<T>(
        &self,
        key: Key,
        from: usize,
        mut look: impl FnMut(usize, Key, &Instance) -> Option<T>,
    ) -> Option<T> {
        let parent = self.only(key);
        let search = self.children(key.track, from).try_for_each(|(index, child)| {
            self.readers_in(parent, (index, child), |period| {
                let reader = Key::new(child, period);
                let found = self.tracks.instance(reader).and_then(|instance| look(index, reader, instance));
                found.map_or(ControlFlow::Continue(()), ControlFlow::Break)
            })
        });
        search.break_value()
    }

    /// The readers of one instance that are in memory, and that `keeps` accepts.
    pub(super) fn readers(&self, key: Key, keeps: impl Fn(usize, Key, &Instance) -> bool) -> Vec<Key> {
        let mut readers = Vec::new();
        self.find_reader::<()>(key, 0, |index, reader, instance| {
            readers.extend(keeps(index, reader, instance).then_some(reader));
            None
        });
        readers
    }
}
