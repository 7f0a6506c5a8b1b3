//! The subcommands, one module each.

mod asking;
mod devices;
mod discover;
mod events;
mod info;
mod names;
mod perf;
mod ping;
mod query;
mod run;
mod selftest;
mod stat;

use anyhow::Result;

use crate::target::Target;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Run an unmodified RDMA program on the software adapter.
    Run(run::Arguments),
    /// List the devices, as ibv_devices does.
    Devices(devices::Arguments),
    /// Show each device and its ports, as ibv_devinfo does.
    Info(info::Arguments),
    /// Follow a device's events.
    Events(events::Arguments),
    /// Ping a peer, or serve pings. The other side may be Linux's rping.
    Ping(ping::Arguments),
    /// Measure the latency and bandwidth of send, write and read.
    Perf(perf::Arguments),
    /// Check a device against itself, and print a report.
    Selftest(selftest::Arguments),
    /// Show each adapter and its ports, as ibstat does.
    Stat(stat::Arguments),
    /// Ask a node or a port about itself, or the subnet for a path.
    Query(query::Arguments),
    /// Walk an InfiniBand fabric, and print its nodes and links.
    Discover(discover::Arguments),
}

impl Command {
    pub(crate) fn run(&self, target: &Target) -> Result<()> {
        match self {
            Self::Run(arguments) => run::run(target, arguments),
            Self::Devices(arguments) => devices::run(target, arguments),
            Self::Info(arguments) => info::run(target, arguments),
            Self::Events(arguments) => events::run(target, arguments),
            Self::Ping(arguments) => ping::run(target, arguments),
            Self::Perf(arguments) => perf::run(target, arguments),
            Self::Selftest(arguments) => selftest::run(target, arguments),
            Self::Stat(arguments) => stat::run(target, arguments),
            Self::Query(arguments) => query::run(target, arguments),
            Self::Discover(arguments) => discover::run(target, arguments),
        }
    }
}
