//! The ways to run Watchpot.

use clap::ValueEnum;
use watchpot_chassis::Peer;
use watchpot_integration_tests::{Process, Sandbox, postgres_database, psql};
use watchpot_proto::NAMESPACE_HEADER;

use crate::shape::await_fold;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Layout {
    /// `up` on SQLite
    Sqlite,
    /// `up` on Postgres
    Postgres,
    /// Each service and the agent as a process of its own, on Postgres
    Apart,
}

/// A new database. It is dropped at the end, so that its vacuum and checkpoint don't fall into the next run.
pub struct Scratch(pub String);

/// Watchpot with default settings, new processes and new data.
pub struct Started {
    /// The one with the scheduler comes first.
    pub processes: Vec<Process>,
    pub database: Option<Scratch>,
    pub sandbox: Sandbox,
}

impl Layout {
    pub fn label(self) -> &'static str {
        match self {
            Layout::Sqlite => "`up`, SQLite",
            Layout::Postgres => "`up`, Postgres",
            Layout::Apart => "apart, Postgres",
        }
    }

    /// With an agent, unless it is to have no slots.
    pub fn start(self, slots: u32) -> Started {
        self.start_in(Sandbox::new(""), slots)
    }

    pub fn start_in(self, sandbox: Sandbox, slots: u32) -> Started {
        let database = (self != Layout::Sqlite).then(Scratch::new);
        let processes = match &database {
            None => vec![sandbox.up(&format!("--slots {slots}"))],
            Some(Scratch(url)) if self == Layout::Postgres => {
                vec![sandbox.up(&format!("--slots {slots} --database {url}"))]
            }
            Some(Scratch(url)) => {
                let (cluster, autoscaler) = (sandbox.cluster_on(url.clone(), "", ""), sandbox.serve(url, "autoscaler"));
                let services = [cluster.scheduler, cluster.registry, cluster.priority, cluster.gateway, autoscaler];
                services.into_iter().chain((slots > 0).then(|| sandbox.agent(&format!("--slots {slots}")))).collect()
            }
        };
        Started { processes, database, sandbox }
    }
}

impl Started {
    pub fn server_in(&self, namespace: &'static str) -> Peer {
        self.sandbox
            .server()
            .with_headers(move |headers| _ = headers.insert(NAMESPACE_HEADER, namespace.parse().unwrap()))
    }

    /// On SQLite it returns at once.
    pub async fn await_fold(&self) {
        if let Some(Scratch(database)) = &self.database {
            await_fold(database).await;
        }
    }
}

impl Scratch {
    pub fn new() -> Scratch {
        Scratch(postgres_database())
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let (server, name) = self.0.rsplit_once('/').expect("the URL names a database");
        psql(&format!("{server}/postgres"), &format!("DROP DATABASE {name} WITH (FORCE)"));
    }
}
