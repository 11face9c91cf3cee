use watchpot_model::{Period, group::Mode};

use super::{super::ballot::count, *};

fn booked(group: Group, size: u32, approve_expansion: bool) -> Rig {
    let (mut rig, period) = (Rig::new(group, size), Period { start: MONDAY + 30 * MINUTE, end: MONDAY + 90 * MINUTE });
    rig.scaler
        .state
        .plans
        .insert("sale".into(), EventPlan { period, replicas: 20, approve_expansion, by: "ops".into() });
    rig
}

#[test]
fn the_largest_expansion_or_the_smallest_contraction_wins_and_a_floor_holds() {
    use Vote::*;
    for (votes, size) in [
        (&[Expand(12), Contract(5), Expand(14)][..], 14),
        (&[Contract(5), Contract(8), Abstain], 8),
        (&[Contract(5), Floor(7)], 7),
        (&[Contract(5), Hold], 10),
        (&[Floor(7), Abstain], 10),
        (&[Floor(17), Hold], 17),
    ] {
        let ballots =
            Vec::from_iter(votes.iter().map(|&vote| Ballot { strategy: Strategy::Time, vote, reason: String::new() }));
        assert_eq!(count(&ballots, 10).0, size, "{votes:?}");
    }
}

#[test]
fn it_stays_within_its_bounds_and_says_when_it_sits_at_max() {
    let mut rig = Rig::new(Group { min: Some(3), max: 6, ..everything() }, 1);
    assert_eq!((rig.load(4, 100.0), rig.scaler.time_at_max(rig.now)), (6, None));
    assert_eq!(rig.load(4, 100.0), 6);
    assert!(rig.scaler.time_at_max(rig.now).is_some() && rig.last().reason.ends_with("`max` is 6"));
    assert_eq!((rig.load(24 * 60, 0.1), rig.scaler.time_at_max(rig.now)), (3, None));
}

#[test]
fn a_step_in_progress_is_neither_repeated_nor_reversed_until_it_has_stalled() {
    let mut rig = Rig { most_ready: 10, ..Rig::new(ark(), 10) };
    assert_eq!([rig.run(3, &[("cpu", 0.9)]), rig.run(30, &[("cpu", 0.9)])], [12, 12]);
    assert!(rig.scaler.time_stalled(rig.now).is_some());

    let mut rig = Rig { most_ready: 10, ..Rig::new(Group { startup: Some(10 * MINUTE), ..ark() }, 20) };
    assert_eq!(rig.run(24, &[("cpu", 0.1)]), 20);
    assert!(rig.last().reason.ends_with("only 10 of 20 are ready"));
    assert_eq!(rig.run(2, &[("cpu", 0.1)]), 18);
}

#[test]
fn a_step_goes_as_far_as_it_was_approved_and_only_in_the_direction_that_is_still_wanted() {
    let mut rig = Rig::new(Group { mode: Mode::Approve, ..ark() }, 100);
    assert_eq!((rig.run(5, &[("cpu", 0.9)]), rig.last().action, rig.last().to), (100, Action::Proposed, 123));
    assert_eq!([90, 110, 110, 500].map(|replicas| rig.decide(Some(replicas))), [100, 110, 110, 123]);
}

#[test]
fn an_observed_group_follows_its_actuator() {
    let mut rig = Rig::new(Group { mode: Mode::Observe, ..ark() }, 100);
    assert_eq!((rig.run(5, &[("cpu", 0.9)]), rig.last().action), (100, Action::Observed));
    rig.size = 7;
    assert_eq!(rig.run(1, &[]), 7);
}

#[test]
fn a_pin_overrides_everything_until_it_ends() {
    let mut rig = booked(Group { min: Some(5), mode: Mode::Approve, ..ark() }, 10, false);
    rig.scaler.state.pin = Some(Pin { replicas: 1, end: MONDAY + 40 * MINUTE, by: "ops".into() });
    assert_eq!([rig.run(39, &[("cpu", 1.0)]), rig.run(1, &[("cpu", 1.0)])], [1, 20]);
}

#[test]
fn a_fixed_group_is_ready_before_its_event_and_drops_at_once_after_it() {
    let mut rig = booked(Group { min: Some(4), strategies: Some(Vec::new()), ..ark() }, 4, false);
    assert_eq!([26, 1, 62, 1].map(|minutes| rig.run(minutes, &[])), [4, 20, 20, 4]);
}

#[test]
fn during_an_event_a_contraction_needs_approval_and_afterwards_the_strategies_shrink_it() {
    let mut rig = booked(ark(), 10, false);
    assert_eq!(rig.load(30, 7.0), 20);
    let peak = rig.load(20, 30.0);
    assert!(peak > 30);
    assert_eq!((rig.load(39, 1.0), rig.last().action), (peak, Action::Proposed));
    assert_eq!([rig.load(1, 1.0), rig.load(300, 1.0)], [peak - peak / 10, 2]);

    let mut guarded = booked(ark(), 10, true);
    assert_eq!([guarded.load(30, 7.0), guarded.load(20, 30.0)], [20, 20]);
    assert!(guarded.decide(Some(99)) > 20);
}

#[test]
fn a_long_ramp_is_no_stall() {
    let mut rig = Rig::new(everything(), 10);
    for minute in 0..60 {
        rig.most_ready = 8 + minute;
        rig.run(1, &[("cpu", 1.0)]);
        assert!(rig.size > rig.most_ready && rig.scaler.time_stalled(rig.now).is_none());
    }
}

#[test]
fn a_service_that_was_pinned_down_returns_to_its_size_and_one_pinned_up_shrinks_by_its_strategies() {
    for (replicas, afterwards) in [(0, 10), (30, 30)] {
        let mut rig = Rig::new(ark(), 10);
        rig.scaler.state.pin = Some(Pin { replicas, end: MONDAY + 5 * MINUTE, by: "ops".into() });
        assert_eq!([rig.run(4, &[]), rig.run(20, &[])], [replicas, afterwards]);
    }
}

#[test]
fn replicas_that_were_added_during_a_long_outage_stay() {
    for (outage, size) in [(MINUTE, 10), (60 * MINUTE, 30)] {
        let mut rig = Rig::new(ark(), 10);
        rig.run(1, &[]);
        (rig.now, rig.size) = (rig.now + outage, 30);
        assert_eq!(rig.run(1, &[]), size);
    }
}
