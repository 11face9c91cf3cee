//! Statements over many rows: the one thing that each dialect does its own way.

use sqlx::AssertSqlSafe;
use watchpot_chassis::Db;

use super::{Store, numbered, rows::RowKey, table::Table};

/// On SQLite a commit waits for the statement in progress, so these are short.
const SQLITE_ROWS: usize = 500;
pub const POSTGRES_ROWS: usize = 5_000;

type Row = (i64, i64, i64, i64, Vec<u8>);

pub fn keyed((a, b, c, d, value): Row) -> (RowKey, Vec<u8>) {
    ([a, b, c, d], value)
}

impl Store {
    /// Selects `columns` of the rows of `table`, called `t`, whose keys start with one in `batch`. Each is looked up
    /// in the index: left to itself, Postgres may read millions of rows to find a thousand.
    pub(super) fn look_up(&self, columns: &str, table: Table, like: Table) -> String {
        let matches: String = like.key().iter().map(|column| format!(" AND t.{column} = batch.{column}")).collect();
        let rows = format!("{table} t WHERE t.namespace = {{namespace}}{matches}");
        match self.db {
            Db::Postgres(_) => format!("SELECT own.* FROM batch, LATERAL (SELECT {columns} FROM {rows} OFFSET 0) own"),
            Db::Sqlite(_) => format!("SELECT {columns} FROM batch CROSS JOIN {rows}"),
        }
    }

    /// A condition that holds for the rows of `table` whose keys are in `batch`.
    pub(super) fn in_batch(&self, table: Table) -> String {
        let key = table.key().join(", ");
        match self.db {
            Db::Postgres(_) => format!("ctid = ANY (ARRAY ({}))", self.look_up("t.ctid", table, table)),
            Db::Sqlite(_) => format!("(namespace, {key}) IN (SELECT {{namespace}}, {key} FROM batch)"),
        }
    }
    /// Runs `statement` on `rows`, a part at a time. It sees them as the table `batch`, with the columns of `like`.
    pub(super) async fn for_batch(
        &self,
        like: Table,
        rows: &[(RowKey, &[u8])],
        statement: &str,
    ) -> sqlx::Result<Vec<(RowKey, Vec<u8>)>> {
        let (columns, width) = (like.key().join(", "), like.key().len());
        let sql = |source: String, parameters: usize| {
            AssertSqlSafe(numbered(&format!("WITH batch ({columns}, value) AS ({source}) {statement}"), parameters))
        };
        let mut found: Vec<Row> = Vec::new();
        match &self.db {
            Db::Postgres(pool) => {
                let arrays: String = (1..=width).map(|parameter| format!("${parameter}::bigint[], ")).collect();
                for part in rows.chunks(POSTGRES_ROWS) {
                    let mut query = sqlx::query_as(sql(
                        format!("SELECT * FROM UNNEST({arrays}${}::bytea[])", width + 1),
                        width + 1,
                    ));
                    for column in 0..width {
                        query = query.bind(part.iter().map(|(key, _)| key[column]).collect::<Vec<_>>());
                    }
                    query = query.bind(part.iter().map(|&(_, value)| value).collect::<Vec<_>>());
                    found.extend(query.bind(&self.namespace).bind(self.epoch).fetch_all(pool).await?);
                }
            }
            Db::Sqlite(pool) => {
                let row = format!("({}?)", "?, ".repeat(width));
                for part in rows.chunks(SQLITE_ROWS) {
                    let values = format!("VALUES {}", vec![row.as_str(); part.len()].join(", "));
                    let mut query =
                        sqlx::query_as(sql(values, part.len() * (width + 1))).persistent(part.len() == SQLITE_ROWS);
                    for &(key, value) in part {
                        query = key[..width].iter().fold(query, |query, &column| query.bind(column)).bind(value);
                    }
                    found.extend(query.bind(&self.namespace).bind(self.epoch).fetch_all(pool).await?);
                }
            }
        }
        Ok(found.into_iter().map(keyed).collect())
    }
}
