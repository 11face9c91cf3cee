//! Attempts end, and instances finish or try again.

use std::time::Duration;

use watchpot_model::{Period, format_duration};

use super::{
    AttemptId, Ending, Engine, Identity, Key, Order, Outcome, Record, State, Target, TaskId, Timer,
    instance::{Afterwards, Stop},
    track::Recent,
};

/// A task that kills its runners must not go round the whole fleet.
const LOSSES_RETRIED: u8 = 5;
/// Doubling stops here.
const LONGEST_RETRY_DELAY: Duration = Duration::from_secs(86_400);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cancelled {
    pub cancelled: usize,
    /// Running, and told to stop.
    pub stopping: usize,
}

impl Engine {
    pub fn cancel(&mut self, targets: &[Target]) -> Cancelled {
        let mut count = Cancelled::default();
        for &Target { task, span } in targets {
            for key in self.tracks[task].due_in(span).map(|period| Key::new(task, period)).collect::<Vec<_>>() {
                if self.tracks[key].state == State::Running {
                    self.stop(key, Stop::Cancelled);
                    count.stopping += 1;
                } else {
                    self.finish(key, State::Cancelled);
                    count.cancelled += 1;
                }
            }
        }
        count
    }

    pub(super) fn time_out(&mut self, key: Key) {
        if self.tracks[key].running_attempt().is_some_and(|attempt| attempt.stop.is_none()) {
            self.stop(key, Stop::TimedOut);
        }
    }

    /// Tells the runner of an instance, if it has one, to stop. The attempt goes on counting until it is reported.
    pub(super) fn stop(&mut self, key: Key, reason: Stop) {
        let Some(attempt) = self.tracks[key].running_attempt() else { return };
        let (runner, number) = (self.fleet.named(&attempt.runner.name), attempt.number);
        self.order(runner.expect("a running attempt has a runner"), Order::Stop(AttemptId { key, number }));
        let attempt = self.edit(key).attempt.as_mut().expect("it is running");
        attempt.stop = Some(reason);
        if reason == Stop::Cancelled {
            attempt.afterwards = Afterwards::TakeResult;
        }
    }

    pub(super) fn after_attempt(&mut self, key: Key, afterwards: Afterwards) {
        self.edit(key).attempt.as_mut().expect("it is running").afterwards = afterwards;
    }

    /// Whether `id` is the present attempt of its instance, and runs on `runner`.
    pub(super) fn is_running_on(&self, id: AttemptId, runner: &Identity) -> bool {
        let attempt = self.tracks.instance(id.key).and_then(|instance| instance.running_attempt());
        attempt.is_some_and(|attempt| attempt.number == id.number && attempt.runner == *runner)
    }

    /// Takes the result of the running attempt of an instance.
    pub(super) fn end_attempt(&mut self, key: Key, mut ending: Ending) {
        let instance = self.edit(key);
        let attempt = instance.attempt.as_mut().expect("it is running");
        match attempt.stop {
            Some(Stop::Cancelled) => (ending.outcome, ending.error) = (Outcome::Cancelled, "cancelled".to_owned()),
            // After an outage the timer fires before a report that was made in time.
            Some(Stop::TimedOut) if ending.outcome != Outcome::Succeeded => {
                let timeout = format_duration(attempt.timeout.unwrap_or_default());
                (ending.outcome, ending.error) = (Outcome::Failed, format!("timed out after {timeout}"));
            }
            _ => {}
        }
        let (outcome, afterwards, deadline) = (ending.outcome, attempt.afterwards, attempt.deadline());
        attempt.ending = Some(ending);
        instance.state = State::Waiting;
        instance.failures = instance.failures.saturating_add(u32::from(outcome == Outcome::Failed));
        instance.losses += u8::from(outcome == Outcome::Lost);
        let (period, failures, losses) = (instance.period, instance.failures, instance.losses);

        if let Some(deadline) = deadline {
            self.timers.remove(&(deadline, Timer::Timeout(key)));
        }
        self.tracks[key.task].running -= 1;
        self.requeue(key.task);

        match (afterwards, outcome) {
            (Afterwards::GoIdle, _) => self.make_idle(key),
            (Afterwards::RunAgain, _) => self.make_due(key.task, period),
            (_, Outcome::Succeeded) => self.finish(key, State::Succeeded),
            (_, Outcome::Cancelled) => self.finish(key, State::Cancelled),
            (_, Outcome::Failed) if failures <= self.task(key.task).retries => {
                self.tracks[key].retry_at = self.clock.now + self.retry_delay(key, failures);
                self.wait_afresh(key);
            }
            (_, Outcome::Lost) if losses <= LOSSES_RETRIED => self.wait_afresh(key),
            (_, Outcome::Interrupted) => self.wait_afresh(key),
            (_, Outcome::Failed | Outcome::Lost) => self.finish(key, State::Failed),
        }
    }

    /// Doubles with each failure. Up to a quarter is added, so that tasks which failed together don't retry together.
    fn retry_delay(&self, key: Key, failures: u32) -> Duration {
        let first = self.task(key.task).retry_delay();
        let delay = first.saturating_mul(2_u32.saturating_pow(failures - 1)).min(LONGEST_RETRY_DELAY.max(first));
        let seed = (u64::from(key.task.0) << 32) ^ key.start.0 as u64 ^ u64::from(failures);
        delay.mul_f64(1.0 + fastrand::Rng::with_seed(seed).f64() / 4.0)
    }

    /// Puts an instance that isn't running in a final state.
    pub(super) fn finish(&mut self, key: Key, state: State) {
        let period = self.leave_line(key, state);
        if period == Period::UNSCHEDULED {
            return;
        }
        self.set_finished(key.task, period, state);
        // A failure stays in memory, where a `run` finds the number of its last attempt.
        if state.is_done()
            && let Some(attempt) =
                self.tracks[key.task].instances.remove(&key.start).and_then(|instance| instance.attempt)
        {
            let recent = &mut self.tracks[key.task].recent;
            if let Some(Ending { outputs, .. }) = attempt.ending.as_ref().filter(|ending| !ending.outputs.is_empty())
                && recent.as_ref().is_none_or(|recent| recent.start <= key.start)
            {
                *recent = Some(Box::new(Recent { start: key.start, outputs: outputs.clone() }));
            }
            self.record(Record::Attempt(key, attempt));
        }
    }

    /// Returns an instance to idle, at once or when its attempt has ended.
    pub(super) fn make_idle(&mut self, key: Key) {
        if self.tracks[key].state == State::Running {
            return self.after_attempt(key, Afterwards::GoIdle);
        }
        if self.leave_line(key, State::Idle) == Period::UNSCHEDULED {
            // Children that had found it done are not watching it, and must ask for it again.
            let children = self.graph().children(self.tracks[key.task].position).map(|child| self.id(child));
            let instances = children.flat_map(|child| self.unfinished(child, Period::ALL_TIME));
            let waiting = instances.filter(|(_, state)| matches!(state, State::Waiting | State::Ready));
            for child in waiting.map(|(child, _)| Key::new(child.task, child.span)).collect::<Vec<_>>() {
                self.wait_afresh(child);
            }
        }
    }

    /// Records periods that are neither due nor finished as skipped.
    pub(super) fn skip(&mut self, task: TaskId, span: Period) {
        self.set_finished(task, span, State::Skipped);
        self.wake_watchers(task, span);
    }

    fn leave_line(&mut self, key: Key, state: State) -> Period {
        self.stop_waiting(key);
        let instance = self.edit(key);
        (instance.state, instance.ticket) = (state, 0);
        let period = instance.period;
        self.wake_watchers(key.task, period);
        period
    }
}
