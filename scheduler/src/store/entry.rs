//! A journal entry: the rows that one turn changed, in compressed blocks.
//! However large a turn is, only one block of it is ever held uncompressed.

use std::mem;

use anyhow::Context;
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::{rows::RowKey, table::Table};

const BLOCK_BYTES: usize = 1 << 20;

/// One without a value was deleted.
pub type Row<V> = (Table, RowKey, Option<V>);

#[derive(Clone, Default)]
pub struct Entry {
    sealed: Sealed,
    block: Vec<u8>,
    rows: usize,
    /// Reused for each value.
    value: Vec<u8>,
}

#[derive(Clone, Default)]
pub struct Sealed {
    pub blocks: Vec<Block>,
    /// Its rows in the tables of history.
    pub history: Vec<Row<Bytes>>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Block {
    pub rows: usize,
    /// When it is unpacked.
    pub bytes: usize,
    packed: ByteBuf,
}

impl Entry {
    pub fn is_empty(&self) -> bool {
        self.rows == 0 && self.sealed.blocks.is_empty()
    }

    pub(super) fn put(&mut self, table: Table, key: RowKey, value: Option<impl Serialize>) {
        self.value.clear();
        let value = value.map(|value| {
            rmp_serde::encode::write(&mut self.value, &value).expect("a vector takes any value");
            &self.value[..]
        });
        let row = (table as u8, key, value.map(serde_bytes::Bytes::new));
        rmp_serde::encode::write(&mut self.block, &row).expect("a vector takes any value");
        self.sealed.history.extend(table.is_history().then(|| (table, key, value.map(Bytes::copy_from_slice))));
        self.rows += 1;
        if self.block.len() >= BLOCK_BYTES {
            self.close_block();
        }
    }

    pub(super) fn seal(mut self) -> Sealed {
        if self.rows > 0 {
            self.close_block();
        }
        self.sealed
    }

    fn close_block(&mut self) {
        let mut packed = lz4_flex::block::compress(&self.block);
        packed.shrink_to_fit();
        self.sealed.blocks.push(Block {
            rows: mem::take(&mut self.rows),
            bytes: self.block.len(),
            packed: packed.into(),
        });
        self.block.clear();
    }
}

impl Block {
    pub fn read(&self, mut take: impl FnMut(Row<&[u8]>)) -> anyhow::Result<()> {
        let unpacked = lz4_flex::block::decompress(&self.packed, self.bytes)?;
        let mut reader = rmp_serde::Deserializer::from_read_ref(&unpacked);
        for _ in 0..self.rows {
            let (table, key, value) = <(u8, RowKey, Option<&serde_bytes::Bytes>)>::deserialize(&mut reader)?;
            take((Table::numbered(table).context("unknown table")?, key, value.map(AsRef::as_ref)));
        }
        Ok(())
    }
}
