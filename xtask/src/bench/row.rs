//! One line of the results.

use std::fmt;

use serde_json::{Value, json};

pub(crate) struct Row {
    pub(super) work: &'static str,
    pub(super) unit: &'static str,
    pub(super) ours: f64,
    /// What ours is compared with, and its figure.
    pub(super) peer: Option<(&'static str, f64)>,
    pub(super) goal: Goal,
}

/// What the project aims for. It is shown, and never enforced.
#[derive(Clone, Copy)]
pub(super) enum Goal {
    None,
    /// For ours divided by the peer's.
    RatioAtLeast(f64),
    RatioAtMost(f64),
    /// For ours less the peer's, if there is one.
    AtMost(f64),
}

impl Row {
    pub(crate) const HEADER: &str =
        "| Work | bareverbs | Beside | Ratio | Goal |\n|---|---|---|---|---|";

    pub(super) const fn new(work: &'static str, ours: f64, unit: &'static str) -> Self {
        Self { work, unit, ours, peer: None, goal: Goal::None }
    }

    pub(super) const fn beside(self, peer: &'static str, figure: f64) -> Self {
        Self { peer: Some((peer, figure)), ..self }
    }

    pub(super) const fn aiming(self, goal: Goal) -> Self {
        Self { goal, ..self }
    }

    pub(super) fn ratio(&self) -> Option<f64> {
        self.peer.map(|(_, figure)| self.ours / figure)
    }

    /// The ratio, turned so that more is better.
    pub(super) fn advantage(&self) -> Option<f64> {
        self.ratio().map(|ratio| if self.unit.ends_with("/s") { ratio } else { ratio.recip() })
    }

    /// The goal in words, and whether it is met.
    pub(super) fn verdict(&self) -> Option<(String, bool)> {
        Some(match (self.goal, self.peer) {
            (Goal::None, _) => return None,
            (Goal::RatioAtLeast(least), _) => (format!("≥ {least}×"), self.ratio()? >= least),
            (Goal::RatioAtMost(most), _) => (format!("≤ {most}×"), self.ratio()? <= most),
            (Goal::AtMost(most), None) => (format!("≤ {most}"), self.ours <= most),
            (Goal::AtMost(most), Some((_, peer))) => {
                (format!("≤ {most} more"), self.ours - peer <= most)
            }
        })
    }

    pub(crate) fn to_json(&self) -> Value {
        let ((peer, figure), (goal, is_met)) = (self.peer.unzip(), self.verdict().unzip());
        json!({
            "work": self.work, "unit": self.unit, "ours": self.ours, "peer": peer,
            "peer_figure": figure, "ratio": self.ratio(), "goal": goal, "goal_met": is_met,
        })
    }
}

/// A line of a Markdown table.
impl fmt::Display for Row {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { work, unit, ours, .. } = *self;
        let peer = self.peer.map(|(name, figure)| format!("{name}: {}", rounded(figure)));
        let ratio = self.ratio().map(|ratio| format!("{ratio:.2}"));
        let goal =
            self.verdict().map(|(goal, is_met)| if is_met { goal } else { goal + ", **missed**" });
        let [peer, ratio, goal] = [peer, ratio, goal].map(Option::unwrap_or_default);
        write!(out, "| {work} | {} {unit} | {peer} | {ratio} | {goal} |", rounded(ours))
    }
}

/// With about three digits.
fn rounded(figure: f64) -> String {
    let decimals = usize::from(figure < 100.0) + usize::from(figure < 10.0);
    format!("{figure:.decimals$}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_missed_goal_is_marked() {
        let line = |goal| Row::new("w", 3.0, "µs").beside("p", 12.0).aiming(goal).to_string();
        assert_eq!(line(Goal::RatioAtMost(0.25)), "| w | 3.00 µs | p: 12.0 | 0.25 | ≤ 0.25× |");
        assert!(line(Goal::RatioAtLeast(0.5)).contains("missed"));
        assert!(line(Goal::AtMost(-10.0)).contains("missed"));
    }
}
