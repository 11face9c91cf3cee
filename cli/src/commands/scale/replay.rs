use std::{fs, path::PathBuf, time::Duration};

use anyhow::Context;
use clap::Args;
use serde_json::json;
use watchpot_autoscaler::replay::{Outcome, Trace, chart, replay};
use watchpot_model::{Time, format_duration, limits, parse_duration};

use super::Global;
use crate::{Usage, output, trace};

#[derive(Args)]
pub struct Replay {
    /// CSV with the columns `timestamp` and `load`, in any unit, over more than 3 days
    trace: PathBuf,
    /// How long a new replica takes until it serves
    #[arg(long, value_name = "DURATION", default_value = "2m", value_parser = startup)]
    startup: Duration,
    /// Draw load, replicas and violations for each policy
    #[arg(long, value_name = "FILE.svg")]
    chart: Option<PathBuf>,
    /// Chooses the noise on the load
    #[arg(long, value_name = "N", default_value_t = 1)]
    seed: u64,
}

impl Replay {
    pub fn run(self, global: &Global) -> anyhow::Result<()> {
        let trace = trace::read(&self.trace)
            .inspect(|samples| note_longest_gap(samples))
            .and_then(|samples| Trace::new(samples).map_err(anyhow::Error::msg));
        let trace = trace.map_err(|error| Usage(format!("{}: {error:#}", self.trace.display())))?;
        let outcomes = replay(&trace, self.startup, self.seed);
        if let Some(path) = &self.chart {
            let is_svg = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("svg"));
            anyhow::ensure!(is_svg, Usage("--chart writes SVG: give it a name that ends in .svg".to_owned()));
            fs::write(path, chart(&trace, &outcomes)).with_context(|| format!("can't write {}", path.display()))?;
        }
        let round = |value: f64| (value * 1000.0).round() / 1000.0;
        let object = |own: &Outcome| json!({ "policy": own.policy, "replicas": round(own.replicas()), "violation_minutes_per_day": round(own.violation_minutes_per_day()) });
        Ok(output::listing(
            global.json,
            &outcomes,
            object,
            ["POLICY", "REPLICAS", "MINUTES A DAY OUT OF SLO"],
            |own| {
                [
                    own.policy.to_owned(),
                    format!("{:.1}", own.replicas()),
                    format!("{:.1}", own.violation_minutes_per_day()),
                ]
            },
        )?)
    }
}

/// The straight line that bridges it flatters every policy.
fn note_longest_gap(samples: &[(Time, f64)]) {
    let gaps = samples.array_windows().map(|[(from, _), (to, _)]| (to.since(*from), from));
    if let Some((length, from)) = gaps.max().filter(|&(length, _)| length > Duration::from_secs(2 * 3600)) {
        output::note(format_args!(
            "note: no load is given for {} after {from}; it is interpolated",
            format_duration(length)
        ));
    }
}

fn startup(text: &str) -> Result<Duration, String> {
    Some(parse_duration(text)?).filter(|&time| time <= limits::STARTUP).ok_or_else(|| "it goes up to 1h".to_owned())
}
