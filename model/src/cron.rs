//! Cron as Debian's cron reads it. `croner` matches wall-clock times; this places them in a zone.

use std::time::Duration;

use croner::parser::{CronParser, Seconds, Year};
use jiff::{
    Timestamp,
    civil::{DateTime, date},
    tz::{AmbiguousOffset, TimeZone},
};

use crate::Time;

const SECOND: Duration = Duration::from_secs(1);
const DAY: Duration = Duration::from_secs(86_400);

#[derive(Debug)]
pub struct Cron {
    pattern: croner::Cron,
    /// The minute or hour starts with `*`, so a change of the clocks neither adds nor drops a slot.
    follows_real_time: bool,
}

impl Cron {
    pub fn parse(text: &str) -> Result<Cron, String> {
        let fields: Vec<&str> = text.split_whitespace().collect();
        let wild = |field: &str| field.starts_with(['*', '?']);
        let (follows_real_time, both_days_must_match) = match fields[..] {
            [nickname] if nickname.starts_with('@') => (nickname.eq_ignore_ascii_case("@hourly"), false),
            [minute, hour, day, _, weekday] | [_, minute, hour, day, _, weekday] => {
                (wild(minute) || wild(hour), wild(day) || wild(weekday))
            }
            _ => return Err(format!("`{text}` is not cron: it has {} fields, not 5 or 6", fields.len())),
        };
        let parser = CronParser::builder()
            .seconds(Seconds::Optional)
            .year(Year::Disallowed)
            .sloppy_ranges(true)
            .dom_and_dow(both_days_must_match)
            .build();
        let pattern = parser.parse(text).map_err(|error| match fields[..] {
            [_] => format!("`{text}` is not cron: use @hourly, @daily, @weekly, @monthly, @yearly or five fields"),
            _ => format!("`{text}` is not cron: {error}"),
        })?;
        let cron = Cron { pattern, follows_real_time };
        if cron.wall_times().next().is_none() {
            return Err(format!("`{text}` never fires"));
        }
        Ok(cron)
    }

    pub fn fires_at_most_hourly(&self) -> bool {
        let pattern = &self.pattern.pattern;
        pattern.seconds.values().len() == 1 && pattern.minutes.values().len() == 1
    }

    pub fn fires_at_most_daily(&self) -> bool {
        self.fires_at_most_hourly() && self.pattern.pattern.hours.values().len() == 1
    }

    /// The wall-clock times that match in 28 years, after which the calendar repeats.
    pub fn wall_times(&self) -> impl Iterator<Item = DateTime> {
        self.pattern.iter_after(DateTime::from(date(2001, 1, 1))).take_while(|time| time.year() < 2030)
    }

    /// The first slot after `time`.
    pub fn after(&self, time: Time, zone: &TimeZone) -> Time {
        let from = whole_second(time) + SECOND;
        let slot = if self.follows_real_time { self.real_from(from, zone) } else { self.fixed_from(from, zone) };
        slot.map_or(Time::LATEST, |slot| Time::from(slot).min(Time::LATEST))
    }

    /// The last slot before `time`.
    pub fn before(&self, time: Time, zone: &TimeZone) -> Time {
        let until = whole_second(time.just_before());
        let slot = if self.follows_real_time { self.real_until(until, zone) } else { self.fixed_until(until, zone) };
        slot.map_or(Time::EARLIEST, |slot| Time::from(slot).max(Time::EARLIEST))
    }

    /// Searches each stretch of constant offset in turn.
    fn real_from(&self, mut from: Timestamp, zone: &TimeZone) -> Option<Timestamp> {
        loop {
            let offset = zone.to_offset(from);
            let wall = self.pattern.find_next_occurrence(&offset.to_datetime(from), true).ok()?;
            let slot = offset.to_timestamp(wall).ok()?;
            match zone.following(from).next() {
                Some(change) if change.timestamp() <= slot => from = change.timestamp(),
                _ => return Some(slot),
            }
        }
    }

    fn real_until(&self, mut until: Timestamp, zone: &TimeZone) -> Option<Timestamp> {
        loop {
            let offset = zone.to_offset(until);
            let wall = self.pattern.find_previous_occurrence(&offset.to_datetime(until), true).ok()?;
            let slot = offset.to_timestamp(wall).ok()?;
            match zone.preceding(until + SECOND).next() {
                Some(change) if change.timestamp() > slot => until = change.timestamp() - SECOND,
                _ => return Some(slot),
            }
        }
    }

    fn fixed_from(&self, from: Timestamp, zone: &TimeZone) -> Option<Timestamp> {
        // A second earlier is before any gap that ends at `from`, whose skipped times fire then.
        let walls = self.pattern.iter_after(zone.to_datetime(from - SECOND));
        walls.map_while(|wall| fires_at(wall, zone)).find(|&slot| slot >= from)
    }

    fn fixed_until(&self, until: Timestamp, zone: &TimeZone) -> Option<Timestamp> {
        // After the clocks go back, later wall-clock times have already fired.
        let offset = zone.to_offset(until).max(zone.to_offset(until - DAY));
        let walls = self.pattern.iter_before(offset.to_datetime(until + SECOND));
        walls.map_while(|wall| fires_at(wall, zone)).find(|&slot| slot <= until)
    }
}

/// A time that the clocks skip fires when the gap ends, and one that they repeat fires on the first pass.
fn fires_at(wall: DateTime, zone: &TimeZone) -> Option<Timestamp> {
    let candidates = zone.to_ambiguous_timestamp(wall);
    let earlier = candidates.earlier().ok()?;
    match candidates.offset() {
        AmbiguousOffset::Gap { .. } => zone.following(earlier).next().map(|change| change.timestamp()),
        _ => Some(earlier),
    }
}

fn whole_second(time: Time) -> Timestamp {
    time.to_the_second().timestamp()
}
