//! [bareverbs] on a host with `std`.
//!
//! [`sim`] is a simulated fabric, for testing RDMA programs with no hardware and no real time.

#![deny(unsafe_code)]

#[cfg(target_os = "linux")]
pub mod link;
mod pcap;
#[cfg(target_os = "linux")]
pub mod rdma_core;
pub mod sim;
