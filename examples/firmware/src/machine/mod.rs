//! QEMU's machines: their clocks, interrupts and stacks.
//!
//! No interrupt is ever taken. While the CPU masks it, a pending interrupt still ends `wfi`, and it
//! stays pending until [`sleep_until`] clears it. So one that arrives just before the sleep is not
//! lost, and no handler shares state with the program.

#[cfg(target_arch = "aarch64")]
pub(crate) mod aarch64;
#[cfg(target_arch = "arm")]
pub(crate) mod cortex_m7;
#[cfg(target_arch = "riscv32")]
mod riscv32;
#[cfg(not(target_arch = "arm"))]
mod slots;
mod stack;
#[cfg(not(target_arch = "arm"))]
pub(crate) mod virtio;

use core::ptr;
use core::sync::atomic::{AtomicBool, Ordering};

#[cfg(target_arch = "aarch64")]
use self::aarch64 as arch;
#[cfg(target_arch = "arm")]
use self::cortex_m7 as arch;
#[cfg(target_arch = "riscv32")]
use self::riscv32 as arch;

static STAY_AWAKE: AtomicBool = AtomicBool::new(false);

// SAFETY: `entry!` defines them with these types.
unsafe extern "Rust" {
    safe fn image_main() -> !;
    safe fn image_payload_bytes() -> u32;
}

/// Names the `fn() -> !` that runs once the machine has started, and the `Capacity` whose
/// `buffer_bytes` are its payload buffers, if it has any.
#[macro_export]
macro_rules! entry {
    ($main:path) => {
        $crate::entry!($main, bareverbs::Capacity::new());
    };
    ($main:path, $capacity:expr) => {
        #[unsafe(no_mangle)]
        fn image_main() -> ! {
            $main()
        }

        #[unsafe(no_mangle)]
        fn image_payload_bytes() -> u32 {
            const { $capacity.buffer_bytes() }
        }
    };
}

fn start() -> ! {
    stack::paint();
    image_main()
}

/// Logs the most stack that has been in use so far, and how much of the RAM is for payload.
pub fn log_memory() {
    defmt::info!(
        "{=usize} bytes of stack, {=u32} of payload",
        stack::peak(),
        image_payload_bytes()
    );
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
    arch::sleep_until(deadline);
}

/// Tells [`sleep_until`] whether there is work that no interrupt will announce.
pub(crate) fn stay_awake(awake: bool) {
    STAY_AWAKE.store(awake, Ordering::Relaxed);
}

/// A source's number at the machine's interrupt controller.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Interrupt(u32);

/// The address of a 32-bit register.
#[derive(Clone, Copy)]
pub(crate) struct Register(usize);

impl Register {
    pub(crate) fn read(self) -> u32 {
        // SAFETY: only this module makes a `Register`, and only from the machine's address map.
        unsafe { ptr::with_exposed_provenance::<u32>(self.0).read_volatile() }
    }

    pub(crate) fn write(self, value: u32) {
        // SAFETY: as for `read`. None of these registers gives a device memory that it did not have.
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
