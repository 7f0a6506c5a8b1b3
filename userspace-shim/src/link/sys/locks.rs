//! Locks on ranges of a file that belong to its open description, and so end with their process.

use std::ops::Range;
use std::os::fd::{AsRawFd, BorrowedFd};

use rustix::io::Errno;

use super::check;

fn control(
    file: BorrowedFd<'_>,
    command: libc::c_int,
    kind: libc::c_int,
    range: &Range<i64>,
) -> Result<libc::flock, Errno> {
    // SAFETY: it is made of integers, for which zero is a value.
    let mut lock: libc::flock = unsafe { std::mem::zeroed() };
    (lock.l_type, lock.l_whence) = (kind as _, libc::SEEK_SET as _);
    #[allow(clippy::useless_conversion, reason = "some targets have 32-bit offsets")]
    let offset = |value: i64| value.try_into().map_err(|_| Errno::OVERFLOW);
    (lock.l_start, lock.l_len) = (offset(range.start)?, offset(range.end - range.start)?);
    // SAFETY: these commands take a `flock`, which outlives the call.
    check(unsafe { libc::fcntl(file.as_raw_fd(), command, &raw mut lock) }).map(|_| lock)
}

/// Takes a range unless another description has any of it, and says whether it did.
pub(in crate::link) fn take(file: BorrowedFd<'_>, range: &Range<i64>) -> Result<bool, Errno> {
    match control(file, libc::F_OFD_SETLK, libc::F_WRLCK, range) {
        Err(Errno::AGAIN | Errno::ACCESS) => Ok(false),
        other => other.map(|_| true),
    }
}

/// An empty range stands for all from its start on.
pub(in crate::link) fn release(file: BorrowedFd<'_>, range: &Range<i64>) {
    // This fails only if a lock has to be split, which none of ours has.
    let _ = control(file, libc::F_OFD_SETLK, libc::F_UNLCK, range);
}

/// The whole of any one lock that another description has in a range.
pub(in crate::link) fn find(file: BorrowedFd<'_>, range: &Range<i64>) -> Option<Range<i64>> {
    let lock = control(file, libc::F_OFD_GETLK, libc::F_WRLCK, range).ok()?;
    #[allow(clippy::useless_conversion, reason = "some targets have 32-bit offsets")]
    let (start, len) = (i64::from(lock.l_start), i64::from(lock.l_len));
    (i32::from(lock.l_type) != libc::F_UNLCK).then(|| start..start.saturating_add(len))
}
