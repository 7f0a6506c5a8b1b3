//! What a board supplies to bareverbs, and what every Ethernet driver needs on top of it.
//!
//! To run the software RoCEv2 adapter on a board, implement [`Link`] for its MAC, or wrap a driver
//! that exists. A [`SharedMac`] lets a TCP/IP stack use the same MAC.
//!
//! To drive a card, give its driver an [`Hca`] and a [`Dma`]. [`MmioHca`] and [`DirectDma`] suit
//! most boards.
//!
//! The rest is for drivers: an [`Interface`] holds addresses, finds neighbours, joins groups and
//! answers pings, and [`wire`] has the headers below the RDMA transport.
//!
//! # Features
//!
//! | Feature | Adds |
//! |---|---|
//! | `smoltcp-0-14` | smoltcp's drivers as links, and a [`StackLink`] as its device. Needs Rust 1.91. |
//! | `embassy-net-driver-0-2` | embassy-net's drivers as links |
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

mod address;
mod beyond_ipv4;
mod card;
#[cfg(feature = "embassy-net-driver-0-2")]
pub mod embassy_net_driver_0_2;
mod ignored;
mod interface;
mod ip;
mod link;
mod mac;
mod multicast;
mod protocols;
mod random;
mod shared;
#[cfg(feature = "smoltcp-0-14")]
pub mod smoltcp_0_14;
mod vlan;
pub mod wire;

pub use address::HostAddress;
pub use card::{BusAddr, DirectDma, Direction, Dma, Hca, Mapped, MmioHca, PAGE_SIZE, barrier};
pub use ignored::Ignored;
pub use interface::{Hop, Interface, InterfaceConfig, Resolution};
pub use link::{Icrc, Link, LinkBusy};
pub use mac::MacAddr;
pub use random::Random;
pub use shared::{Pings, SharedMac, SharedMacConfig, SharedMacCounters, StackLink};
pub use vlan::VlanId;
