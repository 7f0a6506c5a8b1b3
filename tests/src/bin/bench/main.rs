//! The benchmarks behind `cargo xtask bench`. Each row runs ours and what it is compared with in
//! turn, several times, and prints the medians and their ratio.

mod bulk;
mod cable;
mod pair;

use std::time::{Duration, Instant};

use anyhow::Result;
use clap::Parser;

#[derive(Parser)]
#[command(about = "Measures bareverbs beside the least that its work could cost")]
struct Options {
    /// How many times each side of a row runs.
    #[arg(long, default_value_t = 41, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: u32,
}

/// One side of a row.
trait Work {
    /// Gives the source new contents, so that a round cannot pass on what an earlier one moved.
    fn prepare(&mut self, round: u32) -> Result<()>;
    /// The part that is timed. Gives the bytes that it moved.
    fn run(&mut self) -> Result<usize>;
    /// Fails unless the data arrived.
    fn check(&mut self) -> Result<()>;
}

fn main() -> Result<()> {
    let Options { rounds } = Options::parse();
    let sides: [&mut dyn Work; 2] = [&mut bulk::Writes::new()?, &mut bulk::Floor::new()];
    let [ours, floor] = measure(sides, rounds)?;
    println!("Two adapters on one core: 64 KiB RC writes, MTU 4096, ICRC on; median of {rounds}");
    println!("  bareverbs                {ours:6.1} Gb/s");
    println!("  two copies and two CRCs  {floor:6.1} Gb/s");
    println!("  ratio                    {:6.2}", ours / floor);
    Ok(())
}

/// Each side's median speed in Gb/s.
fn measure<const N: usize>(mut sides: [&mut dyn Work; N], rounds: u32) -> Result<[f64; N]> {
    let mut speeds = [const { Vec::new() }; N];
    for round in 0..rounds {
        for (side, speeds) in sides.iter_mut().zip(&mut speeds) {
            side.prepare(round)?;
            let start = Instant::now();
            let bytes = side.run()?;
            speeds.push(gigabits(bytes, start.elapsed()));
            side.check()?;
        }
    }
    Ok(speeds.map(|mut speeds| {
        speeds.sort_by(f64::total_cmp);
        speeds[speeds.len() / 2]
    }))
}

fn gigabits(bytes: usize, time: Duration) -> f64 {
    bytes as f64 * 8e-9 / time.as_secs_f64()
}
