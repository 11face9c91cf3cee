//! The periods that a selection names, before a task's calendar has given them bounds.

use jiff::tz::TimeZone;
use tonic::Status;
use watchpot_model::{Moment, Period, Time};
use watchpot_proto::v1::ErrorReason;

use crate::engine::{Engine, Target, TrackId};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Periods {
    Latest,
    Every,
    Named(Moment),
    /// Both included. Without an end they go up to the latest.
    Between(Moment, Option<Moment>),
}

impl Periods {
    /// Each text is empty, or a moment.
    pub fn new(period: &str, from: &str, to: &str, default: Periods) -> Result<Periods, Status> {
        let bad = |message: &str| ErrorReason::BadRequest.status(message);
        let read = |text: &str| (!text.is_empty()).then(|| text.parse().map_err(|why: String| bad(&why))).transpose();
        match (read(period)?, read(from)?, read(to)?) {
            (None, None, None) => Ok(default),
            (Some(moment), None, None) => Ok(Periods::Named(moment)),
            (Some(_), ..) => Err(bad("give either `period`, or `from` and `to`")),
            (None, None, Some(_)) => Err(bad("`to` needs a `from`")),
            (None, Some(first), Some(last)) if is_backwards(first, last) => {
                Err(bad(&format!("`from`, {from}, is after `to`, {to}")))
            }
            (None, Some(first), last) => Ok(Periods::Between(first, last)),
        }
    }

    pub fn of(self, engine: &Engine, track: TrackId, as_of: Time) -> Target {
        let named = |moment| engine.target(track, moment, as_of).span;
        let span = match self {
            _ if engine.calendar(track).is_none() => Period::UNSCHEDULED,
            Periods::Latest => named(None),
            Periods::Every => Period::ALL_TIME,
            Periods::Named(moment) => named(Some(moment)),
            Periods::Between(first, last) => {
                let first = named(Some(first));
                Period { start: first.start, end: named(last).end.max(first.start) }
            }
        };
        Target { track, span }
    }
}

/// A local time and an absolute one have an order only in a task's zone.
fn is_backwards(first: Moment, last: Moment) -> bool {
    matches!(first, Moment::Absolute(_)) == matches!(last, Moment::Absolute(_))
        && first.extent(&TimeZone::UTC).start >= last.extent(&TimeZone::UTC).end
}
