//! Builds firmware images.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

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
    pub(crate) reports: MemoryReports,
}

/// What a running image has logged about its memory, in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct MemoryReport {
    pub(crate) stack: u64,
    pub(crate) payload: u64,
}

/// Keeps the report with the deepest stack, from all the runs of an image.
#[derive(Clone, Default)]
pub(crate) struct MemoryReports(Arc<Mutex<Option<MemoryReport>>>);

impl MemoryReports {
    /// Takes note of `message` if it is a report.
    pub(crate) fn read(&self, message: &str) {
        let report = || {
            let (stack, payload) =
                message.strip_suffix(" of payload")?.split_once(" bytes of stack, ")?;
            Some(MemoryReport { stack: stack.parse().ok()?, payload: payload.parse().ok()? })
        };
        let mut deepest = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        *deepest = deepest.max(report());
    }

    pub(crate) fn deepest(&self) -> Option<MemoryReport> {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Image {
    /// One call for several images lets cargo link them side by side.
    pub(crate) fn build<const N: usize>(
        project: &Project,
        target: &CrossTarget,
        names: [&'static str; N],
    ) -> Result<[Self; N]> {
        let (arch, features) = (target.arch, target.arch.firmware_features());
        ui::heading(&format!("Building the firmware for {}: {}", arch.name(), names.join(", ")));
        let sh = project.firmware_shell()?;
        let profile = arch.firmware_profile();
        let bins = names.map(|name| format!("--bin={name}"));
        target.apply(cmd!(sh, "cargo build --profile {profile} {features...} {bins...}")).run()?;
        let directory = project.firmware_target().join(arch.triple()).join(profile);
        Ok(names.map(|name| Self {
            name,
            arch,
            elf: directory.join(name),
            reports: MemoryReports::default(),
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_deepest_stack_of_all_reports_counts() {
        let reports = MemoryReports::default();
        reports.read("served 3 pings");
        assert_eq!(reports.deepest(), None);
        for stack in [900, 1200, 1000] {
            reports.read(&format!("{stack} bytes of stack, 64 of payload"));
        }
        assert_eq!(reports.deepest(), Some(MemoryReport { stack: 1200, payload: 64 }));
    }
}
