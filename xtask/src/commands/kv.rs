//! `cargo xtask kv`

use anyhow::Result;

use crate::checks::kv;
use crate::image::Image;
use crate::project::Project;
use crate::setup::Lab;
use crate::ui;

pub(crate) fn run(project: &Project) -> Result<()> {
    let lab = Lab::prepare(project)?;
    let [image] = Image::build(project, &lab.riscv32, ["kv-server"])?;
    kv::run(project, &lab, &image)?;
    ui::heading("The firmware served Linux's gets and puts");
    Ok(())
}
