//! Scenarios have instances of their own only where they differ.

use super::*;
use crate::engine::{Outcome::*, State, TOUCH};

fn planning() -> Simulation {
    let tasks =
        [source("rates"), model("sales", &["rates"]), model("costs", &["rates"]), model("profit", &["sales", "costs"])];
    let mut sim = settled(1, tasks);
    sim.create_scenario("high");
    sim
}

#[test]
fn an_override_runs_its_task_and_descendants_and_shares_the_rest() {
    let mut sim = planning();
    assert_eq!(sim.key("high/profit"), sim.key("profit"));
    sim.set("high/sales", "p", "1");
    sim.end("high/sales", Succeeded);
    let inputs: Vec<bool> =
        sim.engine.inputs(sim.running_id("high/profit")).unwrap().map(|input| input.track.is_base()).collect();
    assert_eq!((inputs, sim.state("profit")), (vec![false, true], State::Succeeded));
}

#[test]
fn a_change_in_base_reaches_a_scenario_unless_that_overrides_it() {
    let mut sim = planning();
    sim.set("high/sales", "p", "1");
    sim.work_off();
    sim.restart(MINUTE);
    sim.set("sales", "p", "2");
    assert_eq!(sim.work_off(), ["sales", "profit"]);
    sim.set("costs", "p", "2");
    assert_eq!(sim.work_off(), ["costs", "profit", "high/profit"]);
    sim.touch("high/rates");
    assert_eq!(sim.work_off(), ["high/sales", "high/costs", "high/profit"]);
    sim.touch("rates");
    assert_eq!(sim.work_off(), ["sales", "costs", "profit"]);
}

#[test]
fn unsetting_the_last_override_shares_the_task_again_and_attempt_numbers_go_on() {
    let mut sim = planning();
    sim.change(&[sim.edit("high/rates", TOUCH, Some("")), sim.edit("high/costs", "p", Some("1"))]);
    sim.work_off();
    sim.change(&[sim.edit("high/rates", TOUCH, None)]);
    assert_eq!(
        (sim.work_off(), sim.key("high/sales")),
        (vec!["high/costs".to_owned(), "high/profit".to_owned()], sim.key("sales"))
    );
    sim.restart(MINUTE);
    sim.set("high/sales", "p", "1");
    assert_eq!(sim.running_id("high/sales").number, 2);
}

#[test]
fn a_task_without_scenarios_and_what_needs_it_never_run_outside_base() {
    let mut sim = settled(4, [model("a", &[]), task("export", &["a"]), model("after", &["export", "a"])]);
    sim.create_scenario("high");
    sim.set("high/a", "p", "1");
    sim.engine.recompute();
    sim.turn();
    assert_eq!(sim.work_off(), ["high/a"]);
    assert_eq!(sim.engine.barred_by(sim.key("high/after").track), Some(sim.key("export").track.task));
}

#[test]
fn schedules_fire_in_base_only_and_a_scenario_runs_the_periods_that_it_is_asked_for() {
    let mut sim = settled(4, [model("a", &[]), Task { schedule: Some("@daily".into()), ..model("daily", &["a"]) }]);
    sim.create_scenario("high");
    sim.set("high/a", "p", "1");
    sim.wait(12 * HOUR);
    assert_eq!(sim.work_off(), ["high/a", "daily 2026-03-02"]);
    sim.run("high/daily");
    assert_eq!(sim.work_off(), ["high/daily 2026-03-02"]);
}

#[test]
fn deleting_a_scenario_stops_its_attempts_frees_their_parents_and_leaves_nothing_stored() {
    let mut sim = planning();
    sim.add_runner(1, Default::default());
    sim.set("high/profit", "p", "1");
    sim.set("costs", "p", "1");
    let attempt = sim.running_id("high/profit");
    sim.engine.delete_scenario(attempt.key.track.scenario);
    sim.turn();
    assert_eq!((&sim.stop_orders, sim.state("costs")), (&vec![attempt], State::Running));
    sim.report(attempt, Interrupted, Default::default());
    sim.restart(MINUTE);
    sim.create_scenario("high");
    assert!(
        sim.engine.find_scenario("high") > Some(attempt.key.track.scenario)
            && sim.key("high/profit") == sim.key("profit")
    );
}

#[test]
fn overriding_a_leaf_allocates_the_same_on_a_hundred_thousand_tasks_as_on_a_hundred() {
    let cost = |count: usize| {
        let leaves = (0..count).map(|index| model(&format!("leaf{index}"), &["rates"]));
        let mut sim = Simulation::empty(at("2026-03-02T12:00Z"), false);
        sim.checks_each_turn = false;
        sim.apply(leaves.chain([source("rates")]).collect::<Vec<_>>());
        let allocated = allocation_counter::measure(|| {
            sim.create_scenario("high");
            assert_eq!(sim.set("high/leaf7", "p", "1").made_due, 1);
        });
        allocated.bytes_total
    };
    let (small, large) = (cost(100), cost(100_000));
    assert!(small == large && small < 50_000, "{small} and {large} bytes");
}

#[test]
fn the_timeout_of_an_attempt_in_a_deleted_scenario_passes_quietly() {
    let mut sim = settled(1, [Task { timeout: Some(MINUTE), ..model("a", &[]) }]);
    sim.create_scenario("high");
    sim.set("high/a", "p", "1");
    sim.engine.delete_scenario(sim.key("high/a").track.scenario);
    sim.wait(HOUR);
    assert_eq!(sim.stop_orders.len(), 1);
}

#[test]
fn c6_a_wait_in_a_scenario_is_served_under_a_schedule_that_never_catches_up() {
    let mut sim = settled(
        4,
        [model("a", &[]), Task { schedule: Some("@hourly".into()), ..model("feed", &["a"]) }, model("view", &["feed"])],
    );
    sim.create_scenario("high");
    sim.set("high/a", "p", "1");
    sim.end("high/a", Succeeded);
    sim.wait_for("high/view");
    sim.wait(HOUR);
    sim.end("high/feed 2026-03-02T11:00", Succeeded);
    assert!(sim.running().contains(&"high/view".to_owned()), "{:?}", sim.running());
}

#[test]
fn a_period_whose_touch_is_taken_back_is_as_in_base() {
    let file = Task { schedule: Some("@daily".into()), ..source("file") };
    let mut sim = Simulation::new("2026-03-05T12:00Z", 1, [file]);
    sim.create_scenario("high");
    ["file 2026-03-01", "high/file 2026-03-01", "high/file 2026-03-02", "high/file 2026-03-03"]
        .into_iter()
        .for_each(|name| _ = sim.touch(name));
    sim.change(&[sim.edit("high/file 2026-03-01", TOUCH, None), sim.edit("high/file 2026-03-02", TOUCH, None)]);
    assert_eq!(
        ["01", "02", "03"].map(|day| sim.state(&format!("high/file 2026-03-{day}")).is_done()),
        [true, false, true]
    );
}

#[test]
fn an_edit_of_a_period_runs_the_periods_below_it_that_have_run_in_base() {
    let daily = |name, parents| Task { schedule: Some("@daily".into()), ..model(name, parents) };
    let mut sim = settled(1, [daily("a", &[]), daily("b", &["a"])]);
    sim.create_scenario("high");
    sim.set("high/a", "p", "1");
    assert_eq!(sim.work_off(), ["high/a 2026-03-01", "high/b 2026-03-01"]);
}
