//! A software RoCEv2 adapter for [bareverbs], over any Ethernet MAC.
//!
//! Implement [`Link`](bareverbs_hal::Link) for the MAC, and [`open`] a device on it. It speaks the
//! RC, UC and UD transports over IPv4 and IPv6, connects as Linux's rdma_cm does, and answers pings.
//! Payload is copied once on each side, between registered memory and the frame.
//!
//! ```
//! use core::net::Ipv4Addr;
//!
//! use bareverbs::{Arena, Capacity, Device, Error, StaticBytes};
//! use bareverbs_hal::Link;
//! use bareverbs_roce::{Adapter, Config};
//!
//! const CONFIG: Config = Config::new(Capacity::new().with_qps(2).with_buffer_bytes(8192));
//! static ARENA: StaticBytes<{ CONFIG.arena_bytes() }> = StaticBytes::new();
//!
//! fn start<L: Link>(mac: L, seed: [u8; 16]) -> Result<Device<Adapter<L>>, Error> {
//!     let arena = Arena::new(ARENA.take()?)?;
//!     bareverbs_roce::open(mac, Ipv4Addr::new(192, 0, 2, 2), seed, &CONFIG, arena)
//! }
//! ```
//!
//! # Raw regions with holes
//!
//! The adapter touches registered bytes only when a request or a peer names them. So on this provider,
//! the duties of [`Raw::register`](bareverbs::raw::Raw::register) need hold only for those bytes, and
//! the rest of a region may be unmapped. Its addresses must not wrap round.
//!
//! # Features
//!
//! | Feature | Adds |
//! |---|---|
//! | `std` | Picks the CPU's CRC instructions at run time. Without it target features decide: `+pclmulqdq,+sse4.1` on x86-64, `+crc` on AArch64. |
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

mod adapter;
mod config;
mod counters;
mod cq;
mod memory;
mod port;
mod schedule;
mod transport;
mod turns;
mod wire;

pub use adapter::{Adapter, AdapterView, open, open_ports};
pub use config::Config;
pub use counters::{Counters, Drops};
