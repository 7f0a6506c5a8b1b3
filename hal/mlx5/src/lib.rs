//! A driver for ConnectX-5 and later cards, as a RoCEv2 provider for [bareverbs], with no operating
//! system and no heap.
//!
//! **It has been run on a model of the card only.** Linux's own driver accepts that model.
//!
//! Find the card on PCI, turn on its memory space and bus mastering, and [`open`] it:
//!
//! ```no_run
//! use core::net::Ipv4Addr;
//! use core::ptr::NonNull;
//!
//! use bareverbs::{Arena, Capacity, Device, Error, StaticBytes};
//! use bareverbs_hal::{DirectDma, MmioHca};
//! use bareverbs_mlx5::{Config, ConnectX};
//! use embedded_hal::delay::DelayNs;
//!
//! const CONFIG: Config = Config::new(Capacity::new().with_qps(2).with_buffer_bytes(8192));
//! static ARENA: StaticBytes<{ CONFIG.arena_bytes() }> = StaticBytes::new();
//! static PAGES: StaticBytes<{ 64 << 20 }> = StaticBytes::new();
//!
//! /// # Safety
//! ///
//! /// `bar` is the card's first BAR, and the card sees memory as the CPU does.
//! unsafe fn start<D: DelayNs + 'static>(
//!     bar: NonNull<[u8]>,
//!     delay: D,
//!     seed: [u8; 16],
//! ) -> Result<Device<ConnectX<MmioHca, DirectDma, D>>, Error> {
//!     let (arena, pages) = (Arena::new(ARENA.take()?)?, PAGES.take()?);
//!     // SAFETY: the caller has promised both.
//!     let (hca, dma) = unsafe { (MmioHca::new(bar), DirectDma::new(pages, 0)) };
//!     bareverbs_mlx5::open(hca, dma, delay, Ipv4Addr::new(192, 0, 2, 2), seed, &CONFIG, arena)
//! }
//! ```
//!
//! Posting builds each request in the card's ring and rings one doorbell for a batch. Polling reads
//! the card's reports where they are. Every other verb is a command, for which the driver waits.
//!
//! # Features
//!
//! | Feature | Adds |
//! |---|---|
//! | `defmt` | `defmt::Format` on public types |

#![no_std]
#![deny(unsafe_code)]
#![cfg_attr(
    not(test),
    warn(
        clippy::arithmetic_side_effects,
        clippy::indexing_slicing,
        clippy::panic,
        clippy::unwrap_used,
        clippy::expect_used
    )
)]

#[cfg(test)]
extern crate std;

mod card;
mod config;
mod diagnostics;
mod driver;
mod ifc;
mod memory;
mod port;
mod queues;

pub use card::reset;
pub use config::Config;
pub use diagnostics::{Counters, FailedCommand};
pub use driver::{ConnectX, ConnectXView, open};
