//! `cargo xtask bench`

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::builder::PossibleValuesParser;
use serde_json::Value;

use crate::bench::{self, Bench, GROUPS, Row};
use crate::project::Project;
use crate::{setup, ui};

#[derive(clap::Args)]
pub(crate) struct Options {
    /// Run only these.
    #[arg(value_parser = PossibleValuesParser::new(GROUPS.iter().map(|(name, _)| name)))]
    groups: Vec<String>,
    /// How many times each program of a row runs.
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: u32,
    /// Print JSON in place of a table.
    #[arg(long)]
    json: bool,
    /// Also draw the ratios in this SVG file.
    #[arg(long, value_name = "FILE")]
    plot: Option<PathBuf>,
}

pub(crate) fn run(
    project: &Project,
    Options { groups, rounds, json, plot }: &Options,
) -> Result<()> {
    setup::prepare_benchmarks(project)?;
    let (bench, mut rows) = (Bench::new(project, *rounds), Vec::new());
    for (name, run) in GROUPS {
        if groups.is_empty() || groups.iter().any(|group| group == name) {
            ui::heading(&format!("Measuring: {name}"));
            rows.extend(run(&bench).context(*name)?);
        }
    }
    if *json {
        println!("{:#}", Value::from_iter(rows.iter().map(Row::to_json)));
    } else {
        println!("{}", Row::HEADER);
        rows.iter().for_each(|row| println!("{row}"));
    }
    plot.iter().try_for_each(|file| Ok(fs::write(file, bench::plot(&rows)?)?))
}
