//! The virtio devices of the `virt` machines.

use core::ptr::{self, NonNull};
use core::sync::atomic::{AtomicBool, Ordering};

use bareverbs_hal::barrier;
use virtio_drivers::transport::mmio::MmioTransport;

use super::{Interrupt, Register, arch};

const VIRTIO_SIZE: usize = 0x200;
const VIRTIO_QUEUE_NOTIFY: usize = 0x50;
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
        // transport for each. The machine reaches round it only for the interrupt status, for
        // notifying and for reading the configuration, on which the transport keeps no state.
        let transport = unsafe { MmioTransport::new(header, VIRTIO_SIZE) };
        Some((slot, transport.ok()?))
    }))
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
        arch::VIRTIO.address(self.0)
    }

    fn register(self, offset: usize) -> Register {
        Register(self.address() + offset)
    }
}
