//! Each fuzz target on the same few inputs every time, which must reach all of its milestones.

use std::panic::catch_unwind;

use bareverbs_fuzz::{Milestones, Target, seed};

fn run(name: &str, seeds: u32) {
    let (target, mut reached) = (Target::named(name).unwrap(), Milestones::new());
    for number in 0..seeds {
        let outcome = catch_unwind(|| target.run(&seed(number)));
        reached.extend(outcome.unwrap_or_else(|_| panic!("seed {number} has found a bug")));
    }
    assert_eq!(reached, target.milestones.iter().copied().collect());
}

#[test]
fn frames() {
    run("frames", 300);
}

#[test]
fn transport() {
    run("transport", 300);
}

#[test]
fn cm() {
    run("cm", 200);
}

#[test]
fn mad() {
    run("mad", 200);
}

#[test]
fn fabric() {
    run("fabric", 300);
}

#[test]
fn commands() {
    run("commands", 80);
}

#[test]
fn connectx() {
    run("connectx", 60);
}

#[test]
fn rings() {
    run("rings", 60);
}
