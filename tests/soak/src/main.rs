//! Software adapters under faults, checked against a model. docs/soak.md is the manual.
//!
//! A [`campaign`] is a run of episodes, and an [`episode`] follows from its seed alone. In one, the
//! [`weather`] changes while [`session`]s come and go between the [`node`]s. The [`model`] says what
//! each of their requests must do.

mod campaign;
mod dice;
mod episode;
mod estate;
mod model;
mod node;
mod session;
mod slab;
mod tally;
mod trace;
mod weather;
mod world;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::Result;
use clap::Parser;

use crate::campaign::Campaign;

/// Fewer might miss a kind of fault by chance.
const FEWEST_EPISODES: u64 = 12;

/// Runs software adapters under faults, and checks all that they do.
#[derive(Parser)]
#[command(bin_name = "cargo xtask soak")]
struct Options {
    /// Go on starting episodes for this long.
    #[arg(long, default_value_t = 0)]
    seconds: u64,
    /// Run at least this many episodes.
    #[arg(long, default_value_t = FEWEST_EPISODES)]
    episodes: u64,
    /// The first episode's seed, from which the others count up. It is random otherwise.
    #[arg(long)]
    seed: Option<u64>,
    /// Run only the episode with this seed, whatever it covers.
    #[arg(long, value_name = "SEED", conflicts_with_all = ["seconds", "episodes", "seed"])]
    replay: Option<u64>,
    /// Write the frames of that episode to a pcap file.
    #[arg(long, value_name = "FILE", requires = "replay")]
    capture: Option<PathBuf>,
}

fn main() -> Result<()> {
    let (options, mut campaign) = (Options::parse(), Campaign::new());
    if let Some(seed) = options.replay {
        campaign.play(seed, options.capture.as_deref())?;
        println!("{campaign}");
        return Ok(());
    }
    let first = options.seed.unwrap_or_else(|| fastrand::u32(..).into());
    let (start, span) = (Instant::now(), Duration::from_secs(options.seconds));
    println!("seed {first}");
    for index in (0..).take_while(|&index| index < options.episodes || start.elapsed() < span) {
        campaign.play(first.wrapping_add(index), None)?;
        if index % 20 == 19 {
            println!("{}", campaign.progress());
        }
    }
    println!("{campaign}");
    campaign.check_coverage()
}
