//! The `watchpot` command: client, server and agent in one binary. Only this crate reads YAML, and only it knows
//! whether the services share a process.

mod client;
mod commands;
mod data;
mod definitions;
mod file;
mod instances;
mod output;
mod signals;
mod suite;
mod table;
mod trace;

use std::process::ExitCode;

use clap::Parser;
use tonic::{Code, Status};

use self::commands::Cli;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// A mistake in the command line or the definitions, as opposed to a failure of the work or the server.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Usage(pub String);

/// A failure that the command has reported in full already.
#[derive(Debug, thiserror::Error)]
#[error("failed")]
pub struct Reported;

fn main() -> ExitCode {
    // The allocator does without huge pages, which would add a third to an idle server. It also forbids them, to tasks too.
    #[cfg(target_os = "linux")]
    let _ = rustix::thread::disable_transparent_huge_pages(false);
    let cli = Cli::parse();
    let json = cli.global.json;
    let Err(error) = output::unless_unread(cli.run()) else { return ExitCode::SUCCESS };
    let status = error.downcast_ref::<Status>();
    if !error.is::<Reported>() {
        output::error(json, &status.map_or_else(|| format!("{error:#}"), |status| status.message().to_owned()), status);
    }
    let is_usage = error.is::<Usage>() || status.is_some_and(|status| status.code() == Code::InvalidArgument);
    ExitCode::from(if is_usage { 2 } else { 1 })
}
