//! The fault simulation's controls for a SQLite store: it folds by hand, breaks a fold, and looks at what is stored.

use std::{collections::BTreeMap, path::Path, sync::LazyLock};

use sqlx::AssertSqlSafe;
use tokio::runtime::{Builder, Handle};
use watchpot_chassis::{Database, Db, with_pool};

use super::{
    Entry, Journal, SCHEMA, Store,
    entry::{Block, Row},
    rows::{self, RowKey},
    table::Table,
};

/// Where a fold can be cut short, early to late.
pub const FOLD_STATEMENTS: [&str; 4] =
    ["INSERT ON instances", "INSERT ON attempts", "INSERT ON requests", "DELETE ON journal"];

/// The last value of each row.
#[derive(Debug, Default, PartialEq)]
pub struct Contents(BTreeMap<(Table, RowKey), Vec<u8>>);

/// A fold that has read its entries, and has yet to write them.
pub struct Fold {
    after: i64,
    pub through: i64,
    blocks: Vec<Block>,
}

/// No machine loses power in the simulation, so this never syncs.
pub async fn open(folder: &Path) -> Db {
    let db = Database::Sqlite(folder.to_owned()).open(&SCHEMA).await.unwrap();
    execute(&db, "PRAGMA synchronous = OFF; PRAGMA locking_mode = EXCLUSIVE".to_owned()).await;
    db
}

pub async fn wipe(db: &Db) {
    let tables = Table::all().map(|table| table.to_string()).chain(["journal".to_owned(), "leases".to_owned()]);
    let deletes: String = tables.map(|table| format!("DELETE FROM {table};")).collect();
    execute(db, format!("BEGIN; {deletes} COMMIT")).await;
}

/// Whoever holds `epoch` then passes the fence.
pub async fn set_epoch(db: &Db, epoch: i64) {
    execute(db, format!("UPDATE leases SET epoch = {epoch}")).await;
}

/// Has one of the [`FOLD_STATEMENTS`] fail for as long as `work` takes.
pub async fn failing<T>(db: &Db, statement: &str, work: impl Future<Output = T>) -> T {
    execute(db, format!("CREATE TEMP TRIGGER cut BEFORE {statement} BEGIN SELECT RAISE(ABORT, 'cut short'); END"))
        .await;
    let result = work.await;
    execute(db, "DROP TRIGGER cut".to_owned()).await;
    result
}

async fn execute(db: &Db, sql: String) {
    with_pool!(db, pool => _ = sqlx::raw_sql(AssertSqlSafe(sql)).execute(pool).await.unwrap());
}

impl Store {
    /// A journal whose own fold, which goes by the real clock, never runs.
    pub fn journal_without_fold(&self) -> Journal {
        static STOPPED: LazyLock<Handle> = LazyLock::new(|| {
            let runtime = Builder::new_current_thread().build().unwrap();
            let handle = runtime.handle().clone();
            runtime.shutdown_background();
            handle
        });
        let _stopped = STOPPED.enter();
        Journal::open(self.clone())
    }

    pub async fn begin_fold(&self, after: i64, through: i64) -> Fold {
        Fold { after, through, blocks: self.blocks(after, through).await.unwrap() }
    }

    pub async fn finish_fold(&self, Fold { after, through, blocks }: Fold) -> anyhow::Result<()> {
        self.fold(after, through, blocks).await
    }
}

impl Contents {
    /// The tables, with the journal laid over them. It changes nothing, and shares no SQL with recovery.
    pub async fn read(db: &Db) -> Contents {
        static SELECT: LazyLock<String> = LazyLock::new(|| {
            let select =
                |table: Table| format!("SELECT {}, {}, value FROM {table} t", table as u8, table.padded_key("t"));
            let tables = Vec::from_iter(Table::all().map(select)).join(" UNION ALL ");
            format!("{tables} UNION ALL SELECT 255, sequence, 0, 0, 0, entry FROM journal")
        });
        let mut found: Vec<(i64, i64, i64, i64, i64, Vec<u8>)> =
            with_pool!(db, pool => sqlx::query_as(SELECT.as_str()).fetch_all(pool).await.unwrap());
        found.sort_unstable();
        let mut contents = Contents::default();
        for (table, a, b, c, d, value) in found {
            match Table::numbered(table as u8) {
                Some(table) => _ = contents.0.insert((table, [a, b, c, d]), value),
                None => contents.overlay(rows::decode(&value).unwrap()),
            }
        }
        contents
    }

    pub fn add(&mut self, entry: Entry) {
        self.overlay(entry.seal().blocks);
    }

    /// The first row in which the two differ.
    pub fn difference(&self, other: &Contents) -> Option<(Table, RowKey)> {
        self.0.keys().chain(other.0.keys()).copied().find(|row| self.0.get(row) != other.0.get(row))
    }

    fn overlay(&mut self, blocks: Vec<Block>) {
        let mut put = |(table, key, value): Row<&[u8]>| match value {
            Some(value) => _ = self.0.insert((table, key), value.to_vec()),
            None => _ = self.0.remove(&(table, key)),
        };
        blocks.iter().for_each(|block| block.read(&mut put).unwrap());
    }
}
