//! The aarch64 machine with `gic-version=2`, at EL1.

use core::arch::asm;

use aarch64_rt::{ExceptionHandlers, InitialPagetable, RegisterStateRef};

use super::slots::VirtioSlots;
use super::{Interrupt, Register};

const NANOS_PER_SECOND: u128 = 1_000_000_000;
const STACK_PAGES: usize = 256;

const RAM: usize = 0x4000_0000;
/// The configuration space of PCI.
pub(crate) const ECAM: usize = 0x40_1000_0000;

// The interrupt controller's distributor, and its interface to the CPU.
const GICD_CONTROL: Register = Register(0x0800_0000);
const GICD_ENABLE: Register = Register(0x0800_0100);
const GICD_TARGETS: Register = Register(0x0800_0800);
const GICC_CONTROL: Register = Register(0x0801_0000);
const GICC_PRIORITY_MASK: Register = Register(0x0801_0004);
const GICC_ACKNOWLEDGE: Register = Register(0x0801_000c);
const GICC_END: Register = Register(0x0801_0010);

const VIRTUAL_TIMER: Interrupt = Interrupt(27);
const NOTHING_PENDING: Interrupt = Interrupt(1023);

pub(super) const VIRTIO: VirtioSlots =
    VirtioSlots { count: 32, base: 0x0a00_0000, stride: 0x200, first_interrupt: Interrupt(48) };

/// Maps three blocks of 1 GiB to themselves. The first has every device and the window for BARs.
const fn identity_map() -> InitialPagetable {
    const ACCESSED_BLOCK: usize = 1 << 10 | 1;
    // aarch64-rt makes attribute 0 Device-nGnRE, and attribute 1 normal write-back memory.
    const NEVER_EXECUTED: usize = 3 << 53;
    const DEVICE: usize = ACCESSED_BLOCK | NEVER_EXECUTED;
    const INNER_SHAREABLE: usize = 3 << 8;
    const CACHEABLE: usize = ACCESSED_BLOCK | INNER_SHAREABLE | 1 << 2;

    let mut blocks = [0; 512];
    blocks[0] = DEVICE;
    blocks[RAM >> 30] = RAM | CACHEABLE;
    blocks[ECAM >> 30] = ECAM >> 30 << 30 | DEVICE;
    InitialPagetable(blocks)
}

aarch64_rt::initial_pagetable!(identity_map());
aarch64_rt::exception_handlers!(Exceptions);
aarch64_rt::entry!(start, STACK_PAGES);

fn start(_: u64, _: u64, _: u64, _: u64) -> ! {
    GICD_CONTROL.write(1);
    GICC_PRIORITY_MASK.write(0xff);
    GICC_CONTROL.write(1);
    enable(VIRTUAL_TIMER);
    super::start()
}

macro_rules! read_system_register {
    ($name:literal) => {{
        let value: u64;
        // SAFETY: EL1 may read it, and that has no effect. `isb` keeps the read from coming early.
        unsafe { asm!("isb", concat!("mrs {}, ", $name), out(reg) value, options(nomem, nostack)) };
        value
    }};
}

fn ticks_per_second() -> u128 {
    read_system_register!("cntfrq_el0").into()
}

pub(super) fn now() -> u64 {
    let ticks = u128::from(read_system_register!("cntvct_el0"));
    u64::try_from(ticks * NANOS_PER_SECOND / ticks_per_second()).unwrap_or(u64::MAX)
}

pub(super) fn enable(Interrupt(source): Interrupt) {
    GICD_TARGETS.nth(source / 4).set_bits(1 << (source % 4 * 8));
    GICD_ENABLE.nth(source / 32).write(1 << (source % 32));
}

/// Makes an interrupt for a PCI device, which ends a sleep. To raise it, the device writes the second
/// of these to the first.
#[cfg(feature = "connectx")]
pub(crate) fn enable_message_interrupt() -> (u64, u32) {
    const GICD_TRIGGERS: Register = Register(0x0800_0c00);
    const EDGE: u32 = 2;
    // The GICv2m frame, which turns such writes into a range of interrupts.
    const FRAME_TYPE: Register = Register(0x0802_0008);
    const FRAME_RAISE: Register = Register(0x0802_0040);

    let first = FRAME_TYPE.read() >> 16 & 0x3ff;
    GICD_TRIGGERS.nth(first / 16).set_bits(EDGE << (first % 16 * 2));
    enable(Interrupt(first));
    (FRAME_RAISE.0 as u64, first)
}

pub(super) fn sleep_until(deadline: Option<u64>) {
    let tick = |nanos| (u128::from(nanos) * ticks_per_second()).div_ceil(NANOS_PER_SECOND);
    let tick = deadline.and_then(|nanos| u64::try_from(tick(nanos)).ok());
    // SAFETY: interrupts stay masked, as they are from reset, so the timer only ends `wfi`.
    unsafe {
        asm!(
            "msr cntv_cval_el0, {tick}",
            "msr cntv_ctl_el0, {is_on}",
            "isb",
            "dsb sy",
            "wfi",
            "msr cntv_ctl_el0, xzr",
            "isb",
            tick = in(reg) tick.unwrap_or_default(),
            is_on = in(reg) u64::from(tick.is_some()),
            options(nostack),
        );
    }

    let source = Interrupt(GICC_ACKNOWLEDGE.read());
    if source != NOTHING_PENDING {
        VIRTIO.silence(source);
        GICC_END.write(source.0);
    }
    // The caller must look at the rings only after the acknowledgement has reached the device.
    // SAFETY: a barrier changes nothing.
    unsafe { asm!("dsb sy", options(nostack)) };
}

struct Exceptions;

impl ExceptionHandlers for Exceptions {
    extern "C" fn sync_current(registers: RegisterStateRef<'_>) {
        let (cause, address) = (read_system_register!("esr_el1"), read_system_register!("far_el1"));
        panic!("exception {cause:#x} at {:#x}, with far_el1 {address:#x}", registers.elr)
    }
}

/// For the logger.
struct Alone;

critical_section::set_impl!(Alone);

// SAFETY: one core runs and takes no interrupt, so nothing can come between any two instructions.
unsafe impl critical_section::Impl for Alone {
    unsafe fn acquire() {}

    unsafe fn release((): ()) {}
}
