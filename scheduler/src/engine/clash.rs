//! No torn reads: unless a parent is `atomic`, it never runs at the same time as an instance that reads it.

use watchpot_model::Period;

use super::{
    Connection, Engine, Instance, Key, Revision, State, Target, TrackId,
    instance::{Blocker, Marks, Stage},
};

impl Engine {
    /// Whether an instance must let another end first. If so, it watches that one.
    pub(super) fn stands_aside(&mut self, key: Key, resume: Option<Blocker>) -> bool {
        let from = resume.map_or(0, Blocker::index);
        let clash = match self.tracks[key].stage {
            Stage::Held => self.holding_child(key, from).map(|child| (Stage::Held, child)),
            Stage::Poised => self.running_parent(key, from).map(|parent| (Stage::Poised, parent)),
            Stage::Behind | Stage::Able => (self.holding_child(key, 0).map(|child| (Stage::Held, child)))
                .or_else(|| self.running_parent(key, 0).map(|parent| (Stage::Poised, parent))),
        };
        let Some((stage, blocker)) = clash else { return false };
        (self.tracks[key].state, self.tracks[key].stage) = (State::Waiting, stage);
        self.enqueue(key);
        self.watch(key, blocker);
        true
    }

    /// A requested child that could take a slot now. It goes first, or a busy parent would starve it.
    pub(super) fn child_to_go_first(&self, key: Key) -> Option<(Key, Connection)> {
        self.can_tear(key).then_some(())?;
        self.find_reader(key, 0, |_, child, instance| {
            let is_requested = instance.state == State::Ready
                && self.claim(child).is_held()
                && self.may_start_another(child.track)
                && self.next_ready(child.track) == Some(child);
            Some((child, is_requested.then(|| self.runner_for(child.track, self.gate(child)))??))
        })
    }

    fn can_tear(&self, key: Key) -> bool {
        self.tracks[key].marks.contains(Marks::READ) && !self.task(key.track).atomic
    }

    fn running_parent(&self, key: Key, from: usize) -> Option<Blocker> {
        // Parents that include every change have no reason to run.
        let (wanted, period) =
            (Some(self.wanted_revision(key)).filter(|&wanted| wanted < self.revision())?, self.period(key));
        self.edges(key.track).iter().enumerate().skip(from).find_map(|(index, edge)| {
            let Target { track, span } = self.needed(key.track, period, edge, wanted);
            let parent = Some(&self.tracks[track]).filter(|parent| parent.running > 0 && !self.task(track).atomic)?;
            let running = parent.instances.within(span).find(|parent| parent.state == State::Running)?;
            Some(Blocker::new(index, track, running.period))
        })
    }

    /// A child that is reading the instance, or is requested and waits only for other parents to end.
    fn holding_child(&self, key: Key, from: usize) -> Option<Blocker> {
        self.can_tear(key).then_some(())?;
        let blocker = |index, child: Key| Blocker::new(index, child.track, Period::instant(child.start));
        let reader = self.find_reader(key, from, |index, child, instance| {
            let holds =
                instance.state == State::Running || (instance.stage == Stage::Poised && self.claim(child).is_held());
            holds.then(|| blocker(index, child))
        });
        // A child with no schedule may be reading a period that is no longer the latest.
        let is_behind = |&(_, child): &(usize, TrackId)| {
            let attempt = self.tracks.instance(Key::unscheduled(child)).and_then(Instance::running_attempt);
            attempt.is_some_and(|attempt| attempt.lacks != Revision::NONE)
        };
        let behind = || key.is_period().then(|| self.children(key.track, from).find(is_behind))?;
        reader.or_else(|| behind().map(|(index, child)| blocker(index, Key::unscheduled(child))))
    }
}
