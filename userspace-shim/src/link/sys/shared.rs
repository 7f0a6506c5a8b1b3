//! Memory that another process can change at any time.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::ptr::{self, NonNull};
use std::sync::atomic::AtomicU32;

use bareverbs::provider::{read_shared, write_shared};
use rustix::fs::{
    MemfdFlags, SealFlags, fcntl_add_seals, fcntl_get_seals, fstat, ftruncate, memfd_create,
};
use rustix::io::Errno;
use rustix::mm::{MapFlags, ProtFlags, mmap, munmap};

/// `LEN` bytes of a file that cannot shrink. They are only copied or used as atomics, and an access
/// that is out of bounds panics.
pub(in crate::link) struct SharedMemory<const LEN: usize>(NonNull<u8>);

// SAFETY: a mapping belongs to no thread.
unsafe impl<const LEN: usize> Send for SharedMemory<LEN> {}
// SAFETY: every access is atomic.
unsafe impl<const LEN: usize> Sync for SharedMemory<LEN> {}

impl<const LEN: usize> SharedMemory<LEN> {
    /// Zeroed memory, and the descriptor with which another process maps it.
    pub(in crate::link) fn create() -> Result<(Self, OwnedFd), Errno> {
        let file = memfd_create("bareverbs", MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?;
        ftruncate(&file, LEN as u64)?;
        fcntl_add_seals(&file, SealFlags::SHRINK | SealFlags::GROW | SealFlags::SEAL)?;
        Ok((Self::map(file.as_fd())?, file))
    }

    /// Refuses a file whose pages could go missing, since touching one would raise `SIGBUS`.
    pub(in crate::link) fn map(file: BorrowedFd<'_>) -> Result<Self, Errno> {
        let is_sealed = fcntl_get_seals(file)?.contains(SealFlags::SHRINK);
        if !is_sealed || usize::try_from(fstat(file)?.st_size) != Ok(LEN) {
            return Err(Errno::INVAL);
        }
        let access = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: the kernel chooses the address, so nothing is replaced.
        let start = unsafe { mmap(ptr::null_mut(), LEN, access, MapFlags::SHARED, file, 0) }?;
        NonNull::new(start.cast()).map(Self).ok_or(Errno::NOMEM)
    }

    #[inline]
    fn at(&self, offset: usize, len: usize) -> NonNull<u8> {
        assert!(offset <= LEN && len <= LEN - offset);
        // SAFETY: that is within the mapping.
        unsafe { self.0.add(offset) }
    }

    #[inline]
    pub(in crate::link) fn word(&self, offset: usize) -> &AtomicU32 {
        assert!(offset.is_multiple_of(size_of::<AtomicU32>()));
        // SAFETY: it is aligned and within the mapping, which lasts as long as `self`.
        unsafe { self.at(offset, size_of::<AtomicU32>()).cast().as_ref() }
    }

    #[inline]
    pub(in crate::link) fn read(&self, offset: usize, to: &mut [u8]) {
        // SAFETY: the bytes are within the mapping, into which no slice points.
        unsafe { read_shared(self.at(offset, to.len()), to) }
    }

    #[inline]
    pub(in crate::link) fn write(&self, offset: usize, from: &[u8]) {
        // SAFETY: the bytes are within the mapping, to which only references to atomics exist.
        unsafe { write_shared(from, self.at(offset, from.len())) }
    }
}

impl<const LEN: usize> Drop for SharedMemory<LEN> {
    fn drop(&mut self) {
        // SAFETY: it is our mapping, and nothing borrows it any more.
        let _ = unsafe { munmap(self.0.as_ptr().cast(), LEN) };
    }
}
