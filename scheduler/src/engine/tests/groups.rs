//! What the engine tells the autoscaler, and does for it.

use watchpot_model::{
    AlertRule, Definitions, Labels, Trouble,
    group::{Actuator, GROUP_LABEL, Group, Runners, Webhook},
};

use super::*;
use crate::engine::{Cordon, Outcome::Succeeded};

fn group(name: &str, labels: Labels) -> Group {
    let (actuator, runners) =
        (Actuator::Processes(Default::default()), Runners { slots: 4, labels, ..Runners::default() });
    Group {
        name: name.into(),
        actuator: Some(actuator),
        runners: Some(runners),
        max: 100,
        startup: Some(2 * MINUTE),
        ..Group::default()
    }
}

fn scaled(tasks: impl IntoIterator<Item = Task>) -> Simulation {
    let mut sim = Simulation::empty(at("2026-03-02T11:50Z"), false);
    sim.define(Definitions {
        tasks: tasks.into_iter().collect(),
        groups: vec![group("plain", Labels::new()), group("gpu", labelled("gpu", "yes"))],
        pools: [("two".to_owned(), 2)].into(),
        alerts: vec![AlertRule { email: vec!["ops@example.com".into()], ..AlertRule::default() }],
        ..Definitions::default()
    });
    sim
}

fn labelled(key: &str, value: &str) -> Labels {
    [(key.to_owned(), value.to_owned())].into()
}

fn several(count: usize, like: Task) -> impl Iterator<Item = Task> {
    (0..count).map(move |index| Task { name: format!("{}{index}", like.name).into(), ..like.clone() })
}

impl Simulation {
    fn slots_ahead(&self) -> Vec<f64> {
        self.engine.prospects().iter().map(|(_, prospect)| prospect.slots).collect()
    }
}

#[test]
fn slots_are_wanted_one_start_up_before_they_are_due_and_as_far_as_pools_let_them_run() {
    let hourly = |name| scheduled(name, "0 * * * *", &[]);
    let (pooled, trained) = (
        Task { pool: Some("two".into()), ..hourly("pooled") },
        Task { runner: labelled("gpu", "yes"), ..hourly("train") },
    );
    let mut sim = scaled(several(10, hourly("free")).chain(several(10, pooled)).chain(several(3, trained)));
    sim.wait(7 * MINUTE);
    assert_eq!(sim.slots_ahead(), [0.0, 0.0]);
    sim.wait(MINUTE);
    assert_eq!(sim.slots_ahead(), [12.0, 3.0]);
}

#[test]
fn children_are_wanted_once_their_parents_usual_time_is_nearly_over() {
    let mut sim = scaled(several(20, task("child", &["parent"])).chain([task("parent", &[])]));
    sim.add_runner(1, labelled(GROUP_LABEL, "plain"));
    sim.run("*");
    sim.wait(10 * MINUTE);
    sim.end("parent", Succeeded);
    for _ in 0..20 {
        sim.wait(MINUTE);
        sim.end(&sim.running()[0], Succeeded);
    }
    sim.rerun("parent");
    sim.wait(7 * MINUTE);
    assert_eq!(sim.slots_ahead(), [1.0, 0.0]);
    sim.wait(MINUTE);
    assert_eq!(sim.slots_ahead(), [20.0, 0.0]);
}

#[test]
fn runners_that_nobody_scales_are_filled_first() {
    let mut sim = scaled(several(10, task("job", &[])));
    sim.add_runner(3, Labels::new());
    sim.run("job*");
    assert_eq!(sim.slots_ahead(), [7.0, 0.0]);
}

#[test]
fn s1_a_retired_runner_finishes_its_attempts_and_gets_no_more_even_after_a_restart() {
    let mut sim = scaled(several(3, task("job", &[])));
    sim.add_runner(1, labelled(GROUP_LABEL, "plain"));
    sim.run("*");
    sim.engine.retire_runners("plain", &[sim.runners[0].identity.name.to_string()]).unwrap();
    sim.turn();
    sim.restart(Duration::ZERO);
    sim.end("job0", Succeeded);
    assert!(sim.running().is_empty() && sim.stop_orders.is_empty() && sim.drained.is_empty());
    sim.engine.retire_runners("plain", &[]).unwrap();
    sim.turn();
    assert_eq!(sim.running(), ["job1"]);
}

#[test]
fn a_groups_trouble_is_told_once_and_clears() {
    let mut sim = scaled([]);
    for _ in 0..2 {
        sim.engine.alarm("plain", vec![(Trouble::AtMax, "it is full".into())]);
        sim.turn();
        sim.restart(Duration::ZERO);
    }
    assert_eq!(sim.news().len(), 1);
    sim.engine.alarm("plain", Vec::new());
    assert_eq!(sim.news().len(), 1);
}

#[test]
fn neither_a_cordoned_runner_nor_a_fixed_group_holds_work_back() {
    let (mut sim, fixed) = (scaled([]), Group { strategies: Some(Vec::new()), ..group("fixed", Labels::new()) });
    let groups = vec![fixed, group("plain", Labels::new())];
    sim.define(Definitions { tasks: several(5, task("job", &[])).collect(), groups, ..Definitions::default() });
    sim.add_runner(2, labelled(GROUP_LABEL, "fixed"));
    sim.add_runner(4, labelled(GROUP_LABEL, "plain"));
    sim.engine.cordon(vec![Cordon::Name(sim.runners[1].identity.name.clone())]).unwrap();
    sim.run("*");
    assert_eq!(sim.slots_ahead(), [2.0, 3.0 + 4.0]);
}

#[test]
fn a_task_for_one_zone_gets_a_runner_in_each() {
    let webhook = Webhook { secret: "A".into(), signing_secret: "B".into(), zones: vec!["a".into(), "b".into()] };
    let (mut sim, zoned) =
        (scaled([]), Group { actuator: Some(Actuator::Webhook(webhook)), ..group("zoned", Labels::new()) });
    let tasks = vec![Task { runner: labelled("zone", "b"), ..task("near", &[]) }];
    sim.define(Definitions { tasks, groups: vec![zoned], ..Definitions::default() });
    sim.run("*");
    assert_eq!(sim.slots_ahead(), [8.0]);
}
