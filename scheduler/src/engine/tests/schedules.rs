//! What becomes due, and when.

use watchpot_model::{CatchUp, Labels, Period, limits};

use super::*;
use crate::engine::{Outcome::*, State};

const NONE: [&str; 0] = [];

fn days(periods: Vec<Period>) -> Vec<String> {
    periods.iter().map(|period| period.start.to_string()[..10].to_owned()).collect()
}

#[test]
fn a_new_task_begins_with_its_first_slot_after_the_apply() {
    let mut sim = Simulation::new("2026-03-02T02:00Z", 4, [scheduled("daily", "0 2 * * *", &[])]);
    sim.work_until("2026-03-03T01:59:59Z");
    assert!(sim.started.is_empty());
    sim.work_until("2026-03-03T02:00Z");
    assert_eq!(days(sim.periods_started("daily")), ["2026-03-02"]);
}

#[test]
fn t4_a_day_waits_for_all_its_hours_across_a_clock_change() {
    for (start, end, hours) in
        [("2025-03-29T23:30Z", "2025-03-31T01:00Z", 23), ("2025-10-25T22:30Z", "2025-10-27T02:00Z", 25)]
    {
        let berlin = |task| Task { timezone: Some("Europe/Berlin".to_owned()), ..task };
        let mut sim = Simulation::new(
            start,
            4,
            [scheduled("hourly", "10 * * * *", &[]), scheduled("daily", "@daily", &["hourly"])].map(berlin),
        );
        sim.work_until(end);
        let [day] = sim.periods_started("daily")[..] else { panic!("{:?}", sim.started) };
        let before = sim.started.iter().take_while(|started| &*started.task == "hourly");
        assert_eq!(before.filter(|hour| hour.period.overlaps(day)).count(), hours);
    }
}

#[test]
fn t5_only_periods_count_not_the_order_of_finishing() {
    let hourly = Task { max_parallel: Some(30), ..scheduled("hourly", "@hourly", &[]) };
    let mut sim = Simulation::new("2026-03-01T00:00Z", 30, [hourly, scheduled("daily", "@daily", &["hourly"])]);
    sim.wait(25 * HOUR);
    sim.end("hourly 2026-03-02T00:00", Succeeded);
    for hour in (0..24).rev().filter(|&hour| hour != 7) {
        sim.end(&format!("hourly 2026-03-01T{hour:02}:00"), Succeeded);
    }
    // An hour of another day, finishing now, is no substitute.
    sim.run("hourly 2026-02-28T07:00");
    sim.end("hourly 2026-02-28T07:00", Succeeded);
    assert_eq!(sim.running(), ["hourly 2026-03-01T07:00"]);
    sim.end("hourly 2026-03-01T07:00", Succeeded);
    assert_eq!(sim.running(), ["daily 2026-03-01"]);
}

#[test]
fn t6_after_previous_runs_a_first_period_and_never_out_of_order() {
    let ordered = Task { after_previous: true, max_parallel: Some(4), ..scheduled("ordered", "@daily", &[]) };
    let mut sim = Simulation::new("2026-03-01T12:00Z", 4, [ordered]);
    sim.wait(48 * HOUR);
    assert_eq!(sim.running(), ["ordered 2026-03-01"]);
    sim.end("ordered 2026-03-01", Failed);
    assert_eq!((sim.running().len(), sim.state("ordered 2026-03-02")), (0, State::Waiting));
    sim.run("ordered 2026-03-01");
    sim.end("ordered 2026-03-01", Succeeded);
    assert_eq!(sim.running(), ["ordered 2026-03-02"]);
}

#[test]
fn t7_moving_a_slot_later_does_not_run_the_period_again() {
    let mut sim = Simulation::new("2026-03-02T03:00Z", 4, [scheduled("daily", "0 4 * * *", &[])]);
    sim.work_until("2026-03-02T04:10Z");
    sim.apply([scheduled("daily", "20 4 * * *", &[])]);
    sim.work_until("2026-03-03T12:00Z");
    assert_eq!(days(sim.periods_started("daily")), ["2026-03-01", "2026-03-02"]);
    assert_eq!(sim.started[1].at, at("2026-03-03T04:20Z"));
}

#[test]
fn t8_a_new_schedule_or_zone_leaves_no_gap_and_no_overlap() {
    let on = |cron, zone: &str| [Task { timezone: Some(zone.to_owned()), ..scheduled("moving", cron, &[]) }];
    let mut sim = Simulation::new("2026-03-01T00:30Z", 4, on("@hourly", "UTC"));
    for (until, next, first_period) in [
        ("2026-03-01T10:40Z", on("@daily", "UTC"), ("2026-03-01T10:00Z", "2026-03-02T00:00Z")),
        ("2026-03-03T10:40Z", on("@daily", "Asia/Kolkata"), ("2026-03-03T00:00Z", "2026-03-03T18:30Z")),
        ("2026-03-05T10:40Z", on("@hourly", "UTC"), ("2026-03-04T18:30Z", "2026-03-04T19:00Z")),
    ] {
        sim.work_until(until);
        let plan = sim.plan(next, &[], false);
        assert_eq!(
            plan.rescheduled,
            [("moving".into(), Period { start: at(first_period.0), end: at(first_period.1) })]
        );
        sim.carry_out(plan);
        sim.restart(Duration::ZERO);
    }
    sim.work_until("2026-03-06T00:00Z");
    let periods = sim.periods_started("moving");
    assert!(periods.windows(2).all(|pair| pair[0].end == pair[1].start), "{periods:?}");
    assert_eq!((periods[0].start, periods[periods.len() - 1].end), (at("2026-03-01T00:00Z"), at("2026-03-06T00:00Z")));
    assert_eq!(sim.engine.view(sim.key("moving 2026-03-01T03:15")).period, periods[3]);
}

#[test]
fn t9_slots_missed_in_downtime_run_oldest_first_or_only_the_latest() {
    let latest = Task { catch_up: CatchUp::Latest, ..scheduled("latest", "@daily", &[]) };
    let tasks = [scheduled("all", "@daily", &[]), latest, scheduled("child", "@daily", &["latest"])];
    let mut sim = Simulation::new("2026-03-01T12:00Z", 4, tasks);
    sim.restart(72 * HOUR);
    sim.succeed_all();
    assert_eq!(days(sim.periods_started("all")), ["2026-03-01", "2026-03-02", "2026-03-03"]);
    assert_eq!(days(sim.periods_started("latest")), ["2026-03-03"]);
    assert_eq!(sim.state("latest 2026-03-02"), State::Skipped);
    assert_eq!(sim.periods_started("child").len(), 3);
}

#[test]
fn a_huge_catch_up_comes_in_parts_and_loses_nothing() {
    let every_second =
        |name, catch_up| Task { catch_up, max_parallel: Some(1000), ..scheduled(name, "* * * * * *", &[]) };
    let mut sim = Simulation::new(
        "2026-03-01T00:00Z",
        1000,
        [every_second("all", CatchUp::All), every_second("latest", CatchUp::Latest)],
    );
    sim.checks_each_turn = false;
    sim.restart(30 * HOUR);
    assert_eq!(sim.engine.tracks[sim.key("all").track].instances.period_count(), limits::CATCH_UP);
    sim.work_until("2026-03-02T06:00:01Z");
    assert_eq!(["all", "latest"].map(|task| sim.periods_started(task).len()), [30 * 3600 + 1, 2]);
}

#[test]
fn t10_two_slots_in_one_hour_make_one_instance() {
    let hourly = Task { timezone: Some("Europe/Berlin".to_owned()), ..scheduled("hourly", "30 0-23 * * *", &[]) };
    let mut sim = Simulation::new("2025-03-30T00:45Z", 4, [hourly]);
    sim.work_until("2025-03-30T02:45Z");
    let ends: Vec<_> = sim.periods_started("hourly").iter().map(|period| period.end).collect();
    assert_eq!(ends, [at("2025-03-30T01:00Z"), at("2025-03-30T02:00Z")]);
}

#[test]
fn with_catch_up_latest_only_the_newest_runs_whoever_needs_them_and_however_they_piled_up() {
    for after_previous in [false, true] {
        let latest = Task { catch_up: CatchUp::Latest, after_previous, ..scheduled("latest", "@hourly", &[]) };
        let mut sim = Simulation::new("2026-03-03T00:30Z", 4, [latest, scheduled("daily", "@daily", &["latest"])]);
        sim.run("daily 2026-03");
        assert_eq!(sim.running(), ["latest 2026-03-02T23:00", "daily 2026-03-01"]);
        (0..3).for_each(|_| sim.wait(HOUR));
        sim.succeed_all();
        assert_eq!(
            sim.periods_started("latest").iter().map(|period| period.end).collect::<Vec<_>>(),
            [at("2026-03-03T00:00Z"), at("2026-03-03T03:00Z")]
        );
    }
}

#[test]
fn a_child_whose_slot_comes_first_waits_for_its_parents_slot() {
    let mut sim = Simulation::new(
        "2026-03-01T12:00Z",
        4,
        [scheduled("late", "0 2 * * *", &[]), scheduled("early", "@daily", &["late"])],
    );
    sim.work_until("2026-03-02T01:00Z");
    sim.run("early");
    assert_eq!(sim.running(), NONE);
    assert_eq!(
        sim.engine.waiting_for(sim.key("early")).unwrap(),
        "late 2026-03-01, whose slot is 2026-03-02T02:00:00Z"
    );
    assert!(sim.engine.survey(&sim.targets("early")).unwrap().is_moving);
    sim.work_until("2026-03-02T02:00Z");
    assert_eq!(sim.state("early 2026-03-01"), State::Succeeded);
}

#[test]
fn a_schedule_never_reaches_back_before_a_parents_first_slot_but_run_and_adopt_do() {
    let tasks = || [scheduled("hourly", "@hourly", &[]), scheduled("daily", "@daily", &["hourly"])];
    for (adopt, hours_run) in [(false, 24), (true, 12)] {
        let mut sim = Simulation::empty(at("2026-03-01T12:00Z"), false);
        assert_eq!(sim.plan(tasks(), &[], false).missing_history, [("daily".into(), "hourly".into())]);
        assert_eq!(sim.plan(tasks(), &[], true).missing_history, []);
        sim.apply(tasks());
        sim.add_runner(4, Labels::new());
        sim.work_until("2026-03-02T00:30Z");
        assert_eq!(sim.state("daily"), State::Waiting);
        if adopt {
            sim.carry_out(sim.plan(tasks(), &[], true))
        } else {
            _ = sim.run("daily")
        }
        sim.succeed_all();
        assert_eq!((sim.state("daily"), sim.periods_started("hourly").len()), (State::Succeeded, hours_run));
    }
}

#[test]
fn periods_outside_start_and_end_count_as_skipped() {
    let brief = Task {
        start: Some("2026-03-02".to_owned()),
        end: Some("2026-03-03".to_owned()),
        ..scheduled("brief", "@daily", &[])
    };
    let mut sim = Simulation::new("2026-03-01T12:00Z", 4, [brief, scheduled("child", "@daily", &["brief"])]);
    sim.work_until("2026-03-06T00:00Z");
    assert_eq!(days(sim.periods_started("brief")), ["2026-03-02", "2026-03-03"]);
    assert_eq!((sim.periods_started("child").len(), sim.state("brief 2026-03-04")), (5, State::Skipped));
}

#[test]
fn a_cycle_through_a_lag_takes_turns() {
    let stock =
        Task { after: vec![edge("sales", Reach { lag: 1, ..Reach::default() })], ..scheduled("stock", "@daily", &[]) };
    let mut sim = Simulation::new("2026-03-01T12:00Z", 4, [stock, scheduled("sales", "@daily", &["stock"])]);
    sim.restart(48 * HOUR);
    sim.succeed_all();
    let order: Vec<_> = sim.started.iter().map(|started| sim.name(started.id.key)).collect();
    assert_eq!(order, ["stock 2026-03-01", "sales 2026-03-01", "stock 2026-03-02", "sales 2026-03-02"]);
}

#[test]
fn each_new_period_recomputes_unscheduled_descendants_except_manual_ones() {
    let export = Task { manual: true, ..task("export", &["model"]) };
    let tasks = [
        scheduled("daily", "@daily", &[]),
        task("rates", &[]),
        task("model", &["daily", "rates"]),
        export,
        task("mail", &["export"]),
    ];
    let mut sim = Simulation::new("2026-03-01T12:00Z", 4, tasks);
    sim.run("mail");
    sim.work_until("2026-03-03T12:00Z");
    assert_eq!(["rates", "model", "export", "mail"].map(|task| sim.periods_started(task).len()), [1, 3, 1, 1]);
    assert_eq!(["export", "mail"].map(|task| sim.state(task)), [State::Idle; 2]);
}

#[test]
fn once_fires_no_schedule_takes_sources_as_present_and_waits_for_no_slot() {
    let source = Task { action: Some(Action::Source), ..scheduled("source", "@daily", &[]) };
    let mut sim = Simulation::empty(at("2026-03-02T01:00Z"), true);
    sim.apply([source, scheduled("late", "0 2 * * *", &["source"]), scheduled("early", "@daily", &["late"])]);
    sim.add_runner(4, Labels::new());
    sim.run("early");
    sim.work_until("2026-03-09T00:00Z");
    assert_eq!(
        sim.started.iter().map(|started| sim.name(started.id.key)).collect::<Vec<_>>(),
        ["late 2026-03-01", "early 2026-03-01"]
    );
}

#[test]
fn c7_a_month_of_minutes_and_a_hundred_thousand_parents_are_all_inputs() {
    let minutely = Task { max_parallel: Some(500), ..scheduled("minutely", "* * * * *", &[]) };
    let parents: Vec<String> = (0..100_000).map(|index| format!("parent{index}")).collect();
    let names: Vec<&str> = parents.iter().map(String::as_str).collect();
    let mut tasks = vec![minutely, scheduled("monthly", "@monthly", &["minutely"]), task("wide", &names)];
    tasks.extend(names.iter().map(|name| task(name, &[])));
    let mut sim = Simulation::new("2026-04-01T00:00:30Z", 500, tasks);
    sim.checks_each_turn = false;
    for (child, parents) in [("monthly", 31 * 1440), ("wide", 100_000)] {
        assert_eq!(sim.run(child).made_due, parents + 1);
        while sim.state(child) != State::Running {
            sim.running_ids().into_iter().rev().for_each(|id| sim.report(id, Succeeded, Default::default()));
            sim.turn();
        }
        let inputs = sim.engine.inputs(sim.running_ids()[0]).unwrap();
        assert_eq!(inputs.filter(|input| input.state == State::Succeeded).count(), parents);
        sim.succeed_all();
    }
    assert_eq!(sim.engine.tracks[sim.key("minutely").track].finished.all().len(), 1);
    sim.check();
}
