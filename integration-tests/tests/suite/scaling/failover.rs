//! Autoscalers that die or freeze in the middle of a step.

use rustix::process::Signal;
use watchpot_integration_tests::{Farm, WEBHOOK};

use super::*;

fn orders(farm: &Farm) -> Vec<u64> {
    let mut counts = Vec::from_iter(farm.books().orders.iter().map(|order| order["replicas"].as_u64().unwrap()));
    counts.dedup();
    counts
}

#[test]
fn a_step_that_was_cut_off_is_finished_by_the_standby_and_neither_repeated_nor_reversed() {
    let farm = Farm::start();
    let sandbox = Sandbox::new(&format!("groups: {{web: {{webhook: {WEBHOOK}, max: 99, interval: 50ms}}}}"))
        .with_env(farm.secrets());
    let cluster = sandbox.cluster("");
    let mut first = sandbox.serve(&cluster.database, "autoscaler");
    first.await_log("the autoscaler leads");
    let mut second = sandbox.serve(&cluster.database, "autoscaler");
    sandbox.run("apply .").success();
    await_size(&sandbox, "web", 1);

    // The leader freezes while its order is on the way.
    farm.stall(true);
    let mut pin = sandbox.start("scale pin web 5 --for 1h");
    until("the order", || (orders(&farm) == [1, 5]).then_some(()));
    first.signal(Signal::STOP);
    pin.kill();
    second.await_log("the autoscaler leads");
    farm.stall(false);
    await_size(&sandbox, "web", 5);
    sandbox.run("scale pin web 9 --for 1h").success();
    first.signal(Signal::CONT);
    first.await_log("steps down");

    // The next is killed at the same point.
    farm.stall(true);
    let mut pin = sandbox.start("scale pin web 3 --for 1h");
    until("the order", || orders(&farm).ends_with(&[3]).then_some(()));
    pin.kill();
    second.kill();
    farm.stall(false);
    until("a leader", || (first.log().matches("the autoscaler leads").count() == 2).then_some(()));
    await_size(&sandbox, "web", 3);
    assert_eq!([steps(&sandbox, "web"), orders(&farm)], [[1, 5, 9, 3]; 2]);
}

#[test]
fn without_an_autoscaler_clients_are_told_so() {
    let sandbox = Sandbox::new("");
    let _cluster = sandbox.cluster("");
    assert!(sandbox.run("scale").failure(1).contains("no autoscaler has started"));
}
