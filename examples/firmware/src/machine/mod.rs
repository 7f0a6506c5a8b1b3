//! QEMU's `virt` machines: their clocks, interrupts and virtio slots.
//!
//! No interrupt is ever taken. While the CPU masks it, a pending interrupt still ends `wfi`, and it
//! stays pending until [`sleep_until`] clears it. So one that arrives just before the sleep is not
//! lost, and no handler shares state with the program.

#[cfg(target_arch = "aarch64")]
pub(crate) mod aarch64;
#[cfg(target_arch = "riscv32")]
mod riscv32;

use core::ptr::{self, NonNull};
use core::sync::atomic::{AtomicBool, Ordering};

use virtio_drivers::transport::mmio::MmioTransport;

#[cfg(target_arch = "aarch64")]
use self::aarch64 as arch;
#[cfg(target_arch = "riscv32")]
use self::riscv32 as arch;

const VIRTIO_SIZE: usize = 0x200;
const VIRTIO_INTERRUPT_STATUS: usize = 0x60;
const VIRTIO_INTERRUPT_ACK: usize = 0x64;
const VIRTIO_CONFIG: usize = 0x100;

static STAY_AWAKE: AtomicBool = AtomicBool::new(false);

// SAFETY: `entry!` defines it with this type.
unsafe extern "Rust" {
    safe fn image_main() -> !;
}

/// Names the `fn() -> !` that runs once the machine has started.
#[macro_export]
macro_rules! entry {
    ($main:path) => {
        #[unsafe(no_mangle)]
        fn image_main() -> ! {
            $main()
        }
    };
}

/// Nanoseconds since the board started. This never goes back.
pub fn now() -> u64 {
    arch::now()
}

/// Halts the CPU until [`now`] reaches `deadline`, a card interrupts, or the NIC has news: a frame,
/// room to transmit or a change of carrier.
///
/// News since the last call counts, as do frames that wait unread, so a loop that polls and then
/// sleeps misses nothing. It may return early.
pub fn sleep_until(deadline: Option<u64>) {
    if STAY_AWAKE.load(Ordering::Relaxed) {
        return;
    }
    arch::sleep_until(deadline, |source| {
        if let Some(slot) = VirtioSlot::all().find(|slot| slot.interrupt() == source) {
            let status = slot.register(VIRTIO_INTERRUPT_STATUS).read();
            slot.register(VIRTIO_INTERRUPT_ACK).write(status);
        }
    });
}

/// Tells [`sleep_until`] whether there is work that no interrupt will announce.
pub(crate) fn stay_awake(awake: bool) {
    STAY_AWAKE.store(awake, Ordering::Relaxed);
}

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
        // transport for each. This module reaches round it only for the interrupt status and for
        // reading the configuration, on which the transport keeps no state.
        let transport = unsafe { MmioTransport::new(header, VIRTIO_SIZE) };
        Some((slot, transport.ok()?))
    }))
}

/// A source's number at the machine's interrupt controller.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Interrupt(u32);

/// Where a machine has its virtio devices. Their interrupts have consecutive numbers.
struct VirtioSlots {
    count: u32,
    base: usize,
    stride: usize,
    first_interrupt: Interrupt,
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

/// The address of a 32-bit timer or interrupt register.
#[derive(Clone, Copy)]
struct Register(usize);

impl Register {
    fn read(self) -> u32 {
        // SAFETY: only this module makes a `Register`, and only from the machine's address map.
        unsafe { ptr::with_exposed_provenance::<u32>(self.0).read_volatile() }
    }

    fn write(self, value: u32) {
        // SAFETY: as for `read`. None of these registers makes a device touch memory.
        unsafe { ptr::with_exposed_provenance_mut::<u32>(self.0).write_volatile(value) }
    }

    /// In an array that starts with this one.
    fn nth(self, index: u32) -> Self {
        Self(self.0 + 4 * index as usize)
    }

    fn set_bits(self, bits: u32) {
        self.write(self.read() | bits);
    }
}
