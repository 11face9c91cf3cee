use std::{env, time::Instant};

use super::*;

const MINUTE: Duration = Duration::from_secs(60);

/// In a namespace of its own.
fn in_redis(length: Duration, capacity: usize) -> (SharedWindow, String) {
    let url = env::var("WATCHPOT_TEST_REDIS").expect("this needs Redis: run it with scripts/with-servers");
    (
        SharedWindow::new(redis::Client::open(url).unwrap(), length, capacity).unwrap(),
        format!("test{}", fastrand::u64(..)),
    )
}

#[test]
fn a_count_halves_in_half_the_window_and_starts_anew_after_leaving() {
    let (mut window, start) = (LocalWindow::new(10 * MINUTE, 10), Time(1_800_000_000_000));
    assert!(window.record(&"old", 4, start) && !window.record(&"old", 6, start));
    window.record(&"four", 4, start + 5 * MINUTE);
    window.record(&"six", 6, start + 5 * MINUTE);
    assert_eq!(window.ranking(start + 9 * MINUTE), ["six", "old", "four"]);
    assert!(window.record(&"old", 1, start + 10 * MINUTE));
    assert_eq!(window.ranking(start + 10 * MINUTE), ["six", "four", "old"]);
    assert_eq!(window.ranking(start + 15 * MINUTE), ["old"]);
}

#[tokio::test]
async fn redis_and_the_process_agree_on_what_enters_and_how_it_ranks() {
    // So long that nothing decays enough to matter while the test runs.
    let length = 100_000 * MINUTE;
    let ((shared, namespace), mut local) = (in_redis(length, 100), LocalWindow::new(length, 100));
    let random = &mut fastrand::Rng::with_seed(1);
    for _ in 0..300 {
        let (member, opened) = (format!("base/t{}", random.u8(..20)), random.u32(1..100_000));
        if random.u8(..10) == 0 {
            shared.forget(&namespace, std::slice::from_ref(&member)).await;
            local.forget(&member);
        } else {
            let entered = shared.record(&namespace, &[(member.clone(), opened)]).await.unwrap();
            assert_eq!(!entered.is_empty(), local.record(&member, opened, Time::now()));
        }
        assert_eq!(shared.ranking(&namespace).await.unwrap(), local.ranking(Time::now()));
    }
}

#[tokio::test]
async fn a_full_window_drops_what_was_seen_longest_ago() {
    let ((shared, namespace), mut local) = (in_redis(MINUTE, 2), LocalWindow::new(MINUTE, 2));
    for (member, opened) in [("a", 100), ("b", 1), ("c", 10)] {
        shared.record(&namespace, &[(member.to_owned(), opened)]).await.unwrap();
        local.record(&member, opened, Time::now());
    }
    assert_eq!(shared.ranking(&namespace).await.unwrap(), ["c", "b"]);
    assert_eq!(local.ranking(Time::now()), ["c", "b"]);
}

#[tokio::test]
async fn a_target_leaves_redis_while_another_stays() {
    let ((shared, namespace), began) = (in_redis(Duration::from_millis(200), 10), Instant::now());
    let seen = |member: &str| [(member.to_owned(), 1)];
    shared.record(&namespace, &seen("once")).await.unwrap();
    while shared.ranking(&namespace).await.unwrap() != ["often"] {
        assert!(began.elapsed() < MINUTE, "it never left");
        shared.record(&namespace, &seen("often")).await.unwrap();
    }
    assert_eq!(shared.record(&namespace, &seen("once")).await.unwrap(), ["once"]);
}
