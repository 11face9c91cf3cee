//! `scale replay`.

use std::{env, fs};

use super::*;
use crate::assert_contains;

/// The mean replicas and minutes out of SLO, for `watchpot` and for `hpa`.
fn replay(sandbox: &Sandbox, arguments: &str) -> [[f64; 2]; 2] {
    let lines = sandbox.run(&format!("scale replay --json {arguments}")).json_lines();
    let of = |policy| lines.iter().find(|line| line["policy"] == policy).unwrap();
    ["watchpot", "hpa"]
        .map(|policy| ["replicas", "violation_minutes_per_day"].map(|key| of(policy)[key].as_f64().unwrap()))
}

#[test]
fn a_daily_jump_is_met_in_time_and_drawn() {
    let sandbox = Sandbox::new("");
    let rows = (0..6 * 1440)
        .map(|minute| format!("{},{}\n", 1_772_409_600 + 60 * minute, if minute % 1440 < 600 { 1 } else { 3 }));
    sandbox.write("trace.csv", format!("timestamp,load\n{}", String::from_iter(rows)));
    let [own, hpa] = replay(&sandbox, "trace.csv --startup 5m --chart chart.svg");
    assert!(own[0] < hpa[0] && own[1] < hpa[1] / 4.0, "{own:?} {hpa:?}");
    assert_contains(&sandbox.read("chart.svg"), &["<svg", "watchpot", "ark", "hpa"]);

    sandbox.write("short.csv", "timestamp,load\n2026-03-01,1\n2026-03-02,2");
    assert_contains(
        &sandbox.run("scale replay short.csv").failure(2),
        &["short.csv", "the first 3 days are not scored"],
    );
}

#[test]
#[ignore = "needs WATCHPOT_TEST_TRACES"]
fn on_real_traces_it_has_a_quarter_of_the_hpas_violations_on_no_more_replicas() {
    let (sandbox, files) = (Sandbox::new(""), fs::read_dir(env::var("WATCHPOT_TEST_TRACES").unwrap()).unwrap());
    let traces = files.map(|file| file.unwrap().path()).filter(|path| path.extension().is_some_and(|own| own == "csv"));
    let mut cases = Vec::new();
    for trace in traces {
        sandbox.write("trace.csv", fs::read(trace).unwrap());
        cases.extend(["2m", "5m"].map(|startup| replay(&sandbox, &format!("trace.csv --startup {startup}"))));
    }
    let [own, hpa] =
        [0, 1].map(|policy| [0, 1].map(|figure| cases.iter().map(|case| case[policy][figure]).sum::<f64>()));
    assert!(!cases.is_empty() && own[0] <= hpa[0] && own[1] <= hpa[1] / 4.0, "{own:?} {hpa:?}");
}
