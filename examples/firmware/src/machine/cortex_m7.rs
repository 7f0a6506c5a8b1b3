//! The `mps2-an500` machine: a Cortex-M7 at 25 MHz.

use core::sync::atomic::{AtomicU32, Ordering};

use cortex_m::asm;
use cortex_m_rt::{ExceptionFrame, exception};

use super::{Interrupt, Register};

const NANOS_PER_TICK: u32 = 40;

// Two timers that count down: one runs freely, and the other ends a sleep.
const CLOCK_CONTROL: Register = Register(0x4000_0000);
const CLOCK_VALUE: Register = Register(0x4000_0004);
const CLOCK_RELOAD: Register = Register(0x4000_0008);
const ALARM_CONTROL: Register = Register(0x4000_1000);
const ALARM_RELOAD: Register = Register(0x4000_1008);
const ALARM_ACKNOWLEDGE: Register = Register(0x4000_100c);
const TIMER_RUNS: u32 = 1;
const TIMER_INTERRUPTS: u32 = 1 << 3;

const NVIC_ENABLE: Register = Register(0xe000_e100);
const NVIC_CLEAR_PENDING: Register = Register(0xe000_e280);

const ALARM: Interrupt = Interrupt(9);
const ETHERNET: Interrupt = Interrupt(13);

/// The handlers of interrupts. None is taken, but cortex-m-rt wants the table.
// SAFETY: cortex-m-rt reserves the name and the section for this.
#[unsafe(no_mangle)]
#[unsafe(link_section = ".vector_table.interrupts")]
static __INTERRUPTS: [usize; 1] = [0];

#[cortex_m_rt::entry]
fn start() -> ! {
    cortex_m::interrupt::disable();
    CLOCK_RELOAD.write(u32::MAX);
    CLOCK_CONTROL.write(TIMER_RUNS);
    enable(ALARM);
    enable(ETHERNET);
    super::start()
}

/// The timer wraps every 171 s, so this must be called more often. [`sleep_until`] does.
pub(super) fn now() -> u64 {
    static LOW: AtomicU32 = AtomicU32::new(0);
    static HIGH: AtomicU32 = AtomicU32::new(0);

    let low = !CLOCK_VALUE.read();
    let has_wrapped = low < LOW.load(Ordering::Relaxed);
    let high = HIGH.load(Ordering::Relaxed) + u32::from(has_wrapped);
    LOW.store(low, Ordering::Relaxed);
    HIGH.store(high, Ordering::Relaxed);
    (u64::from(high) << 32 | u64::from(low)) * u64::from(NANOS_PER_TICK)
}

fn enable(Interrupt(source): Interrupt) {
    NVIC_ENABLE.nth(source / 32).set_bits(1 << (source % 32));
}

/// The LAN9118's register at `offset`.
pub(crate) const fn ethernet(offset: u8) -> Register {
    Register(0xa000_0000 + (offset & !3) as usize)
}

pub(super) fn sleep_until(deadline: Option<u64>) {
    // No sleep is longer than 4.3 s.
    let nanos = deadline.unwrap_or(u64::MAX).saturating_sub(now());
    let ticks = u32::try_from(nanos).unwrap_or(u32::MAX).div_ceil(NANOS_PER_TICK);
    if ticks > 0 {
        ALARM_RELOAD.write(ticks);
        ALARM_CONTROL.write(TIMER_RUNS | TIMER_INTERRUPTS);
        asm::dsb();
        asm::wfi();
        ALARM_CONTROL.write(0);
        ALARM_ACKNOWLEDGE.write(1);
    }
    // The NIC's stays pending until its driver has seen to the cause, so the next sleep may end at once.
    NVIC_CLEAR_PENDING.write(1 << ALARM.0 | 1 << ETHERNET.0);
    asm::dsb();
}

/// Replaces cortex-m-rt's handler, which would spin in silence.
#[exception]
unsafe fn HardFault(frame: &ExceptionFrame) -> ! {
    defmt::error!("fault at {=u32:#x}, called from {=u32:#x}", frame.pc(), frame.lr());
    crate::exit(101)
}
