use std::{env, net::SocketAddr, path::PathBuf};

use clap::{Args, Subcommand};
use watchpot_chassis::{Database, Listener, Peer, Secret, Shutdown, lease::Holder, random_id};
use watchpot_runner::registry;

use super::{
    Global,
    options::{Interest, Scheduling, Trust, folder},
};
use crate::{
    Usage,
    data::{ADDRESS, TOKEN},
    signals::Signals,
};

/// Not an option, which every user of the machine could read.
const SECRET: &str = "WATCHPOT_SERVICE_SECRET";

#[derive(Args)]
#[command(after_help = "All services need the same WATCHPOT_SERVICE_SECRET, of 16 characters or more.")]
pub struct Serve {
    #[command(subcommand)]
    service: Service,
    /// The Postgres URL that all services share
    #[arg(long, global = true, value_name = "URL", env = "WATCHPOT_DATABASE", hide_env_values = true)]
    database: Option<String>,
    /// Port 0 picks a free one [default: 127.0.0.1, on 7687 for the gateway, 7688 the scheduler, 7689 the registry, 7690 priority, 7691 the autoscaler]
    #[arg(long, global = true, value_name = "ADDR")]
    listen: Option<String>,
    /// Listen off loopback although traffic is not encrypted
    #[arg(long, global = true)]
    no_tls: bool,
}

#[derive(Subcommand)]
enum Service {
    /// Decides what runs. Further schedulers stand by
    Scheduler {
        #[command(flatten)]
        advertised: Advertised,
        #[command(flatten)]
        scheduling: Scheduling,
    },
    /// Relays runners' streams, and keeps logs
    Registry,
    /// Ranks what people have looked at lately
    Priority(Interest),
    /// Sizes groups of runners and services. Further autoscalers stand by
    Autoscaler {
        #[command(flatten)]
        advertised: Advertised,
        /// The folder that groups with `processes` run under [default: start no processes]
        #[arg(long, value_name = "DIR", value_parser = folder)]
        dir: Option<PathBuf>,
        #[command(flatten)]
        trust: Trust,
    },
    /// Serves clients and runners. Writes an admin token and its address to the data folder
    Gateway {
        /// Where the registries are, parted by commas
        #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:7689")]
        registry: String,
        /// Likewise for the priority services
        #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:7690")]
        priority: String,
    },
}

#[derive(Args)]
struct Advertised {
    /// Where the other services reach this one [default: where it listens]
    #[arg(long, value_name = "ADDR")]
    advertise: Option<String>,
}

impl Advertised {
    fn holder(self, address: SocketAddr) -> Result<Holder, Usage> {
        if self.advertise.is_none() && address.ip().is_unspecified() {
            return Err(Usage(format!("others can't reach this service at {address}; pass --advertise HOST:PORT")));
        }
        Ok(Holder { id: random_id(), address: self.advertise.unwrap_or_else(|| address.to_string()) })
    }
}

impl Serve {
    pub async fn run(self, global: &Global) -> anyhow::Result<()> {
        let (database, secret) = self.settings().map_err(|error| Usage(format!("{error:#}")))?;
        let port = match self.service {
            Service::Gateway { .. } => 7687,
            Service::Scheduler { .. } => 7688,
            Service::Registry => 7689,
            Service::Priority(_) => 7690,
            Service::Autoscaler { .. } => 7691,
        };
        let listener = Listener::bind(&self.listen.unwrap_or_else(|| format!("127.0.0.1:{port}")), self.no_tls).await?;
        let (address, shutdown) = (listener.address, Shutdown::default());
        let scheduler = || Peer::leader(watchpot_scheduler::leases(&database)).signed(secret.clone());

        let mut claim = None;
        let routes = match self.service {
            Service::Scheduler { advertised, scheduling } => {
                let holder = advertised.holder(address)?;
                let (settings, post) = (scheduling.settings(), scheduling.post("127.0.0.1:7687")?);
                let config = watchpot_scheduler::Config { database, holder, settings, post };
                secret.guard(watchpot_scheduler::start(config, &shutdown).await?)
            }
            Service::Registry => {
                secret.guard(registry::start(registry::Config { scheduler: scheduler(), database }, &shutdown).await?)
            }
            Service::Priority(interest) => {
                let config = watchpot_priority::Config { settings: interest.settings()?, scheduler: scheduler() };
                secret.guard(watchpot_priority::start(config, &shutdown)?)
            }
            Service::Autoscaler { advertised, dir, trust } => {
                let (holder, powers) = (advertised.holder(address)?, trust.powers(dir, &global.data(), None)?);
                let config = watchpot_autoscaler::Config { scheduler: scheduler(), database, holder, powers };
                let (routes, campaign) = watchpot_autoscaler::open(config).await?;
                campaign.start(&shutdown);
                secret.guard(routes)
            }
            Service::Gateway { registry, priority } => {
                let claim = claim.insert(global.data().claim()?);
                let peer = |address| Peer::remote(address).map(|peer| peer.signed(secret.clone()));
                let (scheduler, registry, priority) = (scheduler(), peer(&registry)?, peer(&priority)?);
                let config = watchpot_gateway::Config {
                    autoscaler: watchpot_autoscaler::leader(&database).signed(secret.clone()),
                    database,
                    scheduler,
                    registry,
                    priority,
                    admin_token: claim.folder().read(TOKEN),
                };
                let gateway = watchpot_gateway::start(config, &shutdown).await?;
                claim.write(TOKEN, &gateway.admin_token)?;
                claim.write(ADDRESS, &address.to_string())?;
                gateway.routes
            }
        };

        let mut signals = Signals::catch()?;
        tracing::info!("serving on {address}");
        tokio::join!(listener.serve(routes, &shutdown), async {
            signals.next().await;
            tokio::select! {
                () = shutdown.complete() => {}
                () = signals.next() => {}
            }
        });
        Ok(())
    }

    fn settings(&self) -> anyhow::Result<(Database, Secret)> {
        let Some(url) = &self.database else {
            anyhow::bail!("pass --database, or set WATCHPOT_DATABASE, to a Postgres URL")
        };
        let Ok(secret) = env::var(SECRET) else {
            anyhow::bail!("set {SECRET} to the same random text for every service")
        };
        Ok((Database::postgres(url)?, Secret::new(&secret)?))
    }
}
