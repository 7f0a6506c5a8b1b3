//! The board that the firmware images run on: QEMU's riscv32 `virt` machine with virtio-net.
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
//! #[entry]
//! fn main() -> ! {
//!     let mut board = defmt::unwrap!(Board::take(1500));
//!     loop {
//!         board.nic.receive(|frame| defmt::info!("{} bytes", frame.len()));
//!         sleep_until(None);
//!     }
//! }
//! ```

#![no_std]

mod board;
#[allow(unsafe_code)]
mod dma;
mod error;
mod host;
#[allow(unsafe_code)]
mod machine;
#[allow(unsafe_code)]
mod nic;

pub use board::Board;
pub use error::Error;
pub use host::{CommandLine, exit};
pub use machine::{now, sleep_until};
pub use nic::Nic;
pub use riscv_rt::entry;

defmt::timestamp!("{=u64:us}", now() / 1000);
