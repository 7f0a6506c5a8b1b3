//! Memory that another process has too.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::ptr::{self, NonNull};
use std::sync::atomic::AtomicU32;

use rustix::fs::{
    MemfdFlags, SealFlags, fcntl_add_seals, fcntl_get_seals, fstat, ftruncate, memfd_create,
};
use rustix::io::Errno;
use rustix::mm::{MapFlags, ProtFlags, mmap, munmap};

/// `LEN` bytes of a file that cannot shrink. An access that is out of bounds panics.
pub(in crate::link) struct SharedMemory<const LEN: usize>(NonNull<u8>);

// SAFETY: a mapping belongs to no thread.
unsafe impl<const LEN: usize> Send for SharedMemory<LEN> {}
// SAFETY: a shared reference only reads, or uses atomics.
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

    /// # Safety
    ///
    /// No process writes to these bytes while they are lent.
    #[inline]
    pub(in crate::link) unsafe fn bytes(&self, offset: usize, len: usize) -> &[u8] {
        // SAFETY: they are within the mapping, and the caller vouches for the rest.
        unsafe { NonNull::slice_from_raw_parts(self.at(offset, len), len).as_ref() }
    }

    /// # Safety
    ///
    /// No other mapping of these bytes is used while they are lent.
    #[inline]
    pub(in crate::link) unsafe fn bytes_mut(&mut self, offset: usize, len: usize) -> &mut [u8] {
        // SAFETY: they are within the mapping, and the caller vouches for the rest.
        unsafe { NonNull::slice_from_raw_parts(self.at(offset, len), len).as_mut() }
    }
}

impl<const LEN: usize> Drop for SharedMemory<LEN> {
    fn drop(&mut self) {
        // SAFETY: it is our mapping, and nothing borrows it any more.
        let _ = unsafe { munmap(self.0.as_ptr().cast(), LEN) };
    }
}
