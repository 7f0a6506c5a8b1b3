//! What a board supplies to bareverbs, and what every Ethernet driver needs on top of it.
//!
//! To run the software RoCEv2 adapter on a board, implement [`Link`] for its MAC. The rest is for
//! drivers: an [`Interface`] holds addresses, finds neighbours, joins groups and answers pings, and
//! [`wire`] has the headers below the RDMA transport.

#![no_std]
#![forbid(unsafe_code)]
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
mod ignored;
mod interface;
mod ip;
mod link;
mod mac;
mod multicast;
mod protocols;
mod vlan;
pub mod wire;

pub use address::HostAddress;
pub use ignored::Ignored;
pub use interface::{Hop, Interface, InterfaceConfig, Resolution};
pub use link::{Link, LinkBusy};
pub use mac::MacAddr;
pub use vlan::VlanId;
