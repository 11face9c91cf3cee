//! Reads what has left the engine's memory. Unless it says otherwise, a read sees every commit so far.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;

use watchpot_chassis::with_pool;

use super::{
    History, batch,
    rows::{self, Decoder, RowKey},
    table::Table,
};
use crate::engine::{Attempt, AttemptId, Key, Record, Version};

/// Attempts in one step of retention.
const PAGE: i64 = 250;

impl History {
    /// The past attempts of these instances, oldest first.
    pub async fn attempts(&self, instances: &[Key]) -> anyhow::Result<BTreeMap<Key, Vec<Attempt>>> {
        let keys = instances.iter().map(|&key| rows::instance_key(key));
        let mut attempts: BTreeMap<Key, Vec<Attempt>> = BTreeMap::new();
        for (key, value) in self.find(Table::Attempts, Table::Instances, keys).await? {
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
        let keys = attempts.iter().map(|&id| rows::attempt_key(id));
        let found = self.find(Table::Attempts, Table::Attempts, keys).await?;
        Ok(found.into_keys().map(|key| AttemptId { key: rows::instance(key), number: key[3] as u32 }).collect())
    }

    /// The next few attempts in order of their ids. It misses those that have yet to be folded.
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
        let mut found = self.find(Table::Versions, Table::Versions, [[number as i64, 0, 0, 0]]).await?;
        let Some((key, value)) = found.pop_first() else { return Ok(None) };
        let record =
            tokio::task::spawn_blocking(move || Decoder::default().record(Table::Versions, key, &value)).await??;
        Ok(if let Record::Version(version) = record { Some(version) } else { None })
    }

    /// The rows of `table` whose keys start with one of `keys`, which have the columns of `like`.
    async fn find(
        &self,
        table: Table,
        like: Table,
        keys: impl IntoIterator<Item = RowKey>,
    ) -> anyhow::Result<BTreeMap<RowKey, Bytes>> {
        let keys: Vec<_> = BTreeSet::from_iter(keys).into_iter().map(|key| (key, &[][..])).collect();
        // The backlog comes first: a row that leaves it meanwhile is in the table by then.
        let mut unfolded = Vec::new();
        for &(first, _) in &keys {
            let mut last = first;
            last[like.key().len()..].fill(i64::MAX);
            unfolded.extend(self.backlog.lock().unwrap().rows(table, first..=last));
        }
        let select = self.store.look_up(&format!("{}, t.value", table.padded_key("t")), table, like);
        let stored = self.store.for_batch(like, &keys, &select).await?;
        let mut found: BTreeMap<RowKey, Bytes> = stored.into_iter().map(|(key, value)| (key, value.into())).collect();
        for (key, value) in unfolded {
            _ = if let Some(value) = value { found.insert(key, value) } else { found.remove(&key) };
        }
        Ok(found)
    }
}
