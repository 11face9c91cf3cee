//! An engine on a real store, under a simulated clock.

use std::{sync::Arc, time::Duration};

use watchpot_model::{Action, Definitions, Graph, Parent, Task};

use super::{tests::*, *};
use crate::engine::{Bookmark, Clock, Engine, Identity, Key, Offer, Order, Outcome, Registration};

const HOUR: Duration = Duration::from_secs(3600);

fn tasks() -> Vec<Task> {
    let task = |name: &str, schedule: Option<&str>, parent: Option<&str>| Task {
        name: name.into(),
        action: Some(Action::Argv(vec!["true".to_owned()])),
        schedule: schedule.map(str::to_owned),
        after: Vec::from_iter(parent.map(|task| Parent { task: task.to_owned(), ..Parent::default() })),
        max_parallel: Some(100),
        ..Task::default()
    };
    vec![
        task("often", Some("*/20 * * * *"), None),
        task("hourly", Some("@hourly"), Some("often")),
        task("daily", Some("@daily"), Some("hourly")),
        task("weekly", Some("@weekly"), Some("daily")),
        task("monthly", Some("@monthly"), Some("hourly")),
        task("view", None, Some("daily")),
        task("broken", Some("@hourly"), None),
    ]
}

#[tokio::test]
async fn a_year_of_mixed_cadences_leaves_the_database_and_the_memory_flat() {
    let (([sqlite, postgres], _folder), ([other_sqlite, other_postgres], _other_folder)) =
        (databases().await, databases().await);
    for (first, second) in [(sqlite, other_sqlite), (postgres, other_postgres)] {
        // Up to the 1st of July and of March, when the month's hours have just been read.
        let ((early_rows, early_bytes), (rows, bytes)) = (size_after(122, first).await, size_after(365, second).await);
        // Of 44,000 attempts. Only the monthly task, which is kept for a year, has added any since.
        assert!(rows <= early_rows + 9 && rows < 1200, "{early_rows} rows, then {rows}");
        assert!(bytes <= early_bytes + early_bytes / 20, "{early_bytes} bytes, then {bytes}");
    }
}

/// The rows in the store, and the bytes that the engine holds.
async fn size_after(days: u32, db: Db) -> (i64, i64) {
    let (store, recovered) = take_over(&db).await;
    let (mut journal, mut clock) = (Journal::open(store), CLOCK);
    let mut engine = Engine::recover(SETTINGS, clock, recovered.records);
    let graph = Graph::new(Definitions { tasks: tasks(), ..Definitions::default() }).unwrap();
    engine.apply(engine.plan(Arc::new(graph), true));
    let (runner, identity) = (engine.connect(), Identity { name: "runner".into(), session: 1 });
    let offer = Offer { slots: 1000, runs_commands: true, ..Offer::default() };
    engine.register(runner, Registration { identity, offer, attempts: Default::default() }).unwrap();

    for day in 1..=days {
        clock = Clock { now: clock.now + 24 * HOUR, ..clock };
        engine.advance(clock);
        let (mut entry, mut is_busy) = (Entry::default(), true);
        while std::mem::take(&mut is_busy) {
            for (_, order) in engine.decide(&mut entry).orders {
                let Order::Start(attempt) = order else { continue };
                let outcome = if *engine.task(attempt.key.track).name == *"broken" {
                    Outcome::Failed
                } else {
                    Outcome::Succeeded
                };
                engine.report(runner, attempt, outcome, String::new(), [("rows".to_owned(), "1".to_owned())].into());
                is_busy = true;
            }
        }
        journal.commit(entry).await.unwrap();
        if (days - day).is_multiple_of(10) {
            tidy(&mut engine, &mut journal).await;
        }
    }
    let mut rows = 0;
    for table in Table::all() {
        rows += count(&db, &table.to_string()).await;
    }
    (rows, -allocation_counter::measure(|| drop(engine)).bytes_current)
}

async fn tidy(engine: &mut Engine, journal: &mut Journal) {
    let mut commit = async |engine: &mut Engine| {
        let mut entry = Entry::default();
        engine.save(&mut entry);
        journal.commit(entry).await.unwrap();
        journal.await_fold(0).await.unwrap();
        journal.history()
    };
    assert_eq!(engine.expire_failures(Key::FIRST), None);
    let (history, mut from) = (commit(engine).await, Bookmark::START);
    while let page @ [_, ..] = &history.attempts_after(from.after).await.unwrap()[..] {
        from = engine.expire_attempts(from, page);
    }
    commit(engine).await;
}
