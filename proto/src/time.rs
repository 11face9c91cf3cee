//! Times, durations and periods on the wire.

use std::time::Duration;

use prost_types::Timestamp;
use watchpot_model::{Period, Time};

use crate::v1;

pub fn timestamp(time: Time) -> Timestamp {
    Timestamp { seconds: time.0.div_euclid(1000), nanos: time.0.rem_euclid(1000) as i32 * 1_000_000 }
}

pub fn time(timestamp: Timestamp) -> Time {
    let millis = timestamp.seconds.saturating_mul(1000).saturating_add(i64::from(timestamp.nanos) / 1_000_000);
    Time(millis).clamp(Time::EARLIEST, Time::LATEST)
}

pub fn wire_duration(duration: Duration) -> prost_types::Duration {
    prost_types::Duration { seconds: duration.as_secs() as i64, nanos: duration.subsec_nanos() as i32 }
}

/// A negative duration becomes the longest there is, which no limit admits.
pub fn duration(duration: prost_types::Duration) -> Duration {
    duration.try_into().unwrap_or(Duration::MAX)
}

pub fn wire_period(period: Period) -> Option<v1::Period> {
    let Period { start, end } = period.scheduled()?;
    Some(v1::Period { start: Some(timestamp(start)), end: Some(timestamp(end)) })
}

impl From<v1::Period> for Period {
    fn from(period: v1::Period) -> Period {
        Period { start: time(period.start.unwrap_or_default()), end: time(period.end.unwrap_or_default()) }
    }
}
