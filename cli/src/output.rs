//! How results look: text for people, or one JSON object on each line.

use std::{
    collections::BTreeMap,
    fmt::Display,
    io::{self, IsTerminal, Write, stderr, stdin, stdout},
};

use indicatif::HumanCount;
use serde_json::{Value, json};
use tonic::Status;
use watchpot_model::{Period, Time};
use watchpot_proto::{reason, time, v1};

use crate::table::Table;

/// A reader that has gone is no error here: the command's work goes on, and decides its exit status.
pub fn line(text: impl Display) -> io::Result<()> {
    writeln!(stdout(), "{text}")
        .or_else(|error| if error.kind() == io::ErrorKind::BrokenPipe { Ok(()) } else { Err(error) })
}

/// The result of a command that has one line of it.
pub fn result(json: bool, object: Value, text: impl Display) -> io::Result<()> {
    if json { line(object) } else { line(text) }
}

/// An object for each item, or else a table.
pub fn listing<T, const COLUMNS: usize>(
    json: bool,
    items: &[T],
    object: impl Fn(&T) -> Value,
    heading: [&str; COLUMNS],
    row: impl Fn(&T) -> [String; COLUMNS],
) -> io::Result<()> {
    if !json {
        return Table::new(heading).print(items.iter().map(|item| row(item).into()));
    }
    let mut out = io::BufWriter::new(stdout().lock());
    items.iter().try_for_each(|item| writeln!(out, "{}", object(item)))?;
    out.flush()
}

pub fn can_ask() -> bool {
    stdin().is_terminal() && stderr().is_terminal()
}

/// Fails unless the answer is yes.
pub fn confirm(question: &str) -> anyhow::Result<()> {
    write!(stderr(), "{question} [y/N] ")?;
    let answer = stdin().lines().next().transpose()?.unwrap_or_default();
    anyhow::ensure!(matches!(&*answer.trim().to_lowercase(), "y" | "yes"), "nothing was changed");
    Ok(())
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

pub fn pairs(values: &BTreeMap<String, String>) -> String {
    values.iter().map(|(key, value)| format!("{key}={value}")).collect::<Vec<_>>().join(" ")
}

/// Text from a task, on one line and with nothing that a terminal would obey.
pub fn tame(text: &str) -> String {
    text.chars()
        .flat_map(|c| if c.is_control() && c != '\t' { c.escape_default().collect() } else { vec![c] })
        .collect()
}

/// To the second, or a dash.
pub fn short_time(timestamp: Option<prost_types::Timestamp>) -> String {
    timestamp.map_or("-".to_owned(), |timestamp| time(timestamp).timestamp().strftime("%FT%TZ").to_string())
}

/// Null if it is empty.
pub fn json_text(text: &str) -> Value {
    json!((!text.is_empty()).then_some(text))
}

pub fn json_time(timestamp: Option<prost_types::Timestamp>) -> Value {
    json!(timestamp.map(|timestamp| time(timestamp).to_string()))
}

pub fn json_period(task: &str, period: Option<Period>) -> Value {
    let bound = |bound: fn(Period) -> Time| period.map(|period| bound(period).to_string());
    json!({ "task": task, "start": bound(|period| period.start), "end": bound(|period| period.end) })
}
