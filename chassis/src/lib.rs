//! What every service needs once: a database, a lease, its peers, a port and a way to stop.
//!
//! This crate knows nothing of tasks.

mod backoff;
pub mod db;
pub mod lease;
mod outbound;
pub mod page;
mod peer;
mod secret;
mod serve;
mod shutdown;

pub use backoff::Backoff;
pub use db::{Database, Db};
pub use outbound::{Http, named_secret};
pub use peer::{Peer, call_in, list_namespaces};
pub use secret::Secret;
pub use serve::{Listener, health};
pub use shutdown::{Responses, Shutdown};
use tracing_subscriber::EnvFilter;

/// Logs to standard error, filtered by `WATCHPOT_LOG` or else by `default`.
pub fn init_logging(default: &str) {
    use std::io::{IsTerminal, stderr};
    let filter = EnvFilter::try_from_env("WATCHPOT_LOG").unwrap_or_else(|_| EnvFilter::new(default));
    let coloured = stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none();
    let format =
        tracing_subscriber::fmt().with_env_filter(filter).with_writer(stderr).with_ansi(coloured).with_target(false);
    // Complaining on standard error that it has closed would panic whichever task logged.
    format.log_internal_errors(false).init();
}

/// 128 random bits, in hexadecimal.
pub fn random_id() -> String {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).expect("the system has a source of randomness");
    hex::encode(bytes)
}
