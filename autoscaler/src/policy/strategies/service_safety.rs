//! Expands when enough of the group's services are slow or failing, unless the fault lies downstream.

use std::collections::BTreeMap;

use watchpot_model::group::Metric;

use super::{Level, Reasoned, Series, Situation, Source, Vote, step};

const QUORUM: f64 = 0.5;

/// How one service is doing, from the best to the worst.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Finding {
    Healthy,
    /// Past a limit that nobody has set or tuned, with CPU to spare: it may always be so.
    SlowByNature,
    Unknown,
    Downstream,
    /// With the size that it calls for.
    Suffering(u32),
}

pub fn vote(situation: &Situation) -> Reasoned {
    let (mut services, mut suffering, mut worst) = (0, 0, None);
    for (service, all) in &situation.state.samples {
        let Some(found) =
            Metric::OBJECTIVES.into_iter().filter_map(|metric| examine(situation, service, all, metric)).max()
        else {
            continue;
        };
        services += 1;
        suffering += u32::from(matches!(found.0, Finding::Suffering(_)));
        worst = worst.max(Some(found));
    }
    let has_quorum = f64::from(suffering) >= situation.group.quorum.unwrap_or(QUORUM) * f64::from(services);
    match worst {
        None => situation
            .cast(Vote::Abstain, format_args!("no service reports a response time, success rate or queue time")),
        Some((Finding::Suffering(wanted), cause)) if services == 1 => {
            situation.expansion(wanted, format_args!("{cause}"))
        }
        Some((Finding::Suffering(wanted), cause)) if has_quorum => {
            situation.expansion(wanted, format_args!("{cause}, and {suffering} of {services} services agree"))
        }
        Some((Finding::Suffering(_), cause)) => {
            situation.cast(Vote::Hold, format_args!("{cause}, but only {suffering} of {services} services agree"))
        }
        Some((Finding::Downstream | Finding::Unknown | Finding::SlowByNature, cause)) => (Vote::Hold, cause),
        Some((Finding::Healthy, cause)) => (Vote::Abstain, cause),
    }
}

fn examine(
    situation: &Situation,
    service: &str,
    all: &BTreeMap<Metric, Series>,
    metric: Metric,
) -> Option<(Finding, String)> {
    let (&Situation { now, pace, .. }, series, name) = (situation, all.get(&metric)?, metric.of(service));
    let recent = |metric| all.get(&metric)?.recent(now, pace).map(|level| level.value);
    let found = |finding, cause: std::fmt::Arguments| Some((finding, situation.say(cause)));
    let limit = situation.threshold(service, metric);
    let is_out = |level: &Level| {
        if metric == Metric::SuccessRate { level.value < limit.value } else { level.value > limit.value }
    };

    let Some(level) = series.recent(now, pace).filter(is_out) else {
        return match series.sustained(now, pace) {
            Some(level) => found(
                Finding::Healthy,
                format_args!("{name} is {}, against a limit of {}", metric.show(level.value), metric.show(limit.value)),
            ),
            None => found(Finding::Unknown, format_args!("{name} has not been reported throughout the window")),
        };
    };
    let (value, bound) = (metric.show(level.value), metric.show(limit.value));
    let cause = format_args!("{name} is {value}, past its limit of {bound}");

    // A slow dependency also fills queues, and makes calls time out.
    let times = recent(Metric::DownstreamTime).zip(recent(Metric::ResponseTime));
    let is_slow = |whole| whole > situation.threshold(service, Metric::ResponseTime).value;
    let waiting = times.filter(|&(downstream, whole)| is_slow(whole) && 2.0 * downstream >= whole);
    let failing = recent(Metric::DownstreamFailures).filter(|_| metric == Metric::SuccessRate);
    if let Some((downstream, whole)) = waiting {
        found(
            Finding::Downstream,
            format_args!("{cause}, but {:.0}% of the time is spent downstream", 100.0 * downstream / whole),
        )
    } else if failing.is_some_and(|share| 2.0 * share >= 1.0 - level.value) {
        found(Finding::Downstream, format_args!("{cause}, but most of the failures come from downstream"))
    } else if metric == Metric::ResponseTime
        && limit.source == Source::Default
        && (has_cpu_to_spare(situation) || all.contains_key(&Metric::QueueTime))
    {
        found(
            Finding::SlowByNature,
            format_args!("{cause}, but that is only a default, and nothing else shows overload"),
        )
    } else {
        found(Finding::Suffering(step(metric, level, limit.value)), cause)
    }
}

fn has_cpu_to_spare(situation: &Situation) -> bool {
    let cpu = situation.state.series("", Metric::Cpu).and_then(|series| series.recent(situation.now, situation.pace));
    cpu.is_some_and(|cpu| cpu.value < situation.threshold("", Metric::Cpu).value / 2.0)
}
