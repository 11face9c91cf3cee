//! Draws a replay as SVG: a panel for each policy, with the load, the replicas and the violations.

use std::time::Duration;

use super::{Outcome, Tick, Trace, plant::TICK};

const LEFT: f64 = 50.0;
const WIDTH: usize = 1000;
const TOP: f64 = 66.0;
const HEIGHT: f64 = 150.0;
const PANEL: f64 = 222.0;
const DAY: Duration = Duration::from_secs(86_400);
const LOAD: &str = "#b8bec6";
const REPLICAS: &str = "#0072b2";
const VIOLATION: &str = "#d55e00";

pub fn chart(trace: &Trace, outcomes: &[Outcome]) -> String {
    let most = outcomes.iter().flat_map(|outcome| &outcome.ticks).map(|tick| tick.paid).max().unwrap_or(1);
    let ceiling = f64::from(most.next_multiple_of(20));
    let legend = [
        (LOAD, "load, in busy replicas (peak)"),
        (REPLICAS, "replicas paid for (mean)"),
        (VIOLATION, "out of SLO (taller is longer)"),
    ];
    let mut shapes = Vec::new();
    for (index, (colour, meaning)) in legend.into_iter().enumerate() {
        let x = LEFT + 230.0 * index as f64;
        shapes.push(format!(
            r#"<rect x="{x}" y="12" width="12" height="12" fill="{colour}"/><text x="{}" y="23">{meaning}</text>"#,
            x + 18.0
        ));
    }
    for (index, outcome) in outcomes.iter().enumerate() {
        let parts = [axes(trace, outcome.ticks.len(), ceiling), panel(outcome, ceiling)].concat();
        shapes.push(format!(
            "<g transform=\"translate({LEFT} {})\">\n{}\n</g>",
            TOP + PANEL * index as f64,
            parts.join("\n")
        ));
    }
    let (width, height) = (WIDTH as f64 + LEFT + 40.0, TOP + PANEL * outcomes.len() as f64 - 24.0);
    let frame = format!(
        r#"xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" font-family="sans-serif" font-size="13""#
    );
    format!("<svg {frame}>\n<rect width=\"100%\" height=\"100%\" fill=\"white\"/>\n{}\n</svg>\n", shapes.join("\n"))
}

fn panel(outcome: &Outcome, ceiling: f64) -> Vec<String> {
    let size = outcome.ticks.len().div_ceil(WIDTH);
    let step = (WIDTH * size) as f64 / outcome.ticks.len() as f64;
    let columns = || outcome.ticks.chunks(size).enumerate().map(|(index, ticks)| (index as f64 * step, ticks));
    let line = |value: fn(&[Tick]) -> f64| {
        let point = |(x, ticks)| format!("{x:.1},{:.1} ", HEIGHT * (1.0 - value(ticks) / ceiling).max(0.0));
        columns().map(point).collect::<String>()
    };
    let load = line(|ticks| ticks.iter().map(|tick| tick.load).fold(0.0, f32::max).into());
    let paid = line(|ticks| ticks.iter().map(|tick| f64::from(tick.paid)).sum::<f64>() / ticks.len() as f64);
    let shares = columns()
        .map(|(x, ticks)| (x, ticks.iter().filter(|tick| tick.is_violation).count() as f64 / ticks.len() as f64));
    let marks: String = shares
        .filter(|&(_, share)| share > 0.0)
        .map(|(x, share)| format!("M{x:.1} {HEIGHT}v{:.1}", 2.0 + 16.0 * share))
        .collect();
    let (policy, replicas, minutes) = (outcome.policy, outcome.replicas(), outcome.violation_minutes_per_day());
    vec![
        format!(
            r#"<text y="-10"><tspan font-weight="bold">{policy}</tspan>: {replicas:.1} replicas, {minutes:.1} minutes a day out of SLO</text>"#
        ),
        format!(r#"<polygon points="0,{HEIGHT} {load}{WIDTH},{HEIGHT}" fill="{LOAD}"/>"#),
        format!(r#"<polyline points="{paid}" fill="none" stroke="{REPLICAS}" stroke-width="1.2"/>"#),
        format!(r#"<path d="{marks}" stroke="{VIOLATION}"/>"#),
    ]
}

fn axes(trace: &Trace, ticks: usize, ceiling: f64) -> Vec<String> {
    let (start, span) = (trace.scored_from(), TICK * ticks as u32);
    let levels = [0.0, 0.5, 1.0].into_iter().map(|share| {
        let (y, replicas) = (HEIGHT * (1.0 - share), ceiling * share);
        format!(
            r##"<path d="M0 {y}H{WIDTH}" stroke="#e3e5e8"/><text x="-8" y="{}" text-anchor="end">{replicas}</text>"##,
            y + 4.0
        )
    });
    let midnights = (0..).map(|days| start.floor(DAY) + DAY * days).skip_while(|&time| time < start);
    let dates = midnights.take_while(|&time| time <= start + span).step_by(span.as_secs() as usize / (9 * 86_400) + 1).map(|time| {
        let (x, date) = (WIDTH as f64 * time.since(start).div_duration_f64(span), time.timestamp().strftime("%F"));
        format!(r##"<path d="M{x:.1} 0V{HEIGHT}" stroke="#e3e5e8"/><text x="{x:.1}" y="{}" text-anchor="middle" fill="#5f6368">{date}</text>"##, HEIGHT + 33.0)
    });
    levels.chain(dates).collect()
}
