//! What the soak promises about its own runs.

use std::process::{Command, Output};
use std::thread;

fn soak(arguments: &str) -> Output {
    Command::new(env!("CARGO_BIN_EXE_soak")).args(arguments.split(' ')).output().unwrap()
}

fn text(bytes: &[u8]) -> &str {
    str::from_utf8(bytes).unwrap()
}

/// The digest of every frame and completion.
fn trace(output: &Output) -> &str {
    assert!(output.status.success(), "{}", text(&output.stderr));
    text(&output.stdout).rsplit_once("trace ").unwrap().1
}

#[test]
fn one_seed_gives_one_trace() {
    let runs = ["--replay 3", "--replay 3", "--replay 6"].map(|it| thread::spawn(|| soak(it)));
    let [first, again, other] = runs.map(|run| run.join().unwrap());
    assert_eq!(text(&first.stdout), text(&again.stdout));
    assert_ne!(trace(&first), trace(&other));
}

#[test]
fn an_episode_that_fails_gives_the_command_that_replays_it() {
    // No file can be made under another.
    let output = soak("--replay 77 --capture Cargo.toml/frames.pcap");
    assert!(!output.status.success());
    assert!(text(&output.stderr).contains("cargo xtask soak --replay 77"));
}

#[test]
fn a_run_that_misses_a_kind_of_fault_fails() {
    let output = soak("--episodes 0");
    assert!(!output.status.success());
    assert!(text(&output.stderr).contains("Faults: nodes that restarted"));
}
