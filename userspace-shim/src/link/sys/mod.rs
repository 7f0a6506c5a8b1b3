//! The system calls that have no safe wrapper in rustix.

#![allow(
    clippy::cast_possible_truncation,
    reason = "small sizes and constants, in fields whose types differ between C libraries"
)]

pub(super) mod batch;
pub(super) mod bpf;
pub(super) mod interface;
pub(super) mod locks;
pub(super) mod shared;
pub(super) mod socket;
pub(super) mod xsk;

use rustix::io::Errno;

/// The count that a C call returned, or the error that it left.
fn check(returned: libc::c_int) -> Result<usize, Errno> {
    usize::try_from(returned)
        .map_err(|_| Errno::from_io_error(&std::io::Error::last_os_error()).unwrap_or(Errno::IO))
}
