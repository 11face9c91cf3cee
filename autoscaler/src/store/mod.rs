//! Each group's record, decisions and history, on Postgres or SQLite. Reads are here; every change goes to the `writer`.

#[cfg(test)]
mod tests;
mod writer;

use std::time::Duration;

use prost::Message;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use sqlx::migrate;
use tokio::sync::{mpsc, oneshot};
use tonic::Status;
use watchpot_chassis::{
    Db,
    db::{self, Schema},
    with_pool,
};
use watchpot_model::{Time, group::Metric};
use watchpot_proto::{time, v1};

use self::writer::{Change, Writer};
use crate::policy::{Headcount, Minute, Placement, State};

pub static SCHEMA: Schema = Schema {
    service: crate::SERVICE,
    postgres: migrate!("migrations/postgres"),
    sqlite: migrate!("migrations/sqlite"),
};

/// History is stored, and thinned, by the hour.
pub const HOUR: Duration = Duration::from_secs(3600);

#[derive(Clone)]
pub struct Store {
    db: Db,
    changes: mpsc::Sender<(Change, oneshot::Sender<()>)>,
}

/// Names a group.
#[derive(Clone)]
pub struct Key {
    pub namespace: String,
    pub name: String,
}

/// What a group's next round starts from. Stored field by field: add fields at the end.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub state: State,
    pub placement: Placement,
    /// What was being scaled. Another has other replicas, so its size is taken as found.
    pub target: String,
    /// Rises with each commit, so that an actuator can tell a former leader's order from the latest.
    pub step: Time,
    /// How many decisions have been stored.
    pub sequence: i64,
    /// Each zone, as it last answered.
    pub seen: Vec<Headcount>,
    /// The rounds, close together, in which the actuator failed or had not done as it was told; and the last of them.
    pub failures: u32,
    pub last_failure: (Time, String),
    pub tuned: Time,
    /// What Prometheus was being asked for, and since when samples have been lacking.
    pub queried: Vec<Metric>,
    pub blind_since: Option<Time>,
}

/// What a round adds, beside its record.
#[derive(Default)]
pub struct Additions {
    /// It is stored under the record's `sequence`.
    pub decision: Option<v1::Decision>,
    /// All the minutes of each hour that has changed.
    pub hours: Vec<Vec<Minute>>,
    /// Thin or delete what is old at this time.
    pub tidy: Option<Time>,
}

impl Store {
    /// Commits succeed for as long as the writer runs, and `epoch` is that of the lease.
    pub fn open(db: Db, epoch: i64) -> (Store, Writer) {
        let (changes, queue) = mpsc::channel(writer::BATCH);
        (Store { db: db.clone(), changes }, Writer { db, epoch, queue })
    }

    pub async fn commit(&self, key: &Key, record: &Record, additions: Additions) -> Result<(), Status> {
        let decision = additions.decision.map(|decision| {
            let is_step = matches!(decision.action(), v1::Action::Expanded | v1::Action::Contracted);
            (time(decision.time.unwrap_or_default()), is_step || !decision.tuned.is_empty(), decision.encode_to_vec())
        });
        let hours = additions.hours.iter().filter_map(|minutes| {
            let hour = minutes.first()?.time.floor(HOUR);
            Some((hour, encode(minutes), encode(&[Minute::merge(hour, minutes)][..])))
        });
        let (sequence, record, hours, tidy) = (record.sequence, encode(record), hours.collect(), additions.tidy);
        self.write(Change::Round(writer::Round { key: key.clone(), record, sequence, decision, hours, tidy })).await
    }

    /// Deletes the other groups of a namespace. Every commit that was begun before this has ended after it.
    pub async fn keep_only(&self, namespace: &str, is_kept: impl Fn(&str) -> bool) -> Result<(), Status> {
        self.write(Change::Delete(Vec::new())).await?;
        let select = "SELECT name FROM groups WHERE namespace = $1";
        let names: Vec<String> =
            with_pool!(&self.db, pool => sqlx::query_scalar(select).bind(namespace).fetch_all(pool).await)
                .map_err(db::unavailable)?;
        let gone = names.into_iter().filter(|name| !is_kept(name));
        self.write(Change::Delete(gone.map(|name| Key { namespace: namespace.to_owned(), name }).collect())).await
    }

    pub async fn namespaces(&self) -> sqlx::Result<Vec<String>> {
        with_pool!(&self.db, pool => sqlx::query_scalar("SELECT DISTINCT namespace FROM groups").fetch_all(pool).await)
    }

    pub async fn record(&self, Key { namespace, name }: &Key) -> Result<Record, Status> {
        let select = "SELECT record FROM groups WHERE namespace = $1 AND name = $2";
        let found: sqlx::Result<Option<Vec<u8>>> = with_pool!(&self.db, pool => sqlx::query_scalar(select).bind(namespace).bind(name).fetch_optional(pool).await);
        found.map_err(db::unavailable)?.map_or_else(|| Ok(Record::default()), |bytes| decode(&bytes))
    }

    /// Oldest first, from up to `hours` stored hours.
    pub async fn history(
        &self,
        Key { namespace, name }: &Key,
        from: Time,
        hours: usize,
    ) -> Result<Vec<Minute>, Status> {
        let select = "SELECT coalesce(minutes, thinned) FROM history
            WHERE namespace = $1 AND name = $2 AND hour >= $3 ORDER BY hour LIMIT $4";
        let rows: sqlx::Result<Vec<Vec<u8>>> = with_pool!(&self.db, pool => {
            let query = sqlx::query_scalar(select).bind(namespace).bind(name);
            query.bind(from.floor(HOUR).0).bind(hours as i64).fetch_all(pool).await
        });
        let mut history = Vec::new();
        for row in rows.map_err(db::unavailable)? {
            history.extend(decode::<Vec<Minute>>(&row)?.into_iter().filter(|minute| minute.time >= from));
        }
        Ok(history)
    }

    /// Newest first, from the one numbered `last` on, each with its number.
    pub async fn decisions(
        &self,
        Key { namespace, name }: &Key,
        last: i64,
        end: Time,
        changes_only: bool,
        count: usize,
    ) -> Result<Vec<(i64, v1::Decision)>, Status> {
        let select = "SELECT sequence, decision FROM decisions
            WHERE namespace = $1 AND name = $2 AND sequence <= $3 AND time <= $4 AND (is_change OR NOT $5)
            ORDER BY sequence DESC LIMIT $6";
        let rows: sqlx::Result<Vec<(i64, Vec<u8>)>> = with_pool!(&self.db, pool => {
            let query = sqlx::query_as(select).bind(namespace).bind(name).bind(last).bind(end.0);
            query.bind(changes_only).bind(count as i64).fetch_all(pool).await
        });
        let read = |(sequence, bytes): (_, Vec<u8>)| Ok((sequence, Message::decode(&*bytes).map_err(db::unavailable)?));
        rows.map_err(db::unavailable)?.into_iter().map(read).collect()
    }

    async fn write(&self, change: Change) -> Result<(), Status> {
        let (done, committed) = oneshot::channel();
        _ = self.changes.send((change, done)).await;
        committed.await.map_err(|_| v1::ErrorReason::Unavailable.status("this autoscaler no longer leads"))
    }
}

fn encode(value: &(impl Serialize + ?Sized)) -> Vec<u8> {
    rmp_serde::to_vec(value).expect("MessagePack can hold any value")
}

fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Status> {
    rmp_serde::from_slice(bytes).map_err(db::unavailable)
}
