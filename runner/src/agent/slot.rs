//! The agent's end of a supervisor.

use std::{
    env, io,
    os::{fd::OwnedFd, unix::net::UnixStream},
    time::Duration,
};

use rustix::process::Pid;
use tokio::{
    io::AsyncReadExt,
    net::unix::pipe,
    process::{Child, Command},
    sync::watch,
};
use tokio_util::sync::CancellationToken;

use super::Config;
use crate::supervisor::{
    protocol::{Channel, Ended, Job, Request},
    tree,
};

/// Not `watchpot`: killing everything of that name must leave the supervisors to end the tasks.
const NAME: &str = "wp-slot";
/// What a pipe holds by default.
const PIPE_BYTES: usize = 64 << 10;

pub struct Slot {
    supervisor: Child,
    channel: Channel,
    /// Commands write here directly.
    output: pipe::Receiver,
    buffer: Box<[u8]>,
}

impl Slot {
    pub fn spawn(config: &Config) -> io::Result<Slot> {
        let ((ours, theirs), (reader, writer)) = (UnixStream::pair()?, io::pipe()?);
        let mut command = Command::new(tree::own_program()?);
        // Tasks inherit this environment, and must not see the agent's token or other tasks' secrets.
        for (name, _) in env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"WATCHPOT_")) {
            command.env_remove(name);
        }
        Ok(Slot {
            supervisor: command
                .arg0(NAME)
                .args(&config.supervisor_args)
                .stdin(OwnedFd::from(theirs))
                .stdout(writer)
                .spawn()?,
            channel: Channel::new(ours)?,
            output: pipe::Receiver::from_owned_fd(reader.into())?,
            buffer: vec![0; PIPE_BYTES].into(),
        })
    }

    pub fn if_alive(mut self) -> Option<Slot> {
        matches!(self.supervisor.try_wait(), Ok(None)).then_some(self)
    }

    /// Runs a job, and gives all that it prints to `print`. `None` means that the supervisor died.
    pub async fn run(
        &mut self,
        job: Job,
        mut lease: watch::Receiver<Duration>,
        stop: &CancellationToken,
        mut print: impl FnMut(&[u8]),
    ) -> Option<Ended> {
        // A failure to send needs no handling: the channel will then end.
        let start = Request::Start { job, lease: *lease.borrow_and_update() };
        _ = self.channel.send(&start).await;
        let (mut stopped, mut is_stopping) = (std::pin::pin!(stop.cancelled()), false);
        let ended = loop {
            tokio::select! {
                ended = self.channel.receive() => break ended,
                Ok(size @ 1..) = self.output.read(&mut self.buffer) => print(&self.buffer[..size]),
                Ok(()) = lease.changed() => {
                    let renewal = Request::Renew(*lease.borrow_and_update());
                    _ = self.channel.send(&renewal).await;
                }
                () = &mut stopped, if !is_stopping => {
                    is_stopping = true;
                    _ = self.channel.send(&Request::Stop).await;
                }
            }
        };
        if ended.is_none() {
            self.kill_remains().await;
        }
        // Not through tokio, which may not have noticed yet that the pipe is readable.
        while let Ok(size @ 1..) = rustix::io::read(&self.output, &mut self.buffer[..]) {
            print(&self.buffer[..size]);
        }
        ended
    }

    /// Ends the supervisor, and waits until it has removed its files.
    pub async fn close(mut self) {
        drop(self.channel);
        _ = self.supervisor.wait().await;
    }

    /// The supervisor has not been reaped, so its id still names its session and nothing else.
    async fn kill_remains(&mut self) {
        let Some(session) = self.supervisor.id().and_then(|id| Pid::from_raw(id as i32)) else { return };
        while tree::kill_session(session) {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    }
}
