//! Ports, and the ways out of them.

mod ethernet;
mod loopback;
mod recent;
mod route;
mod tally;
mod wire;

pub(crate) use ethernet::{EthernetPort, Ports};
pub(crate) use loopback::Loopback;
pub(crate) use route::Route;
pub(crate) use wire::{Cables, Way, Wire};
