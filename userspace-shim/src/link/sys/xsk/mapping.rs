//! Memory that the kernel reads and writes too.

use std::os::fd::BorrowedFd;
use std::ptr::{self, NonNull};

use rustix::io::Errno;
use rustix::mm::{MapFlags, ProtFlags, mmap, mmap_anonymous, munmap};

const ACCESS: ProtFlags = ProtFlags::READ.union(ProtFlags::WRITE);

pub(super) struct Mapping {
    start: NonNull<u8>,
    len: usize,
}

// SAFETY: a mapping belongs to no thread.
unsafe impl Send for Mapping {}
// SAFETY: it gives out only pointers.
unsafe impl Sync for Mapping {}

impl Mapping {
    /// Zeroed memory. It is shared so that a `fork` cannot part it from the pages that the kernel has.
    pub(super) fn anonymous(len: usize) -> Result<Self, Errno> {
        // SAFETY: the kernel chooses the address, so nothing is replaced.
        let start = unsafe { mmap_anonymous(ptr::null_mut(), len, ACCESS, MapFlags::SHARED) }?;
        Ok(Self { start: NonNull::new(start.cast()).ok_or(Errno::NOMEM)?, len })
    }

    pub(super) fn of(socket: BorrowedFd<'_>, offset: u64, len: usize) -> Result<Self, Errno> {
        let flags = MapFlags::SHARED | MapFlags::POPULATE;
        // SAFETY: the kernel chooses the address, so nothing is replaced.
        let start = unsafe { mmap(ptr::null_mut(), len, ACCESS, flags, socket, offset) }?;
        Ok(Self { start: NonNull::new(start.cast()).ok_or(Errno::NOMEM)?, len })
    }

    /// Panics unless the bytes are within the mapping.
    #[inline]
    pub(super) fn at(&self, offset: usize, len: usize) -> NonNull<[u8]> {
        assert!(offset <= self.len && len <= self.len - offset);
        // SAFETY: that is within the mapping.
        NonNull::slice_from_raw_parts(unsafe { self.start.add(offset) }, len)
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: it is our mapping, and nothing borrows it any more. The kernel has its own hold on
        // the pages that it still uses.
        _ = unsafe { munmap(self.start.as_ptr().cast(), self.len) };
    }
}
