//! How many periods a stretch of time has.

use foldhash::HashMap;

use crate::{Calendar, Period, Rounding, Schedule, Time};

/// Remembers its answers, because thousands of tasks share a schedule.
pub struct PeriodCounter<'a> {
    exact_up_to: usize,
    known: HashMap<((&'a str, &'a str, Rounding), Period), u64>,
}

impl<'a> PeriodCounter<'a> {
    /// Beyond `exact_up_to` periods, it takes the rest to be as dense as those.
    pub fn new(exact_up_to: usize) -> PeriodCounter<'a> {
        PeriodCounter { exact_up_to, known: HashMap::default() }
    }

    /// `span` must begin and end at boundaries.
    pub fn count(&mut self, calendar: &'a Calendar, span: Period) -> u64 {
        let ends = calendar.eras().iter().skip(1).map(|&(since, _)| since).chain([Time::LATEST]);
        let eras = calendar.eras().iter().zip(ends);
        eras.map(|((start, schedule), end)| self.count_in(schedule, span.intersection(Period { start: *start, end })))
            .sum()
    }

    fn count_in(&mut self, schedule: &'a Schedule, span: Period) -> u64 {
        if span.is_empty() {
            return 0;
        }
        *self.known.entry((schedule.parts(), span)).or_insert_with(|| {
            let ends = schedule.boundaries(span.start).take_while(|&end| end <= span.end).take(self.exact_up_to);
            let (count, reached) = ends.fold((0, span.end), |(count, _), end| (count + 1, end));
            (f64::from(count) * span.end.since(span.start).div_duration_f64(reached.since(span.start))).round() as u64
        })
    }
}
