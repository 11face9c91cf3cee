//! Commits the changes of many groups at a time, behind the lease's fence.

use std::convert::Infallible;

use sqlx::{AssertSqlSafe, QueryBuilder};
use tokio::sync::{mpsc, oneshot};
use watchpot_chassis::{Db, lease::Error, with_pool};
use watchpot_model::{Time, limits};

use super::Key;

/// Changes in one transaction, and rows in one statement.
pub const BATCH: usize = 1000;

pub struct Writer {
    pub(super) db: Db,
    pub(super) epoch: i64,
    pub(super) queue: mpsc::Receiver<(Change, oneshot::Sender<()>)>,
}

pub enum Change {
    /// A batch has at most one for a group, whose loop waits for each.
    Round(Round),
    Delete(Vec<Key>),
}

/// Encoded for the tables.
pub struct Round {
    pub key: Key,
    pub record: Vec<u8>,
    pub sequence: i64,
    pub decision: Option<(Time, bool, Vec<u8>)>,
    pub hours: Vec<(Time, Vec<u8>, Vec<u8>)>,
    pub tidy: Option<Time>,
}

impl Writer {
    /// After a failure nobody knows what was committed, so it ends, and with it the term.
    pub async fn run(mut self) -> Result<Infallible, Error> {
        let mut batch = Vec::new();
        while self.queue.recv_many(&mut batch, BATCH).await > 0 {
            let (mut rounds, mut gone) = (Vec::new(), Vec::new());
            for (change, _) in &batch {
                match change {
                    Change::Round(round) => rounds.push(round),
                    Change::Delete(keys) => gone.extend(keys),
                }
            }
            self.commit(&rounds, &gone).await?;
            batch.drain(..).for_each(|(_, done)| _ = done.send(()));
        }
        Err(Error::Fenced)
    }

    async fn commit(&self, rounds: &[&Round], gone: &[&Key]) -> Result<(), Error> {
        let fence = AssertSqlSafe(format!("SELECT 1 FROM leases WHERE epoch = $1 {}", self.db.hold_lease()));
        let decisions: Vec<_> = rounds.iter().filter_map(|round| Some((round, round.decision.as_ref()?))).collect();
        let hours: Vec<_> = rounds.iter().flat_map(|round| round.hours.iter().map(|hour| (&round.key, hour))).collect();
        with_pool!(&self.db, pool => {
            let mut transaction = pool.begin().await?;
            Error::unless_matched(sqlx::query(fence).bind(self.epoch).fetch_all(&mut *transaction).await?.len() as u64)?;

            /// Inserts a row for each of `$items`, which names its group and its other values.
            macro_rules! insert {
                ($table:literal, $conflict:literal, $items:expr, $item:pat => $key:expr, $($value:expr),*) => {
                    for chunk in $items.chunks(BATCH) {
                        let mut query = QueryBuilder::new(concat!("INSERT INTO ", $table, " "));
                        query.push_values(chunk, |mut row, $item| {
                            row.push_bind(&$key.namespace).push_bind(&$key.name)$(.push_bind($value))*;
                        });
                        // Each number of rows makes another statement, which is not worth caching.
                        query.push($conflict).build().persistent(false).execute(&mut *transaction).await?;
                    }
                };
            }
            insert!(
                "groups", " ON CONFLICT (namespace, name) DO UPDATE SET record = excluded.record",
                rounds, round => round.key, &round.record
            );
            insert!(
                "decisions", "",
                decisions, (round, (time, is_change, decision)) => round.key, round.sequence, time.0, *is_change, decision
            );
            insert!(
                "history",
                " ON CONFLICT (namespace, name, hour) DO UPDATE SET minutes = excluded.minutes, thinned = excluded.thinned",
                hours, (key, (hour, minutes, thinned)) => key, hour.0, minutes, thinned
            );

            for (Key { namespace, name }, (statement, condition)) in removals(rounds, gone) {
                let sql = AssertSqlSafe(format!("{statement} WHERE namespace = $1 AND name = $2 AND {condition}"));
                sqlx::query(sql).bind(namespace).bind(name).persistent(false).execute(&mut *transaction).await?;
            }
            Ok(transaction.commit().await?)
        })
    }
}

/// Each is a statement, and a condition on the rows of a group.
fn removals<'a>(rounds: &[&'a Round], gone: &[&'a Key]) -> Vec<(&'a Key, (&'static str, String))> {
    let old = rounds.iter().filter_map(|round| Some((round, round.tidy?))).flat_map(|(round, now)| {
        let (first, oldest) = (round.sequence - limits::DECISIONS, now - limits::DECISION_AGE);
        let thin = format!("hour < {} AND minutes IS NOT NULL", (now - limits::HISTORY_BY_MINUTE).0);
        let statements = [
            ("DELETE FROM decisions", format!("(sequence <= {first} OR time < {})", oldest.0)),
            ("DELETE FROM history", format!("hour < {}", (now - limits::HISTORY_BY_HOUR).0)),
            ("UPDATE history SET minutes = NULL", thin),
        ];
        statements.map(|statement| (&round.key, statement))
    });
    let tables = ["DELETE FROM groups", "DELETE FROM decisions", "DELETE FROM history"];
    old.chain(gone.iter().flat_map(|&key| tables.map(|statement| (key, (statement, "true".to_owned()))))).collect()
}
