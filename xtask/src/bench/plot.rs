//! The rows that have a peer as bars, in SVG.

use std::fmt::{self, Write};

use super::Row;

const WIDTH: f64 = 900.0;
const ROW_HEIGHT: f64 = 22.0;
const TOP: f64 = 50.0;
/// Where a ratio of 1 is, and the width of each doubling.
const LEVEL: f64 = 640.0;
const OCTAVE: f64 = 48.0;

fn x(advantage: f64) -> f64 {
    LEVEL + OCTAVE * advantage.log2().clamp(-3.0, 4.5)
}

pub(crate) fn plot(rows: &[Row]) -> Result<String, fmt::Error> {
    let bars =
        Vec::from_iter(rows.iter().filter_map(|row| Some((row, row.peer?.0, row.advantage()?))));
    let (mut svg, bottom) = (String::new(), TOP + ROW_HEIGHT * bars.len() as f64);
    let size = format!(r#"width="{WIDTH}" height="{}""#, bottom + 10.0);
    writeln!(
        svg,
        r#"<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">"#
    )?;
    writeln!(svg, r#"<rect {size} fill="white"/>"#)?;
    let title = "How many times better than its peer. Orange bars miss their goals.";
    writeln!(svg, r#"<text x="{LEVEL}" y="18" text-anchor="middle">{title}</text>"#)?;
    for tick in [0.25, 0.5, 1.0, 2.0, 4.0, 8.0, 16.0] {
        writeln!(svg, r#"<path d="M{} {TOP}V{bottom}" stroke="lightgray"/>"#, x(tick))?;
        writeln!(svg, r#"<text x="{}" y="42" text-anchor="middle">{tick}×</text>"#, x(tick))?;
    }
    for ((row, peer, advantage), index) in bars.into_iter().zip(0..) {
        let (end, y) = (x(advantage), TOP + ROW_HEIGHT * f64::from(index));
        let colour = if let Some((_, false)) = row.verdict() { "darkorange" } else { "steelblue" };
        writeln!(svg, r#"<text x="8" y="{}">{}, beside {peer}</text>"#, y + 15.0, row.work)?;
        writeln!(
            svg,
            r#"<path d="M{LEVEL} {}H{end:.1}" stroke="{colour}" stroke-width="14"/>"#,
            y + 11.0
        )?;
        writeln!(
            svg,
            r#"<text x="{:.1}" y="{}">{advantage:.2}</text>"#,
            end.max(LEVEL) + 4.0,
            y + 15.0
        )?;
    }
    writeln!(svg, "</svg>").map(|()| svg)
}
