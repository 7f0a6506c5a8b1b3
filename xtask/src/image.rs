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

#[derive(Clone, Copy)]
pub(crate) enum Profile {
    Debug,
    Release,
}

impl Image {
    pub(crate) fn build(
        project: &Project,
        target: &CrossTarget,
        name: &'static str,
        profile: Profile,
    ) -> Result<Self> {
        ui::heading(&format!("Building the {name} firmware"));
        let sh = project.firmware_shell()?;
        let (flag, directory) = match profile {
            Profile::Debug => (None, "debug"),
            Profile::Release => (Some("--release"), "release"),
        };
        target.apply(cmd!(sh, "cargo build {flag...} --bin {name}")).run()?;
        let elf = project.firmware_target().join(target.triple).join(directory).join(name);
        Ok(Self { name, elf })
    }
}
