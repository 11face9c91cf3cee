use std::time::Duration;

use clap::{Args, Subcommand};
use serde_json::{Value, json};
use watchpot_chassis::random_id;
use watchpot_proto::v1::{self, RunnerState, fleet_service_client::FleetServiceClient};

use super::{Global, options::key_value};
use crate::{
    client::{Client, call},
    output::{self, pairs},
};

const POLL: Duration = Duration::from_millis(200);

#[derive(Args)]
pub struct Runners {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(Subcommand)]
enum Action {
    /// List them. This is the default
    List,
    /// Give runners no more work, also after they restart. With --label, also those that come later
    Cordon(Which),
    /// Lift a cordon, or call off a drain
    Uncordon(Which),
    /// Give runners no more work, and have each exit once it holds none
    Drain {
        #[command(flatten)]
        which: Which,
        /// Wait until they have gone
        #[arg(long)]
        wait: bool,
    },
}

#[derive(Args)]
#[group(required = true, multiple = false)]
struct Which {
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    /// Those with this label. Repeat it to require more
    #[arg(long = "label", value_name = "KEY=VALUE", value_parser = key_value)]
    labels: Vec<(String, String)>,
}

impl Runners {
    pub async fn run(self, global: &Global) -> anyhow::Result<()> {
        let (client, json) = (global.client()?, global.json);
        let confirm = |key: &str, heading: &str, names: &[String]| {
            let listed = if names.is_empty() { "no runner that is connected now".to_owned() } else { names.join(", ") };
            output::result(json, json!({ key: names }), format_args!("{heading}: {listed}."))
        };
        match self.action.unwrap_or(Action::List) {
            Action::List => {
                let (runners, cordons) = list(&client).await?;
                output::listing(
                    json,
                    &runners,
                    object,
                    ["RUNNER", "STATE", "RUNNING", "LABELS", "HANDLERS"],
                    |runner| {
                        let load = format!("{}/{}", runner.running, runner.slots);
                        [
                            runner.name.clone(),
                            runner.state().to_string(),
                            load,
                            pairs(&runner.labels),
                            runner.handlers.join(" "),
                        ]
                    },
                )?;
                for v1::Runners { names, labels } in cordons {
                    let text = format!("Cordoned: {}{}", names.concat(), output::tame(&pairs(&labels)));
                    output::note(if json {
                        json!({ "cordon": { "name": names.first(), "labels": labels } }).to_string()
                    } else {
                        text
                    });
                }
            }
            Action::Cordon(which) => {
                let request = v1::CordonRequest { runners: which.into() };
                confirm("cordoned", "Cordoned", &call!(client, FleetServiceClient::cordon, request)?.names)?;
            }
            Action::Uncordon(which) => {
                let request = v1::UncordonRequest { runners: which.into() };
                match &call!(client, FleetServiceClient::uncordon, request)?.names[..] {
                    [] if !json => {
                        output::line("None of these takes work yet: `watchpot runners` shows any other cordon.")?
                    }
                    names => confirm("uncordoned", "Taking work", names)?,
                }
            }
            Action::Drain { which, wait } => {
                let request = v1::DrainRequest { runners: which.into(), request_id: random_id() };
                let names = call!(client, FleetServiceClient::drain, request)?.names;
                confirm("draining", "Draining", &names)?;
                let is_leaving = |runner: &v1::Runner| {
                    names.contains(&runner.name)
                        && matches!(runner.state(), RunnerState::Draining | RunnerState::Disconnected)
                };
                while wait && list(&client).await?.0.iter().any(is_leaving) {
                    tokio::time::sleep(POLL).await;
                }
            }
        }
        Ok(())
    }
}

impl From<Which> for Option<v1::Runners> {
    fn from(Which { names, labels }: Which) -> Option<v1::Runners> {
        Some(v1::Runners { names, labels: labels.into_iter().collect() })
    }
}

/// With the cordons.
async fn list(client: &Client) -> anyhow::Result<(Vec<v1::Runner>, Vec<v1::Runners>)> {
    let (mut request, mut runners) = (v1::ListRunnersRequest { page_size: u32::MAX, ..Default::default() }, Vec::new());
    loop {
        let page = call!(client, FleetServiceClient::list_runners, request)?;
        runners.extend(page.runners);
        request.page_token = page.next_page_token;
        if request.page_token.is_empty() {
            return Ok((runners, page.cordons));
        }
    }
}

fn object(runner: &v1::Runner) -> Value {
    let v1::Runner { name, slots, labels, handlers, runs_commands, running, .. } = runner;
    json!({
        "name": name, "state": runner.state().to_string(), "slots": slots, "running": running,
        "labels": labels, "handlers": handlers, "runs_commands": runs_commands,
        "load": runner.load.map(|own| json!({ "cpu": own.cpu, "load1": own.load1, "run_queue": own.run_queue })),
    })
}
