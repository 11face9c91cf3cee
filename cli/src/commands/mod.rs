//! The commands, a file for each.

mod agent;
mod alerts;
mod apply;
mod audit;
mod backup;
mod canary;
mod cancel;
mod change;
mod console;
mod failures;
mod intervene;
mod logs;
mod namespace;
mod network;
mod offline;
mod once;
mod options;
mod progress;
mod repair;
mod run;
mod runners;
mod scale;
mod scenario;
mod serve;
mod status;
mod subscribe;
mod token;
mod up;
mod versions;
mod why;
mod zombies;

use std::{path::PathBuf, thread};

use clap::{Args, Parser, Subcommand};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::runtime;
use watchpot_chassis::telemetry::Telemetry;

use crate::{Usage, client::Client, data::DataFolder};

/// Runs graphs of dependent tasks, on schedules, on demand and when their inputs change.
#[derive(Parser)]
#[command(name = "watchpot", version, max_term_width = 110)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    pub global: Global,
}

#[derive(Args)]
#[command(next_help_heading = "Global options")]
pub struct Global {
    /// The data folder. Clients read the server's address and token here, unless WATCHPOT_SERVER and WATCHPOT_TOKEN are set
    #[arg(long, global = true, env = "WATCHPOT_DATA", default_value = ".watchpot", value_name = "DIR")]
    data: PathBuf,
    /// The namespace to act on [default: the token's]
    #[arg(long, global = true, env = "WATCHPOT_NAMESPACE", value_name = "NAME")]
    namespace: Option<String>,
    /// Print one JSON object on each line
    #[arg(long, global = true)]
    pub json: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Run every service and an agent in one process
    Up(up::Up),
    /// Run tasks and their ancestors on throwaway state, and exit
    Once(once::Once),
    /// Run one service
    Serve(serve::Serve),
    /// Run tasks for a server. TERM drains it
    Agent(agent::Agent),
    /// Copy the SQLite data of `up` to a new data folder, also while it runs
    Backup(backup::Backup),
    /// Print a link that signs a browser in to the console. It holds your token
    Console,
    /// Check definitions, offline
    Check(offline::Check),
    /// Show a task's next slots and their periods, offline
    Next(offline::Next),
    /// Show the instances that one period of a task needs, offline
    Needs(offline::Needs),
    /// Show what an apply would change
    Plan(apply::Plan),
    /// Replace the server's definitions
    Apply(apply::Apply),
    /// List the versions of the definitions
    Versions,
    /// Apply an earlier version again
    Rollback(apply::Rollback),
    /// Make tasks due, with their missing or failed ancestors
    Run(run::Run),
    /// Say that a source has changed or arrived, and recompute what depends on it
    Touch(change::Touch),
    /// Change parameters, and recompute what depends on them
    Set(change::Set),
    /// Return parameters to their defaults or, in a scenario, to their values in base
    Unset(change::Unset),
    /// Run tasks again, and then their descendants
    Rerun(repair::Rerun),
    /// Run missing periods and their ancestors, behind all other work
    Backfill(repair::Backfill),
    /// Show backfills and reruns, and how far they have got
    Repairs(repair::Repairs),
    /// Wait for results that include every change so far. What they need runs first
    Wait(subscribe::Wait),
    /// Print instances whenever they change. What they need runs first
    Watch(subscribe::Watch),
    /// Manage scenarios: sets of overrides on top of base
    #[command(subcommand)]
    Scenario(scenario::Scenario),
    /// Show where instances stand
    Status(status::Status),
    /// Show the root cause of where an instance stands, and the command that would move it on
    Why(why::Why),
    /// Print what an attempt printed
    Logs(logs::Logs),
    /// Cancel unfinished instances, a backfill or a rerun
    Cancel(cancel::Cancel),
    /// Record instances as succeeded, so that their children can run
    Succeed(intervene::Succeed),
    /// Keep tasks from starting. Their periods still become due
    Pause(intervene::Pause),
    /// Let paused tasks start again
    Resume(intervene::Resume),
    /// Raise the priority of due instances and their ancestors, above all but core work
    Expedite(intervene::Expedite),
    /// List the alerts that have not cleared, or send a test
    Alerts(alerts::Alerts),
    /// Find tasks that seem to be of no use, and pause them or mark them as succeeded
    Zombies(zombies::Zombies),
    /// List, cordon and drain runners
    Runners(runners::Runners),
    /// Try new runners on a share of the work
    Canary(canary::Canary),
    /// Show and steer the autoscaler's groups, or replay a trace of load
    Scale(scale::Scale),
    /// Show who changed what
    Audit(audit::Audit),
    /// Manage namespaces
    #[command(subcommand)]
    Namespace(namespace::Namespace),
    /// Manage tokens
    #[command(subcommand)]
    Token(token::Token),
    /// What an agent starts for each of its slots
    #[command(hide = true)]
    Supervise,
}

impl Cli {
    pub fn run(self) -> anyhow::Result<()> {
        let Cli { command, global } = self;
        let is_server = matches!(command, Command::Up(_) | Command::Serve(_) | Command::Agent(_));
        let service = match &command {
            Command::Serve(serve) => Some(format!("watchpot-{}", serve.service().0)),
            Command::Up(_) | Command::Once(_) => Some("watchpot".to_owned()),
            _ => None,
        };
        let runs_services = is_server || matches!(command, Command::Once(_));
        if runs_services {
            allow_open_files();
        }
        let mut runtime =
            if runs_services { runtime::Builder::new_multi_thread() } else { runtime::Builder::new_current_thread() };
        if matches!(&command, Command::Agent(_)) || matches!(&command, Command::Serve(serve) if serve.relays()) {
            // Passing a message on takes less time than waking a second thread for it.
            runtime.worker_threads(thread::available_parallelism()?.get().div_ceil(2));
        }
        let runtime = runtime.enable_all().build()?;
        let telemetry =
            runtime.block_on(async { Telemetry::start(if is_server { "info,sqlx=warn" } else { "warn" }, service) });
        let telemetry = telemetry.map_err(|error| Usage(format!("{error:#}")))?;
        let result = runtime.block_on(command.run(&global));
        drop(telemetry);
        // Dropping it would wait for work that nobody wants any more.
        runtime.shutdown_background();
        result
    }
}

/// A slot takes three and a runner two, and the usual soft limit is 1,024.
fn allow_open_files() {
    const WANTED: u64 = 65_536;
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let current = current.map(|current| current.max(WANTED.min(maximum.unwrap_or(WANTED))));
    _ = setrlimit(Resource::Nofile, Rlimit { current, maximum });
}

impl Command {
    async fn run(self, global: &Global) -> anyhow::Result<()> {
        match self {
            Command::Up(up) => up.run(global).await,
            Command::Once(once) => once.run(global).await,
            Command::Serve(serve) => serve.run(global).await,
            Command::Agent(agent) => agent.run(global).await,
            Command::Backup(backup) => backup.run(global).await,
            Command::Console => console::run(global),
            Command::Check(check) => check.run(global),
            Command::Next(next) => next.run(global),
            Command::Needs(needs) => needs.run(global),
            Command::Plan(plan) => plan.run(global).await,
            Command::Apply(apply) => apply.run(global).await,
            Command::Versions => versions::run(global).await,
            Command::Rollback(rollback) => rollback.run(global).await,
            Command::Run(run) => run.run(global).await,
            Command::Touch(touch) => touch.run(global).await,
            Command::Set(set) => set.run(global).await,
            Command::Unset(unset) => unset.run(global).await,
            Command::Rerun(rerun) => rerun.run(global).await,
            Command::Wait(wait) => wait.run(global).await,
            Command::Watch(watch) => watch.run(global).await,
            Command::Scenario(scenario) => scenario.run(global).await,
            Command::Status(status) => status.run(global).await,
            Command::Logs(logs) => logs.run(global).await,
            Command::Cancel(cancel) => cancel.run(global).await,
            Command::Backfill(backfill) => backfill.run(global).await,
            Command::Repairs(repairs) => repairs.run(global).await,
            Command::Why(why) => why.run(global).await,
            Command::Succeed(succeed) => succeed.run(global).await,
            Command::Pause(pause) => pause.run(global).await,
            Command::Resume(resume) => resume.run(global).await,
            Command::Expedite(expedite) => expedite.run(global).await,
            Command::Alerts(alerts) => alerts.run(global).await,
            Command::Zombies(zombies) => zombies.run(global).await,
            Command::Runners(runners) => runners.run(global).await,
            Command::Canary(canary) => canary.run(global).await,
            Command::Scale(scale) => scale.run(global).await,
            Command::Audit(audit) => audit.run(global).await,
            Command::Namespace(namespace) => namespace.run(global).await,
            Command::Token(token) => token.run(global).await,
            Command::Supervise => watchpot_runner::supervisor::run().await,
        }
    }
}

impl Global {
    fn data(&self) -> DataFolder {
        DataFolder(self.data.clone())
    }

    fn client(&self) -> anyhow::Result<Client> {
        Client::find(&self.data(), self.namespace.as_deref())
    }
}
