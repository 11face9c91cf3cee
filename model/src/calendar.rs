//! A task's periods, across changes of its schedule, and which of them a child needs.

use std::{iter, sync::Arc};

use jiff::{civil::Date, tz::TimeZone};

use crate::{Moment, Period, Reach, Schedule, Time};

/// Cuts all of time into periods, with no gap or overlap.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Calendar {
    /// Each schedule with the boundary at which it took over, oldest first. The first begins at [`Time::EARLIEST`].
    eras: Vec<(Time, Arc<Schedule>)>,
}

impl Calendar {
    pub fn new(schedule: Arc<Schedule>) -> Calendar {
        Calendar { eras: vec![(Time::EARLIEST, schedule)] }
    }

    /// Follows `schedule` from the boundary `since` on. Earlier periods keep their boundaries.
    pub fn switch(&mut self, since: Time, schedule: Arc<Schedule>) {
        self.eras.retain(|&(start, _)| start < since);
        if self.eras.last().is_none_or(|(_, current)| *current != schedule) {
            self.eras.push((since, schedule));
        }
    }

    pub fn eras(&self) -> &[(Time, Arc<Schedule>)] {
        &self.eras
    }

    pub fn zone(&self) -> &TimeZone {
        self.eras[self.eras.len() - 1].1.zone()
    }

    /// The period that begins at the boundary `start`.
    pub fn starting(&self, start: Time) -> Period {
        Period { start, end: self.containing(start).end }
    }

    /// The period that ends at the boundary `end`.
    pub fn ending(&self, end: Time) -> Period {
        Period { start: self.containing(end.just_before()).start, end }
    }

    /// When `period` becomes due.
    pub fn slot(&self, period: Period) -> Time {
        self.eras[self.era(period.start)].1.around(period.end.just_before()).1
    }

    /// The local date on which `period` starts.
    pub fn date(&self, period: Period) -> Date {
        self.eras[self.era(period.start)].1.zone().to_datetime(period.start.timestamp()).date()
    }

    /// The shortest [`Moment`] that names `period`: a month, a date or a local time.
    pub fn name(&self, period: Period) -> String {
        let zone = self.zone();
        let start = period.start.timestamp().to_zoned_datetime(zone.clone());
        let day = Moment::Day(start.date()).extent(zone);
        let format = if Moment::Month(start.date().first_of_month()).extent(zone) == period {
            "%Y-%m"
        } else if day.intersection(period) == day {
            "%F"
        } else if zone.to_ambiguous_timestamp(start.datetime()).is_ambiguous() {
            "%FT%T%:z"
        } else if start.second() == 0 {
            "%FT%R"
        } else {
            "%FT%T"
        };
        start.strftime(format).to_string()
    }

    /// The end of the latest period whose slot is at or before `now`.
    pub fn due_through(&self, now: Time) -> Time {
        let mut end = self.containing(now).start;
        while end > Time::EARLIEST && self.slot(Period { start: end.just_before(), end }) > now {
            end = self.ending(end).start;
        }
        end
    }

    /// Widens `time` to the whole periods that overlap it.
    pub fn overlapping(&self, time: Period) -> Period {
        Period { start: self.containing(time.start).start, end: self.containing(time.end.just_before()).end }
    }

    /// The periods that `moment` names.
    pub fn named(&self, moment: Moment) -> Period {
        self.overlapping(moment.extent(self.zone()))
    }

    /// Each period of `span`, which must begin at a boundary.
    pub fn periods(&self, span: Period) -> impl Iterator<Item = Period> {
        let from = move |start: Time| (start < span.end.min(Time::LATEST)).then(|| self.starting(start));
        iter::successors(from(span.start), move |period| from(period.end))
    }

    /// The `count` latest periods that end at or before `time`.
    pub fn latest(&self, count: u32, time: Time) -> Period {
        let (since, schedule) = &self.eras[self.era(time)];
        let window = schedule.latest(count, time);
        if window.start >= *since {
            return window;
        }
        let end = self.containing(time).start;
        Period { start: (0..count).fold(end, |start, _| self.ending(start).start), end }
    }

    /// The periods of this calendar, a parent's, that `period` of the calendar `child` needs.
    pub fn needed_by(&self, child: &Calendar, period: Period, reach: Reach) -> Period {
        let period = if reach.lag == 0 { period } else { child.starting(child.latest(reach.lag, period.start).start) };
        if let Some(count) = reach.last {
            return self.latest(count, period.end);
        }
        if self == child {
            return period;
        }
        let first_whole = self.starting(self.containing(period.start.just_before()).end);
        if first_whole.end <= period.end { self.overlapping(period) } else { self.latest(1, period.end) }
    }

    /// The periods of `child`, up to the boundary `until`, among which are all that need a period of `span`.
    /// That must begin and end at boundaries.
    pub fn near_needers(&self, child: &Calendar, span: Period, reach: Reach, until: Time) -> Period {
        if self == child && reach.lag == 0 && reach.last.is_none() {
            return Period { end: span.end.min(until), ..span };
        }
        let later = |calendar: &Calendar, start: Time, count: u32| {
            calendar.periods(Period { start, end: until }).take(count as usize).last().map_or(start, |last| last.end)
        };
        // A period is among the latest until enough others have ended after it.
        let unlagged = child.overlapping(Period { end: later(self, span.end, reach.last.unwrap_or(1)), ..span });
        Period { start: later(child, unlagged.start, reach.lag), end: later(child, unlagged.end, reach.lag).min(until) }
    }

    fn era(&self, time: Time) -> usize {
        self.eras.partition_point(|&(since, _)| since <= time).saturating_sub(1)
    }

    fn containing(&self, time: Time) -> Period {
        let era = self.era(time);
        let (start, schedule) = &self.eras[era];
        let end = self.eras.get(era + 1).map_or(Time::LATEST, |&(since, _)| since);
        schedule.around(time.max(*start)).0.intersection(Period { start: *start, end })
    }
}
