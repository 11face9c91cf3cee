//! Groups of bars, as SVG.

pub const GREY: &str = "#9aa0a6";
pub const BLUE: &str = "#0072b2";

const LEFT: f64 = 260.0;
const LONGEST: f64 = 340.0;
const ROW: usize = 20;

pub struct Bar {
    pub label: String,
    pub value: f64,
    /// The value, as it is written beside the bar.
    pub text: String,
    pub colour: &'static str,
}

/// Each group has its own scale, on which its longest bar is full.
pub fn draw(title: &str, groups: &[(String, Vec<Bar>)]) -> String {
    let mut shapes = vec![format!(r#"<text x="12" y="24" font-weight="bold">{title}</text>"#)];
    let mut top = 2 * ROW;
    for (name, bars) in groups {
        let longest = bars.iter().map(|bar| bar.value).fold(0.0, f64::max);
        shapes.push(format!(r#"<text x="12" y="{}" font-weight="bold">{name}</text>"#, top + 13));
        for Bar { label, value, text, colour } in bars {
            let (width, baseline) = (LONGEST * value / longest, top + 13);
            shapes.extend([
                format!(r#"<text x="{}" y="{baseline}" text-anchor="end">{label}</text>"#, LEFT - 8.0),
                format!(r#"<rect x="{LEFT}" y="{top}" width="{width:.1}" height="16" fill="{colour}"/>"#),
                format!(r#"<text x="{:.1}" y="{baseline}">{text}</text>"#, LEFT + width + 6.0),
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
