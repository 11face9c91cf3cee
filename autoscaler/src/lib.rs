//! The autoscaler sizes groups of runners and services. It knows the graph only through the scheduler's survey.
//!
//! The leader's `roster` keeps a `control` loop going for each group. A round of it gathers `samples`, has the
//! [`policy`] decide, has the `store` commit that, and only then tells one of the `actuators`. [`replay`] runs the same
//! policy offline.

mod actuators;
mod api;
mod campaign;
mod control;
pub mod policy;
pub mod replay;
mod roster;
mod samples;
mod scheduler;
mod store;

pub use actuators::Host;
use tonic::service::Routes;
use watchpot_chassis::{Database, Peer, Shutdown, lease::Holder};

/// The name of its data, and of its one lease.
const SERVICE: &str = "autoscaler";

pub struct Config {
    pub database: Database,
    pub holder: Holder,
    pub scheduler: Peer,
    pub powers: Powers,
}

/// What the autoscaler may do on behalf of those who write definitions.
#[derive(Clone)]
pub struct Powers {
    /// The namespaces whose groups may use its machine, its Kubernetes credentials and its network.
    pub trusted: Vec<String>,
    /// Without one, it starts no processes.
    pub host: Option<Host>,
}

/// Leads whenever no other autoscaler does. Needs no scheduler to be up.
pub async fn start(config: Config, shutdown: &Shutdown) -> anyhow::Result<Routes> {
    let db = config.database.open(SERVICE, &store::MIGRATIONS).await?;
    Ok(api::routes(campaign::start(db, config, shutdown)))
}

/// Whichever autoscaler leads.
pub fn leader(database: &Database) -> Peer {
    Peer::holder(database.connect(SERVICE), SERVICE)
}
