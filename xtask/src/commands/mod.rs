//! One module for each subcommand.

pub(crate) mod abi;
pub(crate) mod api;
pub(crate) mod bench;
pub(crate) mod conformance;
pub(crate) mod connectx;
pub(crate) mod demo;
pub(crate) mod dist;
pub(crate) mod fabric;
pub(crate) mod fuzz;
pub(crate) mod kv;
pub(crate) mod management;
pub(crate) mod memcheck;
pub(crate) mod pingpong;
pub(crate) mod programs;
pub(crate) mod setup;
pub(crate) mod size;
pub(crate) mod soak;
pub(crate) mod test;
pub(crate) mod vfio;
