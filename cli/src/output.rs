//! How results look: text for people, or one JSON object on each line.

use std::{
    fmt::Display,
    io::{self, Write, stderr, stdout},
};

use indicatif::HumanCount;
use serde_json::{Value, json};
use tonic::Status;
use watchpot_model::{Period, Time, format_duration};
use watchpot_proto::{reason, time, v1};

/// A reader that has gone is no error here: the command's work goes on, and decides its exit status.
pub fn line(text: impl Display) -> io::Result<()> {
    writeln!(stdout(), "{text}")
        .or_else(|error| if error.kind() == io::ErrorKind::BrokenPipe { Ok(()) } else { Err(error) })
}

/// For a listing, which stops when its reader has gone, as in `watchpot status | head`. That is no failure.
pub fn unless_unread(listed: anyhow::Result<()>) -> anyhow::Result<()> {
    listed.or_else(|error| match error.downcast_ref::<io::Error>() {
        Some(cause) if cause.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        _ => Err(error),
    })
}

/// For what is not the command's result.
pub fn note(text: impl Display) {
    _ = writeln!(stderr(), "{text}");
}

pub fn error(json: bool, message: &str, status: Option<&Status>) {
    if json {
        let reason = status.and_then(reason).map(v1::ErrorReason::name);
        note(json!({ "error": message, "reason": reason }));
    } else {
        note(format_args!("error: {message}"));
    }
}

/// `1 task`, `1,200 tasks`.
pub fn count(number: impl TryInto<u64>, noun: &str) -> String {
    let number = number.try_into().unwrap_or_default();
    format!("{} {noun}{}", HumanCount(number), if number == 1 { "" } else { "s" })
}

/// Text from a task, on one line and with nothing that a terminal would obey.
pub fn tame(text: &str) -> String {
    text.chars()
        .flat_map(|c| if c.is_control() && c != '\t' { c.escape_default().collect() } else { vec![c] })
        .collect()
}

pub fn json_time(timestamp: Option<prost_types::Timestamp>) -> Value {
    json!(timestamp.map(|timestamp| time(timestamp).to_string()))
}

pub fn json_period(task: &str, period: Option<Period>) -> Value {
    let bound = |bound: fn(Period) -> Time| period.map(|period| bound(period).to_string());
    json!({ "task": task, "start": bound(|period| period.start), "end": bound(|period| period.end) })
}

pub fn json_instance(instance: &v1::Instance) -> Value {
    let attempt = instance.attempt.clone().unwrap_or_default();
    let text = |text: &str| json!((!text.is_empty()).then_some(text));
    let mut object = json_period(&instance.task, instance.period.map(Period::from));
    object["scenario"] = json!(instance.scenario);
    object["state"] = json!(instance.state().to_string());
    object["waiting_for"] = text(&instance.waiting_for);
    object["attempt"] = json!(attempt.id.map_or(0, |id| id.number));
    object["runner"] = text(&attempt.runner);
    object["started"] = json_time(attempt.start_time);
    object["finished"] = json_time(attempt.end_time);
    object["error"] = text(&attempt.error);
    object["outputs"] = json!(attempt.outputs);
    object
}

/// A table, or an object for each instance.
pub fn instances(json: bool, instances: &[v1::Instance], with_heading: bool) -> io::Result<()> {
    let mut out = io::BufWriter::new(stdout().lock());
    if json {
        instances.iter().try_for_each(|instance| writeln!(out, "{}", json_instance(instance)))?;
        return out.flush();
    }
    let heading = ["TASK", "PERIOD", "STATE", "ATTEMPT", "TOOK", "DETAIL"].map(String::from);
    let rows: Vec<[String; 6]> = [heading].into_iter().chain(instances.iter().map(row)).collect();
    let widths: [usize; 6] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0));
    for row in &rows[usize::from(!with_heading)..] {
        let cells: String = row[..5].iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  ")).collect();
        writeln!(out, "{}", (cells + &row[5]).trim_end())?;
    }
    out.flush()
}

fn row(instance: &v1::Instance) -> [String; 6] {
    const DETAIL_CHARACTERS: usize = 200;
    let attempt = instance.attempt.clone().unwrap_or_default();
    let took = attempt.start_time.map(|start| attempt.end_time.map_or_else(Time::now, time).since(time(start)));
    let outputs = || attempt.outputs.iter().map(|(key, value)| format!("{key}={value}")).collect::<Vec<_>>().join(" ");
    let mut detail = match instance.state() {
        v1::State::Waiting | v1::State::Ready => format!("for {}", instance.waiting_for),
        v1::State::Running => format!("on {}", attempt.runner),
        v1::State::Failed => attempt.error.clone(),
        v1::State::Succeeded => outputs(),
        _ => String::new(),
    };
    if let Some((cut, _)) = detail.char_indices().nth(DETAIL_CHARACTERS) {
        detail.replace_range(cut.., "…");
    }
    let or_dash = |text: Option<String>| text.filter(|text| !text.is_empty()).unwrap_or_else(|| "-".to_owned());
    [
        instance.task.clone(),
        or_dash(Some(instance.period_name.clone())),
        instance.state().to_string(),
        or_dash(attempt.id.map(|id| id.number.to_string())),
        or_dash(took.map(format_duration)),
        tame(&detail),
    ]
}
