//! Touches, parameters and reruns, and the rules for when a stale instance starts.

use super::*;
use crate::engine::{Outcome::*, Revision, State};

const NONE: [&str; 0] = [];

fn chain() -> [Task; 3] {
    [source("rates"), model("a", &["rates"]), task("b", &["a"])]
}

#[test]
fn a_change_wakes_descendants_that_never_ran_with_their_idle_ancestors_and_nothing_else() {
    let mut sim = Simulation::new(
        "2026-03-02T12:00Z",
        4,
        [
            source("rates"),
            task("other", &[]),
            scheduled("daily", "@daily", &[]),
            task("a", &["rates", "other", "daily"]),
            task("apart", &["other"]),
        ],
    );
    assert_eq!((sim.touch("rates").revision, sim.state("a")), (Revision(1), State::Waiting));
    assert_eq!(sim.work_off(), ["other", "daily 2026-03-01", "a"]);
}

#[test]
fn changes_coalesce_and_a_stale_instance_keeps_its_last_result() {
    let mut sim = settled(1, [source("rates"), task("a", &["rates"]), task("busy", &[])]);
    sim.rerun("busy");
    assert_eq!([sim.touch("rates").made_due, sim.touch("rates").made_due], [1, 0]);
    sim.restart(MINUTE);
    let view = sim.engine.view(sim.key("a"));
    assert_eq!((view.success.unwrap().number, view.result_lacks), (1, Some(Revision(2))));
    assert_eq!(sim.work_off(), ["busy", "a"]);
}

#[test]
fn c1_a_source_that_changes_under_a_running_child_runs_it_again() {
    let mut sim = settled(4, chain());
    sim.touch("rates");
    sim.touch("rates");
    assert_eq!(sim.work_off(), ["a", "a", "b"]);
}

#[test]
fn c1_a_running_period_is_repeated_once_and_a_finished_one_never() {
    let mut sim = settled(4, [source("rates"), scheduled("daily", "@daily", &["rates"])]);
    assert_eq!(sim.touch("rates").made_due, 0);
    sim.wait(12 * HOUR);
    for _ in 0..2 {
        sim.touch("rates");
        sim.end("daily 2026-03-02", Succeeded);
    }
    assert_eq!((sim.work_off().len(), sim.state("daily")), (2, State::Succeeded));
}

fn cadences() -> Simulation {
    let monthly = Task { period: Some(watchpot_model::Rounding::Month), ..scheduled("month", "0 5 1 * *", &["day"]) };
    let tasks =
        [scheduled("hour", "@hourly", &[]), scheduled("day", "@daily", &["hour"]), monthly, task("latest", &["day"])];
    let mut sim = Simulation::new("2026-03-02T12:00Z", 8, tasks);
    sim.checks_each_turn = false;
    ["month 2026-01", "month 2026-02", "latest"].into_iter().for_each(|name| _ = sim.run(name));
    sim.work_off();
    sim
}

#[test]
fn c2_t5_rerunning_an_old_hour_reruns_its_day_and_month_and_no_other_period() {
    let mut sim = cadences();
    assert_eq!(sim.rerun("hour 2026-01-31T23:00").made_due, 3);
    sim.restart(MINUTE);
    assert_eq!(sim.running_ids()[0].number, 2);
    assert_eq!(sim.work_off(), ["hour 2026-01-31T23:00", "day 2026-01-31", "month 2026-01"]);
    sim.rerun("hour 2026-03-01T00:00");
    assert_eq!(sim.work_off(), ["hour 2026-03-01T00:00", "day 2026-03-01", "latest"]);
}

#[test]
fn a_period_with_the_same_digest_stops_the_change() {
    let mut sim = cadences();
    for (digest, runs) in [("x", 3), ("x", 1), ("y", 3)] {
        sim.rerun("hour 2026-02-10T07:00");
        sim.end_with("hour 2026-02-10T07:00", digest);
        assert_eq!((sim.work_off().len(), sim.state("month 2026-02")), (runs, State::Succeeded));
    }
}

#[test]
fn a_new_period_with_the_same_digest_runs_no_unscheduled_child() {
    let mut sim =
        Simulation::new("2026-03-02T12:00Z", 1, [scheduled("poll", "@hourly", &[]), task("index", &["poll"])]);
    for (digest, runs) in [("x", 2), ("x", 1), ("y", 2)] {
        sim.wait(HOUR);
        sim.end_with(&sim.running()[0], digest);
        assert_eq!((sim.work_off().len(), sim.state("index")), (runs, State::Succeeded));
    }
}

#[test]
fn a_rerun_follows_lags_and_windows() {
    let week = Task {
        after: vec![edge("day", Reach { last: Some(3), ..Reach::default() })],
        ..scheduled("three", "@daily", &[])
    };
    let next =
        Task { after: vec![edge("day", Reach { lag: 2, ..Reach::default() })], ..scheduled("lagged", "@daily", &[]) };
    let mut sim = Simulation::new("2026-03-01T12:00Z", 1, [scheduled("day", "@daily", &[]), week, next]);
    sim.run("* 2026-02");
    sim.work_off();
    sim.rerun("day 2026-02-10");
    assert_eq!(
        sim.work_off(),
        ["day 2026-02-10", "three 2026-02-10", "three 2026-02-11", "three 2026-02-12", "lagged 2026-02-12"]
    );
}

#[test]
fn c3_a_rerun_waits_for_the_running_attempt_and_is_not_content_with_its_result() {
    let mut sim = settled(4, chain());
    sim.touch("rates");
    let revision = sim.rerun("a").revision;
    assert_eq!(sim.running(), ["a"]);
    sim.end_with("a", "x");
    assert!(sim.running() == ["a"] && !sim.engine.includes(sim.key("a"), revision));
    // The result and the rerun arrive in one turn.
    sim.report(sim.running_id("a"), Succeeded, Default::default());
    sim.rerun("a");
    assert_eq!(sim.work_off(), ["a", "a", "a", "b"]);
}

#[test]
fn c4_a_child_compares_digests_with_those_that_it_started_with() {
    for (digests, child_runs) in [(["y", "y"], true), (["y", "x"], false), (["x", "x"], false)] {
        let mut sim = settled(1, chain());
        sim.touch("rates");
        sim.end_with("a", "x");
        sim.work_off();
        sim.touch("rates");
        sim.touch("rates");
        digests.into_iter().for_each(|digest| sim.end_with("a", digest));
        assert_eq!(
            (sim.work_off().contains(&"b".to_owned()), sim.state("b")),
            (child_runs, State::Succeeded),
            "{digests:?}"
        );
    }
}

#[test]
fn only_a_digest_with_equal_outputs_stops_a_change_and_an_equal_parameter_runs_nothing() {
    let mut sim = settled(1, chain());
    let mut runs = |outputs: &[(&str, &str)]| {
        sim.touch("rates");
        sim.report(
            sim.running_id("a"),
            Succeeded,
            outputs.iter().map(|&(key, value)| (key.into(), value.into())).collect(),
        );
        sim.turn();
        sim.work_off().len()
    };
    assert_eq!([runs(&[("rows", "1")]), runs(&[("rows", "1")])], [2, 2]);
    assert_eq!(
        [("1", 2), ("1", 1), ("2", 2)].map(|(rows, expected)| runs(&[("digest", "x"), ("rows", rows)]) == expected),
        [true; 3]
    );
    sim.set("a", "p", "0");
    assert_eq!((sim.work_off().len(), sim.state("b")), (0, State::Succeeded));
}

#[test]
fn c5_a_change_passes_through_a_failure_to_the_child_that_allowed_it() {
    let child = Task { after: vec![edge("a", Reach { allow_failure: true, ..Reach::default() })], ..task("b", &[]) };
    let mut sim = Simulation::new("2026-03-02T12:00Z", 4, [source("rates"), task("a", &["rates"]), child]);
    sim.run("b");
    sim.end("a", Failed);
    assert_eq!(sim.work_off(), ["a", "b"]);
    sim.touch("rates");
    assert_eq!(sim.work_off(), ["a", "b"]);
}

#[test]
fn a_change_reaches_what_was_cancelled_below_an_instance_that_is_still_due() {
    let mut sim = settled(4, chain());
    sim.touch("rates");
    sim.cancel("b");
    assert_eq!((sim.touch("rates").made_due, sim.state("b")), (1, State::Waiting));
}

/// Changes the source each second while attempts take 2 to 5 s, and counts the results of the common child.
fn results_under_a_busy_source(prepare: fn(&mut Simulation), child: Task, parent: fn(Task) -> Task) -> usize {
    let parents = ["a", "b", "c", "d"].map(|name| parent(task(name, &["rates"])));
    let mut sim = settled(8, [[source("rates"), child].as_slice(), &parents].concat());
    prepare(&mut sim);
    for _ in 0..200 {
        sim.touch("rates");
        sim.wait(Duration::from_secs(1));
        for id in sim.running_ids() {
            let age = sim.clock.now.since(sim.engine.view(id.key).attempt.unwrap().started);
            if age.as_secs() >= 2 + u64::from(id.key.track.task.0) % 4 {
                sim.report(id, Succeeded, Default::default());
                sim.turn();
            }
        }
        let running = sim.running();
        assert!(
            parents[0].atomic || running.len() == 1 || !running.contains(&"sum".to_owned()),
            "a torn read: {running:?}"
        );
    }
    let lacks = sim.engine.view(sim.key("sum")).result_lacks.unwrap();
    assert!(lacks > Revision(160), "its result lacks {lacks:?}");
    sim.periods_started("sum").len()
}

#[test]
fn c6_the_common_child_of_parents_that_never_catch_up_keeps_getting_results() {
    let (sum, plain, nobody) = (task("sum", &["a", "b", "c", "d"]), |task| task, |_: &mut Simulation| {});
    let watch = |sim: &mut Simulation| sim.engine.keep_watching(sim.key("sum"));
    let watched = results_under_a_busy_source(watch, sum.clone(), plain);
    assert!(watched >= 15 && results_under_a_busy_source(nobody, Task { core: true, ..sum.clone() }, plain) >= 15);
    assert!(results_under_a_busy_source(nobody, sum.clone(), plain) >= 10);
    assert!(results_under_a_busy_source(nobody, sum.clone(), |task| Task { core: true, ..task }) >= 10);
    assert!(results_under_a_busy_source(watch, sum, |task| Task { atomic: true, ..task }) > watched);
}

#[test]
fn c6_a_child_of_a_schedule_that_never_catches_up_reads_the_newest_finished_period() {
    let mut sim = Simulation::new("2026-03-02T12:00Z", 4, [scheduled("feed", "@hourly", &[]), task("view", &["feed"])]);
    sim.wait(HOUR);
    sim.wait_for("view");
    sim.wait(HOUR);
    sim.end("feed 2026-03-02T12:00", Succeeded);
    let input = sim.engine.inputs(sim.running_id("view")).unwrap().next().unwrap();
    assert_eq!((input.period.start, input.state), (at("2026-03-02T12:00Z"), State::Succeeded));
    sim.end("view", Succeeded);
    assert!(sim.engine.includes(sim.key("view"), Revision(1)) && sim.state("view") == State::Waiting);
}

#[test]
fn a_parent_waits_for_the_child_that_is_reading_it_unless_it_is_atomic() {
    for (atomic, running) in [(false, vec!["b"]), (true, vec!["b", "a"])] {
        let mut sim = settled(4, [source("rates"), Task { atomic, ..task("a", &["rates"]) }, task("b", &["a"])]);
        sim.rerun("b");
        sim.touch("rates");
        assert_eq!(sim.running(), running);
        assert_eq!(sim.work_off(), ["b", "a", "b"]);
    }
}

#[test]
fn a_manual_task_goes_idle_with_what_is_below_it_until_it_is_run() {
    let export = Task { manual: true, ..task("export", &["a"]) };
    let mut sim = settled(4, [source("rates"), task("a", &["rates"]), export, task("mail", &["export", "rates"])]);
    let changed = sim.touch("rates");
    assert_eq!((changed.made_due, changed.made_idle, sim.work_off()), (1, 2, vec!["a".to_owned()]));
    sim.engine.recompute();
    sim.rerun("mail");
    assert_eq!((sim.work_off(), sim.state("export")), (vec![], State::Idle));
    sim.run("export");
    assert_eq!(sim.work_off(), ["export", "mail"]);
}

#[test]
fn recompute_runs_what_an_apply_left_idle_and_what_failed() {
    let mut sim = settled(4, chain());
    let [rates, a, b] = chain();
    sim.apply([rates, Task { dir: Some("new".into()), ..a }, b, task("new", &[])]);
    sim.run("new");
    sim.end("new", Failed);
    sim.work_off();
    assert_eq!(sim.engine.recompute().made_due, 3);
    sim.turn();
    assert_eq!(sim.work_off(), ["a", "new", "b"]);
}

#[test]
fn a_scheduled_source_arrives_early_or_late_and_a_second_touch_reruns_its_period() {
    let file = Task { schedule: Some("@daily".into()), ..source("file") };
    let mut sim = Simulation::new("2026-03-02T12:00Z", 4, [file, scheduled("load", "@daily", &["file"])]);
    sim.touch("file 2026-03-03");
    assert_eq!(sim.work_off(), NONE);
    sim.wait(48 * HOUR);
    assert_eq!(sim.work_off(), ["load 2026-03-03"]);
    for _ in 0..2 {
        sim.touch("file 2026-03-02");
        assert_eq!(sim.work_off(), ["load 2026-03-02"]);
    }
}

#[test]
fn a_parameter_of_a_scheduled_task_holds_for_future_periods_or_the_one_named() {
    let mut sim = settled(4, [Task { schedule: Some("@daily".into()), ..model("daily", &[]) }]);
    let mut future = sim.edit("daily", "p", Some("1"));
    future.target.span = sim.engine.future(future.target.track).unwrap();
    assert_eq!(sim.change(&[future]).made_due, 0);
    sim.set("daily 2026-03-04", "p", "2");
    sim.restart(Duration::ZERO);
    let value = |day: &str| sim.engine.params(sim.key(&format!("daily 2026-03-{day}"))).next().unwrap().1.to_owned();
    assert_eq!(["01", "02", "04", "05"].map(value), ["0", "1", "2", "1"]);
    sim.set("daily 2026-03-01", "p", "3");
    assert_eq!(sim.work_off(), ["daily 2026-03-01"]);
}

#[test]
fn a_change_past_a_limit_changes_nothing() {
    let mut sim = settled(4, chain());
    let huge = "x".repeat(watchpot_model::limits::TASK_TEXT + 1);
    let edits = [sim.edit("rates", crate::engine::TOUCH, Some("")), sim.edit("a", "p", Some(&huge))];
    let (refused, mut records) = (sim.engine.change(&edits), Vec::new());
    sim.engine.decide(&mut records);
    assert!(refused.is_err() && records.is_empty());
}

#[test]
fn a_value_outlives_a_gain_or_loss_of_the_schedule_but_not_its_key() {
    let mut sim = settled(1, [model("a", &[])]);
    sim.set("a", "p", "7");
    let mut value_after = |task: Task| {
        sim.apply([task]);
        sim.engine.params(sim.key("a")).map(|(_, value)| value.to_owned()).collect::<String>()
    };
    let daily = Task { schedule: Some("@daily".into()), ..model("a", &[]) };
    assert_eq!([daily, model("a", &[]), task("a", &[]), model("a", &[])].map(&mut value_after), ["7", "7", "", "0"]);
}

#[test]
fn a_child_with_no_schedule_goes_on_reading_the_last_period_before_its_parents_end() {
    let feed = Task { end: Some("2026-03-02".into()), ..scheduled("feed", "@daily", &[]) };
    let mut sim = settled(1, [feed, task("view", &["feed"])]);
    sim.work_until("2026-03-09T12:00Z");
    sim.rerun("view");
    assert_eq!(
        sim.engine.inputs(sim.running_id("view")).unwrap().next().unwrap().period.start,
        at("2026-03-02T00:00Z")
    );
}

#[test]
fn a_touch_leaves_an_attempt_from_before_the_task_was_a_source_to_end() {
    let mut sim = Simulation::new("2026-03-02T12:00Z", 1, [scheduled("file", "@daily", &[])]);
    sim.run("file");
    sim.apply([Task { schedule: Some("@daily".into()), ..source("file") }]);
    sim.touch("file");
    sim.succeed_all();
    assert_eq!(sim.state("file"), State::Succeeded);
}

#[test]
fn a_manual_period_goes_idle_and_keeps_its_last_result() {
    let mail = Task { manual: true, ..scheduled("mail", "@daily", &["day"]) };
    let mut sim = settled(1, [scheduled("day", "@daily", &[]), mail]);
    sim.rerun("day");
    assert_eq!(sim.work_off(), ["day 2026-03-01"]);
    let view = sim.engine.view(sim.key("mail"));
    assert_eq!((view.state, view.success.unwrap().number, view.result_lacks), (State::Idle, 1, Some(Revision(1))));
}

#[test]
fn a_period_that_accepted_a_failure_runs_again_when_that_is_retried() {
    let day = Task {
        after: vec![edge("feed", Reach { allow_failure: true, ..Reach::default() })],
        ..scheduled("day", "@daily", &[])
    };
    let mut sim = Simulation::new("2026-03-02T12:00Z", 1, [scheduled("feed", "@daily", &[]), day]);
    sim.run("day");
    sim.end("feed 2026-03-01", Failed);
    sim.work_off();
    sim.run("feed");
    assert_eq!(sim.work_off(), ["feed 2026-03-01", "day 2026-03-01"]);
}

#[test]
fn a_request_outlives_a_later_change_that_idles_a_manual_parent_or_fails() {
    let mut sim = Simulation::new(
        "2026-03-02T12:00Z",
        2,
        [source("rates"), Task { manual: true, ..task("m", &["rates"]) }, model("n", &["m"])],
    );
    sim.run("n");
    sim.wait_for("n");
    sim.touch("rates");
    assert_eq!(sim.work_off(), ["m", "n"]);
    sim.run("n");
    sim.end("m", Succeeded);
    sim.end("n", Failed);
    assert_eq!([0, 1].map(|revision| sim.engine.includes(sim.key("n"), Revision(revision))), [true, false]);
}

#[test]
fn a_period_can_become_fresh_without_running_once_a_change_has_been_undone() {
    let day = Task { schedule: Some("@daily".to_owned()), ..model("day", &["rates"]) };
    let mut sim = Simulation::new("2026-03-02T12:00Z", 1, [model("rates", &[]), day]);
    sim.run("day");
    sim.end_with("rates", "x");
    sim.work_off();
    sim.set("rates", "p", "1");
    sim.end_with("rates", "y");
    sim.pause("day");
    sim.set("day", "p", "0");
    sim.set("rates", "p", "0");
    sim.restart(Duration::ZERO);
    sim.end_with("rates", "x");
    assert_eq!((sim.work_off().len(), sim.state("day")), (2, State::Succeeded));
}
