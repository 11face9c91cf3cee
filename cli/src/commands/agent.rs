use std::path::PathBuf;

use clap::Args;
use tokio::sync::watch;
use watchpot_model::check_name;
use watchpot_runner::agent::{self, Mode};

use super::{
    Global,
    options::{Offer, folder},
};
use crate::{Usage, signals::Signals};

#[derive(Args)]
pub struct Agent {
    /// Unique among runners. Under a fixed name, what a crash interrupted is retried as soon as it restarts [default: HOST-PID]
    #[arg(long, env = "WATCHPOT_REPLICA", value_parser = |name: &str| check_name(name).map(|()| name.to_owned()))]
    name: Option<String>,
    /// The folder that tasks run under
    #[arg(long, value_name = "DIR", default_value = ".", value_parser = folder)]
    dir: PathBuf,
    #[command(flatten)]
    offer: Offer,
}

impl Agent {
    pub async fn run(self, global: &Global) -> anyhow::Result<()> {
        if !self.offer.has_slots() {
            return Err(Usage("an agent needs at least one slot".to_owned()).into());
        }
        let host = || {
            rustix::system::uname()
                .nodename()
                .to_string_lossy()
                .replace(|c: char| !c.is_alphanumeric() && c != '.', "-")
        };
        let name = self.name.unwrap_or_else(|| format!("{}-{}", host(), std::process::id()));
        let agent = agent::Agent::new(self.offer.agent(name, self.dir, [global.client()?, global.client()?]));

        let (mode, mut signals) = (watch::Sender::new(Mode::Work), Signals::catch()?);
        let working = tokio::spawn(agent.run(mode.subscribe()));
        let escalating = async {
            for (next, message) in [
                (Mode::Drain, "draining: no new tasks will start; signal again to stop the running ones"),
                (Mode::Stop, "stopping the running tasks, which will be retried elsewhere"),
            ] {
                signals.next().await;
                tracing::info!("{message}");
                mode.send_replace(next);
            }
            signals.next().await;
        };
        tokio::select! {
            ended = working => ended?,
            () = escalating => anyhow::bail!("interrupted"),
        }
    }
}
