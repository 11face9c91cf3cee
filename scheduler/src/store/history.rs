//! Reads what has left the engine's memory. Unless it says otherwise, a read sees every commit so far.

use std::collections::{BTreeMap, BTreeSet};

use watchpot_chassis::with_pool;

use super::{
    History, batch,
    rows::{self, Decoder},
    table::Table,
};
use crate::engine::{Attempt, AttemptId, Key, Record, Version};

/// Attempts in one step of retention.
const PAGE: i64 = 250;
const OF_INSTANCE: &str = "FROM batch b CROSS JOIN attempts a
    WHERE a.namespace = {namespace} AND a.task = b.task AND a.scenario = b.scenario AND a.start = b.start";

impl History {
    /// The past attempts of these instances, oldest first.
    pub async fn attempts(&self, instances: &[Key]) -> anyhow::Result<BTreeMap<Key, Vec<Attempt>>> {
        let select = format!("SELECT a.task, a.scenario, a.start, a.number, a.value {OF_INSTANCE} ORDER BY a.number");
        let mut attempts: BTreeMap<Key, Vec<Attempt>> = BTreeMap::new();
        for (key, value) in
            self.find(Table::Instances, instances.iter().map(|&key| rows::instance_key(key)), &select).await?
        {
            attempts.entry(rows::instance(key)).or_default().push(rows::decode(&value)?);
        }
        Ok(attempts)
    }

    /// The last success of each of these instances that has had one.
    pub async fn successes(&self, instances: &[Key]) -> anyhow::Result<BTreeMap<Key, Attempt>> {
        let past = self.attempts(instances).await?.into_iter();
        Ok(past
            .filter_map(|(key, attempts)| Some((key, attempts.into_iter().rfind(Attempt::has_succeeded)?)))
            .collect())
    }

    /// Those of `attempts` that are in the store.
    pub async fn stored(&self, attempts: &[AttemptId]) -> anyhow::Result<BTreeSet<AttemptId>> {
        let select =
            format!("SELECT a.task, a.scenario, a.start, a.number, b.value {OF_INSTANCE} AND a.number = b.number");
        let found = self.find(Table::Attempts, attempts.iter().map(|&id| rows::attempt_key(id)), &select).await?;
        Ok(found.into_iter().map(|(key, _)| AttemptId { key: rows::instance(key), number: key[3] as u32 }).collect())
    }

    /// The next few attempts in order of their ids. It misses those of the last second.
    pub async fn attempts_after(&self, after: AttemptId) -> anyhow::Result<Vec<(Key, Attempt)>> {
        let select = "SELECT task, scenario, start, number, value FROM attempts
            WHERE namespace = $1 AND (task, scenario, start, number) > ($2, $3, $4, $5)
            ORDER BY task, scenario, start, number LIMIT $6";
        let page = with_pool!(&self.store.db, pool => {
            let query = sqlx::query_as(select).bind(&self.store.namespace);
            rows::attempt_key(after).into_iter().fold(query, |query, column| query.bind(column)).bind(PAGE).fetch_all(pool).await?
        });
        page.into_iter()
            .map(batch::keyed)
            .map(|(key, value)| Ok((rows::instance(key), rows::decode(&value)?)))
            .collect()
    }

    pub async fn version(&self, number: u64) -> anyhow::Result<Option<Version>> {
        let select = format!(
            "SELECT {}, value FROM versions WHERE namespace = {{namespace}} AND version IN (SELECT version FROM batch)",
            Table::Versions.padded_key()
        );
        let Some((key, value)) = self.find(Table::Versions, [[number as i64, 0, 0, 0]], &select).await?.pop() else {
            return Ok(None);
        };
        let record =
            tokio::task::spawn_blocking(move || Decoder::default().record(Table::Versions, key, &value)).await??;
        Ok(if let Record::Version(version) = record { Some(version) } else { None })
    }

    async fn find(
        &self,
        like: Table,
        keys: impl IntoIterator<Item = rows::RowKey>,
        select: &str,
    ) -> anyhow::Result<Vec<(rows::RowKey, Vec<u8>)>> {
        let keys: Vec<_> = BTreeSet::from_iter(keys).into_iter().map(|key| (key, &[][..])).collect();
        if !keys.is_empty() {
            self.catch_up().await?;
        }
        Ok(self.store.for_batch(like, &keys, select).await?)
    }
}
