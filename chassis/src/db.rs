//! One service's database: a Postgres schema or a SQLite file.

use std::{fs::File, os::unix::fs::OpenOptionsExt, path::PathBuf, time::Duration};

use anyhow::{Context, bail};
use sqlx::{
    AssertSqlSafe, ConnectOptions, Connection, PgPool, SqlitePool,
    migrate::Migrator,
    pool::PoolOptions,
    postgres::PgConnectOptions,
    sqlite::{SqliteConnectOptions, SqliteJournalMode, SqliteSynchronous},
};
use tonic::Status;
use watchpot_proto::v1::ErrorReason;

/// Where all services keep their data.
#[derive(Clone)]
pub enum Database {
    Postgres(Box<PgConnectOptions>),
    /// A folder, with a file for each service.
    Sqlite(PathBuf),
}

#[derive(Clone)]
pub enum Db {
    Postgres(PgPool),
    Sqlite(SqlitePool),
}

pub struct Migrations {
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
    pub fn postgres(url: &str) -> anyhow::Result<Database> {
        if !url.starts_with("postgres://") && !url.starts_with("postgresql://") {
            bail!("the database URL must start with postgres://");
        }
        Ok(Database::Postgres(Box::new(url.parse().context("the database URL is malformed")?)))
    }

    /// Opens the data of `service`, and brings its tables up to date.
    pub async fn open(&self, service: &'static str, migrations: &Migrations) -> anyhow::Result<Db> {
        let db = self.connect(service);
        let migrated = match &db {
            Db::Postgres(pool) => migrate_postgres(&pool.connect_options(), service, &migrations.postgres).await,
            Db::Sqlite(pool) => migrate_sqlite(pool, &migrations.sqlite).await,
        };
        migrated.with_context(|| format!("can't open the {service}'s database"))?;
        Ok(db)
    }

    /// Connects to the data of `service` on first use.
    pub fn connect(&self, service: &'static str) -> Db {
        match self {
            Database::Postgres(options) => {
                let settings = [
                    ("search_path", schema(service)),
                    // A frozen leader would otherwise hold its lock on the lease against a takeover.
                    ("idle_in_transaction_session_timeout", "5s".to_owned()),
                    ("client_min_messages", "warning".to_owned()),
                ];
                let options = options.clone().application_name(&schema(service)).options(settings);
                Db::Postgres(pool(8).connect_lazy_with(options.disable_statement_logging()))
            }
            Database::Sqlite(folder) => {
                let options = SqliteConnectOptions::new()
                    .filename(folder.join(format!("{service}.db")))
                    .journal_mode(SqliteJournalMode::Wal)
                    .synchronous(SqliteSynchronous::Full);
                // SQLite has one writer. Queueing for the connection is fair; its own busy handler sleeps.
                let pool = pool(1).acquire_timeout(Duration::from_secs(600));
                Db::Sqlite(pool.connect_lazy_with(options.disable_statement_logging()))
            }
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
    pub(crate) fn now(&self) -> &'static str {
        match self {
            Db::Postgres(_) => "(extract(epoch FROM clock_timestamp()) * 1000)::bigint",
            Db::Sqlite(_) => "CAST(unixepoch('subsec') * 1000 AS INTEGER)",
        }
    }
}

/// What a client is told when the database fails. The cause goes to the log alone.
pub fn unavailable(error: impl std::fmt::Display) -> Status {
    tracing::warn!("the database failed: {error}");
    ErrorReason::Unavailable.status("the database is unavailable")
}

fn pool<D: sqlx::Database>(connections: u32) -> PoolOptions<D> {
    PoolOptions::new()
        .max_connections(connections)
        // After a restart of the database every pooled connection is dead. Pinging a busy one would slow each commit.
        .test_before_acquire(false)
        .before_acquire(|connection: &mut D::Connection, used| {
            Box::pin(async move { Ok(used.idle_for < Duration::from_millis(200) || connection.ping().await.is_ok()) })
        })
        .acquire_timeout(Duration::from_secs(10))
        .acquire_slow_threshold(Duration::from_secs(60))
}

fn schema(service: &str) -> String {
    format!("watchpot_{service}")
}

async fn migrate_sqlite(pool: &SqlitePool, migrator: &Migrator) -> anyhow::Result<()> {
    // SQLite would let everyone read a new file. It gives its other files the mode of this one.
    File::options().append(true).create(true).mode(0o600).open(pool.connect_options().get_filename())?;
    Ok(migrator.run(pool).await?)
}

async fn migrate_postgres(options: &PgConnectOptions, service: &str, migrator: &Migrator) -> anyhow::Result<()> {
    // Not through the pool, which would retry and report only a timeout.
    let mut connection = options.connect().await?;
    // Replicas that start together would collide in `IF NOT EXISTS`.
    let create = format!("SELECT pg_advisory_xact_lock(7687); CREATE SCHEMA IF NOT EXISTS {}", schema(service));
    sqlx::raw_sql(AssertSqlSafe(create)).execute(&mut connection).await?;
    migrator.run_direct(None, &mut connection, false).await?;
    Ok(connection.close().await?)
}
