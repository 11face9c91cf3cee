//! The leader's way to the store: commits, with the fold running behind them.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use anyhow::anyhow;
use sqlx::{AssertSqlSafe, SqlSafeStr, SqlStr};
use tokio::sync::{Notify, watch};
use tokio_util::task::AbortOnDropHandle;
use watchpot_chassis::{lease, with_pool};

use super::{Entry, Store, backlog::Backlog, numbered};

/// The fold lets entries gather for this long, or until they are this large. What is made due, starts and finishes
/// meanwhile is written once.
const GATHERING: Duration = Duration::from_secs(3);
const GATHERED_BYTES: usize = 32 << 20;
/// Commits wait while the fold is this far behind. It bounds the memory, and the time to recover.
const BACKLOG_BYTES: usize = 96 << 20;

pub struct Journal {
    insert: SqlStr,
    /// Both in bytes, unpacked.
    committed: usize,
    folded: watch::Receiver<usize>,
    hurry: Arc<Notify>,
    history: History,
    folding: AbortOnDropHandle<anyhow::Error>,
}

/// Reads what has left the engine's memory.
#[derive(Clone)]
pub struct History {
    pub(super) store: Store,
    pub(super) backlog: Arc<Mutex<Backlog>>,
}

impl Journal {
    /// What former leaders left in the journal must have been folded.
    pub fn open(store: Store) -> Journal {
        let insert =
            format!("INSERT INTO journal (sequence, entry, namespace) SELECT $1, $2, $3 WHERE {}", store.fence());
        let (history, hurry) = (History { store, backlog: Arc::default() }, Arc::<Notify>::default());
        let (progress, folded) = watch::channel(0);
        let folding = AbortOnDropHandle::new(tokio::spawn(keep_folding(history.clone(), hurry.clone(), progress)));
        let insert = AssertSqlSafe(Arc::<str>::from(numbered(&insert, 2))).into_sql_str();
        Journal { insert, committed: 0, folded, hurry, history, folding }
    }

    pub fn history(&self) -> History {
        self.history.clone()
    }

    /// Makes an entry durable. After an error it may or may not be: the leader must step down and reload.
    pub async fn commit(&mut self, entry: Entry) -> anyhow::Result<()> {
        if entry.is_empty() {
            return Ok(());
        }
        let entry = entry.seal();
        self.await_fold(BACKLOG_BYTES).await?;
        let History { store: Store { db, namespace, epoch }, backlog } = &self.history;
        let sequence = backlog.lock().unwrap().sequence + 1;
        lease::Error::unless_matched(with_pool!(db, pool => {
            let query = sqlx::query(self.insert.clone()).bind(sequence).bind(rmp_serde::to_vec(&entry.blocks)?);
            query.bind(namespace).bind(epoch).execute(pool).await?.rows_affected()
        }))?;
        self.committed += entry.blocks.iter().map(|block| block.bytes).sum::<usize>();
        let mut backlog = backlog.lock().unwrap();
        backlog.add(entry);
        if backlog.gathered_bytes > GATHERED_BYTES {
            self.hurry.notify_one();
        }
        Ok(())
    }

    /// Resolves if the fold fails.
    pub async fn broken(&mut self) -> anyhow::Error {
        (&mut self.folding).await.unwrap_or_else(Into::into)
    }

    /// Returns when the fold is no more than `bytes` behind.
    pub(super) async fn await_fold(&mut self, bytes: usize) -> anyhow::Result<()> {
        while self.committed - *self.folded.borrow_and_update() > bytes {
            self.hurry.notify_one();
            self.folded.changed().await.map_err(|_| anyhow!("the fold has stopped"))?;
        }
        Ok(())
    }
}

async fn keep_folding(history: History, hurry: Arc<Notify>, progress: watch::Sender<usize>) -> anyhow::Error {
    let (History { store, backlog }, mut after) = (history, 0);
    loop {
        _ = tokio::time::timeout(GATHERING, hurry.notified()).await;
        let (blocks, bytes, through) = backlog.lock().unwrap().take();
        if let Err(error) = store.fold(after, through, blocks).await {
            return error;
        }
        backlog.lock().unwrap().forget(through);
        progress.send_modify(|folded| *folded += bytes);
        after = through;
    }
}
