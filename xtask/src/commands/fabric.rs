//! `cargo xtask fabric`

use anyhow::Result;

use crate::checks::fabric;
use crate::project::Project;
use crate::setup::Lab;

pub(crate) fn run(project: &Project) -> Result<()> {
    Lab::prepare(project)?;
    fabric::run(project)
}
