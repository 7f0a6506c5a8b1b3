//! The checks that `test` and `demo` are made of.

pub(crate) mod abi;
pub(crate) mod allocator;
mod capture;
pub(crate) mod cargo;
pub(crate) mod carrier;
pub(crate) mod command;
pub(crate) mod conformance;
pub(crate) mod connectx;
mod devinfo;
pub(crate) mod fabric;
pub(crate) mod interop;
pub(crate) mod kv;
pub(crate) mod management;
pub(crate) mod packaging;
pub(crate) mod pingpong;
mod program;
pub(crate) mod programs;
mod rping;
pub(crate) mod size;
pub(crate) mod vfio;
