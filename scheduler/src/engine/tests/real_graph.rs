//! Mozilla's 1,689 tasks on their real schedules.

use std::{collections::HashMap, env, fs};

use watchpot_model::{Calendar, Labels, Period};

use super::*;

#[test]
#[ignore = "needs WATCHPOT_TEST_GRAPHS"]
fn five_weeks_across_a_clock_change_run_every_period_exactly_once() {
    let file = fs::read(env::var("WATCHPOT_TEST_GRAPHS").unwrap() + "/mozilla.json").unwrap();
    let graph: serde_json::Value = serde_json::from_slice(&file).unwrap();
    let define = |entry: &serde_json::Value| {
        let parents: Vec<&str> = entry["after"].as_array().unwrap().iter().map(|name| name.as_str().unwrap()).collect();
        let (schedule, timezone) = (entry["schedule"].as_str().map(str::to_owned), Some("Europe/Berlin".to_owned()));
        Task { schedule, timezone, ..task(entry["name"].as_str().unwrap(), &parents) }
    };
    let tasks: Vec<Task> = graph["tasks"].as_array().unwrap().iter().map(define).collect();

    // Both are at 23:30 in Berlin, so late that nothing due is still waiting for the slot of a parent.
    let (start, end) = ("2026-03-09T22:30Z", "2026-04-13T21:30Z");
    let mut sim = Simulation::empty(at(start), false);
    sim.checks_each_turn = false;
    sim.carry_out(sim.plan(tasks, &[], true));
    sim.add_runner(64, Labels::new());
    for restart in ["2026-03-17T02:00Z", "2026-03-29T00:30Z", "2026-04-02T12:00Z"] {
        sim.work_until(restart);
        sim.restart(3 * HOUR);
        sim.check();
    }
    sim.work_until(end);

    let order: HashMap<_, _> = sim.started.iter().enumerate().map(|(index, started)| (started.id.key, index)).collect();
    let mut periods: HashMap<&str, Vec<Period>> = HashMap::new();
    sim.started.iter().for_each(|started| periods.entry(&started.task).or_default().push(started.period));
    let graph = sim.engine.graph();
    let calendar = |position| graph.timing(position).map(|timing| Calendar::new(timing.schedule.clone()));
    let mut total = 0;
    for (position, own) in (0..graph.len()).filter_map(|position| Some((position, calendar(position)?))) {
        let (name, id) = (&*graph.task(position).name, sim.engine.id(position));
        let due: Vec<Period> =
            own.periods(Period { start: own.due_through(at(start)), end: own.due_through(at(end)) }).collect();
        assert_eq!(periods.remove(name).unwrap_or_default(), due, "{name}");
        total += due.len();
        for period in due {
            let index = order[&crate::engine::Key::new(id.base(), period)];
            assert!(sim.started[index].at >= own.slot(period));
            for (edge, parent) in
                graph.parents(position).iter().filter_map(|edge| Some((edge, calendar(edge.parent())?)))
            {
                for needed in parent.periods(parent.needed_by(&own, period, edge.reach)) {
                    let ran = order.get(&crate::engine::Key::new(sim.engine.id(edge.parent()).base(), needed));
                    assert!(ran.map_or(parent.slot(needed) <= at(start), |&ran| ran < index), "{name} {period:?}");
                }
            }
        }
    }
    // Counted without the calendar: 35 days, one of them an hour short.
    let count = |cron: &str| {
        let task = graph.definitions().tasks.iter().find(|task| task.schedule.as_deref() == Some(cron)).unwrap();
        sim.periods_started(&task.name).len()
    };
    assert_eq!(["0 2 * * *", "30 * * * *", "*/10 * * * *", "50 14 * * 7"].map(count), [35, 839, 839 * 6, 5]);
    println!("{total} periods");
}
