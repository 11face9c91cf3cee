//! Times every command and every page of the console on several graphs. A command's time bounds those of its calls.

mod graphs;

use std::{
    collections::HashMap,
    path::PathBuf,
    process::Stdio,
    time::{Duration, Instant},
};

use anyhow::{Context, ensure};
use clap::Args;
use watchpot_integration_tests::{Farm, Finished, Inbox, Sandbox, until};

use self::graphs::{Case, Graph};
use crate::{
    layout::Layout,
    shape::{milliseconds, quantile},
};

const READS: &str = include_str!("reads.txt");
const WRITES: &str = include_str!("writes.txt");
const WHOLE: &str = include_str!("whole.txt");
const FIRST_APPLY: &str = "apply .";
/// Slower steps are told of at once.
const NOTABLE: Duration = Duration::from_millis(60);
const SCENARIOS: usize = 1000;
const PERIODS: Duration = Duration::from_secs(100 * 86_400);

#[derive(Args)]
pub struct Options {
    /// Further graphs, as JSON: a `name`, and `tasks` that each have a `name`, `after` and a `schedule` or null
    graphs: Vec<PathBuf>,
    #[arg(long, value_delimiter = ',', num_args = 0.., default_value = "small,chain,fan,dense,scenarios,history")]
    case: Vec<Case>,
    /// The tasks of each case but the first
    #[arg(long, default_value_t = 100_000)]
    size: usize,
    #[arg(long, default_value = "apart")]
    layout: Layout,
    /// The median is printed, of the state in which that is worst: all done, all due, or at work
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u16).range(1..=5))]
    runs: u16,
}

struct Tour<'a> {
    sandbox: &'a Sandbox,
    graph: &'a Graph,
    browser: reqwest::Client,
    round: u16,
    /// By step, and by the state of the graph.
    times: HashMap<&'static str, HashMap<&'static str, Vec<Duration>>>,
}

pub async fn run(options: Options) -> anyhow::Result<()> {
    let made = options.case.iter().map(|&case| Ok((Some(case), Graph::of(case, options.size))));
    let mut columns = Vec::new();
    for graph in made.chain(options.graphs.iter().map(|path| Graph::read(path).map(|graph| (None, graph)))) {
        let (case, graph) = graph?;
        columns.push(measure(case, &graph, &options).await.context(graph.name)?);
    }
    let labels = [READS, WRITES, FIRST_APPLY, WHOLE].into_iter().flat_map(steps).filter(|step| !step.starts_with('-'));
    let labels = labels.map(|step| format!("`{step}`")).chain(["the scheduler's peak, MB".to_owned()]);
    for (row, label) in ["ms".to_owned(), "---".to_owned()].into_iter().chain(labels).enumerate() {
        println!("| {label} | {} |", Vec::from_iter(columns.iter().map(|column| column[row].as_str())).join(" | "));
    }
    Ok(())
}

/// Returns the graph's column of the table.
async fn measure(case: Option<Case>, graph: &Graph, options: &Options) -> anyhow::Result<Vec<String>> {
    let (inbox, farm) = (Inbox::webhook(), Farm::start());
    let secrets = farm.secrets().into_iter().chain([("WATCHPOT_SECRET_HOOK", format!("http://{}", inbox.address))]);
    let started = options.layout.start_in(Sandbox::new("").with_env(secrets), 0);
    let (sandbox, yaml) = (&started.sandbox, graph.yaml());
    sandbox.write("edited.yaml", yaml.replace("daily: {", "daily: {retries: 1, "));
    sandbox.write("watchpot.yaml", yaml);
    let _agent = sandbox.agent("--name agent --slots 256");
    // The server closes an idle connection after 30 s, which goes unnoticed while a command blocks this thread.
    let browser = reqwest::Client::builder().no_proxy().pool_idle_timeout(Duration::from_secs(10)).build()?;
    let mut tour = Tour { sandbox, graph, browser, round: 0, times: HashMap::new() };

    tour.take(FIRST_APPLY, "new").await?;
    tour.take("- run end chatty --wait\n- scenario create other\n- set FIRST p=other --scenario other", "").await?;
    until("a decision", || (sandbox.run("scale explain web").code == Some(0)).then_some(()));
    if case == Some(Case::Scenarios) {
        for (index, task) in graph.tasks.iter().take(SCENARIOS).enumerate() {
            sandbox.run(&format!("scenario create own{index}")).success();
            sandbox.run(&format!("set {} p=own --scenario own{index}", task.name)).success();
        }
    }
    if case == Some(Case::History) {
        sandbox.run(&format!("backfill t* --from {} --yes", watchpot_model::Time::now() - PERIODS)).success();
        for _ in 0..options.runs {
            tokio::time::sleep(Duration::from_secs(5)).await;
            tour.take(READS, "at work").await?;
        }
        tour.take("- repairs backfill:1 --wait", "").await?;
    }
    for round in 0..options.runs {
        tour.round = round;
        tour.take("- run end --wait\n- run end --scenario other --wait", "").await?;
        started.await_fold().await;
        let _to_drain = sandbox.agent(&format!("--name old{round} --label old=yes"));
        for (steps, state) in [(READS, "done"), (WHOLE, "done"), (WRITES, "done"), (READS, "due")] {
            tour.take(steps, state).await?;
        }
        tour.take("- runners uncordon agent", "").await?;
    }

    let timed = [READS, WRITES, FIRST_APPLY, WHOLE].into_iter().flat_map(steps).filter_map(|step| {
        let worst = tour.times.get_mut(step)?.values_mut().map(|times| quantile(times, 0.5)).max()?;
        Some(format!("{:.0}", milliseconds(worst)))
    });
    let peak = started.processes[0].peak_memory().to_string();
    Ok([graph.name.clone(), "--:".to_owned()].into_iter().chain(timed).chain([peak]).collect())
}

fn steps(script: &'static str) -> impl Iterator<Item = &'static str> {
    script.lines().filter(|line| !line.starts_with('#'))
}

impl Tour<'_> {
    async fn take(&mut self, script: &'static str, state: &'static str) -> anyhow::Result<()> {
        let [first, last] = [0, self.graph.tasks.len() - 1].map(|index| &self.graph.tasks[index].name);
        for step in steps(script) {
            let filled = step.replace("FIRST", first).replace("LAST", last).replace("ROUND", &self.round.to_string());
            // What a change sets off is finished by the time that a read is answered, and is not the next step's.
            self.sandbox.run("versions").success();
            let began = Instant::now();
            self.carry_out(filled.trim_start_matches("- ")).await.context(step)?;
            let time = began.elapsed();
            if time > NOTABLE {
                eprintln!("{}, {state}: {step} took {:.0} ms", self.graph.name, milliseconds(time));
            }
            if !step.starts_with('-') {
                self.times.entry(step).or_default().entry(state).or_default().push(time);
            }
        }
        Ok(())
    }

    async fn carry_out(&self, step: &str) -> anyhow::Result<()> {
        if step.starts_with('/') {
            let page = self.browser.get(format!("http://{}{step}", self.sandbox.address()));
            page.bearer_auth(self.sandbox.token()).send().await?.error_for_status()?.bytes().await?;
        } else {
            let Finished { code, stderr, .. } = Finished::of(self.sandbox.command(step).stdout(Stdio::null()));
            ensure!(code == Some(0), "{stderr}");
        }
        Ok(())
    }
}
