//! Cordons, drains and canaries. Runner 0 is the old version, and runner 1 the new.

use watchpot_model::Labels;

use super::*;
use crate::engine::*;

fn new_version() -> Labels {
    [("version".to_owned(), "2".to_owned())].into()
}

fn trial(tasks: &[&str], percent: u32, slots: u32) -> Simulation {
    let jobs = (0..100).map(|index| task(&format!("job{index}"), &[]));
    let core = [task("link", &[]), Task { core: true, ..task("core", &["link"]) }];
    let mut sim = settled(slots, Vec::from_iter(jobs.chain(core)));
    sim.checks_each_turn = false;
    sim.engine.start_canary(new_version(), tasks.iter().map(ToString::to_string).collect(), percent);
    sim.add_runner(slots, new_version());
    sim
}

impl Simulation {
    /// Ends one attempt after another, as `outcome` says for its runner. Returns the tasks that ran on the new one.
    fn run_all(&mut self, mut outcome: impl FnMut(usize) -> Outcome) -> Vec<String> {
        self.rerun("*");
        let mut next = 0;
        while let Some(started) = self.started.get(next).cloned() {
            self.report(started.id, outcome(started.runner), Outputs::new());
            self.turn();
            next += 1;
        }
        self.started.drain(..).filter(|started| started.runner == 1).map(|started| started.task.to_string()).collect()
    }

    fn phase(&self) -> Phase {
        self.engine.canary().unwrap().phase
    }
}

#[test]
fn a_canary_gets_its_share_or_its_tasks_and_core_links_only_once_promoted() {
    assert_eq!(trial(&[], 20, 4).run_all(|_| Outcome::Succeeded).len(), 20);
    let mut sim = trial(&["job?", "link"], 100, 1);
    sim.restart(Duration::ZERO);
    assert_eq!(sim.run_all(|_| Outcome::Succeeded), Vec::from_iter((0..10).map(|index| format!("job{index}"))));

    sim.engine.cordon(vec![Cordon::Name("runner0".into())]).unwrap();
    sim.rerun("link");
    assert_eq!(sim.engine.reason(sim.key("link")), Reason::NoRunner);
    sim.engine.end_canary(Phase::Promoted, String::new());
    sim.turn();
    assert_eq!(sim.work_off(), ["link", "core"]);
}

#[test]
fn a_canary_that_fails_halts_for_good_and_stops_no_attempt() {
    let mut sim = trial(&["*"], 50, 2);
    let tried = sim.run_all(|runner| if runner == 1 { Outcome::Failed } else { Outcome::Succeeded });
    assert!((3..=4).contains(&tried.len()) && sim.stop_orders.is_empty(), "{tried:?}");
    sim.restart(Duration::ZERO);
    sim.crash(1);
    assert_eq!((sim.phase(), sim.run_all(|_| Outcome::Succeeded).len()), (Phase::Halted, 0));
}

#[test]
fn a_canary_on_which_everything_hangs_halts() {
    let mut sim = trial(&["job?"], 100, 4);
    sim.rerun("job?");
    sim.wait(MINUTE);
    assert_eq!(sim.engine.canary().unwrap().verdict, "4 of its 4 attempts were slow, against 0 of 0 elsewhere");
    assert_eq!((sim.runners[0].attempts.len(), sim.runners[1].attempts.len()), (4, 4));
}

#[test]
fn a_canary_that_fails_as_often_as_the_rest_seldom_halts() {
    let halts = (0..40).filter(|&seed| {
        let (mut sim, mut random) = (trial(&[], 30, 4), fastrand::Rng::with_seed(seed));
        (0..3)
            .for_each(|_| _ = sim.run_all(|_| if random.u8(..20) == 0 { Outcome::Failed } else { Outcome::Succeeded }));
        sim.phase() == Phase::Halted
    });
    assert!(halts.count() <= 2);
}

#[test]
fn a_drain_ends_one_process_when_it_is_idle_and_a_cordon_outlasts_it() {
    let mut sim = Simulation::new("2026-03-02T12:00Z", 1, [task("a", &[]), task("b", &["a"])]);
    sim.run("b");
    sim.engine.cordon(vec![Cordon::Drain("runner0".into(), 1)]).unwrap();
    sim.turn();
    sim.restart(Duration::ZERO);
    assert_eq!(sim.drained.len(), 0);
    sim.end("a", Outcome::Succeeded);
    assert_eq!((&sim.drained[..], sim.running().len()), (&[0][..], 0));

    sim.engine.cordon(vec![Cordon::Name("runner0".into())]).unwrap();
    sim.crash(0);
    assert_eq!((sim.drained.len(), sim.running().len()), (1, 0));
    sim.engine.uncordon(|cordon| matches!(cordon, Cordon::Name(_)));
    sim.turn();
    assert_eq!(sim.running(), ["b"]);
}

#[test]
fn a_task_that_has_run_only_on_the_canary_has_no_usual_time_to_be_slower_than() {
    let mut sim = Simulation::new("2026-03-02T12:00Z", 1, [scheduled("day", "@daily", &[])]);
    sim.force("day");
    sim.engine.start_canary(new_version(), Vec::new(), 100);
    sim.add_runner(1, new_version());
    sim.backfill("day", "2026-02-01", "2026-02-09", Terms::default());
    while let [id] = sim.running_ids()[..] {
        sim.wait(MINUTE);
        sim.report(id, Outcome::Succeeded, Outputs::new());
        sim.turn();
    }
    assert_eq!((sim.phase(), sim.engine.canary().unwrap().on_canary.attempts), (Phase::Running, 9));
}
