//! Backfills, reruns, and what else the person on call does.

use watchpot_model::{CatchUp, Period, PeriodCounter, limits};

use super::*;
use crate::engine::*;

const NOW: &str = "2026-03-10T12:00Z";

fn limited(limit: u32) -> Terms {
    Terms { max_parallel: Some(limit), ..Terms::default() }
}

fn parallel(task: Task) -> Task {
    Task { max_parallel: Some(100), ..task }
}

impl Simulation {
    fn range(&self, pattern: &str, from: &str, to: &str) -> Vec<Target> {
        let ends = self.targets(&format!("{pattern} {from}")).into_iter().zip(self.targets(&format!("{pattern} {to}")));
        ends.map(|(first, last)| Target { span: first.span.hull(last.span), ..first }).collect()
    }

    pub fn backfill(&mut self, pattern: &str, from: &str, to: &str, terms: Terms) -> RepairId {
        let id = self.engine.backfill(&self.range(pattern, from, to), terms, 0).unwrap();
        self.turn();
        id
    }

    fn previewed(&self, pattern: &str, from: &str, to: &str, terms: &Terms) -> u64 {
        let (outline, mut counter) =
            (self.engine.outline(&self.range(pattern, from, to), terms), PeriodCounter::new(9999));
        let count =
            |due: &Target| self.engine.calendar(due.track).map_or(1, |calendar| counter.count(calendar, due.span));
        outline.unwrap().due.iter().map(count).sum()
    }

    pub fn force(&mut self, name: &str) -> Forced {
        let forced = self.engine.force_success(&[self.key(name)], "known".into(), |_| Vec::new());
        self.turn();
        forced
    }

    pub fn pause(&mut self, name: &str) {
        self.engine.pause(self.key(name).track.task, "ops".into(), "".into());
        self.turn();
    }

    fn instances_in_memory(&self) -> usize {
        self.engine.version.ids.iter().map(|task| self.engine.tracks[task.base()].instances.iter().count()).sum()
    }
}

#[test]
fn q3_today_goes_before_a_long_backfill_even_of_a_core_task() {
    let tasks = [Task { core: true, ..scheduled("core", "0 2 * * *", &[]) }, scheduled("plain", "0 2 * * *", &[])];
    let mut sim = Simulation::new(NOW, 1, tasks);
    sim.backfill("*", "2026-01-01", "2026-02-28", Terms::default());
    assert_eq!(sim.engine.tier(sim.key("core 2026-01-02")), Some(Tier::Backfill));
    sim.wait(14 * HOUR);
    let order = ["core 2026-01-01", "core 2026-03-10", "plain 2026-03-10", "plain 2026-01-01", "core 2026-01-02"];
    assert_eq!(sim.work_off()[..5], order);
}

#[test]
fn a_backfill_runs_what_its_preview_says_and_each_period_once() {
    let tasks = [
        task("rates", &[]),
        scheduled("hourly", "10 * * * *", &["rates"]),
        Task { catch_up: CatchUp::Latest, ..scheduled("snapshot", "0 */6 * * *", &[]) },
        scheduled("daily", "0 2 * * *", &["hourly", "snapshot"]),
        Task {
            after: vec![edge("daily", Reach { last: Some(2), ..Reach::default() })],
            ..scheduled("weekly", "0 3 * * 1", &[])
        },
    ];
    let mut sim = Simulation::new(NOW, 3, tasks);
    sim.run("hourly 2026-01-31");
    sim.work_off();
    let expected = sim.previewed("weekly", "2026-01-26", "2026-02-15", &Terms::default());
    let id = sim.backfill("weekly", "2026-01-26", "2026-02-15", Terms::default());
    sim.end("hourly 2026-02-01T00:00", Outcome::Succeeded);
    sim.restart(Duration::ZERO);
    let ran = sim.work_off();
    assert_eq!((ran.len(), expected), (3 + 6 + 1 + 5 * 24, 130));
    assert!(sim.engine.repair(id).is_some_and(|repair| repair.done == 130 && repair.ended.is_some()));
}

#[test]
fn a_backfill_of_any_length_keeps_a_window_in_memory() {
    let mut sim = Simulation::new(NOW, 8, [parallel(scheduled("hourly", "@hourly", &[]))]);
    sim.checks_each_turn = false;
    let id = sim.backfill("hourly", "2024-01-01", "2025-12-31", Terms::default());
    while !sim.running_ids().is_empty() {
        assert!(sim.instances_in_memory() <= limits::BACKFILL_WINDOW);
        sim.running_ids().into_iter().for_each(|id| sim.report(id, Outcome::Succeeded, Outputs::new()));
        sim.turn();
    }
    assert!(sim.periods_started("hourly").is_sorted_by(|a, b| a.end == b.start));
    assert_eq!((sim.engine.repair(id).unwrap().done, sim.instances_in_memory()), (731 * 24, 0));
}

#[test]
fn a_limit_holds_across_tasks_and_restarts_and_holds_up_no_other_work() {
    let tasks = [parallel(scheduled("a", "0 2 * * *", &[])), parallel(scheduled("b", "0 2 * * *", &[]))];
    let mut sim = Simulation::new(NOW, 9, tasks);
    sim.backfill("*", "2026-01-01", "2026-01-09", limited(3));
    sim.restart(Duration::ZERO);
    assert_eq!(sim.running(), ["a 2026-01-01", "b 2026-01-01", "a 2026-01-02"]);
    sim.wait(14 * HOUR);
    sim.end("b 2026-01-01", Outcome::Failed);
    assert_eq!(sim.running()[2..], ["a 2026-03-10", "b 2026-03-10", "b 2026-01-02"]);
    sim.work_off();

    sim.engine.rerun(&sim.range("a", "2026-01-01", "2026-01-09"), limited(2), &Default::default()).unwrap();
    sim.wait(24 * HOUR);
    assert_eq!(sim.running(), ["a 2026-03-11", "b 2026-03-11", "a 2026-01-01", "a 2026-01-02"]);
}

#[test]
fn a_backfill_retries_the_failures_that_it_finds_but_not_its_own() {
    let mut sim =
        Simulation::new(NOW, 1, [scheduled("month", "@monthly", &[]), scheduled("day", "@daily", &["month"])]);
    sim.run("month 2026-01");
    sim.end("month 2026-01", Outcome::Failed);
    let id = sim.backfill("day", "2026-02-01", "2026-02-20", Terms::default());
    sim.end("month 2026-01", Outcome::Failed);
    sim.restart(Duration::ZERO);
    assert_eq!((sim.running().len(), sim.engine.repair_load(id)), (0, (20, 0)));
    sim.started.clear();
    sim.run("month 2026-01");
    assert_eq!(sim.work_off().len(), 21);
    assert!(sim.engine.repair(id).is_some_and(|repair| (repair.done, repair.failed) == (21, 0)));
}

#[test]
fn what_other_work_needs_leaves_tier_5_and_outlives_the_backfill() {
    let week = Reach { last: Some(3), ..Reach::default() };
    let tasks = [
        scheduled("raw", "@daily", &[]),
        scheduled("day", "@daily", &["raw"]),
        Task { after: vec![edge("day", week)], ..scheduled("trend", "@daily", &[]) },
    ];
    for is_backfill_first in [true, false] {
        let mut sim = Simulation::new(NOW, 0, tasks.clone());
        sim.wait(if is_backfill_first { Duration::ZERO } else { 12 * HOUR });
        let id = sim.backfill("day", "2026-03-01", "2026-03-09", Terms::default());
        sim.wait(12 * HOUR);
        let tiers = ["raw 2026-03-07", "raw 2026-03-08"].map(|name| sim.engine.tier(sim.key(name)));
        assert_eq!(tiers, [Some(Tier::Backfill), Some(Tier::Rest)]);
        assert_eq!(sim.engine.cancel_repair(id).cancelled, 14);
        sim.add_runner(1, Default::default());
        assert_eq!((sim.work_off().len(), sim.state("trend"), sim.instances_in_memory()), (7, State::Succeeded, 0));
    }
}

#[test]
fn skipped_periods_run_only_when_asked_for_and_are_skipped_again_after_a_cancel() {
    let mut sim = Simulation::empty(at(NOW), false);
    let tasks = [
        scheduled("z", "@daily", &[]),
        scheduled("child", "@daily", &["parent"]),
        scheduled("parent", "@daily", &["z"]),
    ];
    sim.carry_out(sim.plan(tasks, &[], true));
    sim.add_runner(4, Default::default());
    assert_eq!(sim.previewed("*", "2026-02-01", "2026-02-03", &Terms::default()), 0);
    let id =
        sim.backfill("{child,parent}", "2026-02-01", "2026-02-03", Terms { runs_skipped: true, ..Terms::default() });
    sim.end("parent 2026-02-01", Outcome::Succeeded);
    assert_eq!(sim.running(), ["child 2026-02-01", "parent 2026-02-02"]);
    assert_eq!(sim.engine.cancel_repair(id), Cancelled { cancelled: 3, stopping: 2 });
    sim.work_off();
    let states = ["parent 2026-02-01", "parent 2026-02-02", "parent 2026-02-03"].map(|name| sim.state(name));
    assert_eq!(states, [State::Succeeded, State::Cancelled, State::Skipped]);
    assert!(sim.engine.repair(id).unwrap().ended.is_some());
}

#[test]
fn a_backfill_does_not_hold_back_a_parent_that_has_changed() {
    let mut sim = settled(1, [model("rates", &[]), scheduled("day", "@daily", &["rates"])]);
    sim.backfill("day", "2026-01-01", "2026-01-31", Terms::default());
    sim.set("rates", "p", "1");
    assert_eq!(sim.work_off()[..2], ["day 2026-01-01", "rates"]);
}

#[test]
fn a_rerun_spares_what_it_is_told_to_and_a_later_change_does_not() {
    let tasks = [model("a", &[]), task("b", &["a"]), task("c", &["b"]), task("d", &["a"]), task("e", &["b", "d"])];
    let mut sim = settled(1, tasks);
    let (a, b) = (sim.targets("a"), sim.key("b").track.task);
    sim.engine.rerun(&a, Terms::default(), &[b].into_iter().collect()).unwrap();
    sim.turn();
    assert_eq!(sim.work_off(), ["a", "d", "e"]);
    sim.engine.rerun(&a, Terms { only: true, ..Terms::default() }, &Default::default()).unwrap();
    sim.turn();
    assert_eq!((sim.running(), sim.state("d")), (vec!["a".to_owned()], State::Succeeded));
    sim.set("a", "p", "1");
    assert_eq!(sim.work_off().len(), 6);
}

#[test]
fn cancelling_a_rerun_cancels_what_it_made_due_and_nothing_else() {
    let mut sim = settled(1, [task("a", &[]), task("b", &["a"]), task("other", &[])]);
    let (id, _) = sim.engine.rerun(&sim.targets("a"), Terms::default(), &Default::default()).unwrap();
    sim.rerun("other");
    sim.restart(Duration::ZERO);
    assert_eq!(sim.engine.cancel_repair(id), Cancelled { cancelled: 1, stopping: 1 });
    sim.work_off();
    assert_eq!(["a", "b", "other"].map(|name| sim.state(name)), [State::Cancelled, State::Cancelled, State::Succeeded]);
}

#[test]
fn a_paused_task_goes_stale_and_falls_due_but_starts_only_when_resumed() {
    let latest = Task { catch_up: CatchUp::Latest, ..scheduled("latest", "@hourly", &[]) };
    let mut sim = settled(4, [source("in"), task("view", &["in"]), scheduled("all", "@hourly", &[]), latest]);
    ["view", "all", "latest"].into_iter().for_each(|name| sim.pause(name));
    sim.touch("in");
    sim.work_until("2026-03-02T15:00Z");
    sim.restart(Duration::ZERO);
    assert_eq!((sim.work_off().len(), sim.state("view")), (0, State::Waiting));
    (1..4).for_each(|task| assert!(sim.engine.resume(TaskId(task))));
    sim.turn();
    let ran =
        ["view", "all 2026-03-02T12:00", "latest 2026-03-02T14:00", "all 2026-03-02T13:00", "all 2026-03-02T14:00"];
    assert_eq!(sim.work_off(), ran);
}

#[test]
fn a_forced_success_frees_the_children_whatever_the_state_and_keeps_its_reason() {
    let mut sim = Simulation::new(
        NOW,
        2,
        [task("failed", &[]), task("hung", &[]), task("waits", &["hung"]), task("end", &["failed", "waits"])],
    );
    sim.run("end");
    sim.end("failed", Outcome::Failed);
    assert_eq!([sim.force("failed").succeeded, sim.force("waits").succeeded, sim.force("hung").stopping], [1; 3]);
    sim.restart(Duration::ZERO);
    assert_eq!((sim.running(), sim.state("hung")), (vec!["hung".to_owned(), "end".to_owned()], State::Running));
    sim.end("hung", Outcome::Interrupted);
    let record = |name| sim.engine.view(sim.key(name)).success.map(|last| (last.number, last.note.as_deref()));
    assert_eq!(["failed", "waits", "hung"].map(record), [2, 1, 1].map(|number| Some((number, Some("known")))));
    sim.work_off();
    sim.rerun("hung");
    assert_eq!(sim.work_off(), ["hung", "waits", "end"]);
}

#[test]
fn expedited_work_goes_before_all_but_core_work_and_before_its_older_periods() {
    let tasks = [
        task("first", &[]),
        Task { priority: 9, ..task("watched", &[]) },
        Task { core: true, ..task("core", &["first"]) },
        scheduled("raw", "@daily", &[]),
        scheduled("day", "@daily", &["raw"]),
    ];
    let mut sim = Simulation::new(NOW, 1, tasks);
    sim.run("{core,watched}");
    sim.wait_for("watched");
    sim.backfill("day", "2026-02-01", "2026-02-09", Terms::default());
    assert_eq!(sim.engine.expedite(&sim.targets("day 2026-02-05")).unwrap(), 2);
    sim.turn();
    assert_eq!(sim.work_off()[..6], ["first", "core", "raw 2026-02-05", "day 2026-02-05", "watched", "raw 2026-02-01"]);
}

#[test]
fn a_filter_by_state_agrees_with_asking_each_period() {
    let day = Task { start: Some("2026-02-03".to_owned()), ..scheduled("day", "@daily", &[]) };
    let mut sim = Simulation::new(NOW, 1, [day]);
    sim.backfill("day", "2026-02-05", "2026-02-09", Terms::default());
    sim.end("day 2026-02-05", Outcome::Succeeded);
    sim.end("day 2026-02-06", Outcome::Failed);
    let month = sim.targets("day 2026-02")[0];
    for state in [State::Idle, State::Ready, State::Running, State::Succeeded, State::Skipped, State::Failed] {
        let found = sim.engine.in_states(month, &[state]).into_iter().flat_map(|part| sim.engine.instances(part));
        let expected: Vec<Key> = sim.engine.instances(month).filter(|&key| sim.engine.state(key) == state).collect();
        assert!(!expected.is_empty() && found.eq(expected), "{state:?}");
    }
    assert_eq!(sim.engine.in_states(Target { span: Period::ALL_TIME, ..month }, &[State::Ready]).len(), 2);
}

#[test]
fn overlapping_backfills_wait_for_each_other_and_cancelling_one_spares_the_other() {
    for cancels_both in [false, true] {
        let mut sim = Simulation::new(NOW, 0, [scheduled("raw", "@daily", &[]), scheduled("day", "@daily", &["raw"])]);
        let first = sim.backfill("day", "2026-03-01", "2026-03-08", Terms::default());
        let second = sim.backfill("day", "2026-03-05", "2026-03-06", Terms::default());
        sim.restart(Duration::ZERO);
        assert_eq!((sim.engine.repair(second).unwrap().ended, sim.engine.cancel_repair(first).cancelled), (None, 12));
        if cancels_both {
            assert_eq!([second, first].map(|id| sim.engine.cancel_repair(id).cancelled), [0, 4]);
        }
        sim.add_runner(1, Default::default());
        let second = (sim.work_off().len(), sim.engine.repair(second).unwrap());
        assert!(
            second.0 == second.1.done as usize
                && second.0 == if cancels_both { 0 } else { 4 }
                && second.1.ended.is_some()
        );
    }
}

#[test]
fn cancelling_a_rerun_spares_what_a_change_a_run_or_a_slot_has_needed_since() {
    let day = |name, parents| Task { after_previous: true, ..scheduled(name, "@daily", parents) };
    type Step = fn(&mut Simulation);
    let cases: [(&str, Step); 3] =
        [("u", |sim| _ = sim.touch("in")), ("u", |sim| _ = sim.run("v")), ("a", |sim| sim.wait(12 * HOUR))];
    for (named, meanwhile) in cases {
        let mut sim =
            settled(1, [source("in"), task("u", &["in"]), task("v", &["u"]), day("a", &[]), day("b", &["a"])]);
        let (id, _) = sim.engine.rerun(&sim.targets(named), Terms::default(), &Default::default()).unwrap();
        sim.turn();
        meanwhile(&mut sim);
        assert_eq!(sim.engine.cancel_repair(id), Cancelled::default());
    }
}

#[test]
fn a_failure_is_a_failure_again_when_the_backfill_that_would_retry_it_is_cancelled() {
    let mut sim = Simulation::new(NOW, 1, [scheduled("day", "@daily", &[])]);
    sim.run("day");
    sim.end("day 2026-03-09", Outcome::Failed);
    let id = sim.backfill("day", "2026-03-08", "2026-03-09", Terms::default());
    sim.engine.cancel_repair(id);
    assert_eq!(sim.state("day"), State::Failed);
}

#[test]
fn among_the_named_tasks_a_skipped_parent_runs_first_even_without_ancestors() {
    let children = (0..200).map(|index| scheduled(&format!("child{index}"), "@daily", &["parent"]));
    let mut sim = Simulation::empty(at(NOW), false);
    sim.carry_out(sim.plan(Vec::from_iter(children.chain([scheduled("parent", "@daily", &[])])), &[], true));
    sim.add_runner(4, Default::default());
    sim.backfill("*", "2026-02-01", "2026-02-01", Terms { runs_skipped: true, only: true, ..Terms::default() });
    assert_eq!(sim.running(), ["parent 2026-02-01"]);
}
