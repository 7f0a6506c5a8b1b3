//! libibverbs, librdmacm and libibumad over the software adapter. docs/abi.md is the manual.
//!
//! This is one static library, whose C functions have the prefix `bareverbs_`. `cargo xtask dist` links
//! it into `libibverbs.so.1`, and gives each name in `symbols.txt` a jump to its function. So the three
//! libraries share one adapter.
//!
//! Each row uses only those below it:
//!
//! | Modules | Hold |
//! |---|---|
//! | `cm`, `umad`, `lacking` | the C functions of librdmacm and libibumad, and those that only refuse |
//! | `verbs` | the C functions of libibverbs, and the objects that they hand out |
//! | `process` | the one state of a process, `fork` and `exit` |
//! | `progress` | the thread that runs the adapter |
//! | `lock` | the lock, whose release starts what was posted |
//! | `state` | the adapter together with the records |
//! | `records` | each library's tables and unread events |
//! | `adapter`, `convert`, `entry` and the rest | opening the adapter, and the border with C |
//!
//! # Safety
//!
//! Every C function has the contract of its manual page: a pointer is null or valid, and an object is
//! alive and from this library. Since nothing is pinned, the program also sees to it that the bytes of a
//! region which requests and peers name are mapped, and its own. The safety comments call all that "the
//! contract".

#![cfg(target_os = "linux")]

mod adapter;
mod cm;
mod convert;
mod entry;
mod failure;
mod field;
mod lacking;
mod lock;
mod logging;
mod mailbox;
mod object;
mod process;
mod progress;
mod reasons;
mod records;
mod state;
mod turn;
mod umad;
mod verbs;
mod watch;

use bareverbs_shim::rdma_core::ffi;
