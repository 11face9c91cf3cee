use super::*;

const NOW: Time = Time(1_772_409_600_000);
const SECOND: Duration = Duration::from_secs(1);

fn cpu(replica: &str, time: Time, value: f64) -> Sample<'_> {
    Sample { replica, service: "api", metric: Metric::Cpu, time, value }
}

fn read(inbox: &mut Inbox, now: Time, ready: u32) -> Vec<(f64, bool)> {
    inbox.readings(now, ready).iter().map(|reading| (reading.value, reading.is_whole)).collect()
}

#[test]
fn a_reading_is_the_mean_of_each_replicas_latest_and_is_whole_only_with_all_of_them() {
    let mut inbox = Inbox::new(15 * SECOND);
    assert!(
        [cpu("a", NOW - 30 * SECOND, 0.5), cpu("b", NOW - SECOND, 0.9), cpu("b", NOW, 1.2)]
            .iter()
            .all(|&own| inbox.take(NOW, own))
    );
    assert_eq!([read(&mut inbox, NOW, 2), read(&mut inbox, NOW, 3)], [[(0.75, true)], [(0.75, false)]]);
    assert_eq!(read(&mut inbox, NOW + 30 * SECOND, 2), [(1.0, false)]);
    assert_eq!(read(&mut inbox, NOW + 60 * SECOND, 2), []);
}

#[test]
fn late_repeated_future_negative_and_nan_samples_count_for_nothing() {
    let mut inbox = Inbox::new(15 * SECOND);
    assert!(inbox.take(NOW, cpu("", NOW - SECOND, 0.9)));
    let untimely =
        [NOW - SECOND, NOW - 2 * SECOND, NOW - 3600 * SECOND, NOW + 60 * SECOND].map(|time| cpu("", time, 0.0));
    let senseless = [f64::NAN, f64::INFINITY, f64::NEG_INFINITY, -0.1].map(|value| cpu("", NOW, value));
    for sample in untimely.into_iter().chain(senseless) {
        assert!(sample.check().is_ok() && !inbox.take(NOW, sample), "{} at {}", sample.value, sample.time);
    }
    assert_eq!(read(&mut inbox, NOW, 9), [(0.9, true)]);
    assert_eq!(read(&mut inbox, NOW - 3600 * SECOND, 9), [], "a clock that is set back must not freeze it");
}

#[test]
fn a_percentage_is_refused_and_services_are_bounded() {
    assert!(cpu("", NOW, 45.0).check().unwrap_err().contains("percentage"));
    let mut inbox = Inbox::new(SECOND);
    let mut take = |service: &str| inbox.take(NOW, Sample { service, metric: Metric::QueueTime, ..cpu("", NOW, 1.0) });
    assert_eq!((0..1000).filter(|index| take(&format!("s{index}"))).count(), limits::GROUP_PARTS);
}
