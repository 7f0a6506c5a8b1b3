//! `cargo xtask pingpong`

use anyhow::Result;

use crate::checks::pingpong::Rig;
use crate::image::Image;
use crate::project::Project;
use crate::setup::Lab;
use crate::ui;

pub(crate) fn run(project: &Project) -> Result<()> {
    let lab = Lab::prepare(project)?;
    let [image] = Image::build(project, &lab.riscv32, ["pingpong"])?;
    let mut rig = Rig::boot(project, &lab, &image)?;
    rig.ping()?;
    rig.play()?;
    rig.snoop()?;
    ui::heading("The firmware passed every tool in both roles");
    Ok(())
}
