//! The boards that the firmware images run on: QEMU's riscv32 and aarch64 `virt` machines with
//! virtio-net, and its `mps2-an500`, a Cortex-M7 with a LAN9118. The `connectx` feature adds a
//! ConnectX on the aarch64 one's PCI bus.
//!
//! Linking this crate also supplies the defmt logger and the panic and trap handlers.
//!
//! ```ignore
//! #![no_std]
//! #![no_main]
//!
//! use bareverbs_firmware::{Board, entry, sleep_until};
//! use bareverbs_hal::Link;
//!
//! entry!(main);
//!
//! fn main() -> ! {
//!     let mut board = defmt::unwrap!(Board::take(1500));
//!     loop {
//!         board.nic.receive(|frame| defmt::info!("{} bytes", frame.len()));
//!         sleep_until(None);
//!     }
//! }
//! ```

#![no_std]

#[cfg(all(feature = "connectx", not(target_arch = "aarch64")))]
compile_error!("the `connectx` feature needs `--target aarch64-unknown-none`");

mod error;
mod host;
#[allow(unsafe_code)]
mod machine;
#[cfg(target_arch = "arm")]
mod mps2;
#[cfg(feature = "connectx")]
#[allow(unsafe_code)]
mod pci;
pub mod rping;
#[cfg(not(target_arch = "arm"))]
mod virt;

pub use error::Error;
pub use host::{CommandLine, exit};
pub use machine::{log_memory, now, sleep_until};
#[cfg(target_arch = "arm")]
pub use mps2::{Board, Nic};
#[cfg(feature = "connectx")]
pub use pci::{CardBoard, Delay};
#[cfg(not(target_arch = "arm"))]
pub use virt::{Board, Nic};

#[cfg(not(target_arch = "arm"))]
defmt::timestamp!("{=u64:us}", now() / 1000);
// A 64-bit division would take 900 bytes.
#[cfg(target_arch = "arm")]
defmt::timestamp!("{=u64} ns", now());
