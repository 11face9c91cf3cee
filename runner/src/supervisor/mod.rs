//! A small process that stands between the agent and one slot's commands, and outlives neither.
//!
//! It adopts every orphan below it, so no `setsid` or double fork escapes. It kills them all when the command ends,
//! when the lease runs out, and when its socket to the agent closes: also if the agent is frozen or was killed.

mod files;
pub(crate) mod protocol;
pub(crate) mod tree;

use std::{
    io::{self, stdin, stdout},
    os::{
        fd::AsFd,
        unix::{net::UnixStream, process::CommandExt},
    },
    path::Path,
    process::{Command, Stdio},
    time::Duration,
};

use rustix::{
    fs::{OFlags, fcntl_setfl},
    io::Errno,
    process::{Pid, Signal, WaitOptions, WaitStatus, setsid, wait},
};
use tokio::signal::unix::{self, SignalKind, signal};

use self::{
    files::Files,
    protocol::{Channel, Ended, Job, Request, Verdict, uptime},
};

/// How long what a command left in the background may take to end by itself, as in `cmd > >(tee log)`.
const LINGER: Duration = Duration::from_millis(250);
/// KILL is repeated, for what was forked while it went round.
const KILL_INTERVAL: Duration = Duration::from_millis(10);

/// The supervisor's `main`. Standard input is the socket to the agent, and standard output the pipe for logs.
pub async fn run() -> anyhow::Result<()> {
    // Its own session keeps the terminal's signals away, and marks its descendants should it be killed itself.
    setsid()?;
    tree::adopt_orphans()?;
    let mut supervisor = Supervisor {
        agent: Channel::new(UnixStream::from(stdin().as_fd().try_clone_to_owned()?))?,
        children: signal(SignalKind::child())?,
        terminate: signal(SignalKind::terminate())?,
        files: Files::default(),
        is_leaving: false,
    };
    while !supervisor.is_leaving {
        let request = tokio::select! {
            request = supervisor.agent.receive() => request,
            _ = supervisor.terminate.recv() => None,
        };
        match request {
            Some(Request::Start { job, lease }) => {
                let ended = supervisor.attempt(job, lease).await;
                supervisor.is_leaving |= supervisor.agent.send(&ended).await.is_err();
            }
            // These crossed with the end of their attempt.
            Some(Request::Renew(_) | Request::Stop) => {}
            None => break,
        }
    }
    Ok(())
}

struct Supervisor {
    agent: Channel,
    children: unix::Signal,
    terminate: unix::Signal,
    files: Files,
    is_leaving: bool,
}

/// When the tree gets each signal, in uptime.
struct Deadlines {
    term: Duration,
    kill: Duration,
    lease: Duration,
}

impl Supervisor {
    async fn attempt(&mut self, job: Job, lease: Duration) -> Ended {
        // An agent that wakes from a freeze may pass on work that has since gone to another.
        let started = if uptime() < lease { self.spawn(&job).map_err(Verdict::Failed) } else { Err(Verdict::CutOff) };
        match started {
            Ok(command) => Ended {
                verdict: self.oversee(command, job.kill_grace, lease).await,
                outputs: self.files.take_outputs(),
            },
            Err(verdict) => Ended { verdict, outputs: Ok(Vec::new()) },
        }
    }

    fn spawn(&mut self, job: &Job) -> Result<Pid, String> {
        let files = self.files.prepare(&job.inputs).map_err(|error| format!("can't write the inputs file: {error}"))?;
        let spawn = || -> io::Result<u32> {
            // The pipe is shared with earlier commands, which may have made it non-blocking.
            fcntl_setfl(stdout(), OFlags::empty())?;
            let mut command = Command::new(&job.argv[0]);
            command.args(&job.argv[1..]).envs(job.env.iter().cloned()).envs(files).env("PWD", &job.dir);
            // Nothing here needs `pre_exec`, so this is one cheap `posix_spawn`.
            Ok(command.current_dir(&job.dir).stdin(Stdio::null()).stderr(stdout()).process_group(0).spawn()?.id())
        };
        match spawn() {
            Ok(id) => Ok(Pid::from_raw(id as i32).expect("a child's id is positive")),
            Err(_) if !Path::new(&job.dir).is_dir() => Err(format!("the folder {} does not exist", job.dir.display())),
            Err(error) => Err(format!("can't start `{}`: {error}", job.argv[0])),
        }
    }

    /// Returns when the command and all that it started are gone.
    async fn oversee(&mut self, command: Pid, grace: Duration, lease: Duration) -> Verdict {
        let mut at = Deadlines { term: Duration::MAX, kill: Duration::MAX, lease };
        let mut verdict = None;
        loop {
            let next = at.term.min(at.kill).min(at.lease).saturating_sub(uptime());
            tokio::select! {
                _ = self.children.recv() => {}
                _ = self.terminate.recv() => self.is_leaving = true,
                request = self.agent.receive(), if !self.is_leaving => match request {
                    Some(Request::Renew(lease)) => at.lease = lease,
                    Some(Request::Stop) => {
                        verdict.get_or_insert(Verdict::Stopped);
                        at.term = Duration::ZERO;
                    }
                    Some(Request::Start { .. }) | None => self.is_leaving = true,
                },
                // At least every second, because this timer stands still while the machine sleeps.
                () = tokio::time::sleep(next.clamp(KILL_INTERVAL, Duration::from_secs(1))) => {}
            }
            loop {
                match wait(WaitOptions::NOHANG) {
                    Ok(Some((child, status))) if child == command => {
                        verdict.get_or_insert_with(|| judge(status));
                        at.term = at.term.min(uptime() + LINGER);
                    }
                    Ok(Some(_)) | Err(Errno::INTR) => {}
                    Ok(None) => break,
                    Err(_) => {
                        tree::kill_unadopted(command);
                        return verdict.unwrap_or(Verdict::CutOff);
                    }
                }
            }
            let now = uptime();
            if self.is_leaving || now >= at.lease {
                verdict.get_or_insert(Verdict::CutOff);
                at.kill = now;
            }
            if now >= at.kill {
                tree::signal_descendants(command, Signal::KILL);
            } else if now >= at.term {
                if at.kill == Duration::MAX {
                    tree::signal_descendants(command, Signal::TERM);
                    // A stopped process would not see it.
                    tree::signal_descendants(command, Signal::CONT);
                    at.kill = now + grace;
                }
                at.term = Duration::MAX;
            }
        }
    }
}

fn judge(status: WaitStatus) -> Verdict {
    match (status.exit_status(), status.terminating_signal()) {
        (Some(0), _) => Verdict::Succeeded,
        (Some(code), _) => Verdict::Failed(format!("exit status {code}")),
        (_, signal) => Verdict::Failed(format!("killed by signal {}", signal.unwrap_or_default())),
    }
}
