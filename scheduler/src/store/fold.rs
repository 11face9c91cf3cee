//! Moves journal entries into the tables.

use std::{cmp::Reverse, ops::Range, vec};

use anyhow::Context;
use sqlx::AssertSqlSafe;
use watchpot_chassis::{lease, with_pool};

use super::{
    Store,
    batch::POSTGRES_ROWS,
    entry::Block,
    numbered,
    rows::{self, RowKey},
    table::Table,
};

/// The memory of what is unpacked at a time. A row that changes several times within this is written once.
const PORTION_BYTES: usize = 48 << 20;

/// The last value of each row in some blocks, in order of table and key, which is how an index takes them fastest.
struct Portion {
    values: Vec<u8>,
    rows: Vec<Row>,
}

struct Row {
    table: Table,
    key: RowKey,
    /// Later rows have higher ones.
    number: u32,
    /// Where its value is in `values`. A deleted row's is empty.
    value: Range<u32>,
}

impl Store {
    /// Folds what former leaders left in the journal.
    pub async fn settle(&self) -> anyhow::Result<()> {
        self.fold(0, i64::MAX, self.blocks(0, i64::MAX).await?).await
    }

    pub(super) async fn blocks(&self, after: i64, through: i64) -> anyhow::Result<Vec<Block>> {
        let select =
            "SELECT entry FROM journal WHERE sequence > $1 AND sequence <= $2 AND namespace = $3 ORDER BY sequence";
        let entries: Vec<Vec<u8>> = with_pool!(&self.db, pool => {
            sqlx::query_scalar(select).bind(after).bind(through).bind(&self.namespace).fetch_all(pool).await?
        });
        let blocks: anyhow::Result<Vec<Vec<Block>>> = entries.iter().map(|entry| rows::decode(entry)).collect();
        Ok(blocks.context("can't read the journal")?.into_iter().flatten().collect())
    }

    /// Writes the blocks of the entries after `after`, up to and including `through`, and then deletes those entries.
    ///
    /// This needs no transaction, which a frozen leader could hold open. Entries are values, not commands, and are
    /// deleted last: a fold that is cut short is simply done again.
    pub(super) async fn fold(&self, after: i64, through: i64, blocks: Vec<Block>) -> anyhow::Result<()> {
        if blocks.is_empty() {
            return Ok(());
        }
        let mut blocks = blocks.into_iter();
        while blocks.len() > 0 {
            let portion;
            (portion, blocks) = tokio::task::spawn_blocking(move || (Portion::take(&mut blocks), blocks)).await?;
            let Portion { values, rows } = portion.context("can't read the journal")?;
            for rows in rows.chunk_by(|one, next| one.table == next.table).flat_map(|own| own.chunks(POSTGRES_ROWS)) {
                self.write(rows[0].table, rows, &values).await?;
            }
        }

        let delete = format!(
            "DELETE FROM journal WHERE sequence > $1 AND sequence <= $2 AND namespace = $3 AND {}",
            self.fence()
        );
        let deleted = with_pool!(&self.db, pool => {
            let query = sqlx::query(AssertSqlSafe(numbered(&delete, 2))).bind(after).bind(through);
            query.bind(&self.namespace).bind(self.epoch).execute(pool).await?.rows_affected()
        });
        if deleted == 0 { Err(lease::Error::Fenced.into()) } else { Ok(()) }
    }

    async fn write(&self, table: Table, rows: &[Row], values: &[u8]) -> sqlx::Result<()> {
        let (key, fence) = (table.key().join(", "), self.fence());
        let upsert = format!(
            "INSERT INTO {table} (namespace, {key}, value) SELECT {{namespace}}, {key}, value FROM batch WHERE {fence}
             ON CONFLICT (namespace, {key}) DO UPDATE SET value = excluded.value"
        );
        let delete = format!("DELETE FROM {table} WHERE {} AND {fence}", self.in_batch(table));
        let rows = rows.iter().map(|Row { key, value, .. }| (*key, &values[value.start as usize..value.end as usize]));
        let (gone, present): (Vec<_>, Vec<_>) = rows.partition(|(_, value)| value.is_empty());
        self.for_batch(table, &present, &upsert).await?;
        self.for_batch(table, &gone, &delete).await.map(drop)
    }
}

impl Portion {
    fn take(blocks: &mut vec::IntoIter<Block>) -> anyhow::Result<Portion> {
        let (mut taken, mut count, mut bytes) = (Vec::new(), 0, 0);
        while bytes + count * size_of::<Row>() < PORTION_BYTES
            && let Some(block) = blocks.next()
        {
            (count, bytes) = (count + block.rows, bytes + block.bytes);
            taken.push(block);
        }
        let (mut values, mut rows) = (Vec::with_capacity(bytes), Vec::with_capacity(count));
        for block in taken {
            block.read(|(table, key, value)| {
                let start = values.len() as u32;
                values.extend_from_slice(value.unwrap_or_default());
                rows.push(Row { table, key, number: rows.len() as u32, value: start..values.len() as u32 });
            })?;
        }
        rows.sort_unstable_by_key(|row| (row.table, row.key, Reverse(row.number)));
        rows.dedup_by_key(|row| (row.table, row.key));
        Ok(Portion { values, rows })
    }
}
