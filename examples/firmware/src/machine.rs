//! QEMU's riscv32 `virt` machine: its address map, clock and interrupts.
//!
//! No interrupt is ever taken. With `mstatus.MIE` clear, a pending interrupt still ends `wfi`, and
//! it stays pending until [`sleep_until`] clears it. So one that arrives just before the sleep is
//! not lost, and no handler shares state with the program.

use core::ptr::{self, NonNull};
use core::sync::atomic::{AtomicBool, Ordering};

use riscv::register::{mcause, mepc, mie, mtval, time};
use virtio_drivers::transport::mmio::MmioTransport;

const NANOS_PER_TICK: u64 = 100;

const TIMER_COMPARE_LOW: Register = Register(0x0200_4000);
const TIMER_COMPARE_HIGH: Register = Register(0x0200_4004);

// The interrupt controller, as hart 0 sees it in machine mode.
const PLIC_PRIORITIES: usize = 0x0c00_0000;
const PLIC_ENABLE: Register = Register(0x0c00_2000);
const PLIC_THRESHOLD: Register = Register(0x0c20_0000);
const PLIC_CLAIM: Register = Register(0x0c20_0004);

const VIRTIO_BASE: usize = 0x1000_0000;
const VIRTIO_STRIDE: usize = 0x1000;
const VIRTIO_SIZE: usize = 0x200;
const VIRTIO_INTERRUPT_STATUS: usize = 0x60;
const VIRTIO_INTERRUPT_ACK: usize = 0x64;
const VIRTIO_CONFIG: usize = 0x100;

static STAY_AWAKE: AtomicBool = AtomicBool::new(false);

/// Nanoseconds since the board started. This never goes back.
pub fn now() -> u64 {
    time::read64() * NANOS_PER_TICK
}

/// Halts the CPU until [`now`] reaches `deadline`, or the NIC has news: a frame, room to transmit
/// or a change of carrier.
///
/// News since the last call counts, as do frames that wait unread, so a loop that polls and then
/// sleeps misses nothing. It may return early.
pub fn sleep_until(deadline: Option<u64>) {
    if STAY_AWAKE.load(Ordering::Relaxed) {
        return;
    }
    let tick = deadline.map_or(u64::MAX, |nanos| nanos.div_ceil(NANOS_PER_TICK));
    // The timer's interrupt follows the comparison, so a half-written value leaves no trace.
    TIMER_COMPARE_HIGH.write((tick >> 32) as u32);
    TIMER_COMPARE_LOW.write((tick & 0xffff_ffff) as u32);
    // SAFETY: `mstatus.MIE` stays clear, so these sources only end `wfi` and run no handler.
    unsafe {
        mie::set_mtimer();
        mie::set_mext();
    }
    riscv::asm::wfi();

    let source = PLIC_CLAIM.read();
    if let Some(slot) = VirtioSlot::all().find(|slot| slot.0 == source) {
        slot.register(VIRTIO_INTERRUPT_ACK).write(slot.register(VIRTIO_INTERRUPT_STATUS).read());
        PLIC_CLAIM.write(source);
    }
    // The caller must look at the rings only after the acknowledgement has reached the device.
    riscv::asm::fence();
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

/// A place for a virtio device, known by its interrupt number.
#[derive(Clone, Copy)]
pub(crate) struct VirtioSlot(u32);

impl VirtioSlot {
    fn all() -> impl Iterator<Item = Self> {
        (1..=8).map(Self)
    }

    /// Lets the device's interrupt end [`sleep_until`].
    pub(crate) fn wake_on_interrupt(self) {
        PLIC_ENABLE.write(PLIC_ENABLE.read() | 1 << self.0);
        PLIC_THRESHOLD.write(0);
        Register(PLIC_PRIORITIES + 4 * self.0 as usize).write(1);
    }

    /// Reads the 16-bit field at byte `OFFSET` of the device's configuration.
    pub(crate) fn config_u16<const OFFSET: usize>(self) -> u16 {
        const { assert!(OFFSET.is_multiple_of(2) && VIRTIO_CONFIG + OFFSET < VIRTIO_SIZE) };
        let field = ptr::with_exposed_provenance::<u16>(self.address() + VIRTIO_CONFIG + OFFSET);
        // SAFETY: the field is aligned and within the slot's registers, and reading a device's
        // configuration has no effect on it.
        unsafe { field.read_volatile() }
    }

    fn address(self) -> usize {
        VIRTIO_BASE + VIRTIO_STRIDE * self.0 as usize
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
}

/// Replaces riscv-rt's handler, which would spin in silence.
// SAFETY: riscv-rt reserves this name for a function of this type, and nothing else defines it.
#[unsafe(export_name = "ExceptionHandler")]
extern "C" fn exception(_: &riscv_rt::TrapFrame) -> ! {
    let cause = mcause::read().code();
    panic!("exception {cause} at {:#x}, with mtval {:#x}", mepc::read(), mtval::read())
}
