//! Durable state, on Postgres or SQLite.
//!
//! A commit appends one row to the journal. The fold moves those into tables in the background, in bulk, and so
//! writes an instance once however often it changed meanwhile. Every write is fenced by the lease.

mod backlog;
mod batch;
mod candidates;
mod entry;
mod fold;
mod history;
mod journal;
mod namespaces;
#[cfg(test)]
pub mod probe;
mod rows;
mod table;
#[cfg(test)]
mod tests;
#[cfg(test)]
mod year;

use std::collections::BTreeMap;

use anyhow::Context;
pub use candidates::Candidates;
pub use entry::Entry;
use futures::TryStreamExt;
pub use journal::{History, Journal};
pub use namespaces::{Namespace, Namespaces};
pub use rows::Answer;
use serde::de::DeserializeOwned;
use sqlx::{AssertSqlSafe, Row, migrate};
use watchpot_chassis::{Db, db::Schema, lease::Lease, with_pool};

use self::{
    rows::{Decoder, RowKey},
    table::Table,
};
use crate::{alerts::Letter, engine::Record};

pub static SCHEMA: Schema =
    Schema { service: "scheduler", postgres: migrate!("migrations/postgres"), sqlite: migrate!("migrations/sqlite") };

/// One namespace's data, as the holder of one epoch of its lease sees it.
#[derive(Clone)]
pub struct Store {
    db: Db,
    namespace: String,
    epoch: i64,
}

/// What a new leader starts from.
pub struct Recovered {
    pub records: Vec<Record>,
    /// By sequence number.
    pub answers: BTreeMap<i64, Answer>,
    pub letters: BTreeMap<i64, Letter>,
}

impl Store {
    pub fn new(db: Db, lease: &Lease) -> Store {
        Store { db, namespace: lease.name().to_owned(), epoch: lease.epoch() }
    }

    /// Loads the tables. Call [`Store::settle`] first.
    pub async fn recover(&self) -> anyhow::Result<Recovered> {
        let (mut decoder, mut records) = (Decoder::default(), Vec::new());
        for table in Table::loaded() {
            self.load(table, |key, value| decoder.record(table, key, value).map(|record| records.push(record))).await?;
        }
        Ok(Recovered {
            records,
            answers: self.sequence(Table::Requests).await?,
            letters: self.sequence(Table::Letters).await?,
        })
    }

    async fn sequence<T: DeserializeOwned>(&self, table: Table) -> anyhow::Result<BTreeMap<i64, T>> {
        let mut all = BTreeMap::new();
        self.load(table, |key, value| rows::decode(value).map(|value| _ = all.insert(key[0], value))).await?;
        Ok(all)
    }

    /// Takes each row while the database is sending the next.
    async fn load(
        &self,
        table: Table,
        mut take: impl FnMut(RowKey, &[u8]) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let (columns, width) = (table.key().join(", "), table.key().len());
        let order = match table {
            Table::Versions => "ORDER BY version DESC LIMIT 1".to_owned(),
            // Any will do, and Postgres may sort a million on disk before it sends the first.
            Table::Instances => String::new(),
            _ => format!("ORDER BY {columns}"),
        };
        let select = AssertSqlSafe(format!("SELECT {columns}, value FROM {table} WHERE namespace = $1 {order}"));
        with_pool!(&self.db, pool => {
            let mut rows = sqlx::query(select).bind(&self.namespace).fetch(pool);
            while let Some(row) = rows.try_next().await? {
                let mut key = RowKey::default();
                for (column, part) in key[..width].iter_mut().enumerate() {
                    *part = row.try_get_unchecked(column)?;
                }
                take(key, row.try_get_unchecked(width)?).with_context(|| format!("can't read {table} {key:?}"))?;
            }
        });
        Ok(())
    }

    /// A condition that holds only for the present leader, and keeps it so until the statement has committed.
    fn fence(&self) -> String {
        format!(
            "EXISTS (SELECT 1 FROM leases WHERE name = {{namespace}} AND epoch = {{epoch}} {})",
            self.db.hold_lease()
        )
    }
}

/// Fills in `{namespace}` and `{epoch}` as the two parameters that follow the statement's own.
fn numbered(sql: &str, own_parameters: usize) -> String {
    sql.replace("{namespace}", &format!("${}", own_parameters + 1))
        .replace("{epoch}", &format!("${}", own_parameters + 2))
}
