//! libibverbs, librdmacm and libibumad over the software adapter. docs/abi.md is the manual.
//!
//! This is one static library, whose C functions have the prefix `bareverbs_`. `cargo xtask dist` links
//! it into `libibverbs.so.1`, and gives each name in `symbols.txt` a jump to its function. So the three
//! libraries share one adapter.
//!
//! # Safety
//!
//! Every C function has the contract of its manual page: a pointer is null or valid, and an object is
//! alive and from this library. The safety comments call that "the contract".

#![cfg(target_os = "linux")]

mod adapter;
mod cm;
mod entry;
mod failure;
mod field;
mod fork;
mod lacking;
mod logging;
mod mailbox;
mod object;
mod progress;
mod reasons;
mod state;
mod turn;
mod umad;
mod verbs;

use bareverbs_shim::rdma_core::ffi;
