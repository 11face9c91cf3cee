use std::{env, path::PathBuf};

use clap::Args;
use watchpot_chassis::{Database, Listener};

use super::{
    Global,
    apply::{self, Consent},
    options::{Interest, Offer, Scheduling, Trust},
};
use crate::{
    Usage,
    data::{ADDRESS, TOKEN},
    definitions,
    signals::Signals,
    suite::Suite,
};

#[derive(Args)]
pub struct Up {
    /// Definitions to apply: a YAML file, or a folder of them. Tasks run under its folder
    path: Option<PathBuf>,
    /// Port 0 picks a free one
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:7687")]
    listen: String,
    /// Listen off loopback although traffic is not encrypted
    #[arg(long)]
    no_tls: bool,
    /// A Postgres URL [default: SQLite, in the data folder]
    #[arg(long, value_name = "URL", env = "WATCHPOT_DATABASE", hide_env_values = true)]
    database: Option<String>,
    #[command(flatten)]
    offer: Offer,
    #[command(flatten)]
    consent: Consent,
    #[command(flatten)]
    scheduling: Scheduling,
    #[command(flatten)]
    interest: Interest,
    #[command(flatten)]
    trust: Trust,
}

impl Up {
    pub async fn run(self, global: &Global) -> anyhow::Result<()> {
        let project = self.path.as_deref().map(definitions::load).transpose()?;
        let postgres = self
            .database
            .as_deref()
            .map(Database::postgres)
            .transpose()
            .map_err(|error| Usage(format!("{error:#}")))?;
        let priority = self.interest.settings()?;
        let claim = global.data().claim()?;
        let listener = Listener::bind(&self.listen, self.no_tls).await?;
        let folder = project.as_ref().map_or_else(env::current_dir, |project| Ok(project.folder.clone()))?;
        let powers = self.trust.powers(Some(folder.clone()), claim.folder(), Some(listener.address.to_string()))?;

        let (database, id) =
            (postgres.unwrap_or_else(|| Database::Sqlite(claim.folder().path().to_owned())), claim.id()?);
        let mut suite = Suite::start(
            database,
            id.clone(),
            self.scheduling.settings(),
            self.scheduling.post(listener.address)?,
            priority,
            Some(powers),
            claim.folder().read(TOKEN),
        )
        .await?;
        let mut signals = Signals::catch()?;
        let serving = async {
            claim.write(TOKEN, &suite.admin_token)?;
            if let Some(project) = project {
                let applied = apply::apply(&suite.client, project.graph, &self.consent, None).await?;
                apply::print(global.json, &self.consent, &applied)?;
            }
            suite.start_scaling();
            if self.offer.has_slots() {
                // The name is the data folder's, so that a restart is known for one and its tasks are retried at once.
                let clients = [suite.client.clone(), suite.client.clone()];
                suite.start_agent(self.offer.agent(format!("up-{id:.8}"), folder, clients)).await;
            }
            claim.write(ADDRESS, &listener.address.to_string())?;
            tracing::info!(
                "serving on {}; the token is in {}",
                listener.address,
                claim.folder().path().join(TOKEN).display()
            );
            let (gateway, shutdown) = (suite.gateway.clone(), suite.shutdown.clone());
            suite.shutdown.spawn(async move { listener.serve(gateway, &shutdown).await });
            Err(suite.agent_failure().await)
        };
        let result = tokio::select! {
            result = serving => result,
            () = signals.next() => Ok(()),
        };
        suite.stop(&mut signals).await;
        result
    }
}
