use std::path::PathBuf;

use clap::{Args, Subcommand};
use watchpot_chassis::{Database, Listener, Peer, Shutdown, lease::Holder, random_id};
use watchpot_proto::v1::Role;
use watchpot_runner::registry;

use super::{
    Global,
    network::{self, Encryption, Public, RateLimit, SERVICE_SECRET},
    options::{Interest, Scaling, Scheduling, folder},
};
use crate::{
    Usage,
    client::trust,
    data::{ADDRESS, TOKEN},
    signals::Signals,
};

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
    #[command(flatten)]
    public: Public,
    #[command(flatten)]
    encryption: Encryption,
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
        scaling: Scaling,
    },
    /// Serves clients and runners. Writes an admin token and its address to the data folder, unless it has WATCHPOT_ADMIN_TOKEN
    Gateway {
        /// Where the registries are, parted by commas
        #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:7689")]
        registry: String,
        /// Likewise for the priority services
        #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:7690")]
        priority: String,
        #[command(flatten)]
        rate: RateLimit,
    },
}

#[derive(Args)]
struct Advertised {
    /// Where the other services reach this one [default: where it listens]
    #[arg(long, value_name = "ADDR")]
    advertise: Option<String>,
}

impl Advertised {
    fn holder(self, listener: &Listener) -> Result<Holder, Usage> {
        let address = listener.address;
        if self.advertise.is_none() && address.ip().is_unspecified() {
            return Err(Usage(format!("others can't reach this service at {address}; pass --advertise HOST:PORT")));
        }
        Ok(Holder { id: random_id(), address: listener.alike(self.advertise.unwrap_or_else(|| address.to_string())) })
    }
}

impl Serve {
    /// Its name, and its usual port.
    pub fn service(&self) -> (&'static str, u16) {
        match self.service {
            Service::Gateway { .. } => ("gateway", 7687),
            Service::Scheduler { .. } => ("scheduler", 7688),
            Service::Registry => ("registry", 7689),
            Service::Priority(_) => ("priority", 7690),
            Service::Autoscaler { .. } => ("autoscaler", 7691),
        }
    }

    pub fn relays(&self) -> bool {
        matches!(self.service, Service::Gateway { .. } | Service::Registry)
    }

    pub async fn run(self, global: &Global) -> anyhow::Result<()> {
        let missing = |what: &str| Usage(what.to_owned());
        let url = self.database.as_deref();
        let postgres = network::postgres_url(
            url.ok_or_else(|| missing("pass --database, or set WATCHPOT_DATABASE, to a Postgres URL"))?,
        )?;
        let secret = network::secret(SERVICE_SECRET)?;
        let secret =
            secret.ok_or_else(|| missing("set WATCHPOT_SERVICE_SECRET to the same random text for every service"))?;
        let ((name, port), trust) = (self.service(), trust()?);
        let listener = self.encryption.listen(&self.listen.unwrap_or_else(|| format!("127.0.0.1:{port}"))).await?;
        let (database, shutdown) = (Database::postgres(postgres).await?, Shutdown::default());
        let mut monitor = network::monitor(name, &database)?;
        let scheduler = || Peer::leader(watchpot_scheduler::leases(&database), trust.clone()).signed(secret.clone());

        let mut claim = None;
        let routes = match self.service {
            Service::Scheduler { advertised, scheduling } => {
                let holder = advertised.holder(&listener)?;
                let (settings, post) = (scheduling.settings(), scheduling.post(self.public.url("127.0.0.1:7687"))?);
                let config = watchpot_scheduler::Config { database, holder, settings, post };
                secret.guard(watchpot_scheduler::start(config, &shutdown).await?)
            }
            Service::Registry => {
                secret.guard(registry::start(registry::Config { scheduler: scheduler(), database }, &shutdown).await?)
            }
            Service::Priority(interest) => {
                let config = watchpot_priority::Config {
                    settings: interest.settings(&self.encryption)?,
                    scheduler: scheduler(),
                };
                secret.guard(watchpot_priority::start(config, Some(&mut monitor), &shutdown)?)
            }
            Service::Autoscaler { advertised, dir, scaling } => {
                let (holder, powers) = (advertised.holder(&listener)?, scaling.powers(dir, &global.data(), None)?);
                let config = watchpot_autoscaler::Config { scheduler: scheduler(), database, holder, powers };
                let (routes, campaign) = watchpot_autoscaler::open(config).await?;
                campaign.start(&shutdown);
                secret.guard(routes)
            }
            Service::Gateway { registry, priority, rate } => {
                let given = network::given_tokens()?;
                if !given.iter().any(|&(role, _)| role == Role::Admin) {
                    claim = Some(global.data().claim()?);
                }
                let peer =
                    |address| Peer::remote(&listener.alike(address), &trust).map(|peer| peer.signed(secret.clone()));
                let (scheduler, registry, priority) = (scheduler(), peer(&registry)?, peer(&priority)?);
                let config = watchpot_gateway::Config {
                    autoscaler: watchpot_autoscaler::leader(&database, trust.clone()).signed(secret.clone()),
                    database,
                    scheduler,
                    registry,
                    priority,
                    given,
                    rate_limit: rate.rate_limit,
                    site: self.public.site(&listener),
                };
                let gateway = watchpot_gateway::start(config, &mut monitor, &shutdown).await?;
                if let Some(claim) = &claim {
                    claim.write(TOKEN, &gateway.admin_token(claim.folder().read(TOKEN)).await?)?;
                    claim.write(ADDRESS, &listener.alike(listener.address))?;
                }
                gateway.routes
            }
        };

        let (mut signals, routes) = (Signals::catch()?, monitor.start(routes, &shutdown).await);
        tracing::info!("serving on {}", listener.address);
        tokio::join!(listener.serve(routes, &shutdown), async {
            signals.next().await;
            tokio::select! {
                () = shutdown.complete() => {}
                () = signals.next() => {}
            }
        });
        Ok(())
    }
}
