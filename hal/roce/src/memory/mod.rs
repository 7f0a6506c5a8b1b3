//! Memory keys, and the only code that touches registered memory.
//!
//! Every access looks its key up afresh, so a region that is revoked in the middle of a message is
//! out of reach from the next packet on.

#![allow(unsafe_code)]

mod access;
mod layout;
mod records;
mod regions;
mod state;
mod windows;

pub(crate) use access::{ATOMICITY, List, Reading, Writing};
pub(crate) use state::Memory;
