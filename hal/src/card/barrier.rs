//! Fences between the CPU and a device.
//!
//! Rust's atomic fences order only CPUs, and an emulator shows no missing one.
//!
//! | | [`before_device_reads`] | [`after_device_wrote`] | [`flush_doorbell`] |
//! |---|---|---|---|
//! | x86-64 | none for the CPU | `lfence` | `sfence` |
//! | AArch64 | `dmb oshst` | `dmb oshld` | `dsb st` |
//! | RISC-V | `fence ow,ow` | `fence ir,ir` | `fence ow,ow` |
//! | 32-bit Arm | `dmb sy` | `dmb sy` | `dsb sy` |
//!
//! Any other target gets a sequentially consistent fence, which may not be enough for its devices.

macro_rules! barriers {
    ($($(#[$doc:meta])* $name:ident: $x86:literal, $aarch64:literal, $riscv:literal, $arm:literal;)*) => {$(
        $(#[$doc])*
        #[inline(always)]
        pub fn $name() {
            barriers!(@on any(target_arch = "x86_64"), $x86);
            barriers!(@on any(target_arch = "aarch64"), $aarch64);
            barriers!(@on any(target_arch = "riscv32", target_arch = "riscv64"), $riscv);
            barriers!(@on any(target_arch = "arm"), $arm);
            #[cfg(not(any(
                target_arch = "x86_64",
                target_arch = "aarch64",
                target_arch = "riscv32",
                target_arch = "riscv64",
                target_arch = "arm"
            )))]
            core::sync::atomic::fence(core::sync::atomic::Ordering::SeqCst);
        }
    )*};
    (@on $targets:meta, $instruction:literal) => {
        #[cfg($targets)]
        // SAFETY: a fence changes no register. Without `nomem` it holds the compiler back too.
        unsafe {
            core::arch::asm!($instruction, options(nostack, preserves_flags));
        }
    };
}

barriers! {
    /// A device that sees any later write to memory sees the earlier ones too.
    before_device_reads: "", "dmb oshst", "fence ow,ow", "dmb sy";
    /// Later accesses come after the earlier reads, such as of a bit that says that a device is done.
    after_device_wrote: "lfence", "dmb oshld", "fence ir,ir", "dmb sy";
    /// Earlier writes to memory and registers leave the CPU's buffers before any later one.
    flush_doorbell: "sfence", "dsb st", "fence ow,ow", "dsb sy";
}
