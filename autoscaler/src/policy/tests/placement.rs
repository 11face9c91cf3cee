use super::*;

fn zones<const N: usize>(counts: [(u32, u32); N]) -> [Headcount; N] {
    counts.map(|(replicas, ready)| Headcount { replicas, ready })
}

fn counts(size: u32, max: u32, zones: &[Headcount]) -> Vec<u32> {
    let mut placement = Placement::default();
    placement.update(MONDAY, size, &Group { max, ..ark() }, zones, &[], false);
    placement.counts
}

#[test]
fn zones_are_kept_level_and_an_odd_replica_stays_where_it_is() {
    assert_eq!(counts(7, 99, &zones([(2, 2), (2, 2), (2, 2)])), [3, 2, 2]);
    assert_eq!(counts(7, 99, &zones([(2, 2), (2, 2), (3, 3)])), [2, 2, 3]);
    assert_eq!(counts(4, 99, &zones([(5, 5), (5, 5)])), [2, 2]);
}

#[test]
fn a_crowded_zone_gives_up_replicas_only_as_the_others_become_ready() {
    assert_eq!(counts(10, 99, &zones([(10, 10), (0, 0)])), [10, 5]);
    assert_eq!(counts(10, 99, &zones([(10, 10), (5, 3)])), [7, 5]);
    assert_eq!(counts(10, 99, &zones([(7, 7), (5, 5)])), [5, 5]);
    assert_eq!(counts(10, 12, &zones([(10, 10), (0, 0)])), [7, 5]);
}

#[test]
fn s1_whatever_the_size_does_only_drained_runners_go_and_in_the_end_it_is_met() {
    for seed in 0..500 {
        let (mut random, mut placement, mut size, mut born) =
            (fastrand::Rng::with_seed(seed), Placement::default(), 0, 0);
        let (mut runners, mut starting) = (Vec::<Runner>::new(), vec![0_u32; random.usize(1..4)]);
        for round in 0..80 {
            let is_settling = round >= 60;
            size = if !is_settling && random.u8(..4) == 0 { random.u32(..12) } else { size };
            let headcount = |zone: usize| Headcount {
                replicas: runners.iter().filter(|own| own.zone == zone).count() as u32 + starting[zone],
                ready: placement.working(zone, &runners).count() as u32,
            };
            let zones = Vec::from_iter((0..starting.len()).map(headcount));
            // Runners that lose their connection go on with their attempts. Only the retired ones are still listed.
            let is_cut_off = !is_settling && random.u8(..5) == 0;
            let listed = runners.iter().filter_map(|own| match is_cut_off && random.bool() {
                true => own.is_retired.then(|| Runner { is_connected: false, takes_work: false, ..own.clone() }),
                false => Some(own.clone()),
            });
            let listed = Vec::from_iter(listed);
            placement.update(
                MONDAY + TICK * round,
                size,
                &Group { max: 12, ..ark() },
                &zones,
                &listed,
                listed.iter().filter(|own| own.is_connected).count() < runners.len(),
            );

            let gone = Vec::from_iter(runners.extract_if(.., |own| placement.leaving.contains_key(&own.name)));
            assert!(gone.iter().all(|own| own.is_retired && own.running == 0), "seed {seed}");
            for (zone, starting) in starting.iter_mut().enumerate() {
                let alive = runners.iter().filter(|own| own.zone == zone).count() as u32;
                *starting =
                    placement.counts[zone].checked_sub(alive).unwrap_or_else(|| panic!("seed {seed}: one is killed"));
                for _ in 0..if is_settling { *starting } else { random.u32(..=*starting) } {
                    (born, *starting) = (born + 1, *starting - 1);
                    runners.push(Runner { name: born.to_string(), zone, is_connected: true, ..Runner::default() });
                }
            }
            for runner in &mut runners {
                // The order to retire takes a while, in which work may still arrive.
                runner.running = random
                    .u32(..=if runner.is_retired { runner.running } else { 4 })
                    .min(if is_settling { 0 } else { 4 });
                if is_settling || random.bool() {
                    runner.is_retired = placement.retired().contains(&runner.name);
                }
                runner.takes_work = !runner.is_retired;
            }
        }
        let (least, most) = (placement.counts.iter().min().unwrap(), placement.counts.iter().max().unwrap());
        assert!(runners.len() == size as usize && placement.draining.is_empty() && most - least <= 1, "seed {seed}");
    }
}

#[test]
fn a_drained_runner_gets_no_work_while_it_shuts_down_but_does_if_another_went_in_its_place() {
    let runner = |name: &str, is_retired: bool| Runner {
        name: name.into(),
        is_connected: true,
        takes_work: !is_retired,
        is_retired,
        ..Runner::default()
    };
    for (others, is_retired) in [(vec![runner("other", false)], true), (Vec::new(), false)] {
        let (mut placement, runners) = (Placement::default(), [others, vec![runner("slow", true)]].concat());
        placement.leaving.insert("slow".into(), (0, MONDAY));
        (0..100)
            .for_each(|round| placement.update(MONDAY + TICK * round, 1, &ark(), &zones([(1, 1)]), &runners, false));
        assert_eq!((placement.retired().contains("slow"), placement.counts), (is_retired, vec![1]));
    }
}
