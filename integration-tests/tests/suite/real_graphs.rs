//! Graphs that other people wrote, with a real process for every task.

use std::{
    collections::{HashMap, HashSet},
    env, fs,
};

use serde_json::{Map, Value, json};
use watchpot_integration_tests::Sandbox;
use watchpot_model::{Calendar, Period, Reach, Schedule};

const GRAPHS: [&str; 5] = ["mozilla", "tuva", "montage", "1000genome", "nfcore-rnaseq"];
const RECORD: &str = r#"echo "$WATCHPOT_TASK" "${WATCHPOT_PERIOD_START:--}" "${WATCHPOT_PERIOD_END:--}" >> ran"#;

fn load(graph: &str) -> Vec<Value> {
    let file = fs::read(format!("{}/{graph}.json", env::var("WATCHPOT_TEST_GRAPHS").unwrap())).unwrap();
    serde_json::from_value(serde_json::from_slice::<Value>(&file).unwrap()["tasks"].take()).unwrap()
}

fn name(task: &Value) -> &str {
    task["name"].as_str().unwrap()
}

fn parents(task: &Value) -> impl Iterator<Item = &str> {
    task["after"].as_array().unwrap().iter().map(|parent| parent.as_str().unwrap())
}

/// Children are defined first, so that the order of definition can't pass for the order of dependency.
fn sandbox(tasks: &[Value], keys: &[&str]) -> Sandbox {
    let define = |task: &Value| (name(task).to_owned(), keys.iter().map(|&key| (key, task[key].clone())).collect());
    let tasks: Map<String, Value> = tasks.iter().rev().map(define).collect();
    Sandbox::new(&json!({"defaults": {"run": RECORD, "timezone": "Europe/Berlin"}, "tasks": tasks}).to_string())
}

fn assert_each_ran_once_after_its_parents(sandbox: &Sandbox, tasks: &[Value]) {
    let ran = sandbox.lines("ran");
    let order: HashMap<&str, usize> =
        ran.iter().enumerate().map(|(index, line)| (line.split(' ').next().unwrap(), index)).collect();
    assert_eq!((ran.len(), order.len()), (tasks.len(), tasks.len()));
    for task in tasks {
        assert!(parents(task).all(|parent| order[parent] < order[name(task)]), "{} ran too soon", name(task));
    }
}

#[test]
#[ignore = "needs WATCHPOT_TEST_GRAPHS"]
fn each_runs_under_once() {
    for tasks in GRAPHS.map(load) {
        let sandbox = sandbox(&tasks, &["after"]);
        sandbox.run("once . --slots 8").success();
        assert_each_ran_once_after_its_parents(&sandbox, &tasks);
    }
}

#[test]
#[ignore = "needs WATCHPOT_TEST_GRAPHS"]
fn each_runs_on_separate_services_with_two_agents() {
    for tasks in GRAPHS.map(load) {
        let sandbox = sandbox(&tasks, &["after"]);
        let _processes = (sandbox.cluster(""), sandbox.agent("--name left"), sandbox.agent("--name right"));
        sandbox.run("apply .").success();
        let statuses = sandbox.run("run * --wait --json").json_lines();
        assert_each_ran_once_after_its_parents(&sandbox, &tasks);
        let runners: HashSet<_> = statuses.iter().filter_map(|status| status["runner"].as_str()).collect();
        assert_eq!(runners, ["left", "right"].into());
    }
}

#[test]
#[ignore = "needs WATCHPOT_TEST_GRAPHS"]
fn a_day_of_mozilla_with_a_clock_change_runs_on_its_real_schedules() {
    const DAY: &str = "2025-10-26";
    let tasks = load("mozilla");
    let sandbox = sandbox(&tasks, &["after", "schedule"]);
    sandbox.run(&format!("once . --period {DAY} --slots 8")).success();

    let ran = sandbox.lines("ran");
    let order: HashMap<&str, usize> = ran.iter().enumerate().map(|(index, line)| (line.as_str(), index)).collect();
    assert_eq!(order.len(), ran.len(), "something ran twice");
    let calendar = |task: &Value| {
        Some(Calendar::new(Schedule::new(task["schedule"].as_str()?, Some("Europe/Berlin"), None).unwrap().into()))
    };
    let calendars: HashMap<&str, Calendar> =
        tasks.iter().filter_map(|task| Some((name(task), calendar(task)?))).collect();
    let position = |task: &str, period: Period| order[&*format!("{task} {} {}", period.start, period.end)];
    for (task, own) in tasks.iter().filter_map(|task| Some((task, calendars.get(name(task))?))) {
        for period in own.periods(own.named(DAY.parse().unwrap())) {
            let started = position(name(task), period);
            for parent in parents(task) {
                let is_before = match calendars.get(parent) {
                    Some(theirs) => theirs
                        .periods(theirs.needed_by(own, period, Reach::default()))
                        .all(|need| position(parent, need) < started),
                    None => order[&*format!("{parent} - -")] < started,
                };
                assert!(is_before, "{} {period:?} ran before {parent}", name(task));
            }
        }
    }
    let hourly = name(tasks.iter().find(|task| task["schedule"] == "45 * * * *").unwrap());
    assert_eq!(calendars[hourly].periods(calendars[hourly].named(DAY.parse().unwrap())).count(), 25);
}
