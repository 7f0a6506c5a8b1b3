//! The ConnectX driver on the model of its card: what the conformance suite cannot show.

mod faults;
mod lifecycle;
mod linux;
mod network;
mod pages;
mod rig;
mod rings;
mod sleeping;
