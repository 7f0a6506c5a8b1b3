//! `cargo xtask setup`

use anyhow::Result;

use crate::project::Project;
use crate::setup::Lab;
use crate::ui;

pub(crate) fn run(project: &Project) -> Result<()> {
    Lab::prepare(project)?;
    ui::heading("Set-up is complete");
    Ok(())
}
