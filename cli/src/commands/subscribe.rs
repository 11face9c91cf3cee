//! `wait` and `watch`.

use std::{
    collections::HashMap,
    io::{self, Write, stdout},
    time::{Duration, Instant},
};

use clap::Args;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use tonic::Status;
use watchpot_model::{Time, parse_duration};
use watchpot_proto::{
    timestamp,
    v1::{self, subscription_service_client::SubscriptionServiceClient},
    wire_duration,
};

use super::{Global, options::Which, status};
use crate::{client::Retry, instances, output};

/// A call that fails this soon never reached a leader.
const ANSWERED: Duration = Duration::from_secs(1);

#[derive(Args)]
pub struct Wait {
    /// Names or globs
    #[arg(value_name = "TASK", required = true)]
    tasks: Vec<String>,
    #[command(flatten)]
    which: Which,
    /// Give up after this long, as in 30s or 5m
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    timeout: Option<Duration>,
    /// Be content with results that include this revision [default: the current one]
    #[arg(long, value_name = "N")]
    revision: Option<u64>,
}

#[derive(Args)]
pub struct Watch {
    /// Names or globs
    #[arg(value_name = "TASK", required = true)]
    tasks: Vec<String>,
    #[command(flatten)]
    which: Which,
}

impl Wait {
    pub async fn run(self, global: &Global) -> anyhow::Result<()> {
        let (client, mut selection, began) = (global.client()?, self.which.of(self.tasks), Instant::now());
        let style = ProgressStyle::with_template("{spinner} {elapsed} waiting for {wide_msg}")?;
        let spinner = ProgressBar::new_spinner()
            .with_style(style)
            .with_message(selection.tasks.join(" "))
            .with_finish(ProgressFinish::AndClear);
        if !spinner.is_hidden() {
            spinner.enable_steady_tick(Duration::from_millis(100));
        }
        let mut retry = Retry::default();
        let served = loop {
            let (asked, timeout) =
                (Instant::now(), self.timeout.map(|timeout| wire_duration(timeout.saturating_sub(began.elapsed()))));
            let request = v1::WaitRequest { selection: Some(selection.clone()), revision: self.revision, timeout };
            match SubscriptionServiceClient::new(client.0.clone()).wait(request).await {
                Ok(served) => break served.into_inner(),
                Err(error) if self.timeout.is_some_and(|timeout| began.elapsed() >= timeout) => {
                    return Err(error.into());
                }
                Err(error) => {
                    if asked.elapsed() > ANSWERED {
                        retry.progressed();
                    }
                    // It goes on waiting for the same periods.
                    selection.as_of = selection.as_of.or_else(|| Some(timestamp(Time::now() - began.elapsed())));
                    retry.after(error).await?;
                }
            }
        };
        drop(spinner);
        if !global.json
            && served.instances.iter().any(|instance| instance.result.as_ref().is_some_and(|result| result.stale))
        {
            output::note(format_args!(
                "The results include revision {}. Later changes are on their way.",
                served.revision
            ));
        }
        if served.omitted > 0 {
            let request = v1::ListInstancesRequest { selection: Some(selection), ..Default::default() };
            return status::print(&client, request, global.json).await.map(drop);
        }
        Ok(instances::Listing::new(global.json).print(&served.instances)?)
    }
}

impl Watch {
    pub async fn run(self, global: &Global) -> anyhow::Result<()> {
        let (client, selection) = (global.client()?, Some(self.which.of(self.tasks)));
        let (mut retry, mut shown) = (Retry::default(), Shown::default());
        loop {
            let watching = async {
                let request = v1::WatchRequest { selection: selection.clone() };
                let mut updates = SubscriptionServiceClient::new(client.0.clone()).watch(request).await?.into_inner();
                while let Some(update) = updates.message().await? {
                    retry.progressed();
                    if let Err(unwritten) = shown.print(global.json, update.instances) {
                        return Ok(unwritten);
                    }
                }
                Err(Status::unavailable("the server ended the stream"))
            };
            match watching.await {
                Ok(unwritten) => return Err(unwritten.into()),
                Err(error) => retry.after(error).await?,
            }
        }
    }
}

/// The last line printed for each instance. After a reconnection the server sends them all again.
#[derive(Default)]
struct Shown(HashMap<(String, String), String>);

impl Shown {
    fn print(&mut self, json: bool, instances: Vec<v1::Instance>) -> io::Result<()> {
        let mut out = io::BufWriter::new(stdout().lock());
        for instance in instances {
            let line = instances::update(&instance);
            if self.0.insert((instance.task.clone(), instance.period_name.clone()), line.clone()).as_ref()
                == Some(&line)
            {
                continue;
            }
            match json {
                true => writeln!(out, "{}", instances::json(&instance))?,
                false => writeln!(out, "{}  {line}", Time::now().timestamp().strftime("%FT%TZ"))?,
            }
        }
        out.flush()
    }
}
