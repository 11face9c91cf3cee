//! A scheduler's process: it campaigns, recovers, commits and folds, and can crash or freeze between any two of those.

use std::{mem, time::Duration};

use futures::TryFutureExt;
use watchpot_chassis::lease::{Holder, Lease};

use super::{
    SECOND,
    chance::Event,
    promises::Change,
    term::{Actions, Term},
    world::Shared,
};
use crate::{
    engine::Key,
    store::{Journal, Store, probe::Fold},
};

const LEADER_LEASE: Duration = Duration::from_secs(5);
const STANDBY_POLL: Duration = Duration::from_millis(250);

/// The times of the lease's row, which the database would take from the real clock.
#[derive(Default)]
pub struct LeaseRow {
    pub epoch: i64,
    expires: Duration,
    /// Whether its holder has recovered, and has not stopped leading.
    pub is_served: bool,
}

#[derive(Default)]
pub struct Scheduler {
    role: Role,
    /// The last that this process took. It need not wait for that lease to end.
    epoch: i64,
    renewed: Duration,
    /// It does nothing before this.
    busy_until: Duration,
    is_frozen: bool,
    /// A commit that it gave up on, and that will yet reach the database.
    stray: Option<Stray>,
}

#[derive(Default)]
enum Role {
    #[default]
    Standby,
    Elected(Store),
    Leader(Box<Leader>),
}

struct Leader {
    term: Term,
    stage: Stage,
    store: Store,
    journal: Journal,
    committed: i64,
    folded: i64,
    /// With the recalls that wait for it.
    fold: Option<(Fold, Vec<Key>)>,
    fold_step: Duration,
}

enum Stage {
    Waiting,
    Decided(Change, Actions),
    Committed(Actions),
}

struct Stray {
    arrival: Duration,
    epoch: i64,
    journal: Journal,
    change: Change,
}

/// Why a term ends.
pub enum Exit {
    StepDown,
    /// The same, with its commit still under way.
    TimeOut(Box<Change>),
    Crash,
    ShutDown,
}

impl Scheduler {
    /// Its term, if it is the one that leads and is at work.
    pub fn leading(&self, shared: &Shared) -> Option<&Term> {
        let Role::Leader(leader) = &self.role else { return None };
        (self.epoch == shared.lease.epoch && !self.is_frozen).then_some(&leader.term)
    }

    pub fn is_between_turns(&self) -> bool {
        matches!(&self.role, Role::Leader(leader) if matches!(leader.stage, Stage::Waiting))
    }

    pub fn next_step(&self, shared: &Shared) -> Duration {
        let wanted = match &self.role {
            Role::Leader(leader) if self.is_between_turns() => {
                leader.term.next_event(shared).min(self.renewed + SECOND).min(leader.fold_step)
            }
            Role::Standby if self.epoch != shared.lease.epoch => shared.lease.expires + STANDBY_POLL / 2,
            _ => Duration::ZERO,
        };
        wanted.max(self.busy_until).min(self.stray.as_ref().map_or(Duration::MAX, |stray| stray.arrival))
    }

    pub async fn step(&mut self, shared: &mut Shared) {
        if let Some(Stray { epoch, mut journal, change, .. }) = self.stray.take_if(|own| own.arrival <= shared.now) {
            let is_applied = shared.commit(epoch, &mut journal, change).await.is_ok();
            return shared.chance.count_if(is_applied, Event::DelayedCommitApplied);
        }
        (self.is_frozen, self.busy_until) = (false, shared.now + shared.chance.millis(0..8));
        match mem::take(&mut self.role) {
            Role::Standby => self.campaign(shared).await,
            Role::Elected(store) => self.recover(store, shared).await,
            Role::Leader(mut leader) => match self.lead(&mut leader, shared).await {
                Ok(()) => self.role = Role::Leader(leader),
                Err(exit) => self.exit(exit, leader.journal, shared),
            },
        }
    }

    async fn campaign(&mut self, shared: &mut Shared) {
        // Under one id the database grants the lease at once, so the simulated clock alone says when.
        let holder = Holder { id: "scheduler".to_owned(), address: String::new() };
        let lease = Lease::acquire(&shared.db, "default", &holder).await.unwrap().expect("the id is the same");
        shared.chance.count_if(self.epoch != shared.lease.epoch, Event::Takeover);
        (self.epoch, self.renewed) = (lease.epoch(), shared.now);
        shared.lease = LeaseRow { epoch: self.epoch, expires: shared.now + LEADER_LEASE, is_served: false };
        self.role = Role::Elected(Store::new(shared.db.clone(), &lease));
        self.may_freeze(Event::FreezeBeforeRecovery, shared);
    }

    async fn recover(&mut self, store: Store, shared: &mut Shared) {
        let recovery = store.settle().and_then(|()| store.recover());
        let Ok(recovered) = shared.fold(self.epoch, Event::RecoveryCutShort, recovery).await else {
            return self.busy_until = shared.now + STANDBY_POLL;
        };
        shared.lease.is_served |= self.epoch == shared.lease.epoch;
        self.role = Role::Leader(Box::new(Leader {
            term: Term::new(self.epoch, recovered, shared.now),
            stage: Stage::Waiting,
            journal: store.journal_without_fold(),
            store,
            committed: 0,
            folded: 0,
            fold: None,
            fold_step: Duration::MAX,
        }));
    }

    async fn lead(&mut self, leader: &mut Leader, shared: &mut Shared) -> Result<(), Exit> {
        // The fold is a task of its own, so after a freeze either may come first.
        let is_waiting = matches!(leader.stage, Stage::Waiting);
        if leader.fold_step <= shared.now && (is_waiting || shared.chance.one_in(2)) {
            return self.fold(leader, shared).await;
        }
        leader.stage = match mem::replace(&mut leader.stage, Stage::Waiting) {
            Stage::Waiting if shared.chance.strikes(Event::LeaderShutDown) => return Err(Exit::ShutDown),
            Stage::Waiting => {
                let (change, actions) = leader.term.decide(shared);
                if change.is_empty() {
                    self.keep_lease(shared)?;
                    Stage::Committed(actions)
                } else {
                    self.may_freeze(Event::FreezeBeforeCommit, shared);
                    Stage::Decided(change, actions)
                }
            }
            Stage::Decided(change, actions) => {
                self.commit(leader, change, shared).await?;
                self.keep_lease(shared)?;
                if self.epoch == shared.lease.epoch {
                    shared.promises.check_fleet(&leader.term.engine);
                }
                self.may_freeze(Event::FreezeBeforeActing, shared);
                Stage::Committed(actions)
            }
            Stage::Committed(actions) => {
                leader.term.act(actions, shared);
                if !leader.term.recalls.is_empty() {
                    leader.fold_step = leader.fold_step.min(shared.now);
                }
                Stage::Waiting
            }
        };
        Ok(())
    }

    async fn commit(&mut self, leader: &mut Leader, change: Change, shared: &mut Shared) -> Result<(), Exit> {
        if shared.chance.strikes(Event::CrashBeforeCommit) {
            return Err(Exit::Crash);
        } else if shared.chance.strikes(Event::CommitLost) {
            return Err(Exit::StepDown);
        } else if self.stray.is_none() && shared.chance.strikes(Event::CommitDelayed) {
            return Err(Exit::TimeOut(Box::new(change)));
        }
        shared.commit(self.epoch, &mut leader.journal, change).await?;
        leader.committed += 1;
        if leader.fold_step == Duration::MAX {
            // Later than the real one, so that recoveries find much to fold.
            leader.fold_step = shared.now + shared.chance.millis(0..30_000);
        }
        if shared.chance.strikes(Event::CommitAnswerLost) {
            Err(Exit::StepDown)
        } else if shared.chance.strikes(Event::CrashBeforeActing) {
            Err(Exit::Crash)
        } else {
            Ok(())
        }
    }

    async fn fold(&mut self, leader: &mut Leader, shared: &mut Shared) -> Result<(), Exit> {
        let Some((fold, recalls)) = leader.fold.take() else {
            let fold = leader.store.begin_fold(leader.folded, leader.committed).await;
            leader.fold = Some((fold, mem::take(&mut leader.term.recalls)));
            leader.fold_step = shared.now + shared.chance.millis(0..200);
            self.may_freeze(Event::FreezeInFold, shared);
            return Ok(());
        };
        leader.folded = fold.through;
        shared.fold(self.epoch, Event::FoldCutShort, leader.store.finish_fold(fold)).await?;
        let is_behind = leader.folded < leader.committed || !leader.term.recalls.is_empty();
        leader.fold_step = if is_behind { shared.now + SECOND } else { Duration::MAX };

        let mut past = leader.store.journal_without_fold().history().attempts(&recalls).await.unwrap();
        shared.chance.count_if(!past.is_empty(), Event::PeriodRecalled);
        leader.term.recalled.extend(recalls.into_iter().map(|key| (key, past.remove(&key).unwrap_or_default())));
        Ok(())
    }

    /// As [`Lease::keep`] does.
    fn keep_lease(&mut self, shared: &mut Shared) -> Result<(), Exit> {
        if shared.now >= self.renewed + SECOND {
            if self.epoch != shared.lease.epoch {
                return Err(Exit::StepDown);
            }
            (self.renewed, shared.lease.expires) = (shared.now, shared.now + LEADER_LEASE);
        }
        Ok(())
    }

    fn may_freeze(&mut self, fault: Event, shared: &mut Shared) {
        if shared.chance.strikes(fault) {
            let millis = if shared.chance.one_in(4) { 15_000..45_000 } else { 1000..15_000 };
            (self.is_frozen, self.busy_until) = (true, shared.now + shared.chance.millis(millis));
        }
    }

    fn exit(&mut self, exit: Exit, journal: Journal, shared: &mut Shared) {
        shared.end_streams(self.epoch);
        if self.epoch == shared.lease.epoch {
            shared.lease.is_served = false;
            if matches!(exit, Exit::ShutDown) {
                shared.lease.expires = shared.now;
            }
        }
        self.busy_until = shared.now + STANDBY_POLL;
        match exit {
            Exit::StepDown => {}
            Exit::TimeOut(change) => {
                let arrival = shared.now + shared.chance.millis(0..600);
                self.stray = Some(Stray { arrival, epoch: self.epoch, journal, change: *change });
            }
            Exit::Crash | Exit::ShutDown => {
                (self.epoch, self.busy_until) = (0, shared.now + shared.chance.millis(100..12_000));
            }
        }
    }
}
