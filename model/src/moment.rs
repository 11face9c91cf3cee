//! Times as people type them.

use std::str::FromStr;

use jiff::{
    Timestamp, ToSpan,
    civil::{Date, DateTime},
    tz::TimeZone,
};

use crate::{Period, Time};

/// A month, a day or an instant. It names the periods that overlap it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Moment {
    Month(Date),
    Day(Date),
    /// A time of day in the zone of whichever task it is used for.
    Local(DateTime),
    Absolute(Time),
}

impl Moment {
    /// The time that this covers in `zone`. A local time that the clocks repeat means its first pass.
    pub fn extent(self, zone: &TimeZone) -> Period {
        let instant = |local: DateTime| Time::from(zone.to_timestamp(local).expect("the year was checked"));
        let days = |first: Date, after: Date| Period { start: instant(first.into()), end: instant(after.into()) };
        match self {
            Moment::Month(first) => days(first, first.saturating_add(1.month())),
            Moment::Day(day) => days(day, day.saturating_add(1.day())),
            Moment::Local(local) => Period::instant(instant(local)),
            Moment::Absolute(time) => Period::instant(time),
        }
    }

    fn year(self) -> i16 {
        match self {
            Moment::Month(date) | Moment::Day(date) => date.year(),
            Moment::Local(local) => local.year(),
            Moment::Absolute(time) => TimeZone::UTC.to_datetime(time.timestamp()).year(),
        }
    }
}

impl FromStr for Moment {
    type Err = String;

    fn from_str(text: &str) -> Result<Moment, String> {
        // A year that comes first or a month in letters is unambiguous. `01/02/2026` is not, and is refused.
        let iso = text.trim().replace('/', "-");
        let day = |text: &str| {
            let formats = ["%Y-%m-%d", "%Y.%m.%d", "%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%b %d, %Y", "%B %d, %Y"];
            formats.into_iter().find_map(|format| Date::strptime(format, text).ok()).ok_or(())
        };
        let moment = (day(&iso).map(Moment::Day))
            .or_else(|_| day(&format!("{iso}-01")).map(Moment::Month))
            .or_else(|_| iso.parse::<Timestamp>().map(|timestamp| Moment::Absolute(timestamp.into())))
            .or_else(|_| {
                let has_time = iso.contains(['T', 't', ' ']);
                iso.parse()
                    .map(|local: DateTime| if has_time { Moment::Local(local) } else { Moment::Day(local.date()) })
            });
        moment.ok().filter(|moment| (1900..3000).contains(&moment.year())).ok_or_else(|| {
            format!(
                "`{text}` is ambiguous, or not a date from 1900 to 2999; write it year first, \
                 as in 2026-03-01, 2026-03-01T09:00 or 2026-03-01T09:00:00Z"
            )
        })
    }
}
