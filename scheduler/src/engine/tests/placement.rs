//! Which ready instance starts, and where.

use watchpot_model::Labels;

use super::*;
use crate::engine::{Outcome::*, State};

const NOW: &str = "2026-03-01T12:00Z";

#[test]
fn q1_a_full_pool_with_thousands_ready_holds_back_nothing_else() {
    let pooled =
        (0..5000).map(|index| Task { pool: Some("full".into()), priority: 9, ..task(&format!("pooled{index}"), &[]) });
    let mut sim = Simulation::new(NOW, 4, []);
    sim.carry_out(sim.plan(pooled.chain([task("other", &[])]).collect::<Vec<_>>(), &[("full", 2)], false));
    sim.run("pooled*");
    sim.run("other");
    assert_eq!(sim.running(), ["pooled0", "pooled1", "other"]);
    assert_eq!(sim.engine.waiting_for(sim.key("pooled2")).unwrap(), "a place in the pool full");
    sim.end("pooled1", Failed);
    assert_eq!(sim.running(), ["pooled0", "other", "pooled2"]);
}

#[test]
fn work_waits_for_a_runner_with_its_labels_and_handler() {
    let gpu = Labels::from([("gpu".to_owned(), "yes".to_owned())]);
    let special = Task { action: Some(Action::Handler("special".to_owned())), ..task("special", &[]) };
    let mut sim =
        Simulation::new(NOW, 4, [Task { runner: gpu.clone(), ..task("train", &[]) }, special, task("plain", &[])]);
    sim.run("*");
    assert_eq!(sim.running(), ["plain"]);
    assert_eq!(sim.engine.waiting_for(sim.key("train")).unwrap(), "a runner that can run it");
    sim.add_runner(4, gpu);
    assert_eq!((sim.running(), sim.state("special")), (vec!["plain".to_owned(), "train".to_owned()], State::Ready));
}

#[test]
fn runners_are_told_apart_by_a_label_once_an_apply_asks_for_it() {
    let on = |host: &str| Labels::from([("host".to_owned(), host.to_owned())]);
    let mut sim = Simulation::new(NOW, 4, []);
    ["a", "b", "c"].into_iter().for_each(|host| sim.add_runner(1, on(host)));
    sim.apply(["b", "c"].map(|host| Task { runner: on(host), ..task(host, &[]) }));
    sim.run("*");
    assert_eq!(sim.running(), ["b", "c"]);
}

#[test]
fn a_freed_slot_goes_to_the_highest_priority_then_the_longest_ready() {
    let urgent = Task { priority: 1, ..task("urgent", &["parent"]) };
    let mut sim = Simulation::new(NOW, 1, [task("parent", &[]), task("late", &["parent"]), task("early", &[]), urgent]);
    sim.run("*");
    sim.succeed_all();
    assert_eq!(
        sim.started.iter().map(|started| &*started.task).collect::<Vec<_>>(),
        ["parent", "urgent", "early", "late"]
    );
}

#[test]
fn a_draining_runner_gets_no_more_work() {
    let mut sim = Simulation::new(NOW, 1, [task("first", &[]), task("second", &[])]);
    sim.run("*");
    sim.engine.drain(sim.runners[0].connection.unwrap());
    sim.end("first", Succeeded);
    assert_eq!(sim.state("second"), State::Ready);
}

#[test]
fn a_chain_of_a_hundred_thousand_needs_no_deep_stack() {
    let link = |index: usize| {
        if index == 0 { task("t0", &[]) } else { task(&format!("t{index}"), &[&format!("t{}", index - 1)]) }
    };
    let mut sim = Simulation::new(NOW, 1, (0..100_000).rev().map(link).collect::<Vec<_>>());
    sim.checks_each_turn = false;
    sim.run("t99999");
    sim.succeed_all();
    assert_eq!((sim.started.len(), sim.state("t99999")), (100_000, State::Succeeded));
}

#[test]
fn a_run_past_the_limit_changes_nothing() {
    let mut sim = Simulation::new(
        NOW,
        1,
        [scheduled("secondly", "* * * * * *", &[]), scheduled("yearly", "@yearly", &["secondly"])],
    );
    assert!(sim.engine.need(&sim.targets("yearly")).is_err());
    sim.turn();
    assert_eq!((sim.started.len(), sim.state("yearly")), (0, State::Idle));
}
