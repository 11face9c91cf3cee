//! New versions of the definitions.

use super::*;
use crate::engine::{Outcome::*, State};

const NOW: &str = "2026-03-01T12:00Z";

fn edited(task: Task) -> Task {
    Task { env: [("NEW".to_owned(), "1".to_owned())].into(), ..task }
}

#[test]
fn an_apply_runs_nothing_and_the_same_definitions_make_no_version() {
    let mut sim = Simulation::new(NOW, 4, [task("a", &[]), task("b", &["a"])]);
    sim.apply([task("b", &["a"]), task("a", &[])]);
    assert_eq!((sim.engine.version(), sim.started.len(), sim.state("a")), (1, 0, State::Idle));
}

#[test]
fn a_changed_task_goes_idle_with_its_unscheduled_descendants_and_keeps_finished_periods() {
    let tasks = |change: fn(Task) -> Task| {
        [task("a", &[]), change(task("b", &["a"])), task("c", &["b"]), change(scheduled("daily", "@daily", &["b"]))]
    };
    let mut sim = Simulation::new(NOW, 4, tasks(|task| task));
    sim.run("*");
    sim.succeed_all();
    sim.apply(tasks(|task| Task { owner: Some("data".to_owned()), ..task }));
    assert_eq!(sim.run("*").made_due, 0);
    sim.apply(tasks(edited));
    assert_eq!(
        ["a", "b", "c", "daily"].map(|task| sim.state(task)),
        [State::Succeeded, State::Idle, State::Idle, State::Succeeded]
    );
    sim.work_until("2026-03-02T00:00Z");
    assert_eq!(["a", "b", "c", "daily"].map(|task| sim.periods_started(task).len()), [1, 2, 1, 2]);
}

#[test]
fn the_result_of_an_old_definition_does_not_satisfy_a_child() {
    let mut sim = Simulation::new(NOW, 4, [task("a", &[]), task("b", &["a"])]);
    sim.run("b");
    sim.apply([edited(task("a", &[])), task("b", &["a"])]);
    assert_eq!(sim.stop_orders, []);
    sim.end("a", Succeeded);
    assert_eq!(sim.running(), ["a"]);
    sim.end("a", Succeeded);
    assert_eq!(sim.running(), ["b"]);
}

#[test]
fn cancelling_an_attempt_of_an_old_definition_does_not_start_the_new_one() {
    let mut sim = Simulation::new(NOW, 4, [task("a", &[]), task("b", &["a"])]);
    sim.run("b");
    sim.apply([edited(task("a", &[])), task("b", &["a"])]);
    sim.cancel("a");
    sim.end("a", Interrupted);
    assert_eq!((sim.state("a"), sim.started.len()), (State::Cancelled, 1));
}

#[test]
fn a_removed_task_is_stopped_holds_its_slot_until_then_and_comes_back_as_new() {
    let mut sim = Simulation::new(NOW, 1, [task("gone", &[]), task("next", &[])]);
    sim.run("*");
    let old = sim.running_ids()[0];
    sim.apply([task("next", &[])]);
    sim.restart(MINUTE);
    sim.apply([task("gone", &[]), task("next", &[])]);
    assert_eq!((&sim.stop_orders, sim.state("next")), (&vec![old, old], State::Ready));
    sim.report(old, Succeeded, Default::default());
    sim.turn();
    assert_eq!((sim.state("gone"), sim.running()), (State::Idle, vec!["next".to_owned()]));
}

#[test]
fn a_renamed_task_keeps_its_history() {
    let mut sim = Simulation::new(NOW, 1, [scheduled("old", "@daily", &[])]);
    sim.work_until("2026-03-03T00:00Z");
    let plan = sim.plan([Task { renamed_from: Some("old".to_owned()), ..scheduled("new", "@daily", &[]) }], &[], false);
    assert!(plan.removed.is_empty() && plan.added.is_empty());
    sim.carry_out(plan);
    assert_eq!(sim.state("new 2026-03-01"), State::Succeeded);
}

#[test]
fn a_task_can_lose_its_schedule_and_get_it_back() {
    let mut sim = Simulation::new(NOW, 1, [scheduled("job", "@daily", &[])]);
    sim.work_until("2026-03-02T12:00Z");
    sim.wait(48 * HOUR);
    sim.apply([task("job", &[])]);
    sim.work_until("2026-03-10T12:00Z");
    assert_eq!((sim.started.len(), sim.state("job")), (2, State::Idle));
    sim.run("job");
    sim.apply([scheduled("job", "@daily", &[])]);
    sim.work_until("2026-03-11T12:00Z");
    assert_eq!(sim.started.len(), 4);
    let states = ["job 2026-03-01", "job 2026-03-05", "job 2026-03-10"].map(|period| sim.state(period));
    assert_eq!(states, [State::Succeeded, State::Idle, State::Succeeded]);
}

#[test]
fn a_source_is_present_without_a_schedule_and_awaited_with_one() {
    let source = |task| Task { action: Some(Action::Source), ..task };
    let tasks = [
        source(task("rates", &[])),
        source(scheduled("file", "@daily", &[])),
        scheduled("load", "@daily", &["rates", "file"]),
    ];
    let mut sim = Simulation::new(NOW, 1, tasks);
    sim.work_until("2026-03-02T12:00Z");
    assert_eq!(
        ["rates", "file", "load"].map(|task| sim.state(task)),
        [State::Succeeded, State::Waiting, State::Waiting]
    );
}
