//! The ConnectX model as a PCI device for QEMU, over vfio-user.
//!
//! It prints `ready` once QEMU can connect, and each violation as it happens. It ends when QEMU does,
//! and fails if there was any violation.

mod config_space;
mod device;
mod runner;

use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;
use std::thread;

use anyhow::{Context, Result, ensure};
use bareverbs_connectx_model::{Model, Options};
use bareverbs_hal::MacAddr;
use bareverbs_shim::link::{HostLink, QemuLink};
use clap::Parser;

use crate::device::Device;
use crate::runner::Runner;

const MAC: MacAddr = MacAddr::new([2, 0, 0, 0, 0, 2]);

/// The ConnectX model as a PCI device for QEMU, over vfio-user.
#[derive(Parser)]
struct Args {
    /// The unix socket for QEMU's vfio-user-pci.
    #[arg(long)]
    socket: PathBuf,
    /// The port's cable.
    #[arg(long, value_name = "qemu:LOCAL,REMOTE")]
    link: String,
    /// The longest IP packet that the cable carries.
    #[arg(long, default_value_t = 1500)]
    mtu: usize,
    /// Write the cable's frames to this file.
    #[arg(long)]
    pcap: Option<PathBuf>,
    /// Write a line for each command to this file.
    #[arg(long)]
    commands: Option<PathBuf>,
    /// Report eswitch_manager.
    #[arg(long)]
    manages_eswitch: bool,
}

fn open_link(args: &Args) -> Result<HostLink> {
    let ends = args.link.strip_prefix("qemu:").and_then(|ends| ends.split_once(','));
    let (local, remote) = ends.context("--link must be qemu:LOCAL,REMOTE")?;
    let link = HostLink::from(QemuLink::open(local, remote, MAC, args.mtu)?);
    Ok(match &args.pcap {
        Some(path) => link.with_capture(path)?,
        None => link,
    })
}

fn main() -> Result<()> {
    let args = Args::parse();
    let options = Options::default().with_eswitch_manager(args.manages_eswitch);
    let model = Model::new(open_link(&args)?, options);
    let runner = Arc::new(Runner::new(model, args.commands.map(File::create).transpose()?));
    let server = Device::listen(&args.socket)?;
    let mut device = Device::new(runner.clone());
    println!("ready");

    thread::scope(|scope| {
        let wire = scope.spawn(|| runner.run_wire());
        let served = server.run(&mut device);
        runner.stop();
        wire.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
        anyhow::Ok(served?)
    })?;
    println!("{:?}", runner.model.summary());
    let violations = runner.finish()?;
    ensure!(violations == 0, "{violations} violations");
    Ok(())
}
