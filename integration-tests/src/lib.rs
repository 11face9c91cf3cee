//! Runs the `watchpot` binary as its users do, in a temporary folder and on loopback.

mod farm;
mod inbox;
mod link;
mod process;
mod sandbox;

use std::{
    env,
    net::TcpListener,
    process::Command,
    sync::{
        LazyLock,
        atomic::{AtomicU16, Ordering},
    },
    thread,
    time::{Duration, Instant},
};

pub use farm::{Farm, WEBHOOK};
pub use inbox::{Inbox, Received};
pub use link::Link;
pub use process::{Finished, Process, is_alive};
pub use sandbox::{Cluster, Sandbox};

/// Only a failing test waits this long.
const PATIENCE: Duration = Duration::from_secs(120);

/// Waits until `probe` finds something.
#[track_caller]
pub fn until<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(found) = probe() {
            return found;
        }
        assert!(began.elapsed() < PATIENCE, "gave up waiting for {what}");
        thread::sleep(Duration::from_millis(10));
    }
}

/// For a server that can't pick its own. It lies below those that the system hands out, and no other test gets it.
pub fn free_port() -> u16 {
    static NEXT: LazyLock<AtomicU16> = LazyLock::new(|| fastrand::u16(10_000..19_000).into());
    let ports = std::iter::repeat_with(|| NEXT.fetch_add(1, Ordering::Relaxed));
    ports.take(1000).find(|&port| TcpListener::bind(("127.0.0.1", port)).is_ok()).expect("no port is free")
}

/// Makes an empty database on the test server, and returns its URL.
pub fn postgres_database() -> String {
    let server = env::var("WATCHPOT_TEST_POSTGRES").expect("this needs Postgres: run it with scripts/with-servers");
    let name = format!("test_{:x}", fastrand::u64(..));
    psql(&server, &format!("CREATE DATABASE {name}"));
    format!("{}/{name}", server.rsplit_once('/').expect("the URL names a database").0)
}

/// Empties the test server, which suits only a caller that has it to itself, and returns its URL.
pub fn empty_redis() -> String {
    let url = env::var("WATCHPOT_TEST_REDIS").expect("this needs Redis: run it with scripts/with-servers");
    Finished::of(Command::new("redis-cli").args(["-u", &url, "flushall"])).success();
    url
}

pub fn psql(url: &str, sql: &str) -> String {
    Finished::of(Command::new("psql").args(["--no-psqlrc", "--tuples-only", "--no-align", url, "--command", sql]))
        .success()
}
