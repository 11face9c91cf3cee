//! Builds an engine from stored records, and its indexes from its instances.

use watchpot_model::{BASE_SCENARIO, Period};

use super::{
    AttemptId, Clock, Engine, Key, Record, ScenarioId, Settings, State, Timer, TrackId,
    claim::Claim,
    instance::{Marks, Stage},
    ledger::Entries,
    track::{Nature, Recent},
};

impl Engine {
    /// `records` holds the latest version, the scenarios and the ledger, and then the last value of everything else.
    pub fn recover(settings: Settings, clock: Clock, records: impl IntoIterator<Item = Record>) -> Engine {
        let mut engine = Engine { settings, clock, ..Engine::default() };
        engine.add_scenario(ScenarioId::BASE, BASE_SCENARIO.into());
        let mut stale = Entries::default();
        for record in records {
            engine.restore(record, &mut stale);
        }
        engine.adopt_definitions();
        for scenario in engine.scenarios.keys().copied().skip(1).collect::<Vec<_>>() {
            for (task, role) in engine.roles(&engine.scenarios[&scenario].overridden) {
                engine.own_track(TrackId { task, scenario }).role = role;
            }
        }
        engine.restore_staleness(stale);
        engine.reindex();
        engine
    }

    fn restore(&mut self, record: Record, stale: &mut Entries) {
        match record {
            Record::Version(version) => self.version = version,
            Record::Applied(number, applied) => self.versions.extend(applied.map(|applied| (number, applied))),
            Record::Cordons(cordons) => self.cordons = cordons,
            Record::Canary(canary) => self.canary = Some(*canary),
            Record::Incident(id, Some(incident)) => self.incidents.insert(id, *incident),
            Record::Counters(counters) => self.counters = counters,
            Record::Scenario(id, Some(name)) => self.add_scenario(id, name),
            Record::Overrides(track, Some(overrides)) => {
                self.own_track(track).overrides = overrides;
                self.scenarios.entry(track.scenario).and_modify(|scenario| _ = scenario.overridden.insert(track.task));
            }
            Record::Timeline(task, timeline) => self.own_track(task.base()).timeline = timeline,
            Record::Range(key, Some(range)) => {
                let track = self.own_track(key.track);
                track.finished.set(range.span, range.state, |_| {});
                // Whatever outputs these periods have are in the store.
                let newest = track.finished.all().last().unwrap_or(&range).span.end;
                track.recent = Some(Box::new(Recent { start: newest.just_before(), outputs: Default::default() }));
            }
            Record::Ledger(ledger) => *stale = ledger.entries(),
            Record::Instance(key, Some((written, instance))) => {
                if !key.is_period() && stale.get(&key.track).is_some_and(|&(lacks, _)| lacks <= written) {
                    stale.remove(&key.track);
                }
                if let Some(attempt) = instance.running_attempt() {
                    // A new leader gives every runner a whole lease to come back in.
                    let runner = self.fleet.expect(&attempt.runner, self.clock.uptime + self.settings.runner_lease);
                    self.fleet.hold(runner, AttemptId { key, number: attempt.number }, attempt.pool.clone());
                }
                let period = instance.period;
                *self.own_track(key.track).instances.get_or_idle(period) = instance;
            }
            Record::Standing(track, standing) => self.own_track(track).standing = standing,
            Record::Repair(id, repair) => self.repairs.all.extend(repair.map(|repair| (id, repair))),
            Record::RepairTargets(id, targets) => self.repairs.targets.extend(targets.map(|targets| (id, targets))),
            Record::Scenario(_, None)
            | Record::Overrides(_, None)
            | Record::Incident(_, None)
            | Record::Range(_, None)
            | Record::Instance(_, None)
            | Record::Attempt(..)
            | Record::Expiry(_) => {}
        }
    }

    /// Points each track at its definition in the current version.
    pub(super) fn adopt_definitions(&mut self) {
        for (position, &task) in self.version.ids.iter().enumerate() {
            let track = self.tracks.get_or_new(task.base());
            track.position = position;
            track.lifetime =
                self.version.graph.timing(position).zip(track.timeline.as_ref()).map(|(timing, timeline)| {
                    if timing.lifetime == Period::ALL_TIME {
                        timing.lifetime
                    } else {
                        timeline.calendar.overlapping(timing.lifetime)
                    }
                });
            let definition = self.version.graph.task(position);
            track.nature = Nature {
                is_scheduled: track.lifetime.is_some(),
                is_source: definition.is_source(),
                is_manual: definition.manual && !definition.is_source(),
                is_paused: track.standing.as_ref().is_some_and(|standing| standing.pause.is_some()),
                is_core: definition.core,
                is_core_link: false,
                is_on_trial: false,
            };
            track.share_definition();
        }
        self.fleet.sort_for(&self.version.graph);
        self.mark_core_links();
        self.mark_trials();
    }

    /// Derives timers, queues and claims anew. Every due instance that isn't running looks at its parents again.
    pub(super) fn reindex(&mut self) {
        self.timers.clear();
        self.waiters.clear();
        self.woken.clear();
        self.end_sweep();
        let is_on_trial = |position: usize| self.tracks[self.version.ids[position].base()].nature.is_on_trial;
        let mut failed = Vec::new();
        let (places, mut due) = (self.queue.reset(&self.version.graph, is_on_trial), Vec::new());
        for (&task, place) in self.version.ids.clone().iter().zip(places) {
            self.await_slot(task);
            for id in self.tracks.of(task).collect::<Vec<_>>() {
                let track = &mut self.tracks[id];
                (track.place, track.running) = (place, 0);
                for instance in track.instances.iter_mut() {
                    let key = Key::new(id, instance.period);
                    (instance.stage, instance.blocker, instance.claim) = (Stage::Behind, None, Claim::default());
                    instance.listed = 0;
                    self.pending.effects.recalls.extend(instance.marks.contains(Marks::FORGOTTEN).then_some(key));
                    due.extend(instance.state.is_due().then_some(key));
                    failed.extend((instance.state == State::Failed).then_some(key));
                    if let Some(attempt) = instance.running_attempt() {
                        track.running += 1;
                        self.timers.extend(attempt.deadline().map(|deadline| (deadline, Timer::Timeout(key))));
                    } else if instance.state.is_due() {
                        instance.state = State::Waiting;
                        self.woken.push_back(key);
                    }
                }
            }
        }
        self.reindex_repairs(&due);
        due.iter().chain(&failed).for_each(|&key| self.keep_an_eye_on(key));
        due.into_iter().for_each(|key| self.claim_own(key));
        self.prune_provenance();
        self.forget_obstacles();
        self.rewarm();
    }
}
