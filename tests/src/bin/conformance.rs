//! Runs the conformance suite on one back end. docs/conformance.md is the manual.

use std::net::Ipv4Addr;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use bareverbs_tests::conformance::{self, Backend, backends};
use clap::Parser;

/// Runs the conformance suite on one back end.
#[derive(Parser)]
enum Command {
    /// Two software adapters on the simulated fabric.
    Simulated(Selection),
    /// The ConnectX driver on a model of its card, on the simulated fabric.
    Connectx {
        pairing: backends::Pairing,
        #[command(flatten)]
        selection: Selection,
    },
    /// Two software adapters that share one address through shared memory.
    Shm(Selection),
    /// One of Linux's devices, opened twice.
    RdmaCore {
        /// The device's name, such as rxe0.
        device: String,
        #[command(flatten)]
        selection: Selection,
    },
    /// A software adapter that asks, and one of Linux's devices that answers, across a TAP.
    Mixed {
        /// The device's name, such as rxe0.
        device: String,
        /// The TAP interface that the device is on.
        tap: String,
        /// A free address in the TAP's subnet, for the software adapter.
        address: Ipv4Addr,
        /// Let Linux ask and the software adapter answer.
        #[arg(long)]
        swap: bool,
        #[command(flatten)]
        selection: Selection,
    },
}

#[derive(clap::Args)]
struct Selection {
    /// Run only the cases whose names contain one of these.
    filters: Vec<String>,
}

fn main() -> Result<ExitCode> {
    match Command::parse() {
        Command::Simulated(selection) => run(backends::Simulated, &selection),
        Command::Connectx { pairing, selection } => {
            run(backends::ConnectX::new(pairing), &selection)
        }
        Command::Shm(selection) => run(backends::SharedMemory, &selection),
        Command::RdmaCore { device, selection } => run(backends::RdmaCore::new(device), &selection),
        Command::Mixed { device, tap, address, swap, selection } => {
            let linux = backends::RdmaCore::new(device);
            run(backends::Mixed::new(linux, &tap, address, swap)?, &selection)
        }
    }
}

fn run(mut backend: impl Backend, Selection { filters }: &Selection) -> Result<ExitCode> {
    let cases = conformance::cases(filters);
    ensure!(!cases.is_empty(), "no case's name contains any of {filters:?}");
    let counts = conformance::run(&mut backend, &cases, |case, verdict| {
        println!("{} ... {verdict}", case.name());
    });
    println!("result: {counts}");
    Ok(if counts.failed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
