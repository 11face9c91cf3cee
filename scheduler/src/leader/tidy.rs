//! Paces the passes of retention, so that they leave most of the time to other work.

use std::time::Duration;

use tokio::time::{Instant, sleep};
use tonic::Status;
use watchpot_chassis::db::unavailable;

use super::Handle;
use crate::engine::{Bookmark, Key};

/// An apply may shorten the interval at any time.
const POLL: Duration = Duration::from_secs(1);
/// A server that is restarted more often than the interval must still get to it.
const FIRST_PASS: Duration = Duration::from_secs(60);
/// After each step, this many times as long as it took.
const REST: u32 = 3;

/// Ends with the leader's term.
pub async fn keep_tidying(leader: Handle) -> Result<(), Status> {
    let (mut last, mut longest) = (Instant::now(), FIRST_PASS);
    loop {
        sleep(POLL).await;
        if last.elapsed() >= leader.read(|leader| Ok(leader.engine.retention_interval())).await?.min(longest) {
            // The next pass makes up for one that the database has cut short.
            _ = pass(&leader).await;
            (last, longest) = (Instant::now(), Duration::MAX);
        }
    }
}

async fn pass(leader: &Handle) -> Result<(), Status> {
    let mut next = Some(Key::FIRST);
    while let Some(first) = next {
        next = gently(leader.change(move |leader| leader.engine.expire_failures(first))).await?;
    }
    let mut next = Some(Bookmark::START);
    while let Some(from) = next {
        let step = async {
            let page = leader.history.attempts_after(from.after).await.map_err(unavailable)?;
            leader.change(move |leader| (!page.is_empty()).then(|| leader.engine.expire_attempts(from, &page))).await
        };
        next = gently(step).await?;
    }
    Ok(())
}

async fn gently<T>(step: impl Future<Output = T>) -> T {
    let began = Instant::now();
    let result = step.await;
    sleep(began.elapsed() * REST).await;
    result
}
