//! What an agent and its supervisors say to each other. Both are the same binary, so this has no versions.

use std::{ffi::OsString, io, os::unix::net, time::Duration};

use futures::{SinkExt, StreamExt};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use tokio::net::UnixStream;
use tokio_util::{
    bytes::Bytes,
    codec::{Framed, LengthDelimitedCodec},
};

use super::tree::UPTIME;

#[derive(Serialize, Deserialize)]
pub enum Request {
    /// `lease` is the [`uptime`] at which everything is killed, whatever the grace.
    Start { job: Job, lease: Duration },
    /// Moves the lease.
    Renew(Duration),
    /// TERM, and KILL after the grace.
    Stop,
}

#[derive(Serialize, Deserialize)]
pub struct Job {
    pub argv: Vec<String>,
    pub env: Vec<(String, String)>,
    pub dir: OsString,
    /// The contents of the inputs file.
    #[serde(with = "serde_bytes")]
    pub inputs: Vec<u8>,
    pub kill_grace: Duration,
}

/// Sent once no process of the attempt is left, so all that it printed is in the pipe.
#[derive(Serialize, Deserialize)]
pub struct Ended {
    pub verdict: Verdict,
    /// The contents of the output file.
    pub outputs: Result<Vec<u8>, String>,
}

#[derive(Serialize, Deserialize)]
pub enum Verdict {
    Succeeded,
    Failed(String),
    Stopped,
    /// The lease ran out, or the supervisor had to go.
    CutOff,
}

/// A clock that all processes of a machine share.
pub fn uptime() -> Duration {
    rustix::time::clock_gettime(UPTIME).try_into().expect("uptime is positive")
}

pub struct Channel(Framed<UnixStream, LengthDelimitedCodec>);

impl Channel {
    pub fn new(socket: net::UnixStream) -> io::Result<Channel> {
        socket.set_nonblocking(true)?;
        Ok(Channel(
            LengthDelimitedCodec::builder()
                .max_frame_length(u32::MAX as usize)
                .new_framed(UnixStream::from_std(socket)?),
        ))
    }

    pub async fn send(&mut self, message: &impl Serialize) -> io::Result<()> {
        self.0.send(Bytes::from(rmp_serde::to_vec(message).map_err(io::Error::other)?)).await
    }

    /// `None` once the other side has gone.
    pub async fn receive<T: DeserializeOwned>(&mut self) -> Option<T> {
        rmp_serde::from_slice(&self.0.next().await?.ok()?).ok()
    }
}
