//! What runs first, and what subscribers are told.

use super::*;
use crate::engine::{Outcome::*, Tier, TrackId};

/// One slot, taken by `busy`, and everything below `rates` stale.
fn backlog(tasks: impl IntoIterator<Item = Task>) -> Simulation {
    let mut sim = settled(1, [source("rates"), task("busy", &[])].into_iter().chain(tasks).collect::<Vec<_>>());
    sim.rerun("busy");
    sim.started.clear();
    sim.touch("rates");
    sim
}

fn leaves(names: &[&str]) -> Vec<Task> {
    names.iter().map(|name| task(name, &["rates"])).collect()
}

fn tracks(sim: &Simulation, names: &[&str]) -> Vec<TrackId> {
    names.iter().map(|name| sim.key(name).track).collect()
}

#[test]
fn core_links_go_first_then_the_oldest_request_then_the_most_opened_then_priority() {
    let others = [
        Task { priority: 9, ..task("urgent", &["rates"]) },
        Task { core: true, ..task("core", &["link"]) },
        task("older", &["feeds"]),
    ];
    let mut sim = backlog(leaves(&["rest", "seldom", "often", "newer", "feeds", "link"]).into_iter().chain(others));
    sim.engine.rank_window(tracks(&sim, &["often", "seldom"]), HOUR);
    sim.wait_for("older");
    sim.wait_for("newer");
    let tiers = ["link", "feeds", "often", "urgent"].map(|name| sim.engine.tier(sim.key(name)).unwrap());
    assert_eq!(tiers, [Tier::Core, Tier::Requested, Tier::Recent, Tier::Rest]);
    sim.engine.guard = Default::default();
    assert_eq!(sim.work_off(), ["link", "core", "feeds", "older", "newer", "often", "seldom", "urgent", "rest"]);
}

#[test]
fn q2_the_slot_that_a_parent_frees_goes_to_the_core_child_that_it_readies() {
    let mut sim =
        settled(1, [task("parent", &[]), task("other", &[]), Task { core: true, ..task("child", &["parent"]) }]);
    sim.rerun("parent");
    sim.rerun("other");
    sim.wait_for("other");
    sim.end("parent", Succeeded);
    assert_eq!(sim.running(), ["child"]);
}

#[test]
fn every_tenth_dispatch_goes_to_what_has_been_stale_longest() {
    let watched = (0..30).map(|index| task(&format!("w{index}"), &["new"]));
    let mut sim = backlog(leaves(&["old1", "old2"]).into_iter().chain(watched).chain([source("new")]));
    sim.touch("new");
    (0..30).for_each(|index| sim.engine.keep_watching(sim.key(&format!("w{index}"))));
    sim.engine.guard = Default::default();
    let order = sim.work_off();
    assert_eq!(["old1", "old2"].map(|name| order.iter().position(|other| other == name).unwrap()), [9, 19]);
}

#[test]
fn a_request_that_is_given_up_leaves_its_ancestors_to_the_next_and_the_window_fades() {
    let mut sim =
        backlog(leaves(&["a", "b", "shared"]).into_iter().chain([task("x", &["shared", "a"]), task("y", &["shared"])]));
    let first = sim.wait_for("x");
    sim.wait_for("y");
    sim.engine.extend_window(&tracks(&sim, &["b"]), HOUR);
    sim.engine.stop_waiting(sim.key("x"), first);
    let tiers = |sim: &Simulation| ["a", "b", "shared"].map(|name| sim.engine.tier(sim.key(name)).unwrap());
    sim.wait(MINUTE);
    assert_eq!(tiers(&sim), [Tier::Rest, Tier::Recent, Tier::Requested]);
    sim.wait(HOUR);
    assert_eq!(tiers(&sim), [Tier::Rest, Tier::Rest, Tier::Requested]);
}

#[test]
fn a_watch_asks_again_in_the_turn_in_which_its_target_goes_stale() {
    let mut sim = settled(1, [source("rates"), task("other", &["rates"]), task("a", &["rates"]), task("view", &["a"])]);
    sim.engine.keep_watching(sim.key("view"));
    for _ in 0..2 {
        sim.touch("rates");
        assert_eq!(sim.work_off(), ["a", "view", "other"]);
    }
}

#[test]
fn a_requested_period_takes_the_older_ones_of_its_task_to_the_front() {
    let mut sim = backlog(leaves(&["other"]).into_iter().chain([scheduled("hourly", "@hourly", &[])]));
    sim.wait(2 * HOUR);
    sim.wait_for("hourly");
    assert_eq!(sim.work_off(), ["hourly 2026-03-02T12:00", "hourly 2026-03-02T13:00", "other"]);
}

#[test]
fn subscribing_starts_no_idle_task() {
    let mut sim = Simulation::new("2026-03-02T12:00Z", 1, [task("a", &[])]);
    sim.wait_for("a");
    assert_eq!((sim.running().len(), sim.engine.obstacle(sim.key("a"), None)), (0, Some(sim.key("a"))));
}

#[test]
fn a_subscriber_hears_of_a_failure_at_once_although_another_parent_still_runs() {
    let tasks = [
        source("rates"),
        task("slow", &["rates"]),
        task("bad", &["rates"]),
        task("mid", &["slow", "bad"]),
        task("x", &["mid"]),
        task("y", &["mid"]),
    ];
    let mut sim = settled(2, tasks);
    sim.touch("rates");
    sim.wait_for("x");
    sim.noticed.clear();
    sim.end("bad", Failed);
    sim.wait_for("y");
    assert!(sim.noticed.contains(&sim.key("x")));
    assert_eq!(["x", "y"].map(|name| sim.engine.obstacle(sim.key(name), None)), [Some(sim.key("bad")); 2]);
    sim.run("bad");
    assert_eq!(["x", "y"].map(|name| sim.engine.obstacle(sim.key(name), None)), [None; 2]);
}

#[test]
fn a_request_or_interest_with_many_ancestors_gets_the_next_slot() {
    for is_request in [true, false] {
        let chain = (1..5_000).map(|index| task(&format!("t{index}"), &[&format!("t{}", index - 1)]));
        let mut sim = Simulation::new(
            "2026-03-02T12:00Z",
            1,
            leaves(&["busy", "other", "t0"]).into_iter().chain(chain).chain([source("rates")]).collect::<Vec<_>>(),
        );
        sim.checks_each_turn = false;
        sim.touch("rates");
        match is_request {
            true => _ = sim.wait_for("t4999"),
            false => sim.engine.extend_window(&tracks(&sim, &["t4999"]), HOUR),
        }
        sim.end("busy", Succeeded);
        assert_eq!(sim.running(), ["t0"]);
    }
}

#[test]
fn a_convoy_of_requests_shares_one_pass_but_a_few_are_served_one_by_one() {
    for (requests, passes) in [(3, 3), (8, 1)] {
        let inputs: Vec<String> = (0..requests).map(|index| format!("in{index}")).collect();
        let sum = task("sum", &inputs.iter().map(String::as_str).collect::<Vec<_>>());
        let mut sim = backlog(inputs.iter().map(|name| task(name, &[])).chain([sum]));
        for name in &inputs {
            sim.rerun(name);
            sim.wait_for("sum");
        }
        sim.engine.guard = Default::default();
        assert_eq!(sim.work_off().iter().filter(|name| *name == "sum").count(), passes);
    }
}

#[test]
fn the_revision_of_a_request_that_was_given_up_lets_nothing_start_early() {
    let mut sim = backlog([task("a", &[]), task("view", &["a", "rates"])]);
    let request = sim.wait_for("view");
    sim.engine.stop_waiting(sim.key("view"), request);
    sim.rerun("a");
    sim.wait_for("view");
    assert_eq!(sim.engine.tier(sim.key("a")), Some(Tier::Requested));
    assert_eq!(sim.work_off(), ["a", "view"]);
}

#[test]
fn a_failure_under_a_later_change_is_no_obstacle_to_an_earlier_request() {
    let mut sim = settled(2, [task("slow", &[]), task("bad", &[]), task("mid", &["bad"]), task("x", &["mid", "slow"])]);
    let revision = sim.rerun("slow").revision;
    sim.rerun("bad");
    let later = sim.wait_for("x");
    sim.end("bad", Failed);
    let (key, earlier) = (sim.key("x"), sim.engine.new_request());
    sim.engine.wait_for(key, earlier, revision);
    sim.turn();
    assert_eq!([later, earlier].map(|request| sim.engine.obstacle(key, Some(request))), [Some(sim.key("bad")), None]);
    sim.succeed_all();
    assert!(sim.engine.includes(key, revision));
}

#[test]
fn a_wait_still_learns_of_its_obstacle_when_an_older_watchers_target_is_cancelled() {
    let mut sim =
        settled(1, [Task { manual: true, ..model("export", &[]) }, model("mid", &["export"]), task("end", &["mid"])]);
    sim.set("export", "p", "1");
    sim.set("mid", "p", "1");
    sim.engine.keep_watching(sim.key("end"));
    let request = sim.wait_for("mid");
    sim.cancel("end");
    sim.wait(MINUTE);
    assert_eq!(sim.engine.obstacle(sim.key("mid"), Some(request)), Some(sim.key("export")));
}
