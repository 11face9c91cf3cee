//! One service's database: a Postgres schema or a SQLite file.

mod failure;
mod postgres;
mod sqlite;

use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, bail};
pub use failure::{is_full, note_failure, unavailable};
pub use postgres::{Postgres, Server, parse_url};
pub use sqlite::Sqlite;
use sqlx::migrate::{MigrateError, Migrator};
pub use sqlx::postgres::PgConnectOptions;

/// Where all services keep their data.
#[derive(Clone)]
pub enum Database {
    Postgres(Box<Server>),
    /// A folder, with a file for each service.
    Sqlite(PathBuf),
}

#[derive(Clone)]
pub enum Db {
    Postgres(Postgres),
    Sqlite(Sqlite),
}

/// One service's tables.
pub struct Schema {
    pub service: &'static str,
    pub postgres: Migrator,
    pub sqlite: Migrator,
}

/// Compiles `$body` once for each dialect, with `$pool` bound to the pool. Both accept `$1` for a parameter.
#[macro_export]
macro_rules! with_pool {
    ($db:expr, $pool:ident => $body:expr) => {
        match $db {
            $crate::Db::Postgres($pool) => $body,
            $crate::Db::Sqlite($pool) => $body,
        }
    };
}

impl Database {
    pub async fn postgres(options: PgConnectOptions) -> anyhow::Result<Database> {
        Ok(Database::Postgres(Box::new(Server::reach(options).await?)))
    }

    /// Opens the data of a service, and brings its tables up to date.
    pub async fn open(&self, tables @ Schema { service, .. }: &Schema) -> anyhow::Result<Db> {
        let db = self.connect(service);
        let migrated = match &db {
            Db::Postgres(pool) => pool.migrate(&tables.postgres).await,
            Db::Sqlite(pool) => pool.migrate(&tables.sqlite).await,
        };
        let explain = |error: anyhow::Error| match error.downcast_ref() {
            Some(&MigrateError::VersionMissing(version)) => too_new(version),
            _ => error,
        };
        migrated.map_err(explain).with_context(|| format!("can't open the {service}'s database"))?;
        Ok(db)
    }

    /// Fails if a later version has written the data of a service, and changes nothing. A process that runs several
    /// must know that of each before it starts any.
    pub async fn check_version(&self, tables @ Schema { service, .. }: &Schema) -> anyhow::Result<()> {
        let select = "SELECT max(version) FROM _sqlx_migrations";
        let found: sqlx::Result<Option<i64>> =
            with_pool!(&self.connect(service), pool => sqlx::query_scalar(select).fetch_one(pool).await);
        // Both dialects number their migrations alike.
        let known = &tables.sqlite;
        // Data that is not there yet is no obstacle, and `open` names any other.
        match found.ok().flatten().filter(|&version| !known.version_exists(version)) {
            Some(version) => Err(too_new(version).context(format!("can't open the {service}'s database"))),
            None => Ok(()),
        }
    }

    /// Copies the SQLite file of a service into `folder`, as of one moment and while it is in use.
    pub async fn copy(&self, Schema { service, .. }: &Schema, folder: &Path) -> anyhow::Result<()> {
        let Db::Sqlite(pool) = self.connect(service) else { bail!("Postgres is backed up with pg_dump") };
        pool.copy_to(&folder.join(format!("{service}.db"))).await
    }

    /// Connects to the data of `service` on first use.
    pub fn connect(&self, service: &'static str) -> Db {
        match self {
            Database::Postgres(server) => Db::Postgres(server.schema(format!("watchpot_{service}"))),
            Database::Sqlite(folder) => Db::Sqlite(Sqlite::new(folder.join(format!("{service}.db")))),
        }
    }
}

impl Db {
    /// Ends a query on a lease row, to keep its epoch from changing until the transaction ends.
    pub fn hold_lease(&self) -> &'static str {
        match self {
            // With the epoch in a unique key, this blocks a takeover but not a renewal.
            Db::Postgres(_) => "FOR KEY SHARE",
            Db::Sqlite(_) => "",
        }
    }

    /// The database's clock, in milliseconds since 1970.
    pub fn now(&self) -> &'static str {
        match self {
            Db::Postgres(_) => "(extract(epoch FROM clock_timestamp()) * 1000)::bigint",
            Db::Sqlite(_) => "CAST(unixepoch('subsec') * 1000 AS INTEGER)",
        }
    }
}

fn too_new(version: i64) -> anyhow::Error {
    anyhow!("a later Watchpot has written it (format {version}); run that version, or restore a backup from before it")
}
