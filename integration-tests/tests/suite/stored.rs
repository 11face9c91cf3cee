//! Backups, and data that this version must not touch.

use std::{fs, process::Command};

use rustix::process::Signal;
use watchpot_integration_tests::{Finished, Sandbox, postgres_database, psql};

use crate::{assert_contains, on_both_stores};

const SHOP: &str = r#"
tasks:
  load: {run: 'echo loaded $WATCHPOT_PARAM_DAY; echo rows=7 > $WATCHPOT_OUTPUT', params: {day: mon}}
  slow: {run: 'echo >> began; until test -e go; do sleep 0.02; done'}
"#;

on_both_stores!(a_backup_of_a_running_server_restores_all_that_it_had_then_and_nothing_later);
fn a_backup_of_a_running_server_restores_all_that_it_had_then_and_nothing_later(store: &str) {
    let (sandbox, url) = (Sandbox::new(SHOP), store.strip_prefix("--database "));
    let tool = |program: &str, arguments: &[&str]| {
        Finished::of(Command::new(program).args(arguments).current_dir(sandbox.path())).success()
    };
    let mut up = sandbox.up(&format!(". {store}"));
    for command in
        ["run load --wait", "set load day=tue", "wait load", "token create --role viewer --name early", "run slow"]
    {
        sandbox.run(command).success();
    }
    sandbox.await_lines("began", 1);
    let before = sandbox.status("load");
    match url {
        Some(url) => tool("pg_dump", &["--format=custom", "--schema=watchpot_*", "--file=backup.dump", url]),
        None => sandbox.run("backup backup").success(),
    };
    for command in ["set load day=wed", "wait load", "token create --role viewer --name late"] {
        sandbox.run(command).success();
    }
    up.kill();

    sandbox.write("go", "");
    let _up = match url.map(|_| postgres_database()) {
        Some(empty) => {
            tool("pg_restore", &["--single-transaction", "--no-owner", "--dbname", &empty, "backup.dump"]);
            sandbox.up(&format!("--database {empty}"))
        }
        None => {
            assert_contains(&sandbox.run("backup backup").failure(1), &["exists already"]);
            tool("sh", &["-c", "mv .watchpot lost && cp -a backup .watchpot"]);
            sandbox.up("")
        }
    };
    assert_eq!((sandbox.status("load"), &*sandbox.run("logs load").success()), (before, "loaded tue\n"));
    let tokens = sandbox.run("token list").success();
    assert!(tokens.contains("early") && !tokens.contains("late"), "{tokens}");
    assert_eq!(sandbox.await_state("slow", "succeeded")["attempt"], 2);
    // This attempt has the number of one that was lost, and none of its log.
    sandbox.run("set load day=thu").success();
    sandbox.run("wait load").success();
    assert_eq!(sandbox.run("logs load").success(), "loaded thu\n");
}

on_both_stores!(data_of_a_later_version_is_refused_and_left_as_it_is);
fn data_of_a_later_version_is_refused_and_left_as_it_is(store: &str) {
    let (sandbox, url) = (Sandbox::new(SHOP), store.strip_prefix("--database "));
    let mut up = sandbox.up(&format!(". {store}"));
    up.signal(Signal::TERM);
    up.wait();
    // The gateway is the last to start.
    let later = "UPDATE _sqlx_migrations SET version = 99";
    let edit = format!(
        "import sqlite3; db = sqlite3.connect('.watchpot/gateway.db'); db.execute('{later}'); db.commit(); db.close()"
    );
    match url {
        Some(url) => psql(url, &format!("SET search_path = watchpot_gateway; {later}")),
        None => Finished::of(Command::new("python3").args(["-c", &edit]).current_dir(sandbox.path())).success(),
    };
    let contents = || match url {
        Some(url) => psql(url, "SELECT * FROM watchpot_scheduler.leases, watchpot_gateway._sqlx_migrations"),
        None => {
            let dump = "import sqlite3, glob; [print(*sqlite3.connect(db).iterdump()) for db in sorted(glob.glob('.watchpot/*.db'))]";
            Finished::of(Command::new("python3").args(["-c", dump]).current_dir(sandbox.path())).success()
        }
    };
    let before = contents();
    let commands = [Some(format!("up {store}")), url.map(|_| format!("serve gateway {store}"))];
    for command in commands.into_iter().flatten() {
        let refusal = sandbox.run(&format!("{command} --listen 127.0.0.1:0")).failure(1);
        assert_contains(&refusal, &["gateway's database", "a later Watchpot has written it (format 99)"]);
    }
    assert_eq!(contents(), before);
}

#[test]
fn a_backup_needs_sqlite_data_and_leaves_nothing_behind_without_it() {
    let sandbox = Sandbox::new("");
    assert_contains(&sandbox.run("backup copy").failure(1), &["holds no SQLite data", "pg_dump"]);
    assert_eq!(fs::read_dir(sandbox.path()).unwrap().count(), 1);
}
