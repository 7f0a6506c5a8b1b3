//! From the ways in which rdma-core reports a failure to an [`Error`].

use std::ffi::c_int;
use std::io;
use std::ptr::NonNull;

use bareverbs::{Error, Result, Status};

pub(super) const REMOVED: Error = Error::new(Status::DeviceRemoved, "the device was unplugged");
pub(super) const FULL: Error = Error::new(Status::NoMoreEntries, "the queue is full");

/// The error for an `errno` value.
#[cold]
pub(super) fn error(errno: c_int, subject: &'static str) -> Error {
    let status = match errno {
        // Linux answers every command so once it has taken the device from the process.
        libc::EIO | libc::ENODEV | libc::ENXIO => Status::DeviceRemoved,
        libc::EMFILE | libc::ENFILE | libc::EAGAIN => Status::InsufficientResources,
        libc::EPROTONOSUPPORT | libc::EAFNOSUPPORT => Status::NotSupported,
        libc::ENETDOWN => Status::HostUnreachable,
        libc::EFAULT => Status::AccessViolation,
        0 | libc::ENOENT => Status::Unsuccessful,
        _ => Status::from_errno(errno),
    };
    Error::new(status, subject)
}

pub(super) fn last() -> c_int {
    io::Error::last_os_error().raw_os_error().unwrap_or(0)
}

/// The `errno` behind a failed call's result. Most functions return it, some set it and return -1,
/// and some drivers return it negated.
pub(super) fn behind(result: c_int) -> c_int {
    if result == -1 { last() } else { result.saturating_abs() }
}

/// For a function that returns 0 on success.
pub(super) fn check(result: c_int, subject: &'static str) -> Result<()> {
    if result == 0 { Ok(()) } else { Err(error(behind(result), subject)) }
}

/// For a function that returns null on failure.
pub(super) fn created<T>(object: *mut T, subject: &'static str) -> Result<NonNull<T>> {
    NonNull::new(object).ok_or_else(|| error(last(), subject))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failure_is_read_in_each_of_its_three_forms() {
        let status = |result| check(result, "").unwrap_err().status();
        assert_eq!(status(libc::EBUSY), Status::Busy);
        assert_eq!(status(-libc::EINVAL), Status::InvalidParameter);
        // SAFETY: closing no descriptor does nothing.
        assert_eq!(status(unsafe { libc::close(-1) }), Status::InvalidHandle);
    }

    #[test]
    fn a_failure_with_no_errno_is_still_a_failure() {
        assert_eq!(error(0, "").status(), Status::Unsuccessful);
    }
}
