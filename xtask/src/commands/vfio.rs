//! `cargo xtask vfio`

use anyhow::Result;

use crate::checks::vfio;
use crate::project::Project;
use crate::setup::Lab;
use crate::ui;

pub(crate) fn run(project: &Project) -> Result<()> {
    vfio::run(project, &Lab::prepare(project)?)?;
    ui::heading("The command drove a model of a ConnectX-5 through VFIO");
    Ok(())
}
