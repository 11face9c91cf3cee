use watchpot_model::{Definitions, Labels, ZombieAction, ZombieKind, ZombiePolicy};

use super::*;
use crate::engine::*;

fn hourly(name: &str, parents: &[&str]) -> Task {
    scheduled(name, "@hourly", parents)
}

fn graveyard(zombies: Vec<ZombiePolicy>) -> Simulation {
    let tasks = vec![
        hourly("root", &[]),
        hourly("empty", &["root"]),
        hourly("failing", &["root"]),
        hourly("stuck", &["failing"]),
        hourly("orphan", &[]),
        hourly("watched", &[]),
        hourly("failing.link", &["root"]),
        Task { core: true, ..hourly("core", &["failing.link"]) },
        scheduled("noon", "0 12 * * *", &[]),
        hourly("morning", &["noon"]),
    ];
    let mut sim = Simulation::empty(at("2026-03-10T00:10Z"), false);
    sim.define(Definitions { tasks, zombies, ..Definitions::default() });
    sim.add_runner(9, Labels::new());
    sim.engine.extend_window(&[sim.key("watched").track], MINUTE);
    sim.turn();
    sim
}

impl Simulation {
    /// Every attempt takes a minute, and ends as its name says.
    fn haunt(&mut self, hours: u32) {
        for minute in 0..60 * hours {
            self.checks_each_turn = minute % 60 == 0;
            self.wait(MINUTE);
            for started in std::mem::take(&mut self.started).into_iter() {
                if started.at == self.clock.now {
                    self.started.push(started);
                    continue;
                }
                let outcome = if started.task.starts_with("failing") { Outcome::Failed } else { Outcome::Succeeded };
                let rows = if *started.task == *"empty" { "0" } else { "7" };
                self.report(started.id, outcome, [("rows".to_owned(), rows.to_owned())].into());
            }
            self.turn();
        }
    }

    fn zombies(&self) -> Vec<String> {
        let found =
            self.engine.zombies(&self.engine.version.ids, &ZombieKind::NAMES.map(|(_, kind)| kind), 5).into_iter();
        let brief = |zombie: Zombie| {
            format!(
                "{} {:?} {} {}m",
                self.engine.task(zombie.task.base()).name,
                zombie.kind,
                zombie.count,
                zombie.wasted.as_secs() / 60
            )
        };
        found.map(brief).collect()
    }

    fn paused(&self) -> Vec<&str> {
        let paused = self.engine.version.ids.iter().filter(|&&task| self.engine.pause_of(task).is_some());
        paused.map(|task| &*self.engine.task(task.base()).name).collect()
    }
}

#[test]
fn each_kind_is_found_with_what_it_wastes_and_nothing_happens_without_a_policy() {
    let mut sim = graveyard(Vec::new());
    sim.haunt(4);
    assert_eq!(sim.zombies(), ["orphan Orphan 4 4m"]);
    sim.restart(Duration::ZERO);
    sim.haunt(3);
    let found = [
        "empty Empty 7 7m",
        "failing Failing 7 7m",
        "stuck Stuck 2 0m",
        "orphan Orphan 7 7m",
        "failing.link Failing 7 7m",
        "core Stuck 2 0m",
    ];
    assert_eq!((sim.zombies(), sim.paused().len()), (found.map(str::to_owned).into(), 0));
}

#[test]
fn a_catch_up_after_downtime_is_not_stuck() {
    let mut sim = graveyard(Vec::new());
    sim.restart(48 * HOUR);
    assert_eq!(sim.zombies(), ["orphan Orphan 0 0m"]);
}

#[test]
fn a_policy_acts_on_what_it_names_and_never_on_a_core_link() {
    let policy = |when: &[ZombieKind], action| ZombiePolicy {
        when: when.into(),
        after: Some(3),
        action: Some(action),
        tasks: Vec::new(),
    };
    let pause = policy(&[ZombieKind::Empty, ZombieKind::Orphan], ZombieAction::Pause);
    let mut sim = graveyard(vec![pause, policy(&[ZombieKind::Failing], ZombieAction::Succeed)]);
    sim.haunt(2);
    assert_eq!((sim.paused().len(), sim.state("failing")), (0, State::Failed));
    sim.haunt(2);
    assert_eq!(sim.paused(), ["empty", "orphan"]);
    let states = ["failing 2026-03-10T00:00", "stuck", "failing.link"].map(|name| sim.state(name));
    assert_eq!(states, [State::Succeeded, State::Succeeded, State::Failed]);
    sim.engine.resume(sim.key("empty").track.task);
    sim.haunt(1);
    assert_eq!(sim.paused(), ["orphan"]);
}

#[test]
fn a_backlog_that_is_being_worked_off_is_not_stuck() {
    let policy =
        ZombiePolicy { when: vec![ZombieKind::Stuck], action: Some(ZombieAction::Succeed), ..ZombiePolicy::default() };
    let tasks = vec![scheduled("day", "40 0 * * *", &[]), scheduled("often", "*/3 * * * *", &["day"])];
    let mut sim = Simulation::empty(at("2026-03-10T23:50Z"), false);
    sim.define(Definitions { tasks, zombies: vec![policy], ..Definitions::default() });
    sim.add_runner(1, Labels::new());
    sim.haunt(2);
    sim.pause("often");
    sim.haunt(1);
    sim.engine.resume(sim.key("often").track.task);
    sim.haunt(1);
    assert!(sim.past.len() > 75 && sim.past.values().all(|attempt| attempt.note.is_none()));
}
