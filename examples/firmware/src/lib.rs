//! The boards that the firmware images run on: QEMU's riscv32 and aarch64 `virt` machines with
//! virtio-net. The `connectx` feature adds a ConnectX on the aarch64 one's PCI bus.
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

mod board;
#[allow(unsafe_code)]
mod dma;
mod error;
mod host;
#[allow(unsafe_code)]
mod machine;
#[allow(unsafe_code)]
mod nic;
#[cfg(feature = "connectx")]
#[allow(unsafe_code)]
mod pci;
pub mod rping;

pub use board::Board;
pub use error::Error;
pub use host::{CommandLine, exit};
pub use machine::{now, sleep_until};
pub use nic::Nic;
#[cfg(feature = "connectx")]
pub use pci::{CardBoard, Delay};

defmt::timestamp!("{=u64:us}", now() / 1000);
