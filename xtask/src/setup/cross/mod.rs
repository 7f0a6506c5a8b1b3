//! Rust's `core` and `alloc` for a bare-metal target: from rustup if possible, or else from source.

mod rustup;
mod sysroot;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use xshell::{Cmd, Shell, cmd};

use super::cache::Cache;
use crate::ui;

/// A CPU that the firmware runs on.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Arch {
    Riscv32,
    Aarch64,
    CortexM7,
}

impl Arch {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Riscv32 => "riscv32",
            Self::Aarch64 => "aarch64",
            Self::CortexM7 => "Cortex-M7",
        }
    }

    pub(crate) fn triple(self) -> &'static str {
        match self {
            Self::Riscv32 => "riscv32imac-unknown-none-elf",
            Self::Aarch64 => "aarch64-unknown-none",
            Self::CortexM7 => "thumbv7em-none-eabihf",
        }
    }

    /// Cargo's option for all the features of the firmware that it can have.
    pub(crate) fn firmware_features(self) -> Option<&'static str> {
        (self == Self::Aarch64).then_some("--features=connectx")
    }

    pub(crate) fn firmware_profile(self) -> &'static str {
        if self == Self::CortexM7 { "small" } else { "release" }
    }

    fn rustflag(self) -> Option<&'static str> {
        (self == Self::Aarch64).then_some("-Ctarget-feature=+crc")
    }
}

/// A target that cargo can build for.
pub(crate) struct CrossTarget {
    pub(crate) arch: Arch,
    /// `None` if the toolchain itself has the target.
    sysroot: Option<PathBuf>,
}

impl CrossTarget {
    pub(super) fn prepare(sh: &Shell, cache: &Cache, arch: Arch) -> Result<Self> {
        let triple = arch.triple();
        let libraries = cmd!(sh, "rustc --print target-libdir --target {triple}").read()?;
        if Path::new(&libraries).is_dir() {
            return Ok(Self { arch, sysroot: None });
        }

        let rustc = Rustc::identify(sh)?;
        let entry = format!("sysroot-core-alloc-{triple}-{}-{:.9}", rustc.release, rustc.commit);
        if cache.get(&entry).is_none() {
            match rustup::add_target(sh, triple) {
                Ok(()) => return Ok(Self { arch, sysroot: None }),
                Err(error) => ui::note(&format!("{error:#}")),
            }
        }
        let sysroot = cache
            .get_or_fill(&entry, |root| sysroot::build(sh, &rustc.release, triple, root))
            .with_context(|| format!("Rust's {triple} target is missing and cannot be built"))?;
        Ok(Self { arch, sysroot: Some(sysroot) })
    }

    /// Makes a cargo command build for this target.
    pub(crate) fn apply<'a>(&self, cargo: Cmd<'a>) -> Cmd<'a> {
        // Set even when empty, since the user's flags are meant for the host.
        cargo
            .args(["--target", self.arch.triple()])
            .env("CARGO_ENCODED_RUSTFLAGS", self.encode_flags(&[]))
    }

    /// `flags` and those that this target needs, in the form of `CARGO_ENCODED_RUSTFLAGS`.
    pub(crate) fn encode_flags(&self, flags: &[&str]) -> String {
        let sysroot = self.sysroot.as_ref().map(|root| format!("--sysroot={}", root.display()));
        flags
            .iter()
            .copied()
            .chain(self.arch.rustflag())
            .chain(sysroot.as_deref())
            .collect::<Vec<_>>()
            .join("\x1f")
    }
}

/// A compiler can use only the libraries that it built itself.
struct Rustc {
    release: String,
    commit: String,
}

impl Rustc {
    fn identify(sh: &Shell) -> Result<Self> {
        let version = cmd!(sh, "rustc --version --verbose").read()?;
        let field = |name: &str| {
            let value = version.lines().find_map(|line| line.strip_prefix(name));
            value.map(str::to_owned).with_context(|| format!("rustc printed no `{name}`"))
        };
        Ok(Self { release: field("release: ")?, commit: field("commit-hash: ")? })
    }
}
