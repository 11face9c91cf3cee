//! Someone changes something: a source, a parameter, or a result that is to be made again.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use foldhash::HashSet;
use watchpot_model::{Period, limits};

use super::{
    Changed, Engine, Key, Overrides, Record, RepairId, RepairKind, ScenarioId, State, TOUCH, Target, TaskId, Terms,
    TooMany, TrackId,
    descent::Descent,
    instance::Marks,
    scenario::Roles,
    wave::{Cause, Wave},
};

/// One value of one track. The track need not be its scenario's own yet.
#[derive(Clone, Debug)]
pub struct Edit {
    pub target: Target,
    /// A parameter that the task declares, or [`TOUCH`] for a source.
    pub key: Arc<str>,
    /// `None` unsets it. That of a touch is ignored.
    pub value: Option<Arc<str>>,
}

#[derive(Debug, thiserror::Error)]
pub enum TooLarge {
    #[error(transparent)]
    Instances(#[from] TooMany),
    #[error("the values set on `{0}` would take more than {limit} KiB", limit = limits::TASK_TEXT >> 10)]
    Values(Arc<str>),
    #[error("this change would store more than {} MiB of values", limits::CHANGE >> 20)]
    Change,
    #[error("scenarios would have instances of their own for more than {} tasks in all", limits::SCENARIO_TASKS)]
    Scenarios,
}

/// Edits that have been checked, and not made yet.
#[derive(Default)]
struct Draft {
    overrides: BTreeMap<TrackId, Overrides>,
    /// The instances whose values differ. Some are on tracks that are not their scenario's own yet.
    edited: Vec<Target>,
    /// The sources among them, each with whether it was touched.
    sources: Vec<(Target, bool)>,
}

impl Engine {
    /// Makes all the edits as one revision.
    pub fn change(&mut self, edits: &[Edit]) -> Result<Changed, TooLarge> {
        let Draft { overrides, mut edited, mut sources } = self.draft(edits)?;
        let shapes = self.shapes_after(&overrides)?;
        self.add_periods_of_base(edits, &mut edited)?;
        let (known, new): (Vec<Target>, Vec<Target>) = edited.into_iter().partition(|target| self.is_own(target.track));
        let wave = self.wave(&known, Cause::Edit, limits::INSTANCES_PER_CALL)?;

        self.next_revision();
        overrides.into_iter().for_each(|(track, overrides)| self.set_overrides(track, overrides));
        let switched: Vec<Target> =
            shapes.into_iter().flat_map(|(scenario, roles)| self.reshape(scenario, roles)).collect();
        let changed = self.spread(wave, Cause::Edit);

        let new: Vec<Target> = new.into_iter().filter(|target| self.is_own(target.track)).chain(switched).collect();
        let more = self.invalidate(&new, Cause::Edit);
        sources.sort_by_key(|(source, _)| source.track.scenario);
        sources.into_iter().for_each(|(source, is_touched)| self.update_source(source, is_touched));
        Ok(Changed {
            made_due: changed.made_due + more.made_due,
            made_idle: changed.made_idle + more.made_idle,
            ..changed
        })
    }

    /// Runs `targets`, which are no sources, again, and then what depends on them other than through `excluded`.
    pub fn rerun(
        &mut self,
        targets: &[Target],
        terms: Terms,
        excluded: &HashSet<TaskId>,
    ) -> Result<(RepairId, Changed), TooMany> {
        let wave = self.rerun_wave(targets, &terms, excluded)?;
        self.next_revision();
        let id = self.open_repair(RepairKind::Rerun, terms, targets, 0);
        let changed = self.spread(wave, Cause::Rerun(id));
        self.repairs.edit(id).expected = self.repair_load(id).0 as u64;
        // A later change must go through all of these, and on to what this one has spared.
        self.end_sweep();
        Ok((id, changed))
    }

    /// The instances that such a rerun would run.
    pub fn preview_rerun(
        &self,
        targets: &[Target],
        terms: &Terms,
        excluded: &HashSet<TaskId>,
    ) -> Result<Vec<Target>, TooMany> {
        Ok(self.rerun_wave(targets, terms, excluded)?.due().collect())
    }

    /// Makes due, as a change, every task with no schedule that has no current result and is not due.
    pub fn recompute(&mut self) -> Changed {
        let tracks = self.version.ids.iter().flat_map(|&task| self.tracks.of(task));
        let lacking = tracks.filter(|&track| {
            let state = self.state(Key::unscheduled(track));
            self.is_own(track)
                && !self.tracks[track].is_scheduled()
                && !state.is_done()
                && !self.will_run(Key::unscheduled(track))
        });
        let targets: Vec<Target> = lacking.map(Target::unscheduled).collect();
        if !targets.is_empty() {
            self.next_revision();
        }
        self.invalidate(&targets, Cause::Edit)
    }

    pub(super) fn next_revision(&mut self) {
        self.counters.revision.0 += 1;
        self.pending.counters = true;
    }

    pub(super) fn set_overrides(&mut self, track: TrackId, overrides: Overrides) {
        let overridden = &mut self.scenarios.get_mut(&track.scenario).expect("the scenario exists").overridden;
        _ = if overrides.is_empty() { overridden.remove(&track.task) } else { overridden.insert(track.task) };
        self.record(Record::Overrides(track, Some(overrides.clone()).filter(|overrides| !overrides.is_empty())));
        self.own_track(track).overrides = overrides;
    }

    fn rerun_wave(&self, targets: &[Target], terms: &Terms, excluded: &HashSet<TaskId>) -> Result<Wave, TooMany> {
        let spares = |track: TrackId| terms.only || excluded.contains(&track.task);
        self.wave_sparing(targets, Cause::Rerun(RepairId::NONE), limits::INSTANCES_PER_CALL, spares)
    }

    /// A source is there if it has been touched in its scenario, and is otherwise as in `base`.
    fn update_source(&mut self, Target { track, span }: Target, is_touched: bool) {
        let in_base = self.state(Key::new(track.task.base(), span));
        let in_base = if is_touched && track.is_base() { State::Succeeded } else { in_base };
        // A scenario may have taken the source over in this same change.
        let tracks =
            self.tracks.of(track.task).filter(|&other| self.is_own(other) && (other == track || track.is_base()));
        for other in tracks.collect::<Vec<_>>() {
            let is_overridden = !other.is_base() && self.tracks[other].overrides.get(TOUCH, span.start).is_some();
            let (state, own) =
                (if is_overridden { State::Succeeded } else { in_base }, self.state(Key::new(other, span)));
            if state.is_done() && (other == track || state != own) {
                self.finish_source(other, span, state);
            } else if !state.is_done() && own.is_done() {
                let key = self.bring_in(other, span);
                self.warn_readers(key, None);
                self.make_due(other, span, Marks::empty());
            }
        }
    }

    fn draft(&self, edits: &[Edit]) -> Result<Draft, TooLarge> {
        let (mut draft, mut bytes) = (Draft::default(), 0);
        for edit @ Edit { target: Target { track, span }, key, value } in edits {
            let is_touch = **key == *TOUCH && value.is_some();
            // That a period has arrived in `base` is in the ranges already.
            if !(is_touch && track.is_base() && span.scheduled().is_some()) {
                let stored = || self.tracks.get(*track).map(|track| track.overrides.clone()).unwrap_or_default();
                let overrides = draft.overrides.entry(*track).or_insert_with(stored);
                let mark = is_touch.then(|| format!("{}:{}", track.scenario.0, self.revision().0 + 1).into());
                let had_one = overrides.set(key, *span, mark.or_else(|| value.clone()));
                bytes += key.len() + value.as_ref().map_or(0, |value| value.len());
                if bytes > limits::CHANGE {
                    return Err(TooLarge::Change);
                } else if !had_one && value.is_none() {
                    continue;
                }
            }
            self.add_edited(&mut draft, edit, is_touch)?;
        }
        draft
            .overrides
            .retain(|&track, new| self.tracks.get(track).map_or(!new.is_empty(), |track| track.overrides != *new));
        match draft.overrides.iter().find(|(_, overrides)| overrides.largest() > limits::TASK_TEXT) {
            Some((track, _)) => Err(TooLarge::Values(self.task(track.task.base()).name.clone())),
            None => Ok(draft),
        }
    }

    /// An edit in `base` also counts in each scenario that has the task for its own, but not that value.
    fn add_edited(&self, draft: &mut Draft, Edit { target, key, .. }: &Edit, is_touch: bool) -> Result<(), TooMany> {
        let (named, base) = (target.track, target.track.task.base());
        let others =
            self.tracks.of(named.task).filter(|&other| named.is_base() && other != named && self.is_own(other));
        for track in others.chain([named]) {
            // Of the periods, only a touch reaches those that have not run. A scenario counts those of `base` too.
            let is_all = is_touch || target.span == Period::UNSCHEDULED;
            let all = is_all.then(|| self.tracks[base].periods(target.span)).into_iter().flatten();
            let ran = [Some(track), (track == named && track != base).then_some(base)]
                .into_iter()
                .flatten()
                .filter(|_| !is_all);
            for period in
                all.chain(ran.filter_map(|ran| self.tracks.get(ran)).flat_map(|ran| ran.reached_in(target.span)))
            {
                if track != named && self.tracks[track].overrides.get(key, period.start).is_some() {
                    continue;
                }
                let edited = Target { track, span: period };
                draft.edited.push(edited);
                draft.sources.extend(self.is_source(base).then_some((edited, is_touch)));
                if draft.edited.len() > limits::INSTANCES_PER_CALL {
                    return Err(TooMany);
                }
            }
        }
        Ok(())
    }

    /// A scenario has no periods of its own at first, so an edit there also reaches those that have run in `base`.
    fn add_periods_of_base(&self, edits: &[Edit], edited: &mut Vec<Target>) -> Result<(), TooMany> {
        let named: BTreeSet<TrackId> =
            edits.iter().map(|edit| edit.target.track).filter(|track| !track.is_base()).collect();
        let mut in_base: BTreeMap<ScenarioId, Vec<Target>> = BTreeMap::new();
        for &Target { track, span } in
            edited.iter().filter(|target| target.key().is_period() && named.contains(&target.track))
        {
            in_base.entry(track.scenario).or_default().push(Target { track: track.task.base(), span });
        }
        for (scenario, targets) in in_base {
            Descent::new(self, limits::INSTANCES_PER_CALL.saturating_sub(edited.len())).run(&targets, |target| {
                let is_reached = target.track.is_base() && target.key().is_period();
                edited.extend(is_reached.then_some(Target { track: TrackId { scenario, ..target.track }, ..target }));
                is_reached
            })?;
        }
        Ok(())
    }

    /// The tasks that each scenario would affect, where these overrides change which it overrides.
    fn shapes_after(&self, overrides: &BTreeMap<TrackId, Overrides>) -> Result<Vec<(ScenarioId, Roles)>, TooLarge> {
        let mut overridden: BTreeMap<ScenarioId, BTreeSet<TaskId>> = BTreeMap::new();
        for (track, overrides) in overrides.iter().filter(|(track, _)| !track.is_base()) {
            let known = &self.scenarios[&track.scenario].overridden;
            if known.contains(&track.task) == overrides.is_empty() {
                let tasks = overridden.entry(track.scenario).or_insert_with(|| known.clone());
                _ = if overrides.is_empty() { tasks.remove(&track.task) } else { tasks.insert(track.task) };
            }
        }
        let mut total = self.scenario_tracks;
        let shape = |(scenario, tasks): (ScenarioId, BTreeSet<TaskId>)| {
            let roles = self.roles(&tasks);
            total += roles.keys().filter(|task| !self.scenarios[&scenario].tasks.contains(task)).count();
            if total > limits::SCENARIO_TASKS.max(self.scenario_tracks) {
                Err(TooLarge::Scenarios)
            } else {
                Ok((scenario, roles))
            }
        };
        overridden.into_iter().map(shape).collect()
    }
}
