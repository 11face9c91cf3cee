//! A canary tries a share of the work on some runners, and halts if they do clearly worse than the rest.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use watchpot_model::{Labels, Patterns, Time};

use super::{Attempt, Connection, Cordon, Engine, Key, Outcome, TrackId, fleet::Duty};

/// Fewer bad attempts than this halt nothing, however few there have been in all.
const FEWEST_BAD: u64 = 3;
/// The canary's rate of them must, with this many standard deviations of confidence, pass the others' by the margin.
const CONFIDENCE: f64 = 2.58;
const MARGIN: f64 = 0.02;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Canary {
    pub labels: Labels,
    pub tasks: Vec<String>,
    pub percent: u32,
    pub began: Time,
    pub phase: Phase,
    /// Who or what ended it.
    pub verdict: String,
    pub on_canary: Sample,
    pub elsewhere: Sample,
    /// Each attempt that it could have had adds `percent`, and each that it had takes 100.
    credit: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Phase {
    #[default]
    Running,
    Halted,
    Promoted,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Sample {
    pub attempts: u64,
    pub failed: u64,
    pub slow: u64,
    pub took: Duration,
    pub usual: Duration,
}

/// Some of a number of attempts.
#[derive(Clone, Copy)]
struct Share(u64, u64);

impl Share {
    fn rate(self) -> f64 {
        self.0 as f64 / self.1.max(1) as f64
    }

    /// By the lower end of Wilson's interval.
    fn is_clearly_above(self, other: Share) -> bool {
        let (rate, n, z) = (self.rate(), self.1 as f64, CONFIDENCE);
        let least = (rate + z * z / (2.0 * n) - z * (rate * (1.0 - rate) / n + z * z / (4.0 * n * n)).sqrt())
            / (1.0 + z * z / n);
        self.0 >= FEWEST_BAD && least > other.rate() + MARGIN
    }
}

impl Engine {
    /// The latest.
    pub fn canary(&self) -> Option<&Canary> {
        self.canary.as_ref()
    }

    pub fn running_canary(&self) -> Option<&Canary> {
        self.canary().filter(|canary| canary.phase == Phase::Running)
    }

    /// None may be running. `tasks` are valid globs.
    pub fn start_canary(&mut self, labels: Labels, tasks: Vec<String>, percent: u32) {
        self.cordons.remove(&Cordon::Labels(labels.clone()));
        self.canary =
            Some(Canary { labels, tasks, percent, began: self.clock.now, credit: 100 - percent, ..Canary::default() });
        self.pending.canary = true;
        self.assign_duties();
        self.adopt_definitions();
        self.reindex();
    }

    /// There must be one. A halt cordons its labels, and a promotion lifts that.
    pub fn end_canary(&mut self, phase: Phase, verdict: String) {
        let canary = self.canary.as_mut().expect("there is a canary");
        (canary.phase, canary.verdict, self.pending.canary) = (phase, verdict, true);
        let cordon = Cordon::Labels(canary.labels.clone());
        _ = if phase == Phase::Halted {
            self.cordons.insert(cordon, self.clock.now)
        } else {
            self.cordons.remove(&cordon)
        };
        self.assign_duties();
    }

    /// Says of each task whether the canary may have it. Core links must have been marked.
    pub(super) fn mark_trials(&mut self) {
        let Some(Ok(patterns)) = self.running_canary().map(|canary| Patterns::new(&canary.tasks)) else { return };
        for (&task, definition) in self.version.ids.iter().zip(&self.version.graph.definitions().tasks) {
            let track = &mut self.tracks[task.base()];
            track.nature.is_on_trial = !track.nature.is_core_link && patterns.matches(&definition.name);
            track.share_definition();
        }
    }

    /// A runner with a free slot, of those that `track` should go to next.
    pub(super) fn choose_runner(&self, track: TrackId) -> Option<Connection> {
        let (task, fleet) = (self.task(track), &self.fleet);
        let ordinary = || fleet.choose(task, Duty::Ordinary);
        let Some(canary) = self.trial_of(track) else { return ordinary() };
        let on_canary = fleet.choose(task, Duty::Canary);
        match on_canary {
            Some(_) if canary.credit + canary.percent >= 100 || !fleet.anyone_suits(task, Duty::Ordinary) => on_canary,
            None if canary.percent == 100 && fleet.anyone_suits(task, Duty::Canary) => None,
            _ => ordinary(),
        }
    }

    /// Whether any runner would take `track`, given a free slot.
    pub(super) fn has_a_runner(&self, track: TrackId) -> bool {
        let suits = |duty| self.fleet.anyone_suits(self.task(track), duty);
        suits(Duty::Ordinary) || (self.trial_of(track).is_some() && suits(Duty::Canary))
    }

    /// Call this when an attempt starts.
    pub(super) fn charge_canary(&mut self, track: TrackId, is_on_canary: bool) {
        if self.trial_of(track).is_some()
            && let Some(Canary { credit, percent, .. }) = &mut self.canary
        {
            // Runners that come late are not owed all that they have missed.
            *credit = (*credit + *percent).saturating_sub(if is_on_canary { 100 } else { 0 }).min(200);
            self.pending.canary = true;
        }
    }

    /// Call this when an attempt has ended, before it counts for its task's health.
    pub(super) fn sample_for_canary(&mut self, key: Key) {
        let Some(attempt) = self.tracks[key].attempt.as_deref().filter(|attempt| self.is_evidence(key, attempt)) else {
            return;
        };
        let (outcome, is_on_canary) = (attempt.ending.as_ref().map(|ending| ending.outcome), attempt.is_on_canary);
        let (took, usual) = (self.clock.now.since(attempt.started), self.usual_time(key));
        let canary = self.canary.as_mut().expect("it is running");
        let sample = if is_on_canary { &mut canary.on_canary } else { &mut canary.elsewhere };
        match (outcome, usual) {
            (Some(Outcome::Failed | Outcome::Lost), _) => sample.failed += 1,
            (Some(Outcome::Succeeded), Some(usual)) => {
                (sample.took, sample.usual) = (sample.took + took, sample.usual + usual);
                sample.slow += u64::from(is_slow(took, usual));
            }
            (Some(Outcome::Succeeded), None) => {}
            _ => return,
        }
        sample.attempts += 1;
        self.pending.canary = true;
    }

    /// Halts the canary if it is clearly worse. With `counts_running`, so does a runner on which everything hangs.
    pub(super) fn judge_canary(&mut self, counts_running: bool) {
        let Some(&Canary { on_canary: own, elsewhere: rest, .. }) = self.running_canary() else { return };
        let mut overdue = [0, 0];
        for (id, _) in self.fleet.attempts().take_while(|_| counts_running) {
            let attempt = self.tracks.instance(id.key).and_then(|instance| instance.running_attempt());
            if let Some(attempt) = attempt.filter(|attempt| self.is_evidence(id.key, attempt)) {
                let is_overdue =
                    self.usual_time(id.key).is_some_and(|usual| is_slow(self.clock.now.since(attempt.started), usual));
                overdue[usize::from(attempt.is_on_canary)] += u64::from(is_overdue);
            }
        }
        let slow =
            |sample: Sample, overdue: u64| Share(sample.slow + overdue, sample.attempts - sample.failed + overdue);
        let comparisons = [
            ("failed", Share(own.failed, own.attempts), Share(rest.failed, rest.attempts)),
            ("were slow", slow(own, overdue[1]), slow(rest, overdue[0])),
        ];
        if let Some((what, own, rest)) = comparisons.into_iter().find(|(_, own, rest)| own.is_clearly_above(*rest)) {
            let verdict =
                format!("{} of its {} attempts {what}, against {} of {} elsewhere", own.0, own.1, rest.0, rest.1);
            self.end_canary(Phase::Halted, verdict);
            self.alert_of_canary();
        }
    }

    fn trial_of(&self, track: TrackId) -> Option<&Canary> {
        self.running_canary().filter(|_| self.tracks[track].nature.is_on_trial)
    }

    /// A task that was failing before says nothing of its runner.
    fn is_evidence(&self, key: Key, attempt: &Attempt) -> bool {
        self.running_canary()
            .is_some_and(|canary| attempt.started >= canary.began && !self.was_failing_at(key.track.task, canary.began))
            && attempt.note.is_none()
    }
}

fn is_slow(took: Duration, usual: Duration) -> bool {
    took > 2 * usual + Duration::from_secs(1)
}
