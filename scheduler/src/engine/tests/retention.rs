use watchpot_model::{Definitions, Graph};

use super::*;
use crate::engine::*;

const DAY: Duration = Duration::from_secs(86_400);

impl Simulation {
    fn kept(&self, task: &str) -> Vec<String> {
        let own = self.past.keys().filter(|id| id.key.track == self.key(task).track);
        own.map(|id| format!("{} #{}", self.engine.period_name(id.key).unwrap_or_default(), id.number)).collect()
    }

    fn work_with_outputs_until(&mut self, end: &str) {
        while self.clock.now < at(end) {
            self.wait(HOUR);
            for id in self.running_ids().into_iter().filter(|id| id.key.is_period()) {
                self.report(id, Outcome::Succeeded, [("rows".to_owned(), "1".to_owned())].into());
            }
            self.turn();
        }
    }
}

#[test]
fn how_long_is_kept_follows_from_the_cadence() {
    let cases = [
        ("0 5 2 * *", 366),
        ("@yearly", 366),
        ("0 5 * * 1", 92),
        ("0 5 * * 1-5", 31),
        ("@daily", 31),
        ("0 5,17 * * *", 7),
        ("* 9 1 * *", 7),
    ];
    for (cron, days) in cases.map(|(cron, days)| (Some(cron), days)).into_iter().chain([(None, 31)]) {
        let tasks = vec![Task { schedule: cron.map(str::to_owned), ..task("t", &[]) }];
        assert_eq!(
            Graph::new(Definitions { tasks, ..Definitions::default() }).unwrap().retention(0),
            DAY * days,
            "{cron:?}"
        );
    }
}

#[test]
fn r5_retention_spares_what_is_running_and_the_hours_that_a_month_has_yet_to_read() {
    let slow = Task { retries: 1, retention: Some(HOUR), ..task("slow", &[]) };
    let tasks = [scheduled("hourly", "@hourly", &[]), scheduled("monthly", "@monthly", &["hourly"]), slow];
    let mut sim = Simulation::new("2026-02-01T00:30Z", 3, tasks);
    sim.checks_each_turn = false;
    sim.run("slow");
    sim.end("slow", Outcome::Failed);
    sim.work_with_outputs_until("2026-02-28T12:00Z");
    sim.tidy();
    assert_eq!(
        (sim.kept("hourly").len(), sim.kept("slow"), sim.state("slow")),
        (27 * 24 + 12, vec![" #1".to_owned()], State::Running)
    );

    sim.work_with_outputs_until("2026-03-02T00:00Z");
    sim.restart(Duration::ZERO);
    sim.tidy();
    sim.check();
    assert_eq!((sim.kept("hourly").len(), sim.state("hourly 2026-02-01T05:00")), (7 * 24, State::Succeeded));
    assert_eq!((sim.run("monthly").made_due, sim.periods_started("hourly").len()), (0, 29 * 24));
}

#[test]
fn a_rerun_recreates_deleted_descendants_and_reuses_no_number() {
    let brief = |task| Task { retention: Some(DAY), ..task };
    let mut sim = settled(2, [brief(scheduled("a", "@daily", &[])), brief(scheduled("b", "@daily", &["a"]))]);
    sim.work_until("2026-03-09T12:00Z");
    sim.wait(11 * HOUR);
    sim.tidy();
    assert_eq!(sim.kept("b"), ["2026-03-08 #1"]);
    sim.started.clear();
    sim.rerun("a 2026-03-03");
    sim.run("a 2026-02-03");
    sim.succeed_all();
    let started: Vec<_> =
        sim.started.iter().map(|started| format!("{} #{}", sim.name(started.id.key), started.id.number)).collect();
    assert_eq!(started, ["a 2026-03-03 #2", "a 2026-02-03 #1", "b 2026-03-03 #2"]);
}

#[test]
fn the_latest_result_stays_and_so_does_a_failure_that_blocks_something() {
    let brief = |task| Task { retention: Some(HOUR), ..task };
    let tasks = [brief(scheduled("a", "@daily", &[])), scheduled("b", "0 0 * * 4", &["a"]), brief(task("once", &[]))];
    let mut sim = Simulation::empty(at("2026-03-02T12:00Z"), false);
    sim.carry_out(sim.plan(tasks, &[], true));
    sim.add_runner(1, Default::default());
    for outcome in [Outcome::Succeeded, Outcome::Succeeded, Outcome::Failed, Outcome::Failed, Outcome::Failed] {
        sim.wait(DAY);
        sim.report(sim.running_ids()[0], outcome, Outputs::new());
        sim.rerun("once");
        sim.end("once", outcome);
    }
    sim.wait(2 * HOUR);
    sim.tidy();
    let failures = sim.engine.unfinished(sim.key("a").track, watchpot_model::Period::ALL_TIME);
    assert_eq!(
        failures.map(|(target, _)| sim.name(target.key())).collect::<Vec<_>>(),
        ["a 2026-03-04", "a 2026-03-06"]
    );
    assert_eq!((sim.kept("a"), sim.kept("once")), (vec!["2026-03-03 #1".to_owned()], vec![" #2".to_owned()]));
    assert_eq!(sim.state("a 2026-03-05"), State::Failed);
}

#[test]
fn a_rollback_undoes_a_rename_and_old_versions_go() {
    let mut sim = settled(1, [task("old", &[])]);
    let first = sim.engine.version.clone();
    sim.apply([Task { renamed_from: Some("old".to_owned()), ..task("new", &[]) }, task("other", &[])]);
    let plan = sim.engine.plan_rollback(first);
    assert_eq!((plan.added.len(), &plan.removed), (0, &vec!["other".into()]));
    sim.carry_out(plan);
    assert_eq!((sim.state("old"), sim.engine.versions().last().unwrap().1.restores), (State::Succeeded, Some(1)));
    (0..60).for_each(|retries| sim.apply([Task { retries: retries + 1, ..task("old", &[]) }]));
    sim.restart(Duration::ZERO);
    assert!(sim.engine.versions().map(|(number, _)| number).eq(14..=63));
}

#[test]
fn a_task_that_a_scenario_has_shared_for_a_while_reuses_no_number_there() {
    let mut sim = settled(1, [Task { schedule: Some("@daily".to_owned()), ..model("day", &[]) }]);
    sim.create_scenario("high");
    for value in [Some("1"), None, Some("2")] {
        sim.change(&[sim.edit("high/day", "p", value)]);
        sim.succeed_all();
        sim.restart(Duration::ZERO);
        sim.tidy();
    }
    assert_eq!(Vec::from_iter(sim.started.iter().map(|started| started.id.number)), [1, 2]);
}
