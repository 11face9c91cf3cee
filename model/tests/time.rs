//! Slots, periods and edges across cadences, as `docs/time.md` describes them.

use std::{sync::Arc, time::Duration};

use jiff::{Timestamp, tz::TimeZone};
use proptest::{prelude::*, test_runner::RngSeed};
use watchpot_model::{Calendar, Moment, Period, Reach, Rounding, Schedule, Time, parse_duration};

const BERLIN: &str = "Europe/Berlin";

fn at(text: &str) -> Time {
    text.parse::<Timestamp>().unwrap().into()
}

fn span(start: &str, end: &str) -> Period {
    Period { start: at(start), end: at(end) }
}

fn schedule(cron: &str, zone: &str) -> Arc<Schedule> {
    Arc::new(Schedule::new(cron, Some(zone), None).unwrap())
}

fn calendar(cron: &str, zone: &str) -> Calendar {
    Calendar::new(schedule(cron, zone))
}

fn upcoming(calendar: &Calendar, after: Time) -> impl Iterator<Item = Period> {
    calendar.periods(Period { start: calendar.due_through(after), end: Time::LATEST })
}

#[track_caller]
fn assert_slots(cron: &str, zone: &str, after: &str, expected: &[&str]) {
    let calendar = calendar(cron, zone);
    let slots: Vec<_> = upcoming(&calendar, at(after)).take(expected.len()).map(|p| calendar.slot(p)).collect();
    assert_eq!(slots, expected.iter().map(|slot| at(slot)).collect::<Vec<_>>());
}

fn needs(parent: &Calendar, child: &Calendar, moment: &str, reach: Reach) -> Period {
    parent.needed_by(child, child.named(moment.parse().unwrap()), reach)
}

#[test]
fn a_slot_covers_the_period_before_it() {
    for (cron, rounding, slot, period) in [
        ("0 2 * * *", None, "2026-03-02T02:00Z", span("2026-03-01T00:00Z", "2026-03-02T00:00Z")),
        ("30 * * * *", None, "2026-03-02T10:30Z", span("2026-03-02T09:00Z", "2026-03-02T10:00Z")),
        ("*/10 * * * *", None, "2026-03-02T10:30Z", span("2026-03-02T10:20Z", "2026-03-02T10:30Z")),
        ("*/2 * * * * *", None, "2026-03-02T10:30Z", span("2026-03-02T10:29:58Z", "2026-03-02T10:30Z")),
        ("0 5 2 * *", None, "2026-04-02T05:00Z", span("2026-03-02T00:00Z", "2026-04-02T00:00Z")),
        ("0 5 2 * *", Some(Rounding::Month), "2026-04-02T05:00Z", span("2026-03-01T00:00Z", "2026-04-01T00:00Z")),
        ("0 5 * * sun", Some(Rounding::Week), "2026-03-15T05:00Z", span("2026-03-02T00:00Z", "2026-03-09T00:00Z")),
        ("0 2 * * *", Some(Rounding::Exact), "2026-03-02T02:00Z", span("2026-03-01T02:00Z", "2026-03-02T02:00Z")),
    ] {
        let calendar = Calendar::new(Arc::new(Schedule::new(cron, None, rounding).unwrap()));
        assert_eq!(upcoming(&calendar, at(slot).just_before()).next(), Some(period), "{cron}");
        assert_eq!(calendar.slot(period), at(slot), "{cron}");
        assert_eq!(calendar.due_through(at(slot)), period.end, "{cron}");
    }
}

#[test]
fn cron_is_read_as_debian_reads_it() {
    let from = "2026-03-01T12:00Z";
    assert_slots("0 0 13 * fri", "UTC", from, &["2026-03-06T00:00Z", "2026-03-13T00:00Z", "2026-03-20T00:00Z"]);
    assert_slots("0 0 */2 * 1", "UTC", from, &["2026-03-09T00:00Z", "2026-03-23T00:00Z", "2026-04-13T00:00Z"]);
    assert_slots("0 0 * * 7", "UTC", from, &["2026-03-08T00:00Z"]);
    assert_slots("0 0 * * 5-7", "UTC", from, &["2026-03-06T00:00Z", "2026-03-07T00:00Z", "2026-03-08T00:00Z"]);
    assert_slots("0 0 * * Sat-Sun", "UTC", from, &["2026-03-07T00:00Z", "2026-03-08T00:00Z", "2026-03-14T00:00Z"]);
    assert_slots("0 0 L * *", "UTC", from, &["2026-03-31T00:00Z", "2026-04-30T00:00Z"]);
    assert_slots("0 0 * * 5#2", "UTC", from, &["2026-03-13T00:00Z", "2026-04-10T00:00Z"]);
    assert_slots("30 1/3 * * *", "UTC", from, &["2026-03-01T13:30Z", "2026-03-01T16:30Z"]);
    assert_slots("@Weekly", "UTC", from, &["2026-03-08T00:00Z"]);
}

#[test]
fn bad_schedules_name_the_key_and_the_cause() {
    for (cron, zone, rounding, key, cause) in [
        ("0 0 30 2 *", "UTC", None, "schedule", "never fires"),
        ("0 0 * *", "UTC", None, "schedule", "4 fields"),
        ("61 0 * * *", "UTC", None, "schedule", "is not cron"),
        ("*/0 * * * *", "UTC", None, "schedule", "is not cron"),
        ("@reboot", "UTC", None, "schedule", "@daily"),
        ("@daily", "Europe/Berlni", None, "timezone", "did you mean `Europe/Berlin`"),
        ("@daily", "new york", None, "timezone", "did you mean `America/New_York`"),
        ("@hourly", "UTC", Some(Rounding::Day), "period", "more than once in one day"),
        ("0 0 1,15 * *", "UTC", Some(Rounding::Month), "period", "more than once in one month"),
        ("0 0 1,28 * *", "UTC", Some(Rounding::Week), "period", "more than once in one week"),
    ] {
        let bad = Schedule::new(cron, Some(zone), rounding).unwrap_err();
        assert!(bad.key == key && bad.message.contains(cause), "{cron}: {bad:?}");
    }
}

#[test]
fn t1_a_skipped_time_fires_when_the_gap_ends() {
    assert_slots("30 2 * * *", "America/New_York", "2025-03-08T12:00Z", &["2025-03-09T07:00Z", "2025-03-10T06:30Z"]);
}

#[test]
fn t2_a_repeated_time_fires_on_the_first_pass() {
    assert_slots("30 2 * * *", BERLIN, "2025-10-25T12:00Z", &["2025-10-26T00:30Z", "2025-10-27T01:30Z"]);
    assert_slots("30 2 * * *", BERLIN, "2025-10-26T01:10Z", &["2025-10-27T01:30Z"]);
}

#[test]
fn t3_the_slot_before_2025_is_the_leap_day() {
    let leap = calendar("0 0 29 2 *", "UTC");
    assert_eq!(leap.ending(leap.due_through(at("2025-01-01T00:00Z"))), span("2020-02-29T00:00Z", "2024-02-29T00:00Z"));
}

#[test]
fn t4_a_day_has_23_24_or_25_hours() {
    let (hourly, daily) = (calendar("10 * * * *", BERLIN), calendar("0 2 * * *", BERLIN));
    let hours = |day| hourly.periods(needs(&hourly, &daily, day, Reach::default())).count();
    assert_eq!(["2025-03-30", "2025-06-01", "2025-10-26"].map(hours), [23, 24, 25]);
}

#[test]
fn t10_two_slots_that_round_alike_make_one_instance() {
    let hourly = calendar("30 0-23 * * *", BERLIN);
    let periods: Vec<_> = upcoming(&hourly, at("2025-03-30T00:45Z")).take(2).collect();
    assert_eq!(
        periods,
        [span("2025-03-30T00:00Z", "2025-03-30T01:00Z"), span("2025-03-30T01:00Z", "2025-03-30T02:00Z")]
    );
    assert_eq!(hourly.slot(periods[0]), at("2025-03-30T01:00Z"));
}

#[test]
fn edges_cross_cadences() {
    let [hourly, thrice, daily, midnight] =
        ["@hourly", "30 1/3 * * *", "0 2 * * *", "@daily"].map(|c| calendar(c, "UTC"));
    let plain = Reach::default();
    let day = "2026-03-10";
    assert_eq!(needs(&thrice, &daily, day, plain), span("2026-03-09T22:00Z", "2026-03-11T01:00Z"));
    assert_eq!(needs(&daily, &midnight, day, plain), span("2026-03-10T00:00Z", "2026-03-11T00:00Z"));
    assert_eq!(needs(&daily, &hourly, "2026-03-10T22:30", plain), span("2026-03-09T00:00Z", "2026-03-10T00:00Z"));
    assert_eq!(needs(&daily, &hourly, "2026-03-10T23:30", plain), span("2026-03-10T00:00Z", "2026-03-11T00:00Z"));
    let last = Reach { last: Some(7), ..plain };
    assert_eq!(needs(&daily, &daily, day, last), span("2026-03-04T00:00Z", "2026-03-11T00:00Z"));
    let lag = Reach { lag: 1, ..plain };
    assert_eq!(needs(&hourly, &daily, day, lag), span("2026-03-09T00:00Z", "2026-03-10T00:00Z"));
}

#[test]
fn a_reach_past_the_start_of_time_stops_there() {
    let yearly = calendar("@yearly", "UTC");
    let far = Reach { last: Some(5000), lag: 5000, allow_failure: false };
    assert_eq!(needs(&yearly, &yearly, "2026-01-01", far).start, Time::EARLIEST);
}

#[test]
fn the_latest_periods_are_the_same_in_whatever_order_they_are_asked_for() {
    let mut changed = calendar("0 9 * * 1-5", BERLIN);
    changed.switch(at("2026-03-19T23:00Z"), schedule("30 4,13,22 * * *", BERLIN));
    let all: Vec<Period> = changed.periods(span("2026-03-01T23:00Z", "2026-04-10T00:00Z")).collect();
    for last in (7..all.len()).chain((7..all.len()).rev()).chain((7..all.len()).step_by(5)) {
        for count in [1, 7] {
            let expected = Period { start: all[last + 1 - count].start, end: all[last].end };
            assert_eq!(changed.latest(count as u32, all[last].end.just_after()), expected);
        }
    }
}

#[test]
fn earlier_periods_keep_their_boundaries() {
    let mut changed = calendar("@hourly", "UTC");
    changed.switch(at("2026-03-10T22:00Z"), schedule("@daily", "UTC"));
    let ends: Vec<_> = changed.periods(span("2026-03-10T21:00Z", "2026-03-12T00:00Z")).map(|p| p.end).collect();
    assert_eq!(ends, ["2026-03-10T22:00Z", "2026-03-11T00:00Z", "2026-03-12T00:00Z"].map(at));
    assert_eq!(changed.ending(at("2026-03-11T00:00Z")).start, at("2026-03-10T22:00Z"));
}

#[test]
fn moments_are_read_in_their_usual_spellings() {
    let zone = TimeZone::get(BERLIN).unwrap();
    let extent = |text: &str| text.parse::<Moment>().map(|moment| moment.extent(&zone));
    for day in [
        "2026-03-01",
        "2026/03/01",
        "2026.03.01",
        "2026-3-1",
        "20260301",
        "1 Mar 2026",
        "March 1, 2026",
        " 2026-03-01 ",
    ] {
        assert_eq!(extent(day), Ok(span("2026-02-28T23:00Z", "2026-03-01T23:00Z")), "{day}");
    }
    for time in ["2026-03-01T09:00", "2026-03-01 09:00:00", "2026-03-01t08:00:00z", "2026-03-01T10:00+02:00"] {
        assert_eq!(extent(time), Ok(Period::instant(at("2026-03-01T08:00Z"))), "{time}");
    }
    assert_eq!(extent("2026-03"), Ok(span("2026-02-28T23:00Z", "2026-03-31T22:00Z")));
    for bad in ["01/02/2026", "01/02/26", "01.02.2026", "2026-02-30", "9999-12-31", "soon", ""] {
        assert!(extent(bad).is_err_and(|message| message.contains("year first")), "{bad}");
    }
}

#[test]
fn durations_need_a_unit() {
    for (text, seconds) in
        [("30s", 30), ("1h30m", 5400), ("2d", 172_800), ("4H", 14_400), ("5 min", 300), ("PT5M", 300)]
    {
        assert_eq!(parse_duration(text), Ok(Duration::from_secs(seconds)), "{text}");
    }
    for bad in ["30", "-5s", "3M", "500 years", "soon"] {
        assert!(parse_duration(bad).is_err(), "{bad}");
    }
}

/// Finds slots as cron itself does, by looking at the clock once a minute.
fn slots_by_watching_the_clock(
    minute: i8,
    hours: &[i8],
    real_time: bool,
    zone: &TimeZone,
    during: Period,
) -> Vec<Time> {
    let matches = |wall: jiff::civil::DateTime| wall.minute() == minute && hours.contains(&wall.hour());
    let wall = |time: Time| zone.to_datetime(time.timestamp());
    let mut latest_seen = wall(during.start);
    let fires = |&time: &Time| {
        let mut passed = false;
        while latest_seen < wall(time) {
            latest_seen += Duration::from_secs(60);
            passed |= matches(latest_seen);
        }
        if real_time { matches(wall(time)) } else { passed }
    };
    (during.start.0..during.end.0).step_by(60_000).map(Time).skip(1).filter(fires).collect()
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 300, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn slots_around_a_clock_change_match_a_watched_clock(
        zone in prop::sample::select(&[BERLIN, "America/New_York", "Australia/Lord_Howe", "America/Santiago", "America/Havana", "America/Nuuk"][..]),
        change in 0..6_usize,
        minute in prop::sample::select(&[0_i8, 15, 30, 59][..]),
        (hour, hours) in prop::sample::select(vec![
            ("*", (0..24).collect::<Vec<i8>>()), ("0-23", (0..24).collect()), ("*/2", (0..24).step_by(2).collect()),
            ("0", vec![0]), ("1", vec![1]), ("2", vec![2]), ("23", vec![23]), ("1,2,3", vec![1, 2, 3]),
        ]),
        exact in any::<bool>(),
    ) {
        let tz = TimeZone::get(zone).unwrap();
        let change = Time::from(tz.following(at("2024-01-01T00:00Z").timestamp()).nth(change).unwrap().timestamp());
        let days = Duration::from_secs(2 * 86_400);
        let during = Period { start: change - days, end: change + days };
        let expected = slots_by_watching_the_clock(minute, &hours, hour.starts_with('*'), &tz, during);

        let schedule = Schedule::new(&format!("{minute} {hour} * * *"), Some(zone), exact.then_some(Rounding::Exact));
        let calendar = Calendar::new(Arc::new(schedule.unwrap()));
        let periods: Vec<_> = upcoming(&calendar, during.start).take_while(|&p| calendar.slot(p) < during.end).collect();
        let slots: Vec<_> = periods.iter().map(|&period| calendar.slot(period)).collect();
        prop_assert!(slots.iter().all(|slot| expected.contains(slot)));
        prop_assert!(expected.len() - slots.len() <= usize::from(!exact));
        for period in periods {
            prop_assert!(!period.is_empty());
            prop_assert_eq!(calendar.ending(period.end), period);
            prop_assert_eq!(calendar.overlapping(Period::instant(period.end.just_before())), period);
            prop_assert_eq!(calendar.due_through(calendar.slot(period)), period.end);
        }
    }
}
