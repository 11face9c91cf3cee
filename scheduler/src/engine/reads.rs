//! Which instances read which: up from a child to its parents, and down from a parent to its readers.

use watchpot_model::{Edge, Period, Reach, Time};

use super::{Engine, Instance, Key, Range, Revision, State, Target, Timeline, TrackId, instance::Marks, track::Role};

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

    /// The tracks that have `parent` on an edge, with the number of that edge among its task's children.
    pub(super) fn children(&self, parent: TrackId, from: usize) -> impl Iterator<Item = (usize, TrackId, &Edge)> {
        let (graph, position) = (self.graph(), self.tracks[parent].position);
        graph.child_edges(position, from).flat_map(move |(index, child, edge)| {
            let task = self.id(child);
            // A track of a scenario has children there alone. One of `base` has them wherever it is shared.
            let all = parent.is_base().then(|| self.tracks.of(task)).into_iter().flatten();
            let candidates = all.chain((!parent.is_base()).then_some(TrackId { task, ..parent }));
            let reads_it = move |&child: &TrackId| {
                self.tracks.get(child).is_some_and(|track| track.role == Role::Own)
                    && self.tracks.resolve(parent.task, child.scenario) == parent
            };
            candidates.filter(reads_it).map(move |child| (index, child, edge))
        })
    }

    /// The instances of `child` that depend on `parent`, along `edge`: its one instance if it has no schedule, and else
    /// its periods that are due and, under a parent with a schedule, those that have run.
    pub(super) fn readers_on(&self, parent: Target, child: TrackId, edge: &Edge) -> impl Iterator<Item = Period> {
        let (track, edge) = (&self.tracks[child], *edge);
        let reads_it =
            move |&period: &Period| self.needed(child, period, &edge, self.revision()).span.overlaps(parent.span);
        let (mut only, mut due, mut near) = (None, None, None);
        match (self.tracks[parent.track].timeline(), track.timeline()) {
            (None, None) => only = Some(Period::UNSCHEDULED),
            (Some(_), None) => only = Some(Period::UNSCHEDULED).filter(reads_it),
            (None, Some(_)) => due = Some(track.due_in(Period::ALL_TIME)),
            (Some(Timeline { calendar, .. }), Some(own)) => {
                let span = calendar.near_needers(&own.calendar, parent.span, edge.reach, own.covered);
                near = Some(track.reached_in(span).filter(reads_it));
            }
        }
        only.into_iter().chain(due.into_iter().flatten()).chain(near.into_iter().flatten())
    }

    /// The readers of one instance that are in memory, each with its edge and that edge's number, from `from` on.
    pub(super) fn readers(&self, key: Key, from: usize) -> impl Iterator<Item = (usize, Key, &Edge)> {
        let parent = Target { track: key.track, span: self.period(key) };
        let readers = self.children(key.track, from).flat_map(move |(index, child, edge)| {
            self.readers_on(parent, child, edge).map(move |period| (index, Key::new(child, period), edge))
        });
        readers.filter(|&(_, reader, _)| self.tracks.instance(reader).is_some())
    }
}
