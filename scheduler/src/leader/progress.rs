//! Clients that follow some instances until they settle. Each sees only the latest state, so a slow one costs nothing.

use std::time::{Duration, Instant};

use tokio::sync::watch;
use tonic::Status;
use watchpot_proto::v1::{ErrorReason, Obstacle, WatchProgressResponse};

use super::handle::not_leading;
use crate::{
    api::{selection::Selection, wire},
    engine::{Engine, Key, RepairId, RepairKind, Revision, State, Survey, Target},
};

const REPORT_INTERVAL: Duration = Duration::from_millis(100);
/// Counting reads every unfinished instance, so a large selection is counted less often.
const INTERVAL_PER_INSTANCE: Duration = Duration::from_micros(2);
const LISTED: usize = 20;

pub type Progress = Result<WatchProgressResponse, Status>;

#[derive(Default)]
pub struct Followers(Vec<Follower>);

pub enum Subject {
    Selection { selection: Box<Selection>, with_descendants: bool, revision: Revision },
    Repair(RepairId),
}

struct Follower {
    subject: Subject,
    /// A result that includes this is done.
    revision: Revision,
    /// The targets that lack the revision, unless something is known to be in the way.
    awaited: Option<Vec<Key>>,
    unfinished: Vec<Key>,
    failed: usize,
    next_count: Instant,
    /// Whether there has been a turn since the last count.
    is_behind: bool,
    progress: watch::Sender<Progress>,
}

impl Followers {
    pub fn add(&mut self, subject: Subject) -> watch::Receiver<Progress> {
        let (progress, receiver) = watch::channel(Err(not_leading()));
        let next_count = Instant::now();
        self.0.push(Follower {
            subject,
            revision: Revision::NONE,
            awaited: None,
            unfinished: Vec::new(),
            failed: 0,
            next_count,
            is_behind: true,
            progress,
        });
        receiver
    }

    /// Call this after every turn, and at the time that it returns.
    pub fn report(&mut self, engine: &Engine) -> Option<Instant> {
        self.0.retain_mut(|follower| !follower.progress.is_closed() && follower.report(engine));
        self.0.iter().filter(|follower| follower.is_behind).map(|follower| follower.next_count).min()
    }
}

impl Follower {
    /// Returns whether to go on.
    fn report(&mut self, engine: &Engine) -> bool {
        let is_cancelled =
            matches!(self.subject, Subject::Repair(id) if engine.repair(id).is_some_and(|repair| repair.is_cancelled));
        if is_cancelled {
            self.awaited = Some(Vec::new());
        }
        // The end is noticed at once, for one look at each instance over the whole run.
        if let Some(awaited) = &mut self.awaited {
            while awaited.pop_if(|key| engine.includes(*key, self.revision)).is_some() {}
            // Later changes may keep the targets due for ever.
            if awaited.is_empty() {
                _ = self.progress.send_replace(Ok(WatchProgressResponse { settled: true, ..self.blank(engine) }));
                return false;
            }
        }
        while let Some(key) = self.unfinished.pop_if(|key| !engine.is_coming(*key)) {
            self.failed += usize::from(engine.state(key).is_failure());
        }
        self.is_behind = !self.unfinished.is_empty() && Instant::now() < self.next_count;
        if self.is_behind {
            return true;
        }
        let progress = self.progress(engine);
        self.next_count = Instant::now() + REPORT_INTERVAL.max(INTERVAL_PER_INSTANCE * self.unfinished.len() as u32);
        let goes_on = progress.as_ref().is_ok_and(|progress| !progress.settled);
        if progress.is_err() || self.progress.borrow().as_ref().ok() != progress.as_ref().ok() {
            _ = self.progress.send_replace(progress);
        }
        goes_on
    }

    fn progress(&mut self, engine: &Engine) -> Progress {
        let progress = self.count(engine);
        if progress.ready + progress.running > 0 {
            return Ok(progress);
        }
        let (targets, is_all) = self.targets(engine)?;
        let Survey { unfinished, obstacles, is_moving } = engine.survey(&targets)?;
        let due = targets.iter().flat_map(|&Target { track, span }| engine.unfinished(track, span));
        self.awaited = (is_all && obstacles.is_empty()).then(|| due.map(|(target, _)| target.key()).collect());
        self.unfinished = unfinished;
        self.failed = obstacles.iter().filter(|&&key| engine.state(key).is_failure()).count();
        let progress = self.count(engine);
        if is_moving || matches!(self.subject, Subject::Repair(id) if engine.has_room_to_unfold(id)) {
            return Ok(progress);
        }
        let among = self.unfinished.iter().copied().collect();
        let obstacles = obstacles.into_iter().take(LISTED).map(|key| {
            let blocked = engine.blocked_by(key, &among);
            Obstacle {
                instance: Some(wire::instance(engine, key)),
                blocked_count: blocked.len() as u32,
                blocked: blocked.into_iter().take(LISTED).map(|key| wire::instance(engine, key)).collect(),
            }
        });
        Ok(WatchProgressResponse { settled: true, obstacles: obstacles.collect(), ..progress })
    }

    /// Found anew each time, because an apply may have changed them. Also says whether no more will come.
    fn targets(&mut self, engine: &Engine) -> Result<(Vec<Target>, bool), Status> {
        let (targets, with_descendants, is_all) = match self.subject {
            Subject::Selection { ref selection, with_descendants, revision } => {
                self.revision = revision;
                (selection.split_at_slot(engine)?.0, with_descendants, true)
            }
            Subject::Repair(id) => {
                let repair = engine.repair(id).ok_or_else(|| ErrorReason::NoSuchRepair.status("it ended long ago"))?;
                let is_rerun = repair.kind == RepairKind::Rerun;
                self.revision = if is_rerun { repair.revision } else { engine.revision() };
                (engine.repair_targets(id), is_rerun && !repair.terms.only, !engine.is_unfolding(id))
            }
        };
        Ok((if with_descendants { engine.with_unfinished_descendants(&targets)? } else { targets }, is_all))
    }

    fn blank(&self, engine: &Engine) -> WatchProgressResponse {
        let repair = if let Subject::Repair(id) = self.subject { wire::repair(engine, id) } else { None };
        WatchProgressResponse { repair, ..Default::default() }
    }

    fn count(&mut self, engine: &Engine) -> WatchProgressResponse {
        let (mut progress, mut running, mut unblocked) = (self.blank(engine), None, None);
        self.unfinished.retain(|&key| {
            match engine.state(key) {
                State::Running => (progress.running, running) = (progress.running + 1, Some(key)),
                State::Ready => (progress.ready, unblocked) = (progress.ready + 1, Some(key)),
                _ if engine.is_coming(key) => progress.waiting += 1,
                state => {
                    self.failed += usize::from(state.is_failure());
                    return false;
                }
            }
            true
        });
        // The walk meets ancestors last, and they are what the rest wait for.
        let current = running
            .or(unblocked)
            .or_else(|| self.unfinished.iter().rev().copied().find(|&key| engine.state(key).is_due()));
        WatchProgressResponse {
            failed: self.failed as u32,
            current: current.map(|key| wire::instance(engine, key)),
            ..progress
        }
    }
}
