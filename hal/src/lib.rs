//! What a board supplies to bareverbs: an Ethernet link and its neighbours.

#![no_std]

mod link;
mod mac;

pub use link::{Link, LinkBusy};
pub use mac::MacAddr;
