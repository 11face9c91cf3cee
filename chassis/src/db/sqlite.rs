//! The one connection to a SQLite file. It has one writer: queueing for that is fair, where its own busy handler sleeps.

use std::{
    fs::File,
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::Context;
use async_stream::try_stream;
use futures::{FutureExt, TryStreamExt, future::BoxFuture, stream::BoxStream};
use sqlx::{
    ConnectOptions, Connection, Describe, Either, Execute, Executor, SqlStr, SqlitePool, SqliteTransaction,
    migrate::Migrator,
    pool::PoolConnection,
    sqlite::{
        SqliteConnectOptions, SqliteJournalMode, SqlitePoolOptions, SqliteQueryResult, SqliteRow, SqliteStatement,
        SqliteSynchronous, SqliteTypeInfo,
    },
};
use tokio::sync::Mutex;

#[derive(Clone, Debug)]
pub struct Sqlite {
    pool: SqlitePool,
    /// Between statements it stays here, because the pool has its thread answer a ping each time that it gets it back.
    kept: Arc<Mutex<Option<PoolConnection<sqlx::Sqlite>>>>,
}

impl Sqlite {
    /// Connects on first use.
    pub(super) fn new(path: PathBuf) -> Sqlite {
        let options = SqliteConnectOptions::new()
            .filename(path)
            .journal_mode(SqliteJournalMode::Wal)
            .synchronous(SqliteSynchronous::Full);
        let pool = SqlitePoolOptions::new()
            .max_connections(1)
            .test_before_acquire(false)
            .acquire_timeout(Duration::from_secs(600))
            .acquire_slow_threshold(Duration::from_secs(60));
        Sqlite { pool: pool.connect_lazy_with(options.disable_statement_logging()), kept: Arc::default() }
    }

    pub async fn begin(&self) -> sqlx::Result<SqliteTransaction<'static>> {
        SqliteTransaction::begin(self.take(&mut *self.kept.lock().await).await?, None).await
    }

    pub(super) async fn migrate(&self, migrator: &Migrator) -> anyhow::Result<()> {
        // SQLite would let everyone read a new file. It gives its other files the mode of this one.
        File::options().append(true).create(true).mode(0o600).open(self.pool.connect_options().get_filename())?;
        Ok(migrator.run(&self.pool).await?)
    }

    /// As of one moment, and while it is in use.
    pub(super) async fn copy_to(&self, path: &Path) -> anyhow::Result<()> {
        // SQLite fills an empty file, and leaves the syncing to us.
        let file = File::options().write(true).create_new(true).mode(0o600).open(path)?;
        let mut source = self.pool.connect_options().connect().await?;
        let path = path.to_str().context("the path is not UTF-8")?;
        sqlx::query("VACUUM INTO $1").bind(path).execute(&mut source).await?;
        source.close().await?;
        Ok(file.sync_all()?)
    }

    async fn take(
        &self,
        kept: &mut Option<PoolConnection<sqlx::Sqlite>>,
    ) -> sqlx::Result<PoolConnection<sqlx::Sqlite>> {
        match kept.take() {
            Some(connection) => Ok(connection),
            None => self.pool.acquire().await,
        }
    }
}

impl<'c> Executor<'c> for &'c Sqlite {
    type Database = sqlx::Sqlite;

    fn fetch_many<'e, 'q: 'e, E: 'q + Execute<'q, sqlx::Sqlite>>(
        self,
        query: E,
    ) -> BoxStream<'e, sqlx::Result<Either<SqliteQueryResult, SqliteRow>>>
    where
        'c: 'e,
    {
        Box::pin(try_stream! {
            let mut kept = self.kept.lock().await;
            let mut connection = self.take(&mut kept).await?;
            let mut answers = connection.fetch_many(query);
            while let Some(answer) = answers.try_next().await? {
                yield answer;
            }
            drop(answers);
            *kept = Some(connection);
        })
    }

    fn fetch_optional<'e, 'q: 'e, E: 'q + Execute<'q, sqlx::Sqlite>>(
        self,
        query: E,
    ) -> BoxFuture<'e, sqlx::Result<Option<SqliteRow>>>
    where
        'c: 'e,
    {
        self.fetch(query).try_fold(None, async |first, row| Ok(first.or(Some(row)))).boxed()
    }

    fn prepare_with<'e>(
        self,
        sql: SqlStr,
        parameters: &'e [SqliteTypeInfo],
    ) -> BoxFuture<'e, sqlx::Result<SqliteStatement>>
    where
        'c: 'e,
    {
        async move { self.begin().await?.prepare_with(sql, parameters).await }.boxed()
    }

    fn describe<'e>(self, sql: SqlStr) -> BoxFuture<'e, sqlx::Result<Describe<sqlx::Sqlite>>>
    where
        'c: 'e,
    {
        async move { self.begin().await?.describe(sql).await }.boxed()
    }
}
