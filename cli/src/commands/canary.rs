use std::io;

use clap::{Args, Subcommand, value_parser};
use serde_json::{Value, json};
use watchpot_chassis::random_id;
use watchpot_model::format_duration;
use watchpot_proto::{
    duration,
    v1::{self, CanaryState, fleet_service_client::FleetServiceClient},
};

use super::{Global, options::key_value};
use crate::{
    client::call,
    output::{self, count, pairs, tame},
    table::Table,
};

#[derive(Args)]
pub struct Canary {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(Subcommand)]
enum Action {
    /// Send a share of the work to the runners with some labels, which get nothing else. Start them afterwards
    Start {
        /// Repeat it to require more
        #[arg(long = "label", value_name = "KEY=VALUE", required = true, value_parser = key_value)]
        labels: Vec<(String, String)>,
        /// A name or a glob. Repeat it for more [default: all but core tasks and their ancestors]
        #[arg(long = "task", value_name = "TASK")]
        tasks: Vec<String>,
        /// The share of their attempts [default: 100 with --task, else 10]
        #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=100))]
        percent: Option<u32>,
    },
    /// Compare its runners with the rest. This is the default
    Status,
    /// End it, and cordon its runners
    #[command(visible_alias = "rollback")]
    Halt,
    /// End it, and let its runners take any work
    Promote,
}

impl Canary {
    pub async fn run(self, global: &Global) -> anyhow::Result<()> {
        let client = global.client()?;
        let canary = match self.action.unwrap_or(Action::Status) {
            Action::Start { labels, tasks, percent } => {
                let (labels, percent) = (labels.into_iter().collect(), percent.unwrap_or(0));
                let request = v1::StartCanaryRequest { labels, tasks, percent, request_id: random_id() };
                call!(client, FleetServiceClient::start_canary, request)?.canary
            }
            Action::Status => call!(client, FleetServiceClient::get_canary, v1::GetCanaryRequest {})?.canary,
            Action::Halt => call!(client, FleetServiceClient::halt_canary, v1::HaltCanaryRequest {})?.canary,
            Action::Promote => call!(client, FleetServiceClient::promote_canary, v1::PromoteCanaryRequest {})?.canary,
        };
        Ok(match canary {
            None => output::result(global.json, json!({ "state": null }), "There has been no canary."),
            Some(canary) if global.json => output::line(object(&canary)),
            Some(canary) => print(&canary),
        }?)
    }
}

fn print(canary: &v1::Canary) -> io::Result<()> {
    let tasks = if canary.tasks.is_empty() { "all work that is not core".to_owned() } else { canary.tasks.join(" ") };
    let verdict = if canary.verdict.is_empty() { String::new() } else { format!(" ({})", canary.verdict) };
    let (labels, runners) = (pairs(&canary.labels), count(canary.runners, "runner"));
    output::line(tame(&format!(
        "The canary is {}{verdict}: {}% of {tasks}, on {labels} ({runners}).",
        canary.state(),
        canary.percent
    )))?;
    let samples = [("canary", canary.on_canary), ("elsewhere", canary.elsewhere)]
        .map(|(name, sample)| (name, sample.unwrap_or_default()));
    if samples.iter().any(|(_, sample)| sample.attempts > 0) {
        let time = |time: Option<_>| format_duration(duration(time.unwrap_or_default()));
        let row = |(name, v1::Sample { attempts, failed, slow, took, usual }): (&str, v1::Sample)| {
            let share = |part: u64| format!("{part} ({}%)", (100 * part).checked_div(attempts).unwrap_or(0));
            vec![name.to_owned(), attempts.to_string(), share(failed), share(slow), time(took), time(usual)]
        };
        Table::new(["ON", "ATTEMPTS", "FAILED", "SLOW", "TOOK", "USUALLY"]).print(samples.into_iter().map(row))?;
    }
    if canary.state() == CanaryState::Halted {
        output::line("The halt cordoned its labels. `watchpot rerun '*' --failed` repeats what has failed.")?;
    }
    Ok(())
}

fn object(canary: &v1::Canary) -> Value {
    let sample = |sample: Option<v1::Sample>| {
        let v1::Sample { attempts, failed, slow, took, usual } = sample.unwrap_or_default();
        let seconds = |time: Option<_>| duration(time.unwrap_or_default()).as_secs_f64();
        json!({ "attempts": attempts, "failed": failed, "slow": slow, "seconds": seconds(took), "usual_seconds": seconds(usual) })
    };
    json!({
        "state": canary.state().to_string(), "verdict": output::json_text(&canary.verdict), "labels": canary.labels,
        "tasks": canary.tasks, "percent": canary.percent, "started": output::json_time(canary.start_time),
        "runners": canary.runners, "on_canary": sample(canary.on_canary), "elsewhere": sample(canary.elsewhere),
    })
}
