//! `examples/planning`, run as its README says.

use std::{env, fs, path::Path, process::Command};

use rustix::process::Signal;
use watchpot_integration_tests::{Finished, Process, Sandbox};

use crate::assert_contains;

const EXAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/planning");

/// Base has 400 × 1.25 customers at $1,500 × 0.9, and one person at 50,000 for every 60 or part of 60. Costs add 60,000
/// and 100 a customer, a quarter of any gain is tax, and cash starts at 200,000. Boom has 400 × 1.5 customers and pays
/// 52,000. Weak-dollar earns $1,550 × 0.7.
const FIGURES: &str = "                   base         boom  weak-dollar
customers           500          600          500
revenue         675,000      810,000      542,500
headcount             9           10            9
payroll         450,000      520,000      450,000
costs           560,000      640,000      560,000
profit           86,250      127,500      -17,500
cash            286,250      327,500      182,500
";

struct Planning {
    worker: Process,
    server: Process,
    sandbox: Sandbox,
}

impl Planning {
    /// Returns once the client has run.
    fn start() -> Planning {
        let read = |name| fs::read_to_string(Path::new(EXAMPLE).join(name)).unwrap();
        let sandbox = Sandbox::new(&read("watchpot.yaml"));
        sandbox.write("actuals.txt", read("actuals.txt"));
        let server = sandbox.up(". --recompute");
        let mut worker = sandbox.start_command(&mut python(&sandbox, "serve.py"));
        worker.await_log("connected");
        let planning = Planning { worker, server, sandbox };
        assert_eq!(planning.compare().success(), FIGURES);
        planning
    }

    fn compare(&self) -> Finished {
        Finished::of(&mut python(&self.sandbox, "compare.py"))
    }

    /// How often each task has run in base, and then in each scenario.
    fn attempts(&self, tasks: &str) -> Vec<u64> {
        let status = |scenario| self.sandbox.run(&format!("status --json {tasks} --scenario {scenario}")).json_lines();
        let instances = ["base", "boom", "weak-dollar"].into_iter().flat_map(status);
        instances.map(|instance| instance["attempt"].as_u64().unwrap()).collect()
    }
}

fn python(sandbox: &Sandbox, script: &str) -> Command {
    let interpreter = Path::new(EXAMPLE).join(".venv/bin/python");
    assert!(interpreter.exists(), "this needs the example's virtualenv: run it with scripts/test");
    let mut command = Command::new(interpreter);
    for (name, _) in env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with("WATCHPOT_")) {
        command.env_remove(name);
    }
    command.arg(Path::new(EXAMPLE).join(script)).current_dir(sandbox.path());
    command
}

#[test]
fn the_client_can_be_repeated_and_finds_the_server_in_the_environment() {
    let Planning { sandbox, .. } = &Planning::start();
    let elsewhere = Sandbox::new("");
    let (mut by_folder, mut by_address) = (python(&elsewhere, "compare.py"), python(&elsewhere, "compare.py"));
    by_folder.env("WATCHPOT_DATA", sandbox.path().join(".watchpot"));
    by_address.env("WATCHPOT_SERVER", sandbox.address()).env("WATCHPOT_TOKEN", sandbox.token());
    assert_eq!(Finished::of(&mut by_folder).success(), FIGURES);
    assert_eq!(Finished::of(&mut by_address).success(), FIGURES);
}

#[test]
fn an_edit_with_an_unchanged_result_runs_no_descendant() {
    let planning = Planning::start();
    let descendants = "payroll costs profit cash";
    let (edited_before, descendants_before) = (planning.attempts("headcount"), planning.attempts(descendants));

    // 500 customers still need 9 people, and 600 need 10.
    planning.sandbox.run("set headcount customers_per_person=62").success();
    assert_eq!(planning.compare().success(), FIGURES);
    assert_eq!(planning.attempts("headcount"), edited_before.iter().map(|count| count + 1).collect::<Vec<_>>());
    assert_eq!(planning.attempts(descendants), descendants_before);
}

#[test]
fn an_exception_fails_the_attempt_with_its_message() {
    let planning = Planning::start();
    planning.sandbox.run("set headcount customers_per_person=0").success();
    assert_contains(&planning.compare().failure(1), &["headcount", "customers_per_person must be above 0"]);
    planning.sandbox.run("unset headcount customers_per_person").success();
    assert_eq!(planning.compare().success(), FIGURES);
}

#[test]
fn the_export_runs_only_when_asked_and_only_in_base() {
    let Planning { sandbox, .. } = &Planning::start();
    assert_eq!(sandbox.status("export")["state"], "idle");
    assert_contains(&sandbox.run("run export --scenario boom").stderr, &["lacks `scenarios: true`"]);
    sandbox.run("run export --wait").success();
    assert_contains(&sandbox.read("plan.json"), &[r#""cash":"286250""#]);
}

#[test]
fn the_worker_carries_on_after_the_server_is_killed_and_drains_on_term() {
    let mut planning = Planning::start();
    let address = planning.sandbox.address();
    planning.server.kill();
    planning.worker.await_log("lost the server");
    planning.server = planning.sandbox.up(&format!(". --recompute --listen {address}"));

    // With 600, 720 and 600 customers, the profits are 142,500, 162,000 and 23,250.
    planning.sandbox.write("actuals.txt", "opening_customers=480\nopening_cash=100000\n");
    planning.sandbox.run("touch actuals").success();
    assert_contains(&planning.compare().success(), &["cash            242,500      262,000      123,250"]);

    planning.worker.signal(Signal::TERM);
    assert_eq!(planning.worker.wait(), Some(0));
}
