//! Samples, and a group's past, from Prometheus's HTTP API.

use std::{collections::BTreeMap, time::Duration};

use anyhow::{Context, anyhow, bail, ensure};
use futures::future::join_all;
use serde::Deserialize;
use watchpot_chassis::{Http, named_secret};
use watchpot_model::{
    Period, Time,
    group::{Metric, Prometheus},
    limits,
};

use super::{Inbox, Sample};
use crate::policy::{MINUTE, Minute, Reading};

/// Prometheus refuses a range of more than 11,000 points.
const DAY: Duration = Duration::from_secs(86_400);

pub struct Queries {
    pub http: Http,
    pub source: Prometheus,
}

#[derive(Deserialize)]
#[serde(tag = "status", rename_all = "lowercase")]
enum Answer {
    Success {
        data: Data,
        #[serde(default)]
        warnings: Vec<String>,
    },
    Error {
        error: String,
    },
}

#[derive(Deserialize)]
#[serde(tag = "resultType", content = "result", rename_all = "lowercase")]
enum Data {
    Scalar(Point),
    Vector(Vec<Series>),
    Matrix(Vec<Series>),
}

#[derive(Deserialize)]
struct Series {
    #[serde(rename = "metric")]
    labels: BTreeMap<String, String>,
    value: Option<Point>,
    #[serde(default)]
    values: Vec<Point>,
}

/// Seconds since 1970, and a number as text.
#[derive(Deserialize)]
struct Point(f64, String);

impl Queries {
    /// What can be read now, and why the rest can't.
    pub async fn readings(&self, ready: u32) -> (Vec<Reading>, Vec<String>) {
        // Otherwise a series that has stopped can pass for current for five minutes.
        let options = [("lookback_delta", "2m".to_owned())];
        let answers = join_all(self.source.queries.values().map(|query| self.ask("query", query, &options))).await;
        let (mut inbox, mut problems, mut is_whole) = (Inbox::new(MINUTE), Vec::new(), true);
        for (name, answer) in self.source.queries.keys().zip(answers) {
            // A warning may mean that data is lacking. What there is still counts for an expansion.
            let answer = answer.map(|(all, warnings)| {
                problems
                    .extend(warnings.first().map(|warning| format!("the Prometheus query `{name}` warns: {warning}")));
                all
            });
            let taken = match Metric::named(name) {
                Some(metric) => answer.and_then(|all| take(&mut inbox, metric, &all)),
                // A mean says nothing of the replicas that are missing from it.
                None => {
                    let seen = answer.map(|all| all.iter().flat_map(|series| &series.value).map(Point::value).sum());
                    is_whole = seen.as_ref().is_ok_and(|&seen: &f64| seen >= ready.into());
                    seen.map(drop)
                }
            };
            problems.extend(taken.err().map(|error| format!("the Prometheus query `{name}`: {error:#}")));
        }
        let mut readings = inbox.readings(Time::default(), ready);
        readings.iter_mut().for_each(|reading| reading.is_whole &= is_whole);
        (readings, problems)
    }

    /// The minutes that end within `span`, oldest first.
    pub async fn past(&self, span: Period) -> anyhow::Result<Vec<Minute>> {
        let mut minutes: BTreeMap<Time, Minute> = BTreeMap::new();
        for (name, query) in &self.source.queries {
            let metric = Metric::named(name);
            let mean = metric.map_or("sum", |metric| if metric.is_resource() { "avg" } else { "avg by (service)" });
            let failed = || format!("the Prometheus query `{name}`");
            // The line break ends a comment.
            for series in self.range(&format!("{mean} ({query}\n)"), span).await.with_context(failed)? {
                for point in &series.values {
                    let time = Time((point.0 * 1000.0) as i64).floor(MINUTE) - MINUTE;
                    let sample = Sample { time, ..series.sample(metric.unwrap_or(Metric::Load1), point) };
                    sample.check().map_err(anyhow::Error::msg).with_context(failed)?;
                    let Some((service, value)) = sample.usable() else { continue };
                    let minute = minutes.entry(time).or_insert_with(|| Minute { time, ..Minute::default() });
                    match metric {
                        Some(metric) => minute.values.push((service, metric, value as f32)),
                        None => minute.ready = Some(value as f32),
                    }
                }
            }
        }
        let with_demand = |minute: Minute| {
            let demand = minute.ready.zip(minute.value("", Metric::Cpu)).map(|(ready, cpu)| ready * cpu as f32);
            Minute { demand, peak: demand, ..minute }
        };
        Ok(minutes.into_values().map(with_demand).collect())
    }

    async fn range(&self, query: &str, span: Period) -> anyhow::Result<Vec<Series>> {
        let (mut all, mut start) = (Vec::new(), span.start.floor(MINUTE) + MINUTE);
        while start <= span.end {
            let end = (start + DAY - MINUTE).min(span.end);
            let range = [("start", start.to_string()), ("end", end.to_string()), ("step", "60".to_owned())];
            let (day, _) = self.ask("query_range", query, &range).await?;
            ensure!(day.len() <= limits::GROUP_PARTS, "it names more than {} services", limits::GROUP_PARTS);
            all.extend(day);
            start = start + DAY;
        }
        Ok(all)
    }

    /// Returns the warnings too.
    async fn ask(
        &self,
        path: &str,
        query: &str,
        more: &[(&str, String)],
    ) -> anyhow::Result<(Vec<Series>, Vec<String>)> {
        let url = format!("{}/api/v1/{path}", self.source.url.trim_end_matches('/'));
        let mut request = self.http.post(&url).await?.form(&[&[("query", query.to_owned())], more].concat());
        if let Some(name) = &self.source.token_secret {
            request = request.bearer_auth(named_secret(name)?);
        }
        let (status, body) = Http::send(request).await?;
        match serde_json::from_slice(&body).map_err(|_| anyhow!("{url} answered {status}, and not with numbers"))? {
            Answer::Error { error } => bail!(error),
            Answer::Success { data: Data::Vector(all) | Data::Matrix(all), warnings } => Ok((all, warnings)),
            Answer::Success { data: Data::Scalar(point), warnings } => {
                Ok((vec![Series { labels: BTreeMap::new(), value: Some(point), values: Vec::new() }], warnings))
            }
        }
    }
}

/// Takes nothing from a query that is ambiguous.
fn take(inbox: &mut Inbox, metric: Metric, all: &[Series]) -> anyhow::Result<()> {
    let mut samples = BTreeMap::new();
    for series in all {
        let sample = series.sample(metric, series.value.as_ref().context("it must give one number for each series")?);
        let key = (sample.replica, if metric.is_resource() { "" } else { sample.service });
        ensure!(
            samples.insert(key, sample).is_none(),
            "it gives several series for one replica or service: aggregate them"
        );
    }
    // A few replicas may burst far past their share. That must not blind the group just when it is overloaded.
    let mistakes = Vec::from_iter(samples.values().filter_map(|sample| sample.check().err()));
    ensure!(2 * mistakes.len() <= samples.len(), "{}", mistakes[0]);
    let taken = samples.into_values().filter(|&sample| inbox.take(sample.time, sample)).count();
    ensure!(taken > 0, if all.is_empty() { "it matches no series" } else { "it gives no usable number" });
    Ok(())
}

impl Series {
    fn sample(&self, metric: Metric, point: &Point) -> Sample<'_> {
        let label = |name: &str| self.labels.get(name).map(String::as_str);
        let (replica, service) = (label("pod").or(label("instance")).unwrap_or(""), label("service").unwrap_or(""));
        Sample { replica, service, metric, time: Time::default(), value: point.value() }
    }
}

impl Point {
    fn value(&self) -> f64 {
        self.1.parse().unwrap_or(f64::NAN)
    }
}
