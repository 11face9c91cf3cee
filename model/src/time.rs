//! Instants, stretches of time and durations.

use std::{
    fmt,
    ops::{Add, Sub},
    time::Duration,
};

use jiff::{SignedDuration, Span, Timestamp, civil::date};
use serde::{Deserialize, Serialize};

use crate::limits;

/// An instant, in milliseconds since 1970. Half the size of a [`Timestamp`], which counts at a million instances.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Time(pub i64);

impl Time {
    /// The year 1000. Calendars begin here, so that every search for a slot has an answer.
    pub const EARLIEST: Time = Time(-30_610_224_000_000);
    /// The year 4000, where calendars end.
    pub const LATEST: Time = Time(64_060_588_800_000);

    pub fn now() -> Time {
        Timestamp::now().into()
    }

    pub fn just_before(self) -> Time {
        Time(self.0 - 1)
    }

    pub fn just_after(self) -> Time {
        Time(self.0 + 1)
    }

    /// How long after `earlier` this is; zero if it is before.
    pub fn since(self, earlier: Time) -> Duration {
        Duration::from_millis(self.0.saturating_sub(earlier.0).max(0) as u64)
    }

    /// Rounds down to a multiple of `unit` since 1970.
    pub fn floor(self, unit: Duration) -> Time {
        Time(self.0 - self.0.rem_euclid(unit.as_millis() as i64))
    }

    pub fn to_the_second(self) -> Time {
        self.floor(Duration::from_secs(1))
    }

    pub fn timestamp(self) -> Timestamp {
        Timestamp::from_millisecond(self.clamp(Time::EARLIEST, Time::LATEST).0).expect("within jiff's range")
    }
}

impl From<Timestamp> for Time {
    fn from(timestamp: Timestamp) -> Time {
        Time(timestamp.as_millisecond())
    }
}

impl Add<Duration> for Time {
    type Output = Time;

    fn add(self, duration: Duration) -> Time {
        Time(self.0 + duration.as_millis() as i64)
    }
}

impl Sub<Duration> for Time {
    type Output = Time;

    fn sub(self, duration: Duration) -> Time {
        Time(self.0 - duration.as_millis() as i64)
    }
}

/// RFC 3339, in UTC with `Z`.
impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.timestamp().fmt(f)
    }
}

impl fmt::Debug for Time {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// The time `[start, end)`: one period of a task, or several in a row.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Period {
    pub start: Time,
    pub end: Time,
}

impl Period {
    /// Stands for the one instance of a task with no schedule. It lies before every real period.
    pub const UNSCHEDULED: Period = Period { start: Time(i64::MIN), end: Time(i64::MIN + 1) };
    pub const ALL_TIME: Period = Period { start: Time::EARLIEST, end: Time::LATEST };

    pub fn instant(time: Time) -> Period {
        Period { start: time, end: time.just_after() }
    }

    /// `None` for [`Period::UNSCHEDULED`].
    pub fn scheduled(self) -> Option<Period> {
        (self != Period::UNSCHEDULED).then_some(self)
    }

    pub fn is_empty(self) -> bool {
        self.start >= self.end
    }

    pub fn intersection(self, other: Period) -> Period {
        Period { start: self.start.max(other.start), end: self.end.min(other.end) }
    }

    /// The shortest that holds both.
    pub fn hull(self, other: Period) -> Period {
        Period { start: self.start.min(other.start), end: self.end.max(other.end) }
    }

    pub fn overlaps(self, other: Period) -> bool {
        !self.intersection(other).is_empty()
    }
}

/// Reads `30s`, `1h 30m`, `2 days` or `PT5M`. A day is 24 hours.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    let text = text.trim();
    if text == "0" {
        return Ok(Duration::ZERO);
    }
    // A final `M` could mean minutes or months, so it keeps its case and is refused.
    let spelling = if text.ends_with('M') { text.to_owned() } else { text.to_lowercase() };
    let span = spelling.parse::<Span>().and_then(|span| span.to_duration(date(2001, 1, 1)));
    match span.map(Duration::try_from) {
        Ok(Ok(duration)) if duration <= limits::DURATION => Ok(duration),
        Ok(Ok(_)) => Err(format!("`{text}` is longer than 100 years")),
        Ok(Err(_)) => Err(format!("`{text}` is negative")),
        Err(_) => Err(format!("`{text}` is not a duration; write a number and a unit, as in 30s, 5m, 4h or 2d")),
    }
}

/// Writes `1m 30s`, to the millisecond.
pub fn format_duration(duration: Duration) -> String {
    format!("{:#}", SignedDuration::from_millis(duration.as_millis() as i64))
}
