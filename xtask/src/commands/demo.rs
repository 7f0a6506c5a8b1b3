//! `cargo xtask demo`

use anyhow::Result;

use crate::checks::interop;
use crate::image::{Image, Profile};
use crate::project::Project;
use crate::qemu::Mtu;
use crate::setup::Lab;
use crate::ui;

pub(crate) fn run(project: &Project) -> Result<()> {
    let lab = Lab::prepare(project)?;
    let [image] = Image::build(project, &lab.riscv32, ["rping"], Profile::Release)?;
    interop::run(&lab, &image, Mtu::Standard, &project.target.join("demo.pcap"))?;
    ui::heading("The firmware and Linux exchanged intact data in both roles");
    Ok(())
}
