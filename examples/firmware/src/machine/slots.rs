//! Where a `virt` machine has its virtio devices.

use super::{Interrupt, Register};

const INTERRUPT_STATUS: usize = 0x60;
const INTERRUPT_ACK: usize = 0x64;

/// Their interrupts have consecutive numbers.
pub(super) struct VirtioSlots {
    pub(super) count: u32,
    pub(super) base: usize,
    pub(super) stride: usize,
    pub(super) first_interrupt: Interrupt,
}

impl VirtioSlots {
    pub(super) fn address(&self, slot: u32) -> usize {
        self.base + self.stride * slot as usize
    }

    /// Makes the device that has raised `source`, if it is one of these, stop doing so.
    pub(super) fn silence(&self, source: Interrupt) {
        let slot = source.0.wrapping_sub(self.first_interrupt.0);
        if slot < self.count {
            let register = |offset| Register(self.address(slot) + offset);
            register(INTERRUPT_ACK).write(register(INTERRUPT_STATUS).read());
        }
    }
}
