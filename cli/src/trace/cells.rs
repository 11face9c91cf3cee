//! The spellings of a trace's times and numbers. Where a cell can be read in two ways, the caller tries both.

use jiff::{Timestamp, civil};
use watchpot_model::{Moment, Time};

#[derive(Clone, Copy)]
pub enum DateOrder {
    DayFirst,
    MonthFirst,
}

impl DateOrder {
    pub const BOTH: [DateOrder; 2] = [DateOrder::DayFirst, DateOrder::MonthFirst];
}

/// In UTC, unless it has an offset.
pub fn instant(cell: &str, order: DateOrder) -> Option<Time> {
    if let Ok(timestamp) = cell.parse::<Timestamp>() {
        return Some(timestamp.into());
    } else if let Ok(count) = cell.replace(',', ".").parse() {
        return counted(count);
    }
    // The time of day begins with the digits before the first colon.
    let clock =
        cell.find(':').map_or(cell.len(), |colon| cell[..colon].trim_end_matches(|c: char| c.is_ascii_digit()).len());
    let (day, clock) =
        (day(cell[..clock].trim_end_matches(['T', 't', ',', ' ']), order)?, cell[clock..].to_uppercase());
    let (clock, offset) = clock.split_at(clock.find(['+', '-']).unwrap_or(clock.len()));
    let clock = ["UTC", "GMT", "Z"].iter().fold(clock.trim(), |clock, zone| clock.trim_end_matches(zone)).trim();
    let formats = ["%H:%M:%S%.f", "%H:%M", "%I:%M:%S %p", "%I:%M %p"];
    let clock = formats
        .iter()
        .find_map(|format| civil::Time::strptime(format, if clock.is_empty() { "0:00" } else { clock }).ok())?;
    format!("{day}T{clock}{}", if offset.is_empty() { "Z" } else { offset }).parse::<Timestamp>().ok().map(Time::from)
}

fn day(text: &str, order: DateOrder) -> Option<civil::Date> {
    let formats = match order {
        DateOrder::MonthFirst if !text.contains('.') => ["%m-%d-%y", "%m-%d-%Y", "%d-%b-%y"],
        _ => ["%d-%m-%y", "%d-%m-%Y", "%d-%b-%y"],
    };
    let dashed = text.replace(['/', '.'], "-");
    formats.iter().find_map(|format| civil::Date::strptime(format, &dashed).ok()).or_else(|| match text.parse() {
        Ok(Moment::Day(day)) => Some(day),
        _ => None,
    })
}

/// A spreadsheet's days since 1900, or seconds, milliseconds, microseconds or nanoseconds since 1970.
fn counted(count: f64) -> Option<Time> {
    let seconds_from_days = ((count - 25_569.0) * 86_400.0).round();
    // From 1980 to 2096, in which no two of them can be confused.
    let seconds = [seconds_from_days, count, count / 1e3, count / 1e6, count / 1e9]
        .into_iter()
        .find(|own| (3.2e8..4e9).contains(own))?;
    Some(Time((seconds * 1000.0).round() as i64))
}

/// One from 0 up, whose decimals follow `point`.
pub fn number(cell: &str, point: char) -> Option<f64> {
    let cell = cell.trim_end_matches('%').trim_end();
    let (whole, decimals) = cell.split_once(point).unwrap_or((cell, ""));
    let groups: Vec<&str> = whole.split(['.', ',', ' ', '\'', '’', '\u{a0}', '\u{202f}']).collect();
    let is_grouped = (1..=3).contains(&groups[0].len())
        && !groups[0].starts_with('0')
        && groups[1..].iter().all(|group| group.len() == 3);
    let plain = if decimals.is_empty() { groups.concat() } else { format!("{}.{decimals}", groups.concat()) };
    plain.parse().ok().filter(|value: &f64| (groups.len() == 1 || is_grouped) && value.is_finite() && *value >= 0.0)
}
