//! An attempt's log on its way to the registry. A command never waits for that: what is neither head nor tail is dropped.

use std::{collections::VecDeque, mem, time::Duration};

use tokio::{sync::watch, time::timeout};
use tokio_util::sync::CancellationToken;
use watchpot_chassis::{Backoff, Peer};
use watchpot_model::limits::{LOG_CHUNK, LOG_HEAD, LOG_TAIL};
use watchpot_proto::{
    is_transient,
    v1::{AppendLogRequest, AttemptId, log_service_client::LogServiceClient},
};

/// How long output gathers before it is sent. Past the head most of it will be deleted again, so it gathers longer.
const GATHERING: Duration = Duration::from_millis(100);
const GATHERING_PAST_HEAD: Duration = Duration::from_secs(1);
const CALL_TIMEOUT: Duration = Duration::from_secs(20);

#[derive(Default)]
pub struct Log(watch::Sender<Unsent>);

#[derive(Default)]
struct Unsent {
    head: Vec<u8>,
    tail: VecDeque<u8>,
    printed: usize,
    is_closed: bool,
}

impl Log {
    pub fn write(&self, bytes: &[u8]) {
        self.0.send_modify(|unsent| {
            let (head, tail) = bytes.split_at(LOG_HEAD.saturating_sub(unsent.printed).min(bytes.len()));
            unsent.head.extend(head);
            unsent.tail.extend(tail);
            unsent.tail.drain(..unsent.tail.len().saturating_sub(LOG_TAIL));
            unsent.printed += bytes.len();
        });
    }

    pub fn close(&self) {
        self.0.send_modify(|unsent| unsent.is_closed = true);
    }

    /// Sends what is written until the log is closed. A silent attempt costs no call.
    pub async fn ship(&self, server: &Peer, attempt: AttemptId, stop: &CancellationToken) {
        let (mut watched, mut registry) = (self.0.subscribe(), LogServiceClient::new(server.clone()));
        let (mut sent, mut is_closed) = (0, false);
        while !is_closed {
            _ = watched.wait_for(|unsent| unsent.is_closed || unsent.printed > sent).await;
            let gathering = if sent < LOG_HEAD { GATHERING } else { GATHERING_PAST_HEAD };
            _ = timeout(gathering, watched.wait_for(|unsent| unsent.is_closed)).await;

            let mut unsent = Unsent::default();
            self.0.send_modify(|shared| {
                unsent = Unsent { head: mem::take(&mut shared.head), tail: mem::take(&mut shared.tail), ..*shared };
            });
            (sent, is_closed) = (unsent.printed, unsent.is_closed);
            for (end, bytes) in [(sent.min(LOG_HEAD), unsent.head), (sent, unsent.tail.into())] {
                for (index, data) in bytes.chunks(LOG_CHUNK).enumerate() {
                    let offset = (end - bytes.len() + index * LOG_CHUNK) as u64;
                    let part = AppendLogRequest { attempt: Some(attempt), offset, data: data.to_vec() };
                    if let Err(cause) = append(&mut registry, part, stop).await {
                        return tracing::warn!("the rest of a log is lost: {cause}");
                    }
                }
            }
        }
    }
}

/// Rides out an outage, unless the attempt is being stopped and its slot is wanted back.
async fn append(
    registry: &mut LogServiceClient<Peer>,
    part: AppendLogRequest,
    stop: &CancellationToken,
) -> Result<(), String> {
    let mut backoff = Backoff::default();
    loop {
        match timeout(CALL_TIMEOUT, registry.append_log(part.clone())).await {
            Ok(Ok(_)) => return Ok(()),
            Ok(Err(error)) if !is_transient(&error) => return Err(error.message().to_owned()),
            _ if stop.is_cancelled() => return Err("the server is out of reach".to_owned()),
            _ => backoff.pause().await,
        }
    }
}
