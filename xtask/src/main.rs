//! Set-up, QEMU runs, tests and benchmarks for bareverbs. docs/testing.md is the manual.

mod api;
mod bench;
mod checks;
mod commands;
mod dist;
mod image;
mod process;
mod project;
mod qemu;
mod report;
mod schedule;
mod setup;
mod ui;

use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;

use crate::project::Project;

/// Set-up, QEMU runs, tests and benchmarks for bareverbs.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Command {
    /// Install and cache what the QEMU runs need. They also do this themselves.
    Setup,
    /// Run the firmware against Linux's rping, in both roles.
    Demo(commands::demo::Options),
    /// Run the firmware against Linux's RC, UC, UD and SRQ pingpong tools, in both roles.
    Pingpong,
    /// Run the key-value store's firmware against its client on Linux.
    Kv,
    /// Run the software adapter against ucmatose, udaddy, mckey and libibumad, in both roles.
    Management,
    /// Run Linux's mlx5 driver on the ConnectX model, and check field offsets against its header.
    Connectx,
    /// Run the command on the ConnectX model through VFIO, in a guest with an IOMMU.
    Vfio,
    /// Build the command and the C libraries into target/dist, and a tarball of them.
    Dist(commands::dist::Options),
    /// Check the C libraries' symbols and behaviour, and run rdma-core's test suite on them.
    Abi,
    /// Run Debian's RDMA programs on the C libraries: on shared memory, on UDP and against Linux.
    Programs(commands::programs::Options),
    /// Run every check.
    Test(commands::test::Options),
    /// Run the host tests and the C libraries' cases under valgrind.
    Memcheck(commands::memcheck::Options),
    /// Run the conformance suite on every back end.
    Conformance(commands::conformance::Options),
    /// Compare the management commands with infiniband-diags, on simulated fabrics.
    Fabric,
    /// Run the fuzz targets under libFuzzer.
    Fuzz(commands::fuzz::Options),
    /// Run the firmware images, and compare their flash, RAM and stack with their budgets.
    Size(commands::size::Options),
    /// Run several simulated nodes under faults, and check all that they do.
    #[command(disable_help_flag = true)]
    Soak(commands::soak::Options),
    /// Compare the public API of the published crates with its listing in api/.
    Api(commands::api::Options),
    /// Run the benchmarks.
    Bench(commands::bench::Options),
}

fn main() -> ExitCode {
    match run(Command::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            ui::error(&error);
            ExitCode::FAILURE
        }
    }
}

fn run(command: Command) -> Result<()> {
    let project = Project::locate()?;
    match command {
        Command::Setup => commands::setup::run(&project),
        Command::Demo(options) => commands::demo::run(&project, &options),
        Command::Pingpong => commands::pingpong::run(&project),
        Command::Kv => commands::kv::run(&project),
        Command::Management => commands::management::run(&project),
        Command::Connectx => commands::connectx::run(&project),
        Command::Vfio => commands::vfio::run(&project),
        Command::Dist(options) => commands::dist::run(&project, &options),
        Command::Abi => commands::abi::run(&project),
        Command::Programs(options) => commands::programs::run(&project, &options),
        Command::Test(options) => commands::test::run(&project, &options),
        Command::Memcheck(options) => commands::memcheck::run(&project, &options),
        Command::Conformance(options) => commands::conformance::run(&project, &options),
        Command::Fabric => commands::fabric::run(&project),
        Command::Fuzz(options) => commands::fuzz::run(&project, &options),
        Command::Size(options) => commands::size::run(&project, &options),
        Command::Soak(options) => commands::soak::run(&project, &options),
        Command::Api(options) => commands::api::run(&project, &options),
        Command::Bench(options) => commands::bench::run(&project, &options),
    }
}
