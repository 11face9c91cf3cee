//! What has been committed, and may not be in the tables yet. It is kept in memory, so that the fold need not read it
//! back, and no reader has to wait for the fold.

use std::{collections::BTreeMap, mem, ops::RangeInclusive};

use bytes::Bytes;

use super::{
    entry::{Block, Sealed},
    rows::RowKey,
    table::Table,
};

#[derive(Default)]
pub struct Backlog {
    /// Those that the fold has yet to take.
    blocks: Vec<Block>,
    pub gathered_bytes: usize,
    /// That of the last entry.
    pub sequence: i64,
    /// The last values in the tables of history, each with the sequence number of its entry.
    history: BTreeMap<(Table, RowKey), (i64, Option<Bytes>)>,
}

impl Backlog {
    pub fn add(&mut self, Sealed { blocks, history }: Sealed) {
        self.sequence += 1;
        self.gathered_bytes += blocks.iter().map(|block| block.bytes).sum::<usize>();
        self.history.extend(history.into_iter().map(|(table, key, value)| ((table, key), (self.sequence, value))));
        self.blocks.extend(blocks);
    }

    /// The blocks that have gathered, their bytes, and the sequence number of the last entry.
    pub fn take(&mut self) -> (Vec<Block>, usize, i64) {
        (mem::take(&mut self.blocks), mem::take(&mut self.gathered_bytes), self.sequence)
    }

    /// Call this when the tables have all up to and including `sequence`.
    pub fn forget(&mut self, sequence: i64) {
        self.history.retain(|_, (own, _)| *own > sequence);
    }

    /// A row without a value has been deleted.
    pub fn rows(&self, table: Table, keys: RangeInclusive<RowKey>) -> impl Iterator<Item = (RowKey, Option<Bytes>)> {
        let rows = self.history.range((table, *keys.start())..=(table, *keys.end()));
        rows.map(|(&(_, key), (_, value))| (key, value.clone()))
    }
}
