//! `cargo xtask demo`

use anyhow::Result;

use crate::checks::interop;
use crate::image::Image;
use crate::project::Project;
use crate::qemu::Mtu;
use crate::setup::Lab;
use crate::ui;

#[derive(clap::Args)]
pub(crate) struct Options {
    /// What the firmware has for an adapter.
    #[arg(long, value_enum, default_value_t = Hca::Software)]
    hca: Hca,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Hca {
    /// The software adapter on virtio-net, on riscv32.
    Software,
    /// The ConnectX driver on a model of the card, on aarch64.
    Connectx,
}

pub(crate) fn run(project: &Project, options: &Options) -> Result<()> {
    let (lab, pcap) = (Lab::prepare(project)?, project.target.join("demo.pcap"));
    match options.hca {
        Hca::Software => {
            let [image] = Image::build(project, &lab.riscv32, ["rping"])?;
            interop::run(&lab, &[&image], Mtu::Standard, &pcap)?;
            ui::heading("The firmware and Linux exchanged intact data in both roles");
        }
        Hca::Connectx => {
            let [image] = Image::build(project, &lab.aarch64, ["rping-connectx"])?;
            interop::run_on_card(project, &lab, &image, &pcap)?;
            ui::heading("The firmware and Linux exchanged intact data in both roles");
            ui::note(
                "The card was a model of a ConnectX-5, not hardware. The driver broke none of its rules.",
            );
        }
    }
    Ok(())
}
