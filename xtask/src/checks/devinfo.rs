//! Compares `bareverbs info` with `ibv_devinfo`.

use anyhow::{Result, ensure};

/// Lines that bareverbs has no attribute for.
const LEFT_OUT: [&str; 2] = ["transport:", "board_id:"];

/// Checks that each of our lines is one of theirs, in their order, and gives how many there are.
/// If ours `is_whole`, it must have all of theirs too.
pub(super) fn compare(ours: &str, theirs: &str, is_whole: bool) -> Result<usize> {
    let is_shown = |line: &&str| !LEFT_OUT.iter().any(|name| line.trim_start().starts_with(name));
    // They follow each GID with its type.
    let theirs = theirs.lines().filter(is_shown).map(|line| line.trim_end_matches(", RoCE v2"));
    let (mut rest, count) = (theirs.clone(), ours.lines().count());
    for line in ours.lines() {
        let all = || theirs.clone().collect::<Vec<_>>().join("\n");
        ensure!(rest.any(|other| other == line), "{line:?} is not in its place in\n{}", all());
    }
    ensure!(ours.contains("node_guid"), "`info` shows no device");
    ensure!(!is_whole || count == theirs.count(), "`info` lacks some lines:\n{ours}");
    Ok(count)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_that_is_wrong_misplaced_or_missing_fails() {
        let theirs = "\ttransport:\t0\n\tnode_guid:\t1\n\thw_ver:\t2\n";
        assert!(compare("\tnode_guid:\t1\n\thw_ver:\t2\n", theirs, true).is_ok());
        assert!(compare("\tnode_guid:\t1\n\thw_ver:\t3\n", theirs, false).is_err());
        assert!(compare("\thw_ver:\t2\n\tnode_guid:\t1\n", theirs, false).is_err());
        assert!(compare("\tnode_guid:\t1\n", theirs, true).is_err());
        assert!(compare("", theirs, false).is_err());
    }
}
