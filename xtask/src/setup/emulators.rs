//! QEMU: the system's if it is there or can be installed, and otherwise a private copy.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};

use super::apt::Apt;
use super::cache::Cache;
use super::tools;
use crate::ui;

const PROGRAMS: [&str; 2] = ["qemu-system-x86_64", "qemu-system-riscv32"];
const CACHE_ENTRY: &str = "qemu";

/// One of QEMU's system emulators.
pub(crate) struct Qemu {
    program: PathBuf,
    /// Where its packages were unpacked, if they were not installed.
    private_root: Option<PathBuf>,
}

impl Qemu {
    fn find(name: &str, cache: &Cache) -> Option<Self> {
        let installed = tools::find(name).map(|program| Self { program, private_root: None });
        installed.or_else(|| {
            let root = cache.get(CACHE_ENTRY)?;
            let program = root.join("usr/bin").join(name);
            program.is_file().then_some(Self { program, private_root: Some(root) })
        })
    }

    pub(crate) fn command(&self) -> Command {
        let mut command = Command::new(&self.program);
        if let Some(root) = &self.private_root {
            // Relative, since a search path cannot hold a directory with a colon in its name.
            command
                .current_dir(root)
                .env("LD_LIBRARY_PATH", "usr/lib/x86_64-linux-gnu:lib/x86_64-linux-gnu")
                .env("QEMU_MODULE_DIR", "usr/lib/x86_64-linux-gnu/qemu")
                .args(["-L", "usr/share/qemu", "-L", "usr/share/seabios"]);
        }
        command
    }
}

pub(super) fn missing(cache: &Cache) -> Vec<String> {
    let absent = PROGRAMS.iter().filter(|name| Qemu::find(name, cache).is_none());
    absent.map(|name| format!("`{name}` on the PATH (QEMU 7.2 or later)")).collect()
}

pub(super) fn prepare(apt: &Apt<'_>, cache: &Cache) -> Result<[Qemu; 2]> {
    if !missing(cache).is_empty() {
        apt.retry_with_fresh_lists(|| install_or_unpack(apt, cache))?;
    }
    let [x86_64, riscv32] = PROGRAMS.map(|name| {
        Qemu::find(name, cache).with_context(|| format!("QEMU's packages did not provide {name}"))
    });
    Ok([x86_64?, riscv32?])
}

fn install_or_unpack(apt: &Apt<'_>, cache: &Cache) -> Result<()> {
    // Debian 13 gives RISC-V a package of its own. Debian 12 may see that one in its backports,
    // at a version that does not go with the rest.
    let is_split = apt.candidate("qemu-system-riscv")? == apt.candidate("qemu-system-x86")?;
    let riscv = if is_split { "qemu-system-riscv" } else { "qemu-system-misc" };
    let packages = ["qemu-system-x86", riscv];

    let plan = apt.plan(&packages)?;
    if plan.removes.is_empty() {
        return apt.install(&packages);
    }
    let removes = plan.removes.join(", ");
    ui::heading(&format!("Installing QEMU would remove {removes}, so it gets a private copy"));
    cache.get_or_fill(CACHE_ENTRY, |root| apt.unpack(&plan.installs, root))?;
    Ok(())
}
