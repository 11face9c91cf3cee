//! Times graphs from their submission until their last task is done, on Watchpot and on its peers in turn.

mod peers;

use std::{
    fs,
    path::PathBuf,
    time::{Duration, Instant},
};

use clap::Args;

use self::peers::Peer;
use crate::{
    chart::{self, Bar},
    layout::Layout,
    name,
    shape::{apply, quantile},
    workload::{Workload, run_all},
};

const SLOTS: u32 = 16;

#[derive(Args)]
pub struct Options {
    #[arg(long, value_delimiter = ',', default_value = "wide,layers,chain,shell")]
    workload: Vec<Workload>,
    #[arg(long, value_delimiter = ',', default_value = "sqlite,postgres,apart")]
    layout: Vec<Layout>,
    /// Watchpot's [default: 16 and 256 for `wide` and `layers`, else 16]
    #[arg(long, value_delimiter = ',')]
    slots: Vec<u32>,
    /// With no value, Watchpot runs alone
    #[arg(long, value_delimiter = ',', num_args = 0.., default_value = "graphile-worker,bullmq,dask,hyperqueue,make")]
    peers: Vec<Peer>,
    /// Tasks in the graph [default: a few seconds' worth for each system]
    #[arg(long)]
    size: Option<usize>,
    /// The median is printed
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u16).range(1..))]
    runs: u16,
    /// Draw the medians into this SVG file
    #[arg(long)]
    chart: Option<PathBuf>,
}

#[derive(Clone, Copy)]
enum System {
    Watchpot { layout: Layout, slots: u32 },
    Peer(Peer),
}

struct Entrant {
    system: System,
    size: usize,
    times: Vec<Duration>,
    /// Watchpot's, without the apply.
    from_run: Vec<Duration>,
}

pub async fn run(options: Options) -> anyhow::Result<()> {
    if !options.peers.is_empty() {
        peers::install();
    }
    let mut groups = Vec::new();
    for &workload in &options.workload {
        let mut entrants = options.entrants(workload);
        // In rounds, so that a slow minute of the machine's falls on all alike.
        for _ in 0..options.runs {
            for entrant in &mut entrants {
                entrant.measure(workload).await?;
            }
        }
        print(workload, &mut entrants);
        groups.push((name(workload), entrants.iter_mut().map(Entrant::bar).collect()));
    }
    let chart = chart::draw("Tasks a second: longer is better", &groups);
    Ok(options.chart.iter().try_for_each(|path| fs::write(path, &chart))?)
}

fn print(workload: Workload, entrants: &mut [Entrant]) {
    let peers: Vec<(String, f64)> = (entrants.iter_mut())
        .filter(|entrant| matches!(entrant.system, System::Peer(_)))
        .map(|peer| (peer.label(), peer.rate(0.5)))
        .collect();
    let (unit, show): (_, fn(f64) -> String) = match workload {
        Workload::Chain => ("ms a hop", |rate| format!("{:.2}", 1000.0 / rate)),
        _ => ("tasks/s", |rate| format!("{rate:.0}")),
    };
    let ratios: String = peers.iter().map(|(peer, _)| format!(" x {peer} |")).collect();
    println!("\n| `{}` | tasks | {unit} | slowest, fastest | from `run` |{ratios}", name(workload));
    println!("|---|{}", "--:|".repeat(4 + peers.len()));
    for entrant in entrants {
        let (rate, from_run) = (entrant.rate(0.5), entrant.rate_from_run());
        let ratios: String = peers.iter().map(|(_, peer)| format!(" {:.2} |", rate / peer)).collect();
        let [median, slowest, fastest] = [0.5, 1.0, 0.0].map(|share| show(entrant.rate(share)));
        let (label, from_run) = (entrant.label(), from_run.map(show).unwrap_or_default());
        println!("| {label} | {} | {median} | {slowest}, {fastest} | {from_run} |{ratios}", entrant.size);
    }
}

impl Options {
    fn entrants(&self, workload: Workload) -> Vec<Entrant> {
        let slots = match workload {
            _ if !self.slots.is_empty() => &self.slots[..],
            Workload::Wide | Workload::Layers => &[SLOTS, 256],
            Workload::Chain | Workload::Shell => &[SLOTS],
        };
        let own = slots.iter().flat_map(|&slots| {
            self.layout.iter().map(move |&layout| (System::Watchpot { layout, slots }, workload.size()))
        });
        let peers = self.peers.iter().filter_map(|&peer| Some((System::Peer(peer), peer.size(workload)?)));
        let enter =
            |(system, size)| Entrant { system, size: self.size.unwrap_or(size), times: vec![], from_run: vec![] };
        own.chain(peers).map(enter).collect()
    }
}

impl Entrant {
    async fn measure(&mut self, workload: Workload) -> anyhow::Result<()> {
        match self.system {
            System::Peer(peer) => self.times.push(peer.time(workload, self.size)?),
            System::Watchpot { layout, slots } => {
                let (started, tasks) = (layout.start(slots), workload.tasks("t", self.size));
                let (server, began) = (started.sandbox.server(), Instant::now());
                apply(server.clone(), tasks).await?;
                self.from_run.push(run_all(server, "t", self.size).await?);
                self.times.push(began.elapsed());
            }
        }
        Ok(())
    }

    fn label(&self) -> String {
        match self.system {
            System::Watchpot { layout, slots } => format!("{}, {slots} slots", layout.label()),
            System::Peer(peer) => peer.label().to_owned(),
        }
    }

    /// Tasks a second, in the run that this share of the others beat.
    fn rate(&mut self, share: f64) -> f64 {
        self.size as f64 / quantile(&mut self.times, share).as_secs_f64()
    }

    fn rate_from_run(&mut self) -> Option<f64> {
        (!self.from_run.is_empty()).then(|| self.size as f64 / quantile(&mut self.from_run, 0.5).as_secs_f64())
    }

    fn bar(&mut self) -> Bar {
        let (value, colour) = (self.rate(0.5), if self.from_run.is_empty() { chart::GREY } else { chart::BLUE });
        Bar { label: self.label().replace('`', ""), value, text: format!("{value:.0}"), colour }
    }
}
