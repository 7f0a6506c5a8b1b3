//! The benchmarks, in groups that can be run apart. docs/performance.md has the method.

mod frames;
mod guest;
mod one_core;
mod perftest;
mod plot;
mod posting;
mod processes;
mod row;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use xshell::cmd;

pub(crate) use self::plot::plot;
pub(crate) use self::row::Row;
use crate::project::Project;

type Group = fn(&Bench<'_>) -> Result<Vec<Row>>;

pub(crate) const GROUPS: &[(&str, Group)] = &[
    ("one-core", one_core::rows),
    ("udp", processes::udp_rows),
    ("shm", processes::shm_rows),
    ("guest", guest::rows),
    ("posting", posting::rows),
    ("frames", frames::rows),
];

pub(crate) struct Bench<'a> {
    project: &'a Project,
    rounds: u32,
}

impl<'a> Bench<'a> {
    pub(crate) const fn new(project: &'a Project, rounds: u32) -> Self {
        Self { project, rounds }
    }

    /// Builds a program of `tests/bench`, optimised, and says where it is.
    fn program(&self, name: &str) -> Result<PathBuf> {
        let sh = self.project.shell()?;
        cmd!(sh, "cargo build --release -p bareverbs-bench --features programs --bin {name}")
            .run()?;
        Ok(self.project.target.join("release").join(name))
    }

    /// Runs the sides in turn, once in each round, and gives each one's median.
    fn medians<const N: usize>(&self, sides: [&dyn Fn() -> Result<f64>; N]) -> Result<[f64; N]> {
        let mut figures = [const { Vec::new() }; N];
        for _ in 0..self.rounds {
            for (side, figures) in sides.iter().zip(&mut figures) {
                figures.push(side()?);
            }
        }
        Ok(figures.map(|mut figures| {
            figures.sort_by(f64::total_cmp);
            figures[figures.len() / 2]
        }))
    }

    /// Runs a program on the first core, and gives the numbers that it prints.
    fn figures<const N: usize>(&self, program: &Path, words: &str) -> Result<[f64; N]> {
        let (sh, words) = (self.project.shell()?, words.split_whitespace());
        let output = cmd!(sh, "taskset --cpu-list 0 {program} {words...}").read()?;
        let figures: Result<Vec<f64>, _> = output.split_whitespace().map(str::parse).collect();
        figures
            .ok()
            .and_then(|it| it.try_into().ok())
            .with_context(|| format!("it printed {output:?}"))
    }
}

/// A command that counts the instructions of the program that follows.
const CALLGRIND: &str = "valgrind --tool=callgrind --callgrind-out-file=/dev/null";

/// The count in what that prints. 0 would mean that it did not find what it was to count.
fn instructions(report: &str) -> Result<f64> {
    let total = report.lines().find_map(|line| line.split_once("Collected : ")?.1.parse().ok());
    let total = total.filter(|&total: &f64| total > 0.0);
    total.with_context(|| format!("valgrind gave no count:\n{report}"))
}
