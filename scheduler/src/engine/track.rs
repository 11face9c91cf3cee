//! All that the engine remembers of one task in one scenario.

use std::{
    collections::BTreeMap,
    mem,
    ops::{Index, IndexMut},
};

use watchpot_model::{Calendar, Period, Time};

use super::{
    Instance, Key, Outputs, Overrides, ScenarioId, Standing, State, TaskId, TrackId, queue::Place, ranges::Ranges,
    tier::Warmth, variants::Variants,
};

/// In this order, so that a walk through the graph reads one line of the cache for most tracks that it meets.
#[derive(Default)]
#[repr(C)]
pub struct Track {
    /// In `base` alone: the task's tracks in other scenarios.
    pub variants: Variants,
    pub role: Role,
    pub nature: Nature,
    /// Where its definition is in the current graph.
    pub position: usize,
    pub instances: Instances,

    /// The periods from its `start` to its `end`, if it has a schedule now.
    pub lifetime: Option<Period>,
    /// Kept if it loses its schedule, because `finished` is cut along these boundaries. Scenarios copy that of `base`.
    pub timeline: Option<Timeline>,
    /// How periods finished. Those that have a verdict, and are due again, are `Waiting` here.
    pub finished: Ranges,
    pub recent: Option<Box<Recent>>,
    pub overrides: Overrides,
    pub standing: Option<Box<Standing>>,

    pub running: u32,
    pub warmth: Warmth,
    pub place: Place,
}

/// What a change needs to know of a definition, which is large and lies elsewhere.
#[derive(Clone, Copy, Default)]
pub struct Nature {
    pub is_scheduled: bool,
    pub is_source: bool,
    pub is_manual: bool,
    pub is_paused: bool,
    /// The canary may have it.
    pub is_on_trial: bool,
    /// These two hold in `base` alone. A core link is `core`, or an ancestor of a task that is.
    pub is_core: bool,
    pub is_core_link: bool,
}

/// What a task is to a scenario.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Role {
    #[default]
    Own,
    /// An override affects it, but it can't run there: this task, itself or an ancestor, runs only in `base`.
    Barred(TaskId),
    /// No override affects it any more. The track stays, so that attempt numbers go on if one does again.
    Shared,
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

/// By the start of their periods. A period that succeeds or is skipped leaves, and lives on in `finished`.
#[derive(Default)]
#[repr(C)]
pub struct Instances {
    /// Inline, because a change may go through a million of these.
    unscheduled: Option<Instance>,
    /// Boxed, because most tasks have one and a node of the tree has room for eleven.
    periods: BTreeMap<Time, Box<Instance>>,
}

impl Instances {
    pub fn get(&self, start: Time) -> Option<&Instance> {
        if start == Period::UNSCHEDULED.start {
            self.unscheduled.as_ref()
        } else {
            self.periods.get(&start).map(Box::as_ref)
        }
    }

    pub fn get_mut(&mut self, start: Time) -> Option<&mut Instance> {
        if start == Period::UNSCHEDULED.start {
            self.unscheduled.as_mut()
        } else {
            self.periods.get_mut(&start).map(Box::as_mut)
        }
    }

    pub fn get_or_idle(&mut self, period: Period) -> &mut Instance {
        match period.scheduled() {
            None => self.unscheduled.get_or_insert_with(|| Instance::idle(period)),
            Some(_) => self.periods.entry(period.start).or_insert_with(|| Box::new(Instance::idle(period))),
        }
    }

    pub fn remove_period(&mut self, start: Time) -> Option<Box<Instance>> {
        self.periods.remove(&start)
    }

    /// Those that start within `span`.
    pub fn within(&self, span: Period) -> impl DoubleEndedIterator<Item = &Instance> {
        let periods = self.periods.range(span.start..span.end.max(span.start)).map(|(_, instance)| &**instance);
        self.unscheduled.iter().filter(move |_| span == Period::UNSCHEDULED).chain(periods)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Instance> {
        self.unscheduled.iter().chain(self.periods.values().map(Box::as_ref))
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut Instance> {
        self.unscheduled.iter_mut().chain(self.periods.values_mut().map(Box::as_mut))
    }

    pub fn period_count(&self) -> usize {
        self.periods.len()
    }
}

impl Track {
    /// `None` while the task has no schedule.
    pub fn timeline(&self) -> Option<&Timeline> {
        self.is_scheduled().then_some(&self.timeline)?.as_ref()
    }

    pub fn is_scheduled(&self) -> bool {
        self.nature.is_scheduled
    }

    /// Copies what follows from the definition and the clock to its tracks in other scenarios.
    pub fn share_definition(&mut self) {
        let mut variants = mem::take(&mut self.variants);
        variants.iter_mut().for_each(|variant| self.share_with(variant));
        self.variants = variants;
    }

    fn share_with(&self, variant: &mut Track) {
        (variant.position, variant.lifetime, variant.timeline) = (self.position, self.lifetime, self.timeline.clone());
        variant.nature = Nature { is_core: false, is_core_link: false, ..self.nature };
    }

    /// The span of all its instances.
    pub fn whole(&self) -> Period {
        if self.is_scheduled() { Period::ALL_TIME } else { Period::UNSCHEDULED }
    }

    /// The periods of `span`, which is [`Period::UNSCHEDULED`] for a task with no schedule.
    pub fn periods(&self, span: Period) -> impl Iterator<Item = Period> {
        let scheduled = self.timeline().into_iter().flat_map(move |timeline| timeline.calendar.periods(span));
        scheduled.chain((!self.is_scheduled()).then_some(span))
    }

    /// The periods within `span` that are waiting, ready or running.
    pub fn due_in(&self, span: Period) -> impl Iterator<Item = Period> {
        self.instances.within(span).filter(|instance| instance.state.is_due()).map(|instance| instance.period)
    }

    pub fn state(&self, start: Time) -> State {
        let held = self.instances.get(start).map(|instance| instance.state).filter(|&state| state != State::Idle);
        held.or_else(|| self.finished.at(start).map(|range| range.state)).unwrap_or(match self.lifetime {
            Some(lifetime) if !lifetime.overlaps(Period::instant(start)) => State::Skipped,
            _ => State::Idle,
        })
    }

    /// The parts of `span` that are neither finished nor due.
    pub fn missing(&self, span: Period) -> impl Iterator<Item = Period> {
        let parts = self.finished.gaps(span).flat_map(|gap| {
            let holes = self.due_in(gap).chain([Period { start: gap.end, ..gap }]);
            holes.scan(gap.start, |start, hole| Some(Period { start: mem::replace(start, hole.end), end: hole.start }))
        });
        parts.filter(|part| !part.is_empty())
    }

    /// Takes the newest period out of `spans`: the one that runs under `catch_up: latest`.
    pub fn take_newest(&self, spans: &mut Vec<Period>) -> Option<Period> {
        let last = spans.iter_mut().max()?;
        let newest = self.timeline()?.calendar.ending(last.end);
        last.end = newest.start;
        spans.retain(|span| !span.is_empty());
        Some(newest)
    }

    /// The periods within `span` that have run or are due, which are those that a change reaches.
    pub fn reached_in(&self, span: Period) -> impl Iterator<Item = Period> {
        let ran =
            self.finished.pieces(span).filter(|piece| piece.state == State::Succeeded || piece.state.is_failure());
        ran.flat_map(|piece| self.periods(piece.span)).chain(self.due_in(span))
    }
}

/// Indexed by id. A removed task leaves a hole the size of a pointer.
#[derive(Default)]
pub struct Tracks(Vec<Option<Box<Track>>>);

impl Tracks {
    pub fn get(&self, id: TrackId) -> Option<&Track> {
        let base = self.0.get(id.task.0 as usize)?.as_deref()?;
        if id.is_base() { Some(base) } else { base.variants.get(id.scenario) }
    }

    pub fn get_mut(&mut self, id: TrackId) -> Option<&mut Track> {
        let base = self.0.get_mut(id.task.0 as usize)?.as_deref_mut()?;
        if id.is_base() { Some(base) } else { base.variants.get_mut(id.scenario) }
    }

    pub fn get_or_new(&mut self, id: TrackId) -> &mut Track {
        let index = id.task.0 as usize;
        if self.0.len() <= index {
            self.0.resize_with(index + 1, || None);
        }
        let base = self.0[index].get_or_insert_default();
        if !id.is_base() && base.variants.get(id.scenario).is_none() {
            let mut variant = Track { role: Role::Shared, place: base.place.beside(), ..Track::default() };
            base.share_with(&mut variant);
            base.variants.insert(id.scenario, variant);
        }
        &mut self[id]
    }

    pub fn remove(&mut self, id: TrackId) {
        if id.is_base() {
            self.0[id.task.0 as usize] = None;
        } else {
            self[id.task.base()].variants.remove(id.scenario);
        }
    }

    /// The tracks of a task: that of `base`, and then the others.
    pub fn of(&self, task: TaskId) -> impl Iterator<Item = TrackId> {
        let scenarios = self[task.base()].variants.all().iter().map(|&(scenario, _)| scenario);
        std::iter::once(ScenarioId::BASE).chain(scenarios).map(move |scenario| TrackId { task, scenario })
    }

    /// The track that stands for a task in a scenario: its own there, or else that of `base`.
    pub fn resolve(&self, task: TaskId, scenario: ScenarioId) -> TrackId {
        let own = TrackId { task, scenario };
        if own.is_base() || self.get(own).is_some_and(|track| track.role != Role::Shared) { own } else { task.base() }
    }

    pub fn instance(&self, key: Key) -> Option<&Instance> {
        self.get(key.track)?.instances.get(key.start)
    }

    pub fn instance_mut(&mut self, key: Key) -> Option<&mut Instance> {
        self.get_mut(key.track)?.instances.get_mut(key.start)
    }
}

impl Index<TrackId> for Tracks {
    type Output = Track;

    fn index(&self, id: TrackId) -> &Track {
        self.get(id).expect("the track exists")
    }
}

impl IndexMut<TrackId> for Tracks {
    fn index_mut(&mut self, id: TrackId) -> &mut Track {
        self.get_mut(id).expect("the track exists")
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
