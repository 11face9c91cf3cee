//! The same tests on both stores.

use std::{sync::Arc, time::Duration};

use tempfile::TempDir;
use watchpot_chassis::{Database, lease::Holder};
use watchpot_model::{Action, Definitions, Graph, Task, Time};

use super::*;
use crate::engine::{
    Attempt, AttemptId, Clock, Engine, Identity, Key, Offer, Order, Outcome, Registration, Settings, State,
};

pub const SETTINGS: Settings = Settings { runner_lease: Duration::from_secs(60), once: false };
pub const CLOCK: Clock = Clock { now: Time(1_772_366_400_000), uptime: Duration::ZERO };

/// The folder must outlive the databases.
pub async fn databases() -> ([Db; 2], TempDir) {
    let folder = TempDir::new().unwrap();
    let open = async |database: Database| database.open(&SCHEMA).await.unwrap();
    let sqlite = open(Database::Sqlite(folder.path().to_owned())).await;
    ([sqlite, open(watchpot_integration_tests::postgres().await).await], folder)
}

async fn acquire(db: &Db, holder: &str) -> Option<Lease> {
    Lease::acquire(db, "default", &Holder { id: holder.to_owned(), address: format!("{holder}:1") }).await.unwrap()
}

pub async fn take_over(db: &Db) -> (Store, Recovered) {
    let store = Store::new(db.clone(), &acquire(db, "same").await.unwrap());
    store.settle().await.unwrap();
    let recovered = store.recover().await.unwrap();
    (store, recovered)
}

fn answer(text: &str) -> Answer {
    Answer { request_id: text.to_owned(), request_digest: vec![0, 255], response: Vec::new() }
}

fn entry(answers: impl IntoIterator<Item = (i64, Option<Answer>)>) -> Entry {
    let mut entry = Entry::default();
    answers.into_iter().for_each(|(sequence, answer)| entry.answer(sequence, answer.as_ref()));
    entry
}

pub async fn count(db: &Db, table: &str) -> i64 {
    let count = AssertSqlSafe(format!("SELECT count(*) FROM {table}"));
    with_pool!(db, pool => sqlx::query_scalar(count).fetch_one(pool).await.unwrap())
}

#[tokio::test]
async fn a_lease_has_one_holder_until_it_is_released() {
    let (databases, _folder) = databases().await;
    for db in databases {
        let first = acquire(&db, "first").await.unwrap();
        assert!(acquire(&db, "second").await.is_none());
        first.release().await.unwrap();
        assert_eq!(acquire(&db, "second").await.unwrap().epoch(), 2);
        assert_eq!(Lease::address(&db, "default").await.unwrap().unwrap(), "second:1");
    }
}

#[tokio::test]
async fn recovery_gives_the_last_value_of_each_row_whether_or_not_it_was_folded() {
    let (databases, _folder) = databases().await;
    for db in databases {
        let (mut random, mut expected) = (fastrand::Rng::with_seed(1), BTreeMap::new());
        for _term in 0..4 {
            let (store, recovered) = take_over(&db).await;
            assert_eq!((&recovered.answers, count(&db, "journal").await), (&expected, 0));
            let mut journal = Journal::open(store);
            for commit in 0..4 {
                // More than one statement of either dialect takes.
                let changes = (0..random.usize(1..9000)).map(|_| {
                    (random.i64(..0) % 20_000, (random.u8(..4) > 0).then(|| answer(&random.u32(..).to_string())))
                });
                let changes: Vec<_> = changes.collect();
                for (sequence, answer) in changes.clone() {
                    _ = if let Some(answer) = answer {
                        expected.insert(sequence, answer)
                    } else {
                        expected.remove(&sequence)
                    };
                }
                journal.commit(entry(changes)).await.unwrap();
                if commit == 1 {
                    journal.await_fold(0).await.unwrap();
                }
            }
        }
    }
}

#[tokio::test]
async fn an_entry_larger_than_the_fold_takes_at_once_keeps_its_order() {
    let (databases, _folder) = databases().await;
    for db in databases {
        let large = |round: i64| Answer { response: vec![round as u8; 1 << 20], ..answer("large") };
        let changes = (0..100).map(|round| (round % 3, (round != 97).then(|| large(round))));
        Journal::open(take_over(&db).await.0).commit(entry(changes)).await.unwrap();
        assert!(take_over(&db).await.1.answers == [(0, large(99)), (2, large(98))].into());
    }
}

#[tokio::test]
async fn history_has_every_commit_however_far_the_fold_has_got() {
    let (databases, _folder) = databases().await;
    for db in databases {
        let (mut random, mut expected) = (fastrand::Rng::with_seed(2), BTreeMap::new());
        let mut journal = Journal::open(take_over(&db).await.0);
        let keys = Vec::from_iter((0..4).map(|start| Key { start: Time(start), ..Key::FIRST }));
        let ids = Vec::from_iter(keys.iter().flat_map(|&key| (1..4).map(move |number| AttemptId { key, number })));
        for version in 0..100 {
            let (id, mut entry) = (ids[random.usize(..ids.len())], Entry::default());
            if random.u8(..3) == 0 {
                expected.remove(&id);
                entry.record(&Record::Expiry(id));
            } else {
                let mut attempt = Attempt::stand_in();
                (attempt.number, attempt.version) = (id.number, version);
                expected.insert(id, attempt.clone());
                entry.record(&Record::Attempt(id.key, Box::new(attempt)));
            }
            journal.commit(entry).await.unwrap();
            if random.u8(..5) == 0 {
                journal.await_fold(0).await.unwrap();
            }
            let attempts = journal.history().attempts(&keys).await.unwrap();
            assert!(attempts.values().flatten().eq(expected.values()), "after {version}");
            assert!(journal.history().stored(&ids).await.unwrap().iter().eq(expected.keys()), "after {version}");
        }
    }
}

#[tokio::test]
async fn a_deposed_leader_can_neither_commit_nor_fold() {
    let (databases, _folder) = databases().await;
    for db in databases {
        let (old, _) = take_over(&db).await;
        let mut journal = Journal::open(old.clone());
        journal.commit(entry([(1, Some(answer("kept")))])).await.unwrap();
        let (new, _) = take_over(&db).await;
        assert!(
            journal
                .commit(entry([(2, Some(answer("fenced")))]))
                .await
                .unwrap_err()
                .to_string()
                .contains("taken the lease")
        );

        // The new leader's entry has a sequence number that the old one may still mean to fold.
        let mut unfolded = Journal::open(new);
        unfolded.commit(entry([(1, None), (3, Some(answer("new")))])).await.unwrap();
        drop(unfolded);
        assert!(old.settle().await.is_err());
        assert_eq!(Vec::from_iter(old.sequence::<Answer>(Table::Requests).await.unwrap().into_keys()), [1]);
        assert_eq!(take_over(&db).await.1.answers, [(3, answer("new"))].into());
    }
}

#[tokio::test]
async fn on_postgres_a_takeover_waits_for_a_write_in_progress_and_a_renewal_does_not() {
    let ([_, db], _folder) = databases().await;
    let (Db::Postgres(pool), (store, _)) = (&db, take_over(&db).await) else { unreachable!() };
    let mut writing = pool.begin().await.unwrap();
    let fence = AssertSqlSafe(numbered(&format!("SELECT {}", store.fence()), 0));
    assert!(
        sqlx::query_scalar::<_, bool>(fence).bind("default").bind(store.epoch).fetch_one(&mut *writing).await.unwrap()
    );

    let impatiently =
        |change: &str| sqlx::raw_sql(AssertSqlSafe(format!("SET LOCAL lock_timeout = 1; UPDATE leases SET {change}")));
    impatiently("expires = expires + 1").execute(pool).await.unwrap();
    assert!(impatiently("epoch = epoch + 1").execute(pool).await.unwrap_err().to_string().contains("lock timeout"));
}

#[tokio::test]
async fn on_postgres_a_connection_that_takes_no_writes_is_given_up() {
    let ([_, Db::Postgres(pool)], _folder) = databases().await else { unreachable!() };
    sqlx::raw_sql("SET default_transaction_read_only = on").execute(&pool).await.unwrap();
    assert_eq!(pool.check().await.unwrap_err().to_string(), "it is read-only");
    pool.check().await.unwrap();
}

#[tokio::test]
async fn an_engine_comes_back_with_its_definitions_ranges_and_running_attempts() {
    let (databases, _folder) = databases().await;
    for db in databases {
        let daily = |zone: &str| Task {
            name: "daily".into(),
            action: Some(Action::Argv(vec!["true".to_owned()])),
            schedule: Some("@daily".to_owned()),
            timezone: Some(zone.to_owned()),
            retry_delay: Some(Duration::from_millis(1500)),
            ..Task::default()
        };
        let (store, recovered) = take_over(&db).await;
        let (mut journal, mut engine) = (Journal::open(store), Engine::recover(SETTINGS, CLOCK, recovered.records));
        for zone in ["UTC", "Asia/Tokyo"] {
            let graph = Graph::new(Definitions {
                tasks: vec![daily(zone)],
                pools: [("spare".to_owned(), 1)].into(),
                ..Definitions::default()
            })
            .unwrap();
            engine.apply(engine.plan(Arc::new(graph), false));
        }
        let runner = engine.connect();
        let (identity, offer) = (
            Identity { name: "runner".into(), session: 1 },
            Offer { slots: 1, runs_commands: true, ..Offer::default() },
        );
        engine.register(runner, Registration { identity, offer, attempts: Default::default() }).unwrap();
        let february = engine.target(engine.id(0).base(), "2026-02".parse().ok(), CLOCK.now);
        engine.need(&[february]).unwrap();
        for day in 0..3 {
            let mut entry = Entry::default();
            let effects = engine.decide(&mut entry);
            journal.commit(entry).await.unwrap();
            let Some(&(_, Order::Start(attempt))) = effects.orders.last() else { panic!("nothing started") };
            engine.report(
                runner,
                attempt,
                Outcome::Succeeded,
                String::new(),
                [("day".to_owned(), day.to_string())].into(),
            );
        }
        drop(journal);

        let (store, recovered) = take_over(&db).await;
        let mut restored = Engine::recover(SETTINGS, CLOCK, recovered.records);
        restored.decide(&mut Vec::new());
        let keys: Vec<Key> = restored.instances(february).collect();
        assert_eq!((restored.version(), restored.graph().definitions()), (2, engine.graph().definitions()));
        assert_eq!(keys, engine.instances(february).collect::<Vec<_>>());
        let states: Vec<State> = keys[..4].iter().map(|&key| restored.state(key)).collect();
        assert_eq!(states, [State::Succeeded, State::Succeeded, State::Running, State::Ready]);
        let journal = Journal::open(store);
        assert_eq!(
            journal.history().attempts(&keys).await.unwrap()[&keys[1]][0].ending.as_ref().unwrap().outputs["day"],
            "1"
        );
        assert_eq!((count(&db, "ranges").await, count(&db, "instances").await), (1, keys.len() as i64 - 2));
    }
}
