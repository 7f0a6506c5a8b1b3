//! Two software adapters in one thread. `cargo xtask bench one-core` runs this, and labels its figures.

mod cable;
mod floor;
mod heap;
mod pair;
mod writes;

use std::time::Instant;

use anyhow::Result;
use clap::Parser;

use crate::floor::Floor;
use crate::writes::{Shape, Writes};

/// Short turns let both sides see the same machine, however its speed drifts.
const ROUNDS: u32 = 41;

const BULK: Shape = Shape { size: 64 << 10, batch: 2, active: 1, qps: 1 };
const SMALL: Shape = Shape { size: 64, batch: 32, active: 1, qps: 1 };

#[derive(Parser)]
enum Command {
    /// Gb/s of 64 KiB writes, and of the least work that could carry them.
    Bulk,
    /// Does this many 64-byte writes, for counting instructions.
    Small { count: usize },
    /// Millions of writes a second with 10,000 QPs and with 100, and then the bytes for each QP.
    Scale,
}

/// One side of a comparison.
trait Work {
    /// Gives the source new contents, so that a round cannot pass on what an earlier one moved.
    fn prepare(&mut self, round: u32) -> Result<()>;
    /// The part that is timed.
    fn run(&mut self, messages: usize) -> Result<()>;
    /// Fails unless the data arrived.
    fn check(&mut self) -> Result<()>;
}

fn main() -> Result<()> {
    match Command::parse() {
        Command::Bulk => {
            let rates = measure([&mut Writes::new(BULK)?, &mut Floor::new(BULK)], 2048)?;
            let [ours, floor] = rates.map(|rate| rate * BULK.size as f64 * 8e-9);
            println!("{ours} {floor}");
        }
        Command::Small { count } => _ = time(&mut Writes::new(SMALL)?, 1, count)?,
        Command::Scale => {
            let open = |qps: u32| {
                let before = heap::in_use();
                let writes = Writes::new(Shape { batch: 4, active: 10, qps, ..SMALL })?;
                anyhow::Ok((writes, (heap::in_use() - before) as f64 / f64::from(2 * qps)))
            };
            let [(mut many, many_bytes), (mut few, few_bytes)] = [open(10_000)?, open(100)?];
            let [many, few] = measure([&mut many, &mut few], 100_000)?.map(|rate| rate / 1e6);
            println!("{many} {few} {many_bytes} {few_bytes}");
        }
    }
    Ok(())
}

/// Each side's median of messages a second.
fn measure<const N: usize>(mut sides: [&mut dyn Work; N], messages: usize) -> Result<[f64; N]> {
    let mut rates = [const { Vec::new() }; N];
    for round in 0..ROUNDS {
        for (side, rates) in sides.iter_mut().zip(&mut rates) {
            rates.push(messages as f64 / time(*side, round, messages)?);
        }
    }
    Ok(rates.map(|mut rates| {
        rates.sort_by(f64::total_cmp);
        rates[rates.len() / 2]
    }))
}

/// The seconds that one checked round takes.
fn time(work: &mut dyn Work, round: u32, messages: usize) -> Result<f64> {
    work.prepare(round)?;
    let start = Instant::now();
    work.run(messages)?;
    let seconds = start.elapsed().as_secs_f64();
    work.check().map(|()| seconds)
}
