use super::*;

/// A day in which the CPU goes from 0.2 to 0.8 on ten replicas, again and again.
fn day(response_time: impl Fn(f32) -> f32) -> Vec<Minute> {
    let minute = |index: u32| {
        let cpu = 0.2 + (index % 60) as f32 / 100.0 + 0.001;
        let values = [("", Cpu, cpu), ("", Load1, 3.0 * cpu), ("api", ResponseTime, response_time(cpu))];
        let values = values.map(|(service, metric, value)| (service.to_owned(), metric, value)).into();
        Minute { time: MONDAY + MINUTE * index, peak: Some(10.0 * cpu), values, ..Minute::default() }
    };
    (0..1440).map(minute).collect()
}

#[test]
fn limits_follow_what_is_usual_and_a_second_tuning_changes_nothing() {
    let (mut scaler, history) = (Scaler::new(ark(), State::default(), &[]), day(|_| 0.4));
    assert_eq!(scaler.tune(&history), ["api/response_time from 100ms to 800ms", "load1 from 1.00 to 3.00"]);
    assert_eq!(scaler.tune(&history), [""; 0]);
    assert_eq!(propose_bounds(&scaler, &history), Some((2, 15)));
}

#[test]
fn the_safe_cpu_falls_to_where_services_become_slow() {
    let mut scaler = Scaler::new(ark(), State::default(), &[]);
    assert_eq!(scaler.tune(&day(|cpu| if cpu < 0.6 { 0.02 } else { 0.5 }))[0], "cpu from 0.80 to 0.60");
}

#[test]
fn what_the_file_sets_and_what_has_little_history_are_left_alone() {
    let thresholds = [("response_time".to_owned(), 0.5), ("load1".to_owned(), 1.0)].into();
    assert_eq!(Scaler::new(Group { thresholds, ..ark() }, State::default(), &[]).tune(&day(|_| 0.4)), [""; 0]);
    assert_eq!(Scaler::new(ark(), State::default(), &[]).tune(&day(|_| 0.4)[..20]), [""; 0]);
}
