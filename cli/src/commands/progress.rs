//! Waits for a selection to settle, with a progress bar if standard error is a terminal.

use std::time::{Duration, Instant};

use anyhow::bail;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use tokio::time::timeout_at;
use tonic::Status;
use watchpot_proto::v1::{
    WatchProgressRequest, WatchProgressResponse as Progress, instance_service_client::InstanceServiceClient,
};

use crate::{
    client::{Client, Retry},
    output,
};

const FIRST_NOTE: Duration = Duration::from_millis(500);
const NOTE_INTERVAL: Duration = Duration::from_secs(10);

/// Whether to go on waiting for work that no runner can take.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Runners {
    MayJoin,
    Fixed,
}

pub async fn follow(
    client: &Client,
    request: &WatchProgressRequest,
    total: u32,
    runners: Runners,
) -> anyhow::Result<Progress> {
    let style = ProgressStyle::with_template("{spinner} {bar:24} {human_pos}/{human_len} {elapsed} {wide_msg}")?;
    let bar = ProgressBar::new(total.into()).with_style(style).with_finish(ProgressFinish::AndClear);
    if !bar.is_hidden() {
        bar.enable_steady_tick(Duration::from_millis(100));
    }
    let (mut retry, mut next_note) = (Retry::default(), Instant::now() + FIRST_NOTE);
    let end = loop {
        let watching = async {
            let mut updates =
                InstanceServiceClient::new(client.0.clone()).watch_progress(request.clone()).await?.into_inner();
            let mut is_stalled = false;
            loop {
                let Ok(message) = timeout_at(next_note.into(), updates.message()).await else {
                    // In a CI job's log, a long wait would otherwise look like a hang.
                    if is_stalled && bar.is_hidden() {
                        output::note(bar.message());
                    }
                    next_note = Instant::now() + if is_stalled { NOTE_INTERVAL } else { FIRST_NOTE };
                    continue;
                };
                let progress = message?.ok_or_else(|| Status::unavailable("the server ended the stream early"))?;
                retry.progressed();
                // Work is dispatched the moment that it can be, so this work can't.
                let is_stranded = runners == Runners::Fixed && progress.ready > 0 && progress.running == 0;
                if progress.settled || is_stranded {
                    return Ok(progress);
                }
                show(&bar, total, &progress);
                is_stalled = progress.running == 0;
            }
        };
        match watching.await {
            Ok(end) => break end,
            Err(error) => {
                bar.set_message("reconnecting");
                retry.after(error).await?;
            }
        }
    };
    match &end.current {
        Some(stranded) if !end.settled => {
            bail!("`{}` needs a handler or labels that this runner lacks; give labels with --label", stranded.task)
        }
        _ => Ok(end),
    }
}

fn show(bar: &ProgressBar, total: u32, progress: &Progress) {
    let &Progress { waiting, ready, running, failed, ref current, .. } = progress;
    let (position, length) = match &progress.repair {
        Some(repair) => (repair.done + repair.failed, repair.total),
        None => (total.saturating_sub(waiting + ready + running).into(), total.into()),
    };
    bar.set_length(length);
    bar.set_position(position);
    let failures = if failed > 0 { format!("{failed} failed, ") } else { String::new() };
    let (name, need) = current.as_ref().map(|current| (current.name(), &*current.waiting_for)).unwrap_or_default();
    bar.set_message(match running {
        0 if need.is_empty() => format!("{failures}waiting for a slot to come"),
        0 => format!("{failures}{name} waits for {need}"),
        _ => format!("{failures}{running} running: {name}"),
    });
}
