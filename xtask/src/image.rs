//! Builds firmware images.

use std::path::PathBuf;

use anyhow::Result;
use xshell::cmd;

use crate::project::Project;
use crate::setup::{Arch, CrossTarget};
use crate::ui;

/// A linked binary of examples/firmware.
pub(crate) struct Image {
    pub(crate) name: &'static str,
    pub(crate) arch: Arch,
    pub(crate) elf: PathBuf,
}

#[derive(Clone, Copy)]
pub(crate) enum Profile {
    Debug,
    Release,
}

impl Image {
    /// One call for several images lets cargo link them side by side.
    pub(crate) fn build<const N: usize>(
        project: &Project,
        target: &CrossTarget,
        names: [&'static str; N],
        profile: Profile,
    ) -> Result<[Self; N]> {
        let (arch, features) = (target.arch, target.arch.firmware_features());
        ui::heading(&format!("Building the firmware for {}: {}", arch.name(), names.join(", ")));
        let sh = project.firmware_shell()?;
        let (flag, directory) = match profile {
            Profile::Debug => (None, "debug"),
            Profile::Release => (Some("--release"), "release"),
        };
        let bins = names.map(|name| format!("--bin={name}"));
        target.apply(cmd!(sh, "cargo build {flag...} {features...} {bins...}")).run()?;
        let directory = project.firmware_target().join(arch.triple()).join(directory);
        Ok(names.map(|name| Self { name, arch, elf: directory.join(name) }))
    }
}
