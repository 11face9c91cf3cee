//! Which namespaces there are.

use sqlx::AssertSqlSafe;
use watchpot_chassis::{Db, with_pool};
use watchpot_model::Time;

use super::table::Table;

pub struct Namespaces<'a>(pub &'a Db);

pub struct Namespace {
    pub name: String,
    pub created: Time,
    /// Its name stays taken, so that its tokens and logs can never become another's.
    pub is_deleted: bool,
}

impl Namespaces<'_> {
    /// By name.
    pub async fn all(&self) -> sqlx::Result<Vec<Namespace>> {
        let select = "SELECT name, created, deleted FROM namespaces ORDER BY name";
        let rows: Vec<(String, i64, Option<i64>)> =
            with_pool!(self.0, pool => sqlx::query_as(select).fetch_all(pool).await?);
        Ok(rows
            .into_iter()
            .map(|(name, created, deleted)| Namespace { name, created: Time(created), is_deleted: deleted.is_some() })
            .collect())
    }

    /// Does nothing if the name is taken.
    pub async fn create(&self, name: &str) -> sqlx::Result<()> {
        self.change("INSERT INTO namespaces (name, created) VALUES ($1, $2) ON CONFLICT DO NOTHING", name).await
    }

    pub async fn delete(&self, name: &str) -> sqlx::Result<()> {
        self.change("UPDATE namespaces SET deleted = $2 WHERE name = $1", name).await
    }

    /// Removes all data of a deleted namespace. The lease goes first, which fences any leader.
    pub async fn purge(&self, name: &str) -> sqlx::Result<()> {
        let tables = Table::all().map(|table| table.to_string()).chain(["journal".to_owned()]);
        for rows in
            ["leases WHERE name".to_owned()].into_iter().chain(tables.map(|table| format!("{table} WHERE namespace")))
        {
            let delete = AssertSqlSafe(format!("DELETE FROM {rows} = $1"));
            with_pool!(self.0, pool => sqlx::query(delete).bind(name).execute(pool).await.map(drop)?);
        }
        Ok(())
    }

    async fn change(&self, statement: &'static str, name: &str) -> sqlx::Result<()> {
        with_pool!(self.0, pool => sqlx::query(statement).bind(name).bind(Time::now().0).execute(pool).await.map(drop))
    }
}
