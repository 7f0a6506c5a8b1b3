//! Tells a listing that only adds from one that takes something back.

use std::collections::BTreeSet;

const INDENT: &str = "    ";

/// What `old` has and `new` has not. An item that is gone is named without its members.
pub(super) fn lost(old: &str, new: &str) -> Vec<String> {
    let (old, new) = (promises(old), promises(new));
    let lost = BTreeSet::from_iter(old.difference(&new).map(Vec::as_slice));
    let is_outermost = |it: &&&[&str]| it.split_last().is_some_and(|(_, up)| !lost.contains(up));
    lost.iter().filter(is_outermost).map(|promise| promise.join(" > ")).collect()
}

/// Each line under the lines that it is indented from, and each trait of an `is` line by itself.
fn promises(listing: &str) -> BTreeSet<Vec<&str>> {
    let (mut found, mut above) = (BTreeSet::new(), Vec::new());
    for line in listing.lines().filter(|line| !line.is_empty() && !line.starts_with("//")) {
        let text = line.trim_start();
        above.truncate((line.len() - text.len()) / INDENT.len());
        let parts = text.strip_prefix("is ").map_or(vec![text], |all| all.split(", ").collect());
        // A type may gain the `Send` or `Sync` that it lacks.
        let parts = parts.into_iter().filter(|part| !part.starts_with('!'));
        found.extend(parts.map(|part| [&above[..], &[part]].concat()));
        above.push(text);
    }
    found
}
