//! Gets what the cross builds and QEMU runs need. Whatever is already there is left alone.

mod apt;
mod cache;
mod cross;
mod emulators;
mod initrd;
mod linux;
mod pyverbs;
mod search;
mod tools;

use std::env::consts::{ARCH, OS};
use std::path::PathBuf;

use anyhow::{Result, ensure};

use self::apt::Apt;
use self::cache::Cache;
pub(crate) use self::cross::{Arch, CrossTarget};
pub(crate) use self::emulators::Qemu;
use self::linux::Linux;
pub(crate) use self::pyverbs::Pyverbs;
use crate::project::Project;

/// Everything that set-up provides.
pub(crate) struct Lab {
    pub(crate) riscv32: CrossTarget,
    pub(crate) aarch64: CrossTarget,
    pub(crate) cortex_m7: CrossTarget,
    pub(crate) qemu_riscv32: Qemu,
    pub(crate) qemu_x86_64: Qemu,
    pub(crate) qemu_aarch64: Qemu,
    pub(crate) linux: Linux,
    pub(crate) tshark: PathBuf,
}

impl Lab {
    pub(crate) fn prepare(project: &Project) -> Result<Self> {
        ensure!(
            (OS, ARCH) == ("linux", "x86_64"),
            "the guest runs this machine's programs, so QEMU runs need x86-64 Linux; \
             `cargo xtask test --quick` does without them"
        );
        let sh = project.shell()?;
        let cache = Cache::open(project.target.join("xtask"))?;

        let missing = [tools::missing(), emulators::missing(&cache), linux::missing(&cache)];
        let missing = missing.concat();
        ensure!(
            missing.is_empty() || Apt::is_present(),
            "set-up can install only with apt. Please provide:\n  {}",
            missing.join("\n  ")
        );

        let apt = Apt::new(&sh);
        tools::install(&apt)?;
        let [qemu_x86_64, qemu_riscv32, qemu_aarch64] = emulators::prepare(&apt, &cache)?;
        Ok(Self {
            qemu_riscv32,
            qemu_x86_64,
            qemu_aarch64,
            tshark: search::require("tshark")?,
            linux: Linux::prepare(&sh, &apt, &cache)?,
            riscv32: CrossTarget::prepare(&sh, &cache, Arch::Riscv32)?,
            aarch64: CrossTarget::prepare(&sh, &cache, Arch::Aarch64)?,
            cortex_m7: CrossTarget::prepare(&sh, &cache, Arch::CortexM7)?,
        })
    }
}

/// Installs the programs that the benchmarks run.
pub(crate) fn prepare_benchmarks(project: &Project) -> Result<()> {
    let sh = project.shell()?;
    let apt = Apt::new(&sh);
    tools::install(&apt).and_then(|()| tools::install_peers(&apt))
}

/// Installs the compiler that libFuzzer is built with.
pub(crate) fn prepare_fuzzing(project: &Project) -> Result<()> {
    tools::install_for_fuzzing(&Apt::new(&project.shell()?))
}

/// Installs valgrind, and what the programs that run under it need.
pub(crate) fn prepare_valgrind(project: &Project) -> Result<()> {
    let sh = project.shell()?;
    let apt = Apt::new(&sh);
    tools::install(&apt).and_then(|()| tools::install_valgrind(&apt))
}
