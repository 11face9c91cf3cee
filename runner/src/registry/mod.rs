//! Relays runners' streams to the leading scheduler, and keeps logs, which never pass through it.

mod logs;
mod relay;
mod store;

use tonic::service::Routes;
use watchpot_chassis::{Database, Peer};
use watchpot_proto::v1::{log_service_server::LogServiceServer, runner_service_server::RunnerServiceServer};

use self::store::Store;

pub struct Config {
    pub database: Database,
    pub scheduler: Peer,
}

#[derive(Clone)]
struct Registry {
    scheduler: Peer,
    store: Store,
}

pub async fn start(Config { database, scheduler }: Config) -> anyhow::Result<Routes> {
    let registry = Registry { scheduler, store: Store::open(&database).await? };
    Ok(Routes::new(RunnerServiceServer::new(registry.clone())).add_service(LogServiceServer::new(registry)))
}
