//! The scheduler decides what runs, when and where.
//!
//! A call comes in through `api` and joins the next turn of the `leader`, which feeds it to the [`engine`], has the
//! `store` commit what changed, and only then answers and tells the runners.

mod api;
pub mod engine;
mod leader;
mod store;

use tonic::service::Routes;
use watchpot_chassis::{Database, Db, Shutdown, lease::Holder};
use watchpot_proto::DEFAULT_NAMESPACE;

const SERVICE: &str = "scheduler";

pub struct Config {
    pub database: Database,
    pub holder: Holder,
    pub settings: engine::Settings,
}

/// Leads whenever no other scheduler does. Returns once it leads, or has found that another does.
pub async fn start(config: Config, shutdown: &Shutdown) -> anyhow::Result<Routes> {
    let db = config.database.open(SERVICE, &store::MIGRATIONS).await?;
    let leadership = leader::campaign(db, DEFAULT_NAMESPACE, config.holder, config.settings, shutdown).await?;
    Ok(api::routes(leadership))
}

/// Where the leases are, through which other services find the leading scheduler.
pub fn leases(database: &Database) -> Db {
    database.connect(SERVICE)
}
