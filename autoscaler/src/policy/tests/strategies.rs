use watchpot_model::group::{Runners, TimeWindow};

use super::*;

#[test]
fn each_resource_expands_on_its_curve_and_by_no_more_than_half() {
    // For 100 replicas, 100 × (sigmoid(x) − 0.5): x is 2 × 0.1 / 0.2 for the first, and ln 3 for the fourth.
    for (metric, value, size) in
        [("cpu", 0.9, 123), ("cpu", 1.0, 138), ("cpu", 0.801, 101), ("load1", 3.0, 125), ("run_queue", 1e6, 150)]
    {
        assert_eq!(Rig::new(ark(), 100).first_step(&[(metric, value)]), Some(size), "{metric} at {value}");
    }
    assert_eq!(Rig::new(ark(), 100).first_step(&[("cpu", 0.79)]), None);
}

#[test]
fn one_odd_minute_moves_nothing() {
    for odd in [0.0, 1.0] {
        let mut rig = Rig::new(ark(), 10);
        let usual = if odd == 0.0 { 0.7 } else { 0.79 };
        rig.run(20, &[("cpu", usual)]);
        for _ in 0..4 {
            rig.tick(&[reading("cpu", odd)], None);
        }
        assert_eq!(rig.last().to, 10);
    }
}

#[test]
fn a_contraction_takes_a_tenth_after_ten_minutes_in_which_every_resource_was_low() {
    let mut rig = Rig::new(ark(), 50);
    assert_eq!(rig.run(9, &[("cpu", 0.2), ("load1", 0.2)]), 50);
    assert_eq!(rig.run(1, &[("cpu", 0.2), ("load1", 0.2)]), 45);
    assert_eq!(rig.run(2, &[("cpu", 0.2), ("load1", 0.2)]), 45);
    assert!(rig.last().reason.contains("is to settle"), "{}", rig.last().reason);
    assert_eq!(Rig::new(ark(), 50).first_step(&[("cpu", 0.2), ("load1", 0.9)]), None);
}

#[test]
fn a_small_group_does_not_contract_into_overload() {
    assert_eq!(Rig::new(ark(), 2).load(120, 1.0), 2);
}

#[test]
fn samples_that_stop_or_cover_only_some_replicas_never_contract() {
    for seed in 0..200 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut rig = Rig::new(if random.bool() { ark() } else { everything() }, 40);
        let values = [("cpu", 0.1), ("load1", 0.1), ("api/response_time", 0.01), ("api/success_rate", 1.0)];
        rig.run(random.u32(1..30), &values);
        let (faulty, is_partial) = (random.usize(..values.len()), random.bool());
        let mut readings = Vec::from_iter(values.map(|(name, value)| reading(name, value)));
        if is_partial {
            readings[faulty].is_whole = false;
        } else {
            readings.remove(faulty);
        }
        // The tick after the last good sample still goes by that one.
        let size = rig.tick(&readings, None);
        assert!((0..random.u32(1..500)).all(|_| rig.tick(&readings, None) >= size), "seed {seed}");
        assert!(rig.run(15, &values) < size || size == 1, "seed {seed}: it never contracts again");
    }
}

#[test]
fn a_service_that_is_slow_failing_or_behind_expands_the_group() {
    assert_eq!(Rig::new(ark(), 100).first_step(&[("response_time", 0.3)]), Some(125));
    assert_eq!(Rig::new(ark(), 100).first_step(&[("rpc/success_rate", 0.495)]), Some(123));
    assert_eq!(Rig::new(ark(), 100).first_step(&[("consumer/queue_time", 90.0)]), Some(125));
}

#[test]
fn enough_services_must_agree() {
    let three = |slow: usize| {
        [("a/response_time", 0), ("b/response_time", 1), ("c/response_time", 2)]
            .map(|(name, index)| (name, if index < slow { 0.3 } else { 0.01 }))
    };
    let mut rig = Rig::new(ark(), 100);
    assert_eq!(rig.first_step(&three(1)), None);
    assert!(rig.said(Strategy::ServiceSafety).ends_with("only 1 of 3 services agree"));
    assert_eq!(Rig::new(ark(), 100).first_step(&three(2)), Some(125));
    assert_eq!(Rig::new(Group { quorum: Some(0.3), ..ark() }, 100).first_step(&three(1)), Some(125));
}

#[test]
fn a_slow_or_failing_dependency_causes_no_expansion() {
    let slow =
        [("cpu", 0.7), ("response_time", 2.0), ("downstream_time", 1.9), ("success_rate", 0.8), ("queue_time", 99.0)];
    let mut rig = Rig::new(Group { strategies: None, ..ark() }, 10);
    assert_eq!(rig.first_step(&slow), None);
    assert!(rig.said(Strategy::ServiceSafety).ends_with("95% of the time is spent downstream"));
    assert_eq!(Rig::new(ark(), 10).first_step(&[("success_rate", 0.8), ("downstream_failures", 0.19)]), None);
    assert_eq!(Rig::new(ark(), 10).first_step(&[("response_time", 2.0), ("downstream_time", 0.1)]), Some(15));
}

#[test]
fn a_time_window_is_filled_before_it_opens_and_left_afterwards() {
    let window = TimeWindow {
        schedule: "0 2 * * 1".into(),
        timezone: Some("Europe/Berlin".into()),
        length: 30 * MINUTE,
        min: 20,
    };
    let mut rig =
        Rig::new(Group { windows: vec![window], min: Some(2), strategies: Some(vec![Strategy::Time]), ..ark() }, 2);
    // It opens at 01:00 UTC, and replicas take two minutes.
    assert_eq!([56, 1, 32, 1].map(|minutes| rig.run(minutes, &[])), [2, 20, 20, 2]);
}

#[test]
fn the_forecast_is_ready_for_a_daily_jump_that_ark_meets_late() {
    let [forecast, ark] = [everything(), ark()].map(|group| {
        let mut rig = Rig::new(group, 15);
        for _ in 0..5 {
            rig.load(23 * 60, 10.0);
            rig.load(60, 30.0);
        }
        // What starts now is ready just in time.
        rig.load(23 * 60 - 2, 10.0)
    });
    assert!(f64::from(forecast) * 0.8 >= 30.0 && ark < 20, "{forecast} and {ark}");
}

#[test]
fn a_scaler_that_takes_over_from_the_stored_state_and_history_decides_alike() {
    let (mut rig, mut random) = (Rig::new(everything(), 15), fastrand::Rng::with_seed(7));
    let mut wave = |index: u32| 20.0 + 10.0 * (f64::from(index) / 40.0).sin() + random.f64();
    (0..2000).for_each(|index| _ = rig.load(1, wave(index)));
    let stored = rmp_serde::from_slice(&rmp_serde::to_vec(&rig.scaler.state).unwrap()).unwrap();
    let mut heir = Rig {
        scaler: Scaler::new(everything(), stored, &rig.history),
        now: rig.now,
        ..Rig::new(everything(), rig.size)
    };
    for index in 2000..2200 {
        let demand = wave(index);
        assert_eq!((rig.load(1, demand), rig.last()), (heir.load(1, demand), heir.last()));
    }
}

#[test]
fn runners_go_from_zero_to_what_the_work_takes_in_one_step_and_back() {
    let mut rig = Rig::new(Group { runners: Some(Runners { slots: 4, ..Runners::default() }), ..everything() }, 0);
    let mut work = |ticks, peak: Option<f64>| {
        let work = peak.map(|peak| Work { peak, unforeseen: 0.0 });
        (0..ticks).map(|_| rig.tick(&[reading("cpu", 1.0)], work)).last().unwrap()
    };
    assert_eq!([work(40, Some(0.0)), work(1, Some(401.0)), work(40, Some(401.0))], [0, 101, 101]);
    assert_eq!([work(40, None), work(1, Some(0.0))], [101, 0]);
}

#[test]
fn an_old_sample_counts_for_the_replicas_that_produced_it() {
    let mut rig = Rig::new(everything(), 10);
    let sizes = [0, 1, 2, 3].map(|age| rig.tick(&[Reading { age: TICK * age, ..reading("cpu", 1.0) }], None));
    assert_eq!(sizes, [13; 4]);
}

#[test]
fn a_service_that_is_slow_with_cpu_to_spare_stays_as_it_is_until_it_has_a_limit_of_its_own() {
    let (values, thresholds) = ([("cpu", 0.1), ("response_time", 5.0)], [("response_time".to_owned(), 9.0)].into());
    assert_eq!(Rig::new(ark(), 10).first_step(&values), None);
    assert_eq!(Rig::new(Group { thresholds, ..ark() }, 10).first_step(&values), Some(9));
}
