//! Builds firmware images.

use std::path::PathBuf;

use anyhow::Result;
use xshell::cmd;

use crate::project::Project;
use crate::setup::CrossTarget;
use crate::ui;

/// A linked binary of examples/firmware.
pub(crate) struct Image {
    pub(crate) name: &'static str,
    pub(crate) elf: PathBuf,
}

impl Image {
    pub(crate) fn build(
        project: &Project,
        target: &CrossTarget,
        name: &'static str,
    ) -> Result<Self> {
        ui::heading(&format!("Building the {name} firmware"));
        let sh = project.firmware_shell()?;
        target.apply(cmd!(sh, "cargo build --release --bin {name}")).run()?;
        let elf = project.firmware_target().join(target.triple).join("release").join(name);
        Ok(Self { name, elf })
    }
}
