//! Instances. These are stored as they are, by position: add fields and variants at the end.

use nonmax::NonMaxU32;
use serde::{Deserialize, Serialize};
use serde_repr::{Deserialize_repr, Serialize_repr};
use watchpot_model::{Period, Reach, Time};

use super::{
    Attempt, Key, RepairId, Revision, TrackId,
    attempt::{Afterwards, Stop},
    claim::Claim,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize_repr, Deserialize_repr)]
#[repr(u8)]
pub enum State {
    Idle,
    Waiting,
    Ready,
    Running,
    Succeeded,
    Skipped,
    Failed,
    Cancelled,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Instance {
    pub(super) period: Period,
    pub(super) state: State,
    /// How it last finished, which children can still read while it is due again. Idle if there is nothing to read.
    pub(super) verdict: State,
    /// The oldest change that the verdict does not include or, with no verdict, the revision at which it became due.
    pub(super) lacks: Revision,
    /// Failed and lost attempts since it was made due.
    pub(super) failures: u32,
    pub(super) losses: u8,
    /// While it is due, its earliest start: that of a retry, or when its slot, a parent or a pause last let it on.
    /// Once it has finished, when it did.
    pub(super) time: Time,
    /// The latest attempt. Earlier ones have gone to the store.
    pub(super) attempt: Option<Box<Attempt>>,
    /// The last success, if that is not the latest attempt.
    pub(super) earlier_success: Option<Box<Attempt>>,
    pub(super) marks: Marks,
    /// The repair that it is due for, or has failed in.
    pub(super) repair: RepairId,

    #[serde(skip)]
    pub(super) stage: Stage,
    #[serde(skip)]
    pub(super) blocker: Option<Blocker>,
    #[serde(skip)]
    pub(super) claim: Claim,
    /// The repair of the labels that last went through it.
    #[serde(skip)]
    pub(super) pass: u16,
    /// Its number in the queue; 0 until it has one.
    #[serde(skip)]
    pub(super) ticket: u64,
    /// The [`Engine::sweep`](super::Engine) in which a change last went through it, and made all below it due.
    #[serde(skip)]
    pub(super) swept: u32,
    #[serde(skip)]
    pub(super) saved: Saved,
    /// Which of the queue's lists of periods it is in, a bit for each.
    #[serde(skip)]
    pub(super) listed: u8,
}

const _: () = assert!(size_of::<Instance>() <= 128, "a million of these wait at once");

bitflags::bitflags! {
    #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
    #[serde(transparent)]
    pub struct Marks: u16 {
        /// It may have had a verdict, and so a child may be reading it.
        const READ = 1;
        /// Its attempts are only in the store. It can't start until they have been recalled.
        const FORGOTTEN = 1 << 1;
        /// Its last success won't do, even if it started with the same inputs.
        const MUST_RUN = 1 << 2;
        /// A period that its slot made due, and that has had no verdict.
        const FIRED = 1 << 3;
        /// It has had a verdict since it became due, and is due still.
        const REPEATING = 1 << 4;
        /// Someone's change made it due, so it asks for missing periods of its parents too.
        const REACHES_BACK = 1 << 5;
        /// The guard against starvation has picked it.
        const FAVOURED = 1 << 6;
        /// Its repair alone needs it, so cancelling that cancels it.
        const BOUND = 1 << 7;
        /// It is bound to a repair that limits how many run at once.
        const LIMITED = 1 << 8;
        /// It is bound to a backfill.
        const BACKFILL = 1 << 9;
        /// How a backfill found it, and would leave it if cancelled now.
        const WAS_SKIPPED = 1 << 10;
        const WAS_FAILED = 1 << 14;
        const EXPEDITED = 1 << 11;
        /// A period that its slot made due, and that has not been done since: it can be late.
        const SLOTTED = 1 << 12;
        /// Its lateness is part of an incident.
        const TOLD_LATE = 1 << 13;
    }
}

/// Whether the store has an instance as it is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Saved {
    #[default]
    Yes,
    /// Its row is from before it went stale, which the ledger tells of.
    InLedger,
    /// It has changed in this turn.
    No,
}

/// How far a due instance has got on its way to a slot.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Stage {
    /// Its parents lack the oldest change that it lacks, so a run would achieve nothing.
    #[default]
    Behind,
    /// A run would make progress, but it waits for later changes to arrive.
    Able,
    /// It could start, but for a parent that is running.
    Poised,
    /// It could start, but for a child that is reading it or is about to.
    Held,
}

/// The one instance that a waiting instance watches, and where its search for one goes on.
#[derive(Clone, Copy, Debug)]
pub struct Blocker {
    /// Which of its parents, or children. All before it were found to be no hindrance.
    index: NonMaxU32,
    pub track: TrackId,
    /// The periods still to check there. The first is the one that blocks.
    pub rest: Period,
}

impl State {
    pub fn is_due(self) -> bool {
        matches!(self, State::Waiting | State::Ready | State::Running)
    }

    /// Finished in a way that any child accepts.
    pub fn is_done(self) -> bool {
        matches!(self, State::Succeeded | State::Skipped)
    }

    pub fn is_failure(self) -> bool {
        matches!(self, State::Failed | State::Cancelled)
    }

    pub(super) fn satisfies(self, reach: Reach) -> bool {
        self.is_done() || (reach.allow_failure && self.is_failure())
    }
}

impl Instance {
    pub(super) fn idle(period: Period) -> Instance {
        Instance {
            period,
            state: State::Idle,
            verdict: State::Idle,
            lacks: Revision::NONE,
            failures: 0,
            losses: 0,
            time: Time::default(),
            attempt: None,
            earlier_success: None,
            marks: Marks::empty(),
            repair: RepairId::NONE,
            stage: Stage::Behind,
            blocker: None,
            claim: Claim::default(),
            pass: 0,
            ticket: 0,
            swept: 0,
            saved: Saved::Yes,
            listed: 0,
        }
    }

    /// Whether a child with `reach` can do with its verdict, if all changes up to `revision` must be in it.
    pub(super) fn offers(&self, revision: Revision, reach: Reach) -> bool {
        self.lacks > revision && self.verdict.satisfies(reach)
    }

    /// Notes that what it has made, or is making, lacks `revision`.
    pub(super) fn date_results(&mut self, revision: Revision) {
        for attempt in self.attempt.iter_mut().chain(&mut self.earlier_success) {
            attempt.lacks = attempt.lacks.min(revision);
        }
    }

    /// Call this before one that is not due is made due by the change `revision`.
    pub(super) fn go_stale(&mut self, revision: Revision) {
        if self.state == State::Idle {
            // It may have missed any number of changes.
            self.verdict = State::Idle;
        }
        self.lacks = revision;
    }

    pub(super) fn refill_retries(&mut self) {
        (self.failures, self.losses, self.time) = (0, 0, Time::default());
    }

    /// The attempt that made its last result.
    pub(super) fn success(&self) -> Option<&Attempt> {
        self.attempt.as_deref().filter(|attempt| attempt.has_succeeded()).or(self.earlier_success.as_deref())
    }

    /// The attempt that its verdict comes from, if that is in memory.
    pub(super) fn decisive_attempt(&self) -> Option<&Attempt> {
        if self.verdict == State::Succeeded { self.success() } else { self.attempt.as_deref() }
    }

    /// A change to a parent with no schedule repeats a period once, or a busy parent would never let it finish.
    pub(super) fn is_closed_to_unscheduled_parents(&self) -> bool {
        self.period != Period::UNSCHEDULED && self.marks.contains(Marks::REPEATING)
    }

    pub(super) fn is_parked_or_ready(&self) -> bool {
        matches!(self.state, State::Waiting | State::Ready)
    }

    /// Whether it will have a current result, or be due still, when its running attempt ends.
    pub(super) fn runs_to_some_purpose(&self) -> bool {
        self.running_attempt().is_some_and(|attempt| match attempt.afterwards {
            Afterwards::TakeResult => attempt.stop != Some(Stop::Cancelled),
            Afterwards::RunAgain => true,
            Afterwards::GoIdle => false,
        })
    }

    /// Whether it is due, and has yet to start the attempt that will count.
    pub(super) fn has_a_run_ahead(&self) -> bool {
        self.is_parked_or_ready()
            || self.running_attempt().is_some_and(|attempt| attempt.afterwards == Afterwards::RunAgain)
    }

    pub(super) fn running_attempt(&self) -> Option<&Attempt> {
        self.attempt.as_deref().filter(|_| self.state == State::Running)
    }
}

impl Blocker {
    pub fn new(index: usize, track: TrackId, rest: Period) -> Blocker {
        Blocker { index: NonMaxU32::new(index as u32).expect("a graph has fewer edges"), track, rest }
    }

    pub fn index(self) -> usize {
        self.index.get() as usize
    }

    pub fn key(self) -> Key {
        Key::new(self.track, self.rest)
    }
}
