//! The riscv32 machine, in machine mode.

use riscv::register::{mcause, mepc, mie, mtval, time};

use super::slots::VirtioSlots;
use super::{Interrupt, Register};

const NANOS_PER_TICK: u64 = 100;

const TIMER_COMPARE_LOW: Register = Register(0x0200_4000);
const TIMER_COMPARE_HIGH: Register = Register(0x0200_4004);

// The interrupt controller, as hart 0 sees it.
const PLIC_PRIORITIES: Register = Register(0x0c00_0000);
const PLIC_ENABLE: Register = Register(0x0c00_2000);
const PLIC_THRESHOLD: Register = Register(0x0c20_0000);
const PLIC_CLAIM: Register = Register(0x0c20_0004);

pub(super) const VIRTIO: VirtioSlots =
    VirtioSlots { count: 8, base: 0x1000_1000, stride: 0x1000, first_interrupt: Interrupt(1) };

#[riscv_rt::entry]
fn start() -> ! {
    super::start()
}

pub(super) fn now() -> u64 {
    time::read64() * NANOS_PER_TICK
}

pub(super) fn enable(Interrupt(source): Interrupt) {
    PLIC_ENABLE.nth(source / 32).set_bits(1 << (source % 32));
    PLIC_THRESHOLD.write(0);
    PLIC_PRIORITIES.nth(source).write(1);
}

pub(super) fn sleep_until(deadline: Option<u64>) {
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
    if source != 0 {
        VIRTIO.silence(Interrupt(source));
        PLIC_CLAIM.write(source);
    }
    // The caller must look at the rings only after the acknowledgement has reached the device.
    riscv::asm::fence();
}

/// Replaces riscv-rt's handler, which would spin in silence.
// SAFETY: riscv-rt reserves this name for a function of this type, and nothing else defines it.
#[unsafe(export_name = "ExceptionHandler")]
extern "C" fn exception(_: &riscv_rt::TrapFrame) -> ! {
    let cause = mcause::read().code();
    panic!("exception {cause} at {:#x}, with mtval {:#x}", mepc::read(), mtval::read())
}
