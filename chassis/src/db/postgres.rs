//! Connections to Postgres, directly or through a pooler such as PgBouncer.
//!
//! A direct connection takes its settings once, and prepares each statement once. A pooler lends a connection for one
//! transaction, so there every statement gets a transaction of its own, which brings the settings along.

use std::{
    env, io,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use anyhow::{Context, bail, ensure};
use async_stream::try_stream;
use futures::{FutureExt, TryStreamExt, future::BoxFuture, stream::BoxStream};
use sqlx::{
    AssertSqlSafe, ConnectOptions, Connection, Describe, Either, Execute, Executor, PgConnection, PgPool,
    PgTransaction, SqlSafeStr, SqlStr,
    migrate::Migrator,
    pool::PoolConnection,
    postgres::{PgConnectOptions, PgPoolOptions, PgQueryResult, PgRow, PgSslMode, PgStatement, PgTypeInfo},
};
use tokio::time::timeout;

use crate::tls::is_loopback;

/// A connection can die without a word, as in a failover. One that says nothing for this long is given up.
const SILENCE: Duration = Duration::from_secs(30);
/// The same for one that has only been pinged.
const PING: Duration = Duration::from_secs(1);
/// After a restart of the database every idle connection is dead. Pinging one that was used this lately would slow each commit.
const FRESH: Duration = Duration::from_millis(200);
/// A connection goes back to the pool this often, which closes it when it has grown old.
const KEPT_FOR: Duration = Duration::from_secs(60);
/// How PgBouncer refuses settings for a session.
const PROTOCOL_VIOLATION: &str = "08P01";

/// A database that has been reached once.
#[derive(Clone)]
pub struct Server {
    options: PgConnectOptions,
    is_pooled: bool,
}

/// One schema of it.
#[derive(Clone, Debug)]
pub struct Postgres {
    pool: PgPool,
    schema: Arc<str>,
    /// Behind a pooler, what starts a transaction.
    begin: Option<SqlStr>,
    /// A connection that waits here for the next statement, and since when. The pool pings each that it gets back.
    kept: Arc<Mutex<Option<(Borrowed, Instant)>>>,
}

/// Goes back to the pool only once its statement has ended: the pool would wait for ever on one that has gone silent.
#[derive(Debug)]
struct Borrowed {
    connection: Option<PoolConnection<sqlx::Postgres>>,
    since: Instant,
}

/// Off loopback it takes TLS and a valid certificate, unless `sslmode` says otherwise.
pub fn parse_url(url: &str) -> anyhow::Result<PgConnectOptions> {
    let is_postgres = url.starts_with("postgres://") || url.starts_with("postgresql://");
    ensure!(is_postgres, "the database URL must start with postgres://");
    let url: reqwest::Url = url.parse().context("the database URL is malformed")?;
    let options = PgConnectOptions::from_url(&url).context("the database URL is malformed")?;
    let names_mode =
        url.query_pairs().any(|(key, _)| key == "sslmode" || key == "ssl-mode") || env::var_os("PGSSLMODE").is_some();
    let is_near =
        options.get_socket().is_some() || options.get_host().starts_with('/') || is_loopback(options.get_host());
    let options = if names_mode || is_near { options } else { options.ssl_mode(PgSslMode::VerifyFull) };
    Ok(options.extra_float_digits(None).disable_statement_logging())
}

impl Server {
    /// Finds out whether a setting for a session arrives, which a pooler refuses or drops.
    pub(super) async fn reach(options: PgConnectOptions) -> anyhow::Result<Server> {
        let probe = async {
            let mut connection = match options.clone().options([("watchpot.direct", "on")]).connect().await {
                Err(sqlx::Error::Database(error)) if error.code().as_deref() == Some(PROTOCOL_VIOLATION) => {
                    options.connect().await
                }
                connected => connected,
            }?;
            let arrived = sqlx::raw_sql("SELECT WHERE current_setting('watchpot.direct', true) = 'on'");
            let is_pooled = arrived.fetch_all(&mut connection).await?.is_empty();
            connection.close().await.map(|()| is_pooled)
        };
        let is_pooled = answered(probe).await.with_context(|| {
            let (host, port) = (options.get_host(), options.get_port());
            format!("can't reach Postgres at {host}:{port} (sslmode {:?})", options.get_ssl_mode())
        })?;
        Ok(Server { options, is_pooled })
    }

    /// Connects on first use.
    pub(super) fn schema(&self, schema: String) -> Postgres {
        let settings = [
            ("search_path", schema.as_str()),
            // A frozen leader would otherwise hold its lock on the lease against a takeover.
            ("idle_in_transaction_session_timeout", "5s"),
            ("client_min_messages", "warning"),
            // Every statement has an index. A plan that was made while its table was empty would not use it.
            ("enable_seqscan", "off"),
            ("jit", "off"),
        ];
        let options = self.options.clone().application_name(&schema);
        let (options, begin) = if self.is_pooled {
            let local = settings.map(|(name, value)| format!("; SET LOCAL {name} = '{value}'")).concat();
            (
                options.statement_cache_capacity(0),
                Some(AssertSqlSafe(Arc::<str>::from(format!("BEGIN{local}"))).into_sql_str()),
            )
        } else {
            (options.options(settings), None)
        };
        let pool = PgPoolOptions::new()
            .max_connections(8)
            .test_before_acquire(false)
            .before_acquire(|connection, used| {
                Box::pin(async move { Ok(used.idle_for < FRESH || is_alive(connection).await) })
            })
            .acquire_timeout(Duration::from_secs(10))
            .acquire_slow_threshold(Duration::from_secs(60));
        Postgres { pool: pool.connect_lazy_with(options), schema: schema.into(), begin, kept: Arc::default() }
    }
}

impl Postgres {
    pub async fn begin(&self) -> sqlx::Result<PgTransaction<'static>> {
        answered(self.pool.begin_with(self.begin.clone().unwrap_or(SqlStr::from_static("BEGIN")))).await
    }

    /// In one transaction, and one process at a time.
    pub(super) async fn migrate(&self, migrator: &Migrator) -> anyhow::Result<()> {
        let mut transaction = self.begin().await?;
        let create = format!("SELECT pg_advisory_xact_lock(7687); CREATE SCHEMA IF NOT EXISTS {}", self.schema);
        sqlx::raw_sql(AssertSqlSafe(create)).execute(&mut *transaction).await?;
        // Its own lock belongs to a session.
        let mut migrator = Migrator::with_migrations(migrator.iter().cloned().collect());
        migrator.set_locking(false).run_direct(None, &mut *transaction, false).await?;
        Ok(transaction.commit().await?)
    }

    /// Fails if it can't be reached, or takes no writes, as a standby or a server that is out of space may.
    pub async fn check(&self) -> anyhow::Result<()> {
        let read_only: String = sqlx::query_scalar("SHOW transaction_read_only").fetch_one(self).await?;
        if read_only != "off" {
            // After a failover, a new connection may lead to the new primary.
            self.kept.lock().unwrap().take();
            bail!("it is read-only");
        }
        Ok(())
    }

    async fn borrow(&self) -> sqlx::Result<Borrowed> {
        let kept = self.kept.lock().unwrap().take();
        if let Some((mut kept, since)) = kept
            && (since.elapsed() < FRESH || is_alive(kept.connection()).await)
        {
            return Ok(kept);
        }
        Ok(Borrowed { connection: Some(self.pool.acquire().await?), since: Instant::now() })
    }

    fn keep(&self, mut borrowed: Borrowed) {
        // They would stay as large as its largest statement.
        borrowed.connection().shrink_buffers();
        match &mut *self.kept.lock().unwrap() {
            vacancy @ None if borrowed.since.elapsed() < KEPT_FOR => *vacancy = Some((borrowed, Instant::now())),
            _ => drop(borrowed.connection.take()),
        }
    }
}

impl<'c> Executor<'c> for &'c Postgres {
    type Database = sqlx::Postgres;

    fn fetch_many<'e, 'q: 'e, E: 'q + Execute<'q, sqlx::Postgres>>(
        self,
        query: E,
    ) -> BoxStream<'e, sqlx::Result<Either<PgQueryResult, PgRow>>>
    where
        'c: 'e,
    {
        Box::pin(try_stream! {
            let mut borrowed = self.borrow().await?;
            let connection = borrowed.connection();
            if let Some(begin) = &self.begin {
                answered(connection.execute(begin.clone())).await?;
            }
            let mut answers = connection.fetch_many(query);
            while let Some(answer) = answered(answers.try_next()).await? {
                yield answer;
            }
            drop(answers);
            if self.begin.is_some() {
                answered(connection.execute("COMMIT")).await?;
            }
            self.keep(borrowed);
        })
    }

    fn fetch_optional<'e, 'q: 'e, E: 'q + Execute<'q, sqlx::Postgres>>(
        self,
        query: E,
    ) -> BoxFuture<'e, sqlx::Result<Option<PgRow>>>
    where
        'c: 'e,
    {
        self.fetch(query).try_fold(None, async |first, row| Ok(first.or(Some(row)))).boxed()
    }

    fn prepare_with<'e>(self, sql: SqlStr, parameters: &'e [PgTypeInfo]) -> BoxFuture<'e, sqlx::Result<PgStatement>>
    where
        'c: 'e,
    {
        self.pool.prepare_with(sql, parameters)
    }

    fn describe<'e>(self, sql: SqlStr) -> BoxFuture<'e, sqlx::Result<Describe<sqlx::Postgres>>>
    where
        'c: 'e,
    {
        self.pool.describe(sql)
    }
}

impl Borrowed {
    fn connection(&mut self) -> &mut PgConnection {
        self.connection.as_mut().expect("it has not gone back")
    }
}

impl Drop for Borrowed {
    fn drop(&mut self) {
        drop(self.connection.take().map(PoolConnection::detach));
    }
}

async fn is_alive(connection: &mut PgConnection) -> bool {
    matches!(timeout(PING, connection.ping()).await, Ok(Ok(())))
}

async fn answered<T>(answer: impl Future<Output = sqlx::Result<T>>) -> sqlx::Result<T> {
    timeout(SILENCE, answer).await.map_err(|_| io::Error::new(io::ErrorKind::TimedOut, "Postgres does not answer"))?
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_far_server_must_prove_itself_unless_the_url_says_otherwise() {
        let mode = |rest: &str| format!("{:?}", parse_url(&format!("postgres://{rest}")).unwrap().get_ssl_mode());
        let far = ["db.example/watchpot", "10.0.0.1", "localhost.example", "localhost?host=db.example"];
        assert_eq!(far.map(mode), ["VerifyFull"; 4]);
        assert_eq!(["localhost", "127.0.0.1:5432/w", "[::1]/w", "/w?host=/run/postgresql"].map(mode), ["Prefer"; 4]);
        assert_eq!(mode("db.example?sslmode=disable"), "Disable");
    }
}
