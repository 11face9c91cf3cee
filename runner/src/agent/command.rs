//! One attempt of a command, from its assignment to its report.

use std::{sync::Arc, time::Duration};

use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use watchpot_proto::{
    duration,
    v1::{Assignment, Command, Outcome, Report, assignment::Work},
};

use super::{Config, environment, inputs, log::Log, mask::Mask, outputs, slot::Slot};
use crate::supervisor::protocol::{Ended, Job, Verdict};

/// Returns the slot too, if it can be used again.
pub async fn run(
    config: Arc<Config>,
    mut assignment: Assignment,
    mut slot: Option<Slot>,
    lease: watch::Receiver<Duration>,
    stop: CancellationToken,
) -> (Report, Option<Slot>) {
    let Some(Work::Command(command)) = assignment.work.take() else { unreachable!("the agent passes only commands") };
    let attempt = assignment.attempt.unwrap_or_default();
    let attempted = async {
        let prepared = stop.run_until_cancelled(prepare(&config, assignment, command)).await;
        let (job, mask) = prepared.ok_or(Verdict::Stopped)?.map_err(Verdict::Failed)?;
        let mut used = match slot.take().and_then(Slot::if_alive) {
            Some(slot) => slot,
            None => {
                Slot::spawn(&config).map_err(|error| Verdict::Failed(format!("can't start a supervisor: {error}")))?
            }
        };
        let log = Log::default();
        let running = async {
            let mut mask = mask.clone();
            let ended = used.run(job, lease, &stop, |printed| mask.push(printed, |bytes| log.write(bytes))).await;
            mask.finish(|bytes| log.write(bytes));
            log.close();
            ended
        };
        // The report waits for the log, so that whoever sees the result can read all of it.
        let (ended, ()) = tokio::join!(running, log.ship(&config.bulk, attempt, &stop));
        slot = ended.is_some().then_some(used);
        let Ended { verdict, outputs } = ended.ok_or(Verdict::CutOff)?;
        match (verdict, outputs.and_then(|file| outputs::parse(&mask.apply(&file)))) {
            (Verdict::Succeeded, Err(problem)) => Err(Verdict::Failed(problem)),
            (verdict, outputs) => Ok((verdict, outputs.unwrap_or_default())),
        }
    };
    let (verdict, outputs) = attempted.await.unwrap_or_else(|verdict| (verdict, Default::default()));
    let (outcome, error) = match verdict {
        Verdict::Succeeded => (Outcome::Succeeded, String::new()),
        Verdict::Failed(error) => (Outcome::Failed, error),
        // If the scheduler asked for the stop, it knows better why.
        Verdict::Stopped => (Outcome::Interrupted, "its runner was shut down".to_owned()),
        Verdict::CutOff => (Outcome::Lost, "its runner was cut off, or its supervisor was killed".to_owned()),
    };
    (Report { attempt: Some(attempt), outcome: outcome.into(), error, outputs }, slot)
}

async fn prepare(config: &Config, mut assignment: Assignment, command: Command) -> Result<(Job, Mask), String> {
    let secrets = environment::secrets(&command.secrets, config.secrets.as_deref())?;
    let mask = Mask::new(secrets.iter().map(|(_, value)| value.as_str()));
    let job = Job {
        inputs: inputs::file(&config.bulk, &mut assignment).await?,
        env: command.env.into_iter().chain(secrets).chain(environment::of(assignment)).collect(),
        argv: command.argv,
        dir: if command.dir.is_empty() { config.dir.clone() } else { config.dir.join(command.dir) }.into(),
        kill_grace: duration(command.kill_grace.unwrap_or_default()),
    };
    Ok((job, mask))
}
