//! `cargo xtask connectx`

use anyhow::Result;

use crate::checks::{cargo, connectx};
use crate::project::Project;
use crate::setup::Lab;
use crate::ui;

pub(crate) fn run(project: &Project) -> Result<()> {
    let lab = Lab::prepare(project)?;
    connectx::run(project, &lab)?;
    cargo::mlx5_header(project, &lab)?;
    ui::heading("Linux's driver and Linux's header accept the ConnectX model");
    Ok(())
}
