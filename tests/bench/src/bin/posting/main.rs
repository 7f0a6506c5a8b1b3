//! Raw posts and polls, for counting their instructions. `cargo xtask bench posting` runs this beside
//! `tests/bench/c/posting.c`, which does the same work.

mod card;
mod writes;

use anyhow::Result;
use bareverbs::Capacity;
use bareverbs_shim::rdma_core;
use clap::{Parser, Subcommand};

#[derive(Parser)]
struct Arguments {
    /// The writes in each post, and the completions in each poll.
    list: u32,
    /// How many lists there are.
    rounds: u32,
    #[command(subcommand)]
    provider: Provider,
}

#[derive(Subcommand)]
enum Provider {
    /// The shim, on a device of Linux's and one of its GIDs.
    Shim { device: String, gid_index: u32 },
    /// The ConnectX driver, on a model of its card in this process.
    Connectx,
}

fn main() -> Result<()> {
    let Arguments { list, rounds, provider } = Arguments::parse();
    match provider {
        Provider::Shim { device, gid_index } => {
            let (mut device, _descriptor) = rdma_core::open(&device, &Capacity::host())?;
            let gid = device.query_gid(bareverbs::Port::FIRST, gid_index)?;
            // The model answers a command only after it has done the work of an earlier doorbell.
            writes::run(&mut device, gid, list, rounds, |device, qp| {
                Ok(device.query_qp(qp).map(drop)?)
            })
        }
        Provider::Connectx => card::run(list, rounds),
    }
}
