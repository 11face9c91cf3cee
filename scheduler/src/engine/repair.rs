//! A backfill or a rerun is a repair. It knows the due instances that it has brought about, so that they can be
//! counted, limited and cancelled together.

use std::{
    collections::{BTreeMap, BTreeSet},
    mem,
    sync::Arc,
};

use serde::{Deserialize, Serialize};
use watchpot_model::{Period, Time, limits};

use super::{
    Cancelled, Engine, Instance, Key, Record, RepairId, Revision, State, Target, attempt::Stop, backfill::Cursor,
    instance::Marks,
};

/// What an instance has only while a repair alone needs it.
pub const BINDING: Marks = Marks::BOUND.union(Marks::LIMITED).union(Marks::BACKFILL);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum RepairKind {
    #[default]
    Rerun,
    Backfill,
}

/// What was asked for, beside the targets.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Terms {
    pub title: String,
    pub by: Arc<str>,
    pub max_parallel: Option<u32>,
    /// Without the ancestors of a backfill, or the descendants of a rerun.
    pub only: bool,
    /// A backfill also runs the skipped periods of its targets.
    pub runs_skipped: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Repair {
    pub kind: RepairKind,
    pub terms: Terms,
    pub revision: Revision,
    pub began: Time,
    pub ended: Option<Time>,
    pub is_cancelled: bool,
    pub expected: u64,
    pub done: u64,
    pub failed: u64,
}

#[derive(Default)]
pub struct Repairs {
    pub all: BTreeMap<RepairId, Repair>,
    /// Stored apart, because they are many and never change.
    pub targets: BTreeMap<RepairId, Arc<[Target]>>,
    pub open: BTreeMap<RepairId, Open>,
    /// The open backfills.
    pub cursors: BTreeMap<RepairId, Cursor>,
    /// Those that may have borrowed instances.
    borrowers: BTreeSet<RepairId>,
    edited: BTreeSet<RepairId>,
}

/// Derived from the instances.
#[derive(Default)]
pub struct Open {
    pub members: BTreeSet<Key>,
    running: BTreeSet<Key>,
    /// What it needs, and found due for other reasons. After a restart only a backfill finds these again.
    pub borrowed: BTreeSet<Key>,
}

impl Repair {
    fn count(&mut self, verdict: State) {
        self.done += u64::from(verdict.is_done());
        self.failed += u64::from(verdict == State::Failed || (verdict.is_failure() && !self.is_cancelled));
    }
}

impl Repairs {
    pub fn borrow(&mut self, id: RepairId, keys: impl IntoIterator<Item = Key>) {
        self.open.get_mut(&id).expect("the repair is open").borrowed.extend(keys);
        self.borrowers.insert(id);
    }

    pub fn edit(&mut self, id: RepairId) -> &mut Repair {
        self.edited.insert(id);
        self.all.get_mut(&id).expect("the repair is known")
    }
}

impl Engine {
    pub fn repair(&self, id: RepairId) -> Option<&Repair> {
        self.repairs.all.get(&id)
    }

    /// `backfill:3`. No task can have such a name.
    pub fn repair_name(&self, id: RepairId) -> String {
        let is_backfill = self.repair(id).is_some_and(|repair| repair.kind == RepairKind::Backfill);
        format!("{}:{}", if is_backfill { "backfill" } else { "rerun" }, id.0)
    }

    /// From `first` down to the oldest.
    pub fn repairs(&self, first: RepairId) -> impl Iterator<Item = (RepairId, &Repair)> {
        self.repairs.all.range(..=first).rev().map(|(&id, repair)| (id, repair))
    }

    /// How many of its instances are due, and how many of those are running.
    pub fn repair_load(&self, id: RepairId) -> (usize, usize) {
        self.repairs.open.get(&id).map_or((0, 0), |open| (open.members.len() + open.borrowed.len(), open.running.len()))
    }

    /// What must succeed for a repair to be done, as far as it has got.
    pub fn repair_targets(&self, id: RepairId) -> Vec<Target> {
        let members = self.repairs.open.get(&id).into_iter().flat_map(|open| open.members.iter().chain(&open.borrowed));
        let members = members.map(|&key| self.only(key));
        let has_reached_all = !self.is_unfolding(id);
        let named = self.repairs.targets[&id].iter().copied().filter(|&target| has_reached_all && self.exists(target));
        members.chain(named).collect()
    }

    /// What other work needs too goes on, and keeps the repair open.
    pub fn cancel_repair(&mut self, id: RepairId) -> Cancelled {
        let Some(open) = self.repairs.open.get_mut(&id) else { return Cancelled::default() };
        open.borrowed.clear();
        self.repairs.edit(id).is_cancelled = true;
        self.repairs.cursors.remove(&id);
        self.end_sweep();
        let mut count = Cancelled::default();
        for key in self.needed_alone_by(id) {
            let (marks, state) = (self.tracks[key].marks, self.tracks[key].state);
            if state == State::Running {
                self.stop(key, Stop::Cancelled);
                count.stopping += 1;
                continue;
            }
            self.leave_repair(key, State::Idle);
            if marks.contains(Marks::BACKFILL) {
                self.withdraw(key)
            } else {
                self.finish(key, State::Cancelled)
            }
            count.cancelled += 1;
        }
        count
    }

    fn needed_alone_by(&self, id: RepairId) -> BTreeSet<Key> {
        let Repairs { open, .. } = &self.repairs;
        let is_unshared = |key: &Key| {
            self.tracks[*key].marks.contains(Marks::BOUND) && open.values().all(|other| !other.borrowed.contains(key))
        };
        let mut alone: BTreeSet<Key> = open[&id].members.iter().copied().filter(is_unshared).collect();
        let is_awaited = |&key: &Key| {
            let is_other_work =
                |_, reader, own: &Instance| (own.has_a_run_ahead() && !alone.contains(&reader)).then_some(());
            self.find_reader(key, 0, is_other_work).is_some()
        };
        let awaited: Vec<Target> = alone.iter().copied().filter(is_awaited).map(|key| self.only(key)).collect();
        self.survey(&awaited).into_iter().flat_map(|survey| survey.unfinished).for_each(|key| _ = alone.remove(&key));
        alone
    }

    pub(super) fn open_repair(
        &mut self,
        kind: RepairKind,
        terms: Terms,
        targets: &[Target],
        expected: u64,
    ) -> RepairId {
        self.counters.last_repair.0 += 1;
        self.pending.counters = true;
        let (id, revision, began) = (self.counters.last_repair, self.revision(), self.clock.now);
        self.repairs.all.insert(id, Repair { kind, terms, revision, began, expected, ..Repair::default() });
        self.repairs.open.insert(id, Open::default());
        self.repairs.targets.insert(id, targets.into());
        self.repairs.edited.insert(id);
        self.record(Record::RepairTargets(id, Some(self.repairs.targets[&id].clone())));
        id
    }

    /// The marks of an instance that this repair alone needs.
    pub(super) fn binding(&self, id: RepairId) -> Marks {
        let (repair, mut marks) = (&self.repairs.all[&id], Marks::BOUND);
        marks.set(Marks::LIMITED, repair.terms.max_parallel.is_some());
        marks.set(Marks::BACKFILL, repair.kind == RepairKind::Backfill);
        marks
    }

    /// Counts a due instance as part of an open repair. If it is part of another, this one borrows it.
    pub(super) fn join_repair(&mut self, key: Key, id: RepairId) {
        if self.tracks[key].repair == RepairId::NONE {
            self.repairs.open.get_mut(&id).expect("the repair is open").members.insert(key);
            self.edit(key).repair = id;
            self.count_for_repair(key);
        } else if self.tracks[key].repair != id {
            self.repairs.borrow(id, [key]);
        }
    }

    /// Call this when an instance that was not due is again. A repair that it has failed in gets it back.
    pub(super) fn rejoin_repair(&mut self, key: Key) {
        let id = mem::take(&mut self.tracks[key].repair);
        if self.repairs.open.contains_key(&id) && !self.repairs.all[&id].is_cancelled {
            let failed = &mut self.repairs.edit(id).failed;
            *failed = failed.saturating_sub(1);
            match self.tracks[key].marks.intersects(BINDING) {
                true => self.repairs.borrow(id, [key]),
                false => self.join_repair(key, id),
            }
        }
    }

    /// Call this when an instance has a verdict that its repair can do with, or will have none.
    pub(super) fn leave_repair(&mut self, key: Key, verdict: State) {
        self.return_borrowed(key, verdict, Revision::NONE);
        let id = self.tracks[key].repair;
        let Some(open) = self.repairs.open.get_mut(&id) else { return };
        if !open.members.remove(&key) {
            return;
        }
        open.running.remove(&key);
        self.repairs.edit(id).count(verdict);
        let instance = self.edit(key);
        instance.marks -= BINDING;
        // A backfill tells its own failures by this, and does not retry them.
        if !instance.state.is_failure() {
            instance.repair = RepairId::NONE;
        }
        self.enqueue(key);
    }

    /// Call this when an instance has any verdict, with the oldest change that it `lacks`.
    pub(super) fn return_borrowed(&mut self, key: Key, verdict: State, lacks: Revision) {
        let Repairs { all, open, borrowers, edited, .. } = &mut self.repairs;
        borrowers.retain(|id| {
            let Some((open, repair)) = open.get_mut(id).zip(all.get_mut(id)) else { return false };
            if repair.revision < lacks && open.borrowed.remove(&key) {
                repair.count(verdict);
                edited.insert(*id);
            }
            !open.borrowed.is_empty()
        });
    }

    /// Call this when an attempt has started or ended.
    pub(super) fn count_for_repair(&mut self, key: Key) {
        let instance = &self.tracks[key];
        if let Some(Open { running, .. }) = self.repairs.open.get_mut(&instance.repair) {
            _ = if instance.state == State::Running { running.insert(key) } else { running.remove(&key) };
        }
    }

    /// The repair whose limit an instance is under, if any.
    pub(super) fn gate(&self, key: Key) -> RepairId {
        let instance = &self.tracks[key];
        if instance.marks.contains(Marks::LIMITED) { instance.repair } else { RepairId::NONE }
    }

    pub(super) fn gate_has_room(&self, id: RepairId) -> bool {
        self.gate_size(id).is_none_or(|limit| self.repair_load(id).1 < limit as usize)
    }

    pub(super) fn gate_size(&self, id: RepairId) -> Option<u32> {
        self.repairs.all.get(&id)?.terms.max_parallel
    }

    /// Whether the track of a target is still there, and of the same kind.
    pub(super) fn exists(&self, Target { track, span }: Target) -> bool {
        self.is_own(track) && self.tracks[track].is_scheduled() == (span != Period::UNSCHEDULED)
    }

    pub(super) fn reindex_repairs(&mut self, due: &[Key]) {
        let open = self.repairs.all.iter().filter(|(_, repair)| repair.ended.is_none());
        self.repairs.open = open.map(|(&id, _)| (id, Open::default())).collect();
        for &key in due {
            if let Some(open) = self.repairs.open.get_mut(&self.tracks[key].repair) {
                open.members.insert(key);
                self.count_for_repair(key);
            }
        }
        self.repairs.cursors.clear();
        self.repairs.open.keys().copied().collect::<Vec<_>>().into_iter().for_each(|id| self.rewind(id));
    }

    /// Ends the repairs that have nothing left to do, and returns the records of those that have changed.
    pub(super) fn repair_records(&mut self) -> Vec<Record> {
        let mut records = Vec::new();
        for id in mem::take(&mut self.repairs.edited) {
            let Some(open) = self.repairs.open.get(&id) else { continue };
            if open.members.is_empty() && open.borrowed.is_empty() && !self.is_unfolding(id) {
                self.repairs.open.remove(&id);
                self.repairs.cursors.remove(&id);
                self.repairs.all.get_mut(&id).expect("it was open").ended = Some(self.clock.now);
                self.forget_old_repairs(id, &mut records);
            }
            records.push(Record::Repair(id, Some(self.repairs.all[&id].clone())));
        }
        records
    }

    /// Keeps those that ended last, as long as they and their targets are few enough.
    fn forget_old_repairs(&mut self, latest: RepairId, records: &mut Vec<Record>) {
        let Repairs { all, targets, .. } = &mut self.repairs;
        let others = all.iter().filter(|&(&id, _)| id != latest);
        let mut ended: Vec<(Time, RepairId)> = others.filter_map(|(&id, own)| Some((own.ended?, id))).collect();
        let mut size: usize = ended.iter().map(|(_, id)| targets[id].len()).sum();
        ended.sort_unstable_by(|a, b| b.cmp(a));
        while (ended.len() >= limits::ENDED_REPAIRS || size > limits::INSTANCES_PER_CALL)
            && let Some((_, oldest)) = ended.pop()
        {
            all.remove(&oldest);
            size -= targets.remove(&oldest).map_or(0, |targets| targets.len());
            records.extend([Record::Repair(oldest, None), Record::RepairTargets(oldest, None)]);
        }
    }
}
