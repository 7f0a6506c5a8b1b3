//! The flash, RAM and stack that images take, against their budgets.

use std::fs;

use anyhow::{Context, Result, ensure};
use object::elf::{SHF_ALLOC, SHF_WRITE};
use object::{Object, ObjectSection, SectionFlags};

use crate::image::{Image, MemoryReport};
use crate::setup::Arch;
use crate::ui;

const KIB: u64 = 1024;

/// KiB of flash, and of RAM with the stack and without payload buffers.
const BUDGETS: [(Arch, &str, u64, u64); 6] = [
    (Arch::CortexM7, "rping-server", 110, 32),
    (Arch::Riscv32, "rping", 280, 1180),
    (Arch::Riscv32, "pingpong", 410, 1290),
    (Arch::Riscv32, "kv-server", 260, 1180),
    (Arch::Aarch64, "rping", 300, 1185),
    (Arch::Aarch64, "rping-connectx", 310, 65_700),
];

/// In bytes.
#[derive(Clone, Copy)]
struct Size {
    flash: u64,
    /// Without payload buffers.
    statics: u64,
    stack: u64,
    payload: u64,
}

impl Size {
    fn of(image: &Image) -> Result<Self> {
        let report = image.reports.deepest();
        let MemoryReport { stack, payload } = report.context("no run has reported its stack")?;
        let (bytes, mut flash, mut statics) = (fs::read(&image.elf)?, 0, 0);
        for section in object::File::parse(&*bytes)?.sections() {
            let SectionFlags::Elf { sh_flags } = section.flags() else { continue };
            let has = |flag: u32| sh_flags & u64::from(flag) != 0;
            // The room that is set aside for the stack says nothing of its use.
            if has(SHF_ALLOC) && section.name()? != ".stack" {
                flash += section.data()?.len() as u64;
                statics += if has(SHF_WRITE) { section.size() } else { 0 };
            }
        }
        let statics = statics.checked_sub(payload).context("it has more payload than RAM")?;
        Ok(Self { flash, statics, stack, payload })
    }

    fn ram(self) -> u64 {
        self.statics + self.stack
    }

    fn excesses(self, flash_kib: u64, ram_kib: u64) -> impl Iterator<Item = String> {
        [("flash", self.flash, flash_kib), ("RAM", self.ram(), ram_kib)]
            .into_iter()
            .filter(|&(_, bytes, kib)| bytes > kib * KIB)
            .map(|(kind, bytes, kib)| format!("{bytes} bytes of {kind}, over {kib} KiB"))
    }
}

/// Shows the sizes of images that have run, and fails if one has outgrown its budget.
pub(crate) fn check(images: &[&Image]) -> Result<()> {
    row("bytes", ["flash", "budget", "statics", "stack", "RAM", "budget", "payload"]);
    let mut faults = Vec::new();
    for image in images {
        let name = format!("{}, {}", image.name, image.arch.name());
        let budget = BUDGETS.iter().find(|budget| (budget.0, budget.1) == (image.arch, image.name));
        let &(.., flash, ram) = budget.with_context(|| format!("{name} has no budget"))?;
        match Size::of(image) {
            Ok(size) => {
                let Size { statics, stack, payload, .. } = size;
                let (flash_budget, ram_budget) = (flash * KIB, ram * KIB);
                row(
                    &name,
                    [size.flash, flash_budget, statics, stack, size.ram(), ram_budget, payload],
                );
                faults.extend(size.excesses(flash, ram).map(|excess| format!("{name}: {excess}")));
            }
            Err(error) => faults.push(format!("{name}: {error:#}")),
        }
    }
    ensure!(faults.is_empty(), "{}", faults.join("; "));
    Ok(())
}

fn row(name: &str, cells: [impl std::fmt::Display; 7]) {
    ui::note(&format!("{name:<24}{}", cells.map(|cell| format!("{cell:>10}")).concat()));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_byte_over_either_budget_is_a_fault_and_the_stack_counts_as_ram() {
        let size = Size { flash: 2048, statics: 1000, stack: 24, payload: 1 << 20 };
        let faults = |size: Size| size.excesses(2, 1).collect::<Vec<_>>();
        assert!(faults(size).is_empty());
        assert_eq!(faults(Size { flash: 2049, ..size }), ["2049 bytes of flash, over 2 KiB"]);
        assert_eq!(faults(Size { stack: 25, ..size }), ["1025 bytes of RAM, over 1 KiB"]);
    }
}
