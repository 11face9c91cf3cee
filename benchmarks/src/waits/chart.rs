//! Mean waits as bars, a group for each workload.

use super::{ATOMIC, INTEREST, NO_SUBSCRIBERS, POLICIES, Policy, STRICT, WAIT};

/// The policies that are drawn, with their colours.
const BARS: [(Policy, &str); 5] =
    [(STRICT, "#c7cacd"), (NO_SUBSCRIBERS, "#9aa0a6"), (INTEREST, "#e69f00"), (WAIT, "#0072b2"), (ATOMIC, "#56b4e9")];
const LEFT: f64 = 210.0;
const LONGEST: f64 = 380.0;
const ROW: usize = 20;

/// Each group has its own scale, on which its longest bar is full.
pub fn draw(means: &[(String, [f64; POLICIES.len()])]) -> String {
    let mut shapes = vec![
        r#"<text x="12" y="24" font-weight="bold">Mean wait for a dashboard: shorter is better</text>"#.to_owned(),
    ];
    let mut top = 2 * ROW;
    for (workload, waits) in means {
        let longest = BARS.iter().map(|&(policy, _)| waits[policy.index()]).fold(0.0, f64::max);
        shapes.push(format!(r#"<text x="12" y="{}" font-weight="bold">{workload}</text>"#, top + 13));
        for (policy, colour) in BARS {
            let (name, wait, baseline) = (policy.name, waits[policy.index()], top + 13);
            let width = LONGEST * wait / longest;
            shapes.extend([
                format!(r#"<text x="{}" y="{baseline}" text-anchor="end">{name}</text>"#, LEFT - 8.0),
                format!(r#"<rect x="{LEFT}" y="{top}" width="{width:.1}" height="16" fill="{colour}"/>"#),
                format!(r#"<text x="{:.1}" y="{baseline}">{wait:.1} s</text>"#, LEFT + width + 6.0),
            ]);
            top += ROW;
        }
        top += ROW / 2;
    }
    let frame = format!(
        r#"xmlns="http://www.w3.org/2000/svg" width="670" height="{top}" font-family="sans-serif" font-size="13""#
    );
    format!("<svg {frame}>\n<rect width=\"100%\" height=\"100%\" fill=\"white\"/>\n{}\n</svg>\n", shapes.join("\n"))
}
