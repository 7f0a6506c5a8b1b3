//! QEMU: the system's if it is new enough, and otherwise a private copy from Debian's backports.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};

use super::apt::Apt;
use super::cache::Cache;
use super::search;

const PROGRAMS: [&str; 3] = ["qemu-system-x86_64", "qemu-system-riscv32", "qemu-system-aarch64"];
const PACKAGES: [&str; 3] = ["qemu-system-x86", "qemu-system-riscv", "qemu-system-arm"];
/// The first with vfio-user.
const OLDEST: (u32, u32) = (10, 1);
const RELEASE: &str = "trixie";
const CACHE_ENTRY: &str = "qemu-backports";

const LIBRARIES: &str = "usr/lib/x86_64-linux-gnu";

/// One of QEMU's system emulators.
pub(crate) struct Qemu {
    program: PathBuf,
    /// Where its packages were unpacked, if they were not installed.
    private_root: Option<PathBuf>,
}

impl Qemu {
    fn find(name: &str, cache: &Cache) -> Option<Self> {
        let installed = search::find(name).map(|program| Self { program, private_root: None });
        installed.filter(Self::is_new_enough).or_else(|| {
            let root = cache.get(CACHE_ENTRY)?;
            let program = root.join("usr/bin").join(name);
            program.is_file().then_some(Self { program, private_root: Some(root) })
        })
    }

    fn is_new_enough(&self) -> bool {
        let output = Command::new(&self.program).arg("--version").output();
        output.is_ok_and(|output| version(&String::from_utf8_lossy(&output.stdout)) >= Some(OLDEST))
    }

    pub(crate) fn command(&self) -> Command {
        let Some(root) = &self.private_root else { return Command::new(&self.program) };
        // It may be of a newer release than the system, so even the loader is its own.
        let mut command = Command::new(root.join(LIBRARIES).join("ld-linux-x86-64.so.2"));
        // Relative, since a search path cannot hold a directory with a colon in its name.
        command
            .current_dir(root)
            .env("QEMU_MODULE_DIR", format!("{LIBRARIES}/qemu"))
            .args(["--library-path", LIBRARIES])
            .arg(&self.program)
            .args(["-L", "usr/share/qemu", "-L", "usr/share/seabios"]);
        command
    }
}

fn version(banner: &str) -> Option<(u32, u32)> {
    let mut numbers = banner.split_once("version ")?.1.split('.');
    Some((numbers.next()?.parse().ok()?, numbers.next()?.parse().ok()?))
}

pub(super) fn missing(cache: &Cache) -> Vec<String> {
    let (major, minor) = OLDEST;
    let absent = PROGRAMS.iter().filter(|name| Qemu::find(name, cache).is_none());
    absent.map(|name| format!("`{name}` on the PATH (QEMU {major}.{minor} or later)")).collect()
}

pub(super) fn prepare(apt: &Apt<'_>, cache: &Cache) -> Result<[Qemu; 3]> {
    let missing = missing(cache);
    if !missing.is_empty() {
        let unpack = || {
            cache.get_or_fill(CACHE_ENTRY, |root| apt.unpack_backports(RELEASE, &PACKAGES, root))
        };
        apt.retry_with_fresh_lists(unpack)
            .with_context(|| format!("please provide {}", missing.join(", ")))?;
    }
    let [x86_64, riscv32, aarch64] = PROGRAMS.map(|name| {
        Qemu::find(name, cache).with_context(|| format!("QEMU's packages did not provide {name}"))
    });
    Ok([x86_64?, riscv32?, aarch64?])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_compare_by_number() {
        assert!(version("QEMU emulator version 7.2.22 (Debian 1:7.2+dfsg-7)") < Some(OLDEST));
        assert!(version("QEMU emulator version 10.0.2") < Some(OLDEST));
        assert!(version("QEMU emulator version 11.0.0") > Some(OLDEST));
    }
}
