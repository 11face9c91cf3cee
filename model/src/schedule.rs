//! A schedule fires at slots. Each slot, rounded down, is a boundary between two periods.

use std::{
    collections::VecDeque,
    iter,
    sync::{Mutex, OnceLock},
    time::Duration,
};

use foldhash::HashMap;
use jiff::{ToSpan, civil::Date, tz::TimeZone};
use serde::{Deserialize, Serialize};

use crate::{Moment, Period, Time, cron::Cron, did_you_mean};

/// How many periods a schedule keeps at hand: a day of hours, and a few.
const REMEMBERED: usize = 32;

/// What a slot is rounded down to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Rounding {
    Month,
    Week,
    Day,
    Hour,
    Exact,
}

impl Rounding {
    pub const NAMES: [(&str, Rounding); 5] = [
        ("month", Rounding::Month),
        ("week", Rounding::Week),
        ("day", Rounding::Day),
        ("hour", Rounding::Hour),
        ("exact", Rounding::Exact),
    ];

    fn first_day(self, day: Date) -> Date {
        match self {
            Rounding::Month => day.first_of_month(),
            Rounding::Week => day.saturating_sub(i64::from(day.weekday().to_monday_zero_offset()).days()),
            _ => day,
        }
    }

    /// Whether no two slots of `cron` fall within one unit.
    fn separates(self, cron: &Cron) -> bool {
        match self {
            Rounding::Exact => true,
            Rounding::Hour => cron.fires_at_most_hourly(),
            Rounding::Day => cron.fires_at_most_daily(),
            Rounding::Week | Rounding::Month => {
                cron.wall_times().map(|wall| self.first_day(wall.date())).is_sorted_by(|a, b| a < b)
            }
        }
    }
}

#[derive(Debug)]
pub struct Schedule {
    text: String,
    cron: Cron,
    zone: TimeZone,
    rounding: Rounding,
    usual_period: OnceLock<Duration>,
    /// Thousands of tasks share a schedule and ask about the same few periods, which cron is slow to find.
    recent: Mutex<VecDeque<(Period, Time)>>,
    /// The last answer of `latest` for each count.
    windows: Mutex<HashMap<u32, Period>>,
}

/// Why a schedule was refused, and the key of the definition that is at fault.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct BadSchedule {
    pub key: &'static str,
    pub message: String,
}

impl Schedule {
    pub fn new(text: &str, zone: Option<&str>, rounding: Option<Rounding>) -> Result<Schedule, BadSchedule> {
        let cron = Cron::parse(text).map_err(|message| BadSchedule { key: "schedule", message })?;
        let zone =
            zone.map_or(Ok(TimeZone::UTC), find_zone).map_err(|message| BadSchedule { key: "timezone", message })?;
        let rounding = match rounding {
            Some(chosen) if chosen.separates(&cron) => chosen,
            Some(chosen) => {
                let unit = format!("{chosen:?}").to_lowercase();
                let message = format!("`{text}` fires more than once in one {unit}; choose a shorter `period`");
                return Err(BadSchedule { key: "period", message });
            }
            None if cron.fires_at_most_daily() => Rounding::Day,
            None if cron.fires_at_most_hourly() => Rounding::Hour,
            None => Rounding::Exact,
        };
        Ok(Schedule {
            text: text.to_owned(),
            cron,
            zone,
            rounding,
            usual_period: OnceLock::new(),
            recent: Mutex::default(),
            windows: Mutex::default(),
        })
    }

    /// The arguments of [`Schedule::new`] that make this schedule.
    pub fn parts(&self) -> (&str, &str, Rounding) {
        (&self.text, self.zone.iana_name().unwrap_or("UTC"), self.rounding)
    }

    pub fn zone(&self) -> &TimeZone {
        &self.zone
    }

    /// The mean length of some periods in a row.
    pub fn usual_period(&self) -> Duration {
        const SAMPLE: usize = 12;
        *self.usual_period.get_or_init(|| {
            let ends: Vec<Time> = self.boundaries(Time::default()).take(SAMPLE + 1).collect();
            ends[ends.len() - 1].since(ends[0]) / SAMPLE as u32
        })
    }

    /// The period that contains `time`, and its slot. Where several slots round to its end, the first.
    pub fn around(&self, time: Time) -> (Period, Time) {
        let mut recent = self.recent.lock().unwrap();
        if let Some(&known) = recent.iter().find(|(period, _)| period.start <= time && time < period.end) {
            return known;
        }
        let mut slot = self.cron.after(time, &self.zone);
        while self.round(slot) <= time && slot < Time::LATEST {
            slot = self.cron.after(slot, &self.zone);
        }
        let period = Period { start: self.round(self.cron.before(slot, &self.zone)), end: self.round(slot) };
        recent.truncate(REMEMBERED - 1);
        recent.push_front((period, slot));
        (period, slot)
    }

    /// The `count` latest periods that end at or before `time`.
    pub fn latest(&self, count: u32, time: Time) -> Period {
        let (end, mut windows) = (self.around(time).0.start, self.windows.lock().unwrap());
        // Children ask in order, so sliding the last window takes a step where counting back takes thousands.
        let slide = |window: &Period| {
            Some(Period { start: self.around(window.start).0.end, end: self.around(window.end).0.end })
        };
        let last =
            windows.get(&count).copied().filter(|last| (Time::EARLIEST.just_after()..=end).contains(&last.start));
        let slid = iter::successors(last, slide).take(count as usize).find(|window| window.end >= end);
        let window = slid.filter(|window| window.end == end).unwrap_or_else(|| Period {
            start: (0..count).fold(end, |start, _| self.around(start.just_before()).0.start),
            end,
        });
        windows.insert(count, window);
        window
    }

    /// The ends of the periods from the one that contains `time` on. Unlike `around`, this disturbs no other caller.
    pub(crate) fn boundaries(&self, time: Time) -> impl Iterator<Item = Time> {
        let next = |&slot: &Time| (slot < Time::LATEST).then(|| self.cron.after(slot, &self.zone));
        let mut last = time;
        let rounded = iter::successors(next(&time), next).map(|slot| self.round(slot));
        rounded.filter(move |&end| {
            let is_new = end > last;
            last = last.max(end);
            is_new
        })
    }

    fn round(&self, slot: Time) -> Time {
        if self.rounding == Rounding::Exact || slot <= Time::EARLIEST || slot >= Time::LATEST {
            return slot;
        }
        let wall = self.zone.to_datetime(slot.timestamp());
        match self.rounding {
            // By subtraction, so that the two passes of a repeated hour stay apart.
            Rounding::Hour => slot - Duration::from_secs(wall.minute() as u64 * 60 + wall.second() as u64),
            unit => Moment::Day(unit.first_day(wall.date())).extent(&self.zone).start,
        }
    }
}

impl PartialEq for Schedule {
    fn eq(&self, other: &Schedule) -> bool {
        self.parts() == other.parts()
    }
}

impl Eq for Schedule {}

pub fn find_zone(name: &str) -> Result<TimeZone, String> {
    TimeZone::get(name.trim()).ok().filter(|zone| !zone.is_unknown()).ok_or_else(|| {
        let zones: Vec<String> = jiff::tz::db().available().map(|zone| zone.to_string()).collect();
        let city = format!("/{}", name.trim().replace(' ', "_").to_lowercase());
        let meant = zones.iter().find(|zone| zone.to_lowercase().ends_with(&city)).map_or(name, String::as_str);
        format!("unknown time zone `{name}`{}", did_you_mean(meant, zones.iter().map(String::as_str)))
    })
}
