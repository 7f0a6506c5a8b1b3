//! The places that the `virt` machines have for virtio devices.

use core::ptr::{self, NonNull};
use core::sync::atomic::{AtomicBool, Ordering};

use bareverbs_hal::barrier;
use virtio_drivers::transport::mmio::MmioTransport;

use super::{Interrupt, Register, arch};

const VIRTIO_SIZE: usize = 0x200;
const VIRTIO_QUEUE_NOTIFY: usize = 0x50;
const VIRTIO_INTERRUPT_STATUS: usize = 0x60;
const VIRTIO_INTERRUPT_ACK: usize = 0x64;
const VIRTIO_CONFIG: usize = 0x100;

/// The virtio devices that QEMU was started with, to the first caller only.
pub(crate) fn take_virtio_devices()
-> Option<impl Iterator<Item = (VirtioSlot, MmioTransport<'static>)>> {
    static TAKEN: AtomicBool = AtomicBool::new(false);
    if TAKEN.swap(true, Ordering::Relaxed) {
        return None;
    }
    Some(VirtioSlot::all().filter_map(|slot| {
        let header = NonNull::new(ptr::with_exposed_provenance_mut(slot.address()))?;
        // SAFETY: every slot has these registers, even an empty one, and `TAKEN` allows one
        // transport for each. This module reaches round it only for the interrupt status, for
        // notifying and for reading the configuration, on which the transport keeps no state.
        let transport = unsafe { MmioTransport::new(header, VIRTIO_SIZE) };
        Some((slot, transport.ok()?))
    }))
}

/// Makes the device that has raised `source`, if it is one of these, stop doing so.
pub(super) fn silence(source: Interrupt) {
    if let Some(slot) = VirtioSlot::all().find(|slot| slot.interrupt() == source) {
        let status = slot.register(VIRTIO_INTERRUPT_STATUS).read();
        slot.register(VIRTIO_INTERRUPT_ACK).write(status);
    }
}

/// Where a machine has its virtio devices. Their interrupts have consecutive numbers.
pub(super) struct VirtioSlots {
    pub(super) count: u32,
    pub(super) base: usize,
    pub(super) stride: usize,
    pub(super) first_interrupt: Interrupt,
}

/// A place for a virtio device.
#[derive(Clone, Copy)]
pub(crate) struct VirtioSlot(u32);

impl VirtioSlot {
    fn all() -> impl Iterator<Item = Self> {
        (0..arch::VIRTIO.count).map(Self)
    }

    /// Lets the device's interrupt end [`sleep_until`].
    pub(crate) fn wake_on_interrupt(self) {
        arch::enable(self.interrupt());
    }

    /// Has the device look at a queue, with all that has been written to that.
    pub(crate) fn notify(self, queue: u32) {
        barrier::before_device_reads();
        self.register(VIRTIO_QUEUE_NOTIFY).write(queue);
    }

    /// Reads the 16-bit field at byte `OFFSET` of the device's configuration.
    pub(crate) fn config_u16<const OFFSET: usize>(self) -> u16 {
        const { assert!(OFFSET.is_multiple_of(2) && VIRTIO_CONFIG + OFFSET < VIRTIO_SIZE) };
        let field = ptr::with_exposed_provenance::<u16>(self.address() + VIRTIO_CONFIG + OFFSET);
        // SAFETY: the field is aligned and within the slot's registers, and reading a device's
        // configuration has no effect on it.
        unsafe { field.read_volatile() }
    }

    fn interrupt(self) -> Interrupt {
        Interrupt(arch::VIRTIO.first_interrupt.0 + self.0)
    }

    fn address(self) -> usize {
        arch::VIRTIO.base + arch::VIRTIO.stride * self.0 as usize
    }

    fn register(self, offset: usize) -> Register {
        Register(self.address() + offset)
    }
}
