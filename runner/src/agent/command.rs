//! One attempt of a command, from its assignment to its report.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use watchpot_proto::{
    duration,
    v1::{Assignment, Outcome, Report, assignment::Work},
};

use super::{Config, environment, inputs, log::Log, mask::Mask, outputs, slot::Slot};
use crate::supervisor::protocol::{Ended, Job, Verdict};

type Outputs = BTreeMap<String, String>;

/// Returns the slot too, if it can be used again.
pub async fn run(
    config: Arc<Config>,
    assignment: Assignment,
    mut slot: Option<Slot>,
    lease: watch::Receiver<Duration>,
    stop: CancellationToken,
) -> (Report, Option<Slot>) {
    let attempt = assignment.attempt;
    let ended = execute(&config, assignment, &mut slot, lease, &stop).await;
    let (verdict, outputs) = ended.unwrap_or_else(|verdict| (verdict, Outputs::new()));
    let (outcome, error) = match verdict {
        Verdict::Succeeded => (Outcome::Succeeded, String::new()),
        Verdict::Failed(error) => (Outcome::Failed, error),
        // If the scheduler asked for the stop, it knows better why.
        Verdict::Stopped => (Outcome::Interrupted, "its runner was shut down".to_owned()),
        Verdict::CutOff => (Outcome::Lost, "its runner was cut off, or its supervisor was killed".to_owned()),
    };
    (Report { attempt, outcome: outcome.into(), error, outputs }, slot)
}

/// An error is a verdict that comes without outputs.
async fn execute(
    config: &Config,
    assignment: Assignment,
    idle: &mut Option<Slot>,
    lease: watch::Receiver<Duration>,
    stop: &CancellationToken,
) -> Result<(Verdict, Outputs), Verdict> {
    let attempt = assignment.attempt.unwrap_or_default();
    let prepared = stop.run_until_cancelled(prepare(config, assignment)).await;
    let (job, mask) = prepared.ok_or(Verdict::Stopped)?.map_err(Verdict::Failed)?;
    let slot = idle.take().and_then(Slot::if_alive).map_or_else(|| Slot::spawn(config), Ok);
    let mut slot = slot.map_err(|error| Verdict::Failed(format!("can't start a supervisor: {error}")))?;

    let log = Log::default();
    let running = async {
        let mut mask = mask.clone();
        let ended = slot.run(job, lease, stop, |printed| mask.push(printed, |bytes| log.write(bytes))).await;
        mask.finish(|bytes| log.write(bytes));
        log.close();
        ended
    };
    // The report waits for the log, so that whoever sees the result can read all of it.
    let (ended, ()) = tokio::join!(running, log.ship(&config.bulk, attempt, stop));
    let Ended { verdict, outputs } = ended.ok_or(Verdict::CutOff)?;
    *idle = Some(slot);

    match (verdict, outputs.and_then(|file| outputs::parse(&mask.apply(&file)))) {
        (Verdict::Succeeded, Err(problem)) => Err(Verdict::Failed(problem)),
        (verdict, outputs) => Ok((verdict, outputs.unwrap_or_default())),
    }
}

async fn prepare(config: &Config, mut assignment: Assignment) -> Result<(Job, Mask), String> {
    let Some(Work::Command(command)) = assignment.work.take() else { unreachable!("the agent passes only commands") };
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
