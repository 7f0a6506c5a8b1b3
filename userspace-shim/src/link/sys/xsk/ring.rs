//! A ring with the kernel at its other end.

use std::marker::PhantomData;
use std::os::fd::BorrowedFd;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicU32, Ordering};

use rustix::io::Errno;
use rustix::net::xdp::{XdpRingFlags, XdpRingOffset};

use super::mapping::Mapping;

/// `LEN` entries, which are integers or structs of them. `LEN` is a power of two.
struct Ring<T, const LEN: usize> {
    memory: Mapping,
    /// Where the kernel has put each part.
    producer: usize,
    consumer: usize,
    flags: usize,
    entries: usize,
    entry: PhantomData<T>,
}

impl<T, const LEN: usize> Ring<T, LEN> {
    fn map(socket: BorrowedFd<'_>, page: u64, layout: XdpRingOffset) -> Result<Self, Errno> {
        let entries = layout.desc as usize;
        Ok(Self {
            memory: Mapping::of(socket, page, entries + LEN * size_of::<T>())?,
            producer: layout.producer as usize,
            consumer: layout.consumer as usize,
            flags: layout.flags.ok_or(Errno::NOSYS)? as usize,
            entries,
            entry: PhantomData,
        })
    }

    #[inline]
    fn word(&self, offset: usize) -> &AtomicU32 {
        // SAFETY: the kernel has an aligned word there, which it too reads and writes whole.
        unsafe { self.memory.at(offset, size_of::<AtomicU32>()).cast().as_ref() }
    }

    #[inline]
    fn entry(&self, index: u32) -> NonNull<T> {
        self.memory.at(self.entries + index as usize % LEN * size_of::<T>(), size_of::<T>()).cast()
    }
}

/// A ring that we write.
pub(super) struct Producer<T, const LEN: usize> {
    ring: Ring<T, LEN>,
    next: u32,
    published: u32,
}

impl<T, const LEN: usize> Producer<T, LEN> {
    pub(super) fn map(socket: BorrowedFd<'_>, page: u64, at: XdpRingOffset) -> Result<Self, Errno> {
        Ok(Self { ring: Ring::map(socket, page, at)?, next: 0, published: 0 })
    }

    /// The kernel sees the entry after [`publish`](Self::publish).
    ///
    /// # Safety
    ///
    /// The entry must be for a chunk that is ours, of no more than `LEN` that use this ring. The
    /// kernel has then read the one that this replaces.
    #[inline]
    pub(super) unsafe fn push(&mut self, entry: T) {
        // SAFETY: the kernel has aligned the entries, and is done with this one.
        unsafe { self.ring.entry(self.next).write(entry) };
        self.next = self.next.wrapping_add(1);
    }

    /// Says whether there was anything new.
    #[inline]
    pub(super) fn publish(&mut self) -> bool {
        let is_new = std::mem::replace(&mut self.published, self.next) != self.next;
        if is_new {
            // A driver sets its flag and then looks at the ring, so this must precede our look at
            // the flag.
            self.ring.word(self.ring.producer).store(self.next, Ordering::SeqCst);
        }
        is_new
    }

    /// How many entries have been pushed, modulo 2³².
    #[inline]
    pub(super) const fn pushed(&self) -> u32 {
        self.next
    }

    /// How many of those the kernel has said that it took.
    #[inline]
    pub(super) fn taken(&self) -> u32 {
        self.ring.word(self.ring.consumer).load(Ordering::Acquire)
    }

    /// Whether the kernel will not look at the ring without a system call.
    #[inline]
    pub(super) fn needs_wakeup(&self) -> bool {
        let flags = self.ring.word(self.ring.flags).load(Ordering::SeqCst);
        flags & XdpRingFlags::XDP_RING_NEED_WAKEUP.bits() != 0
    }
}

/// A ring that we read.
pub(super) struct Consumer<T, const LEN: usize> {
    ring: Ring<T, LEN>,
    next: u32,
    /// The kernel's index when we last looked. Its cache line is busy.
    end: u32,
    released: u32,
}

impl<T: Copy, const LEN: usize> Consumer<T, LEN> {
    pub(super) fn map(socket: BorrowedFd<'_>, page: u64, at: XdpRingOffset) -> Result<Self, Errno> {
        Ok(Self { ring: Ring::map(socket, page, at)?, next: 0, end: 0, released: 0 })
    }

    #[inline]
    pub(super) fn is_empty(&mut self) -> bool {
        if self.next == self.end {
            self.end = self.ring.word(self.ring.producer).load(Ordering::Acquire);
        }
        self.next == self.end
    }

    #[inline]
    pub(super) fn pop(&mut self) -> Option<T> {
        if self.is_empty() {
            return None;
        }
        // SAFETY: the kernel has written this entry, and leaves it alone until it is released.
        let entry = unsafe { self.ring.entry(self.next).read() };
        self.next = self.next.wrapping_add(1);
        Some(entry)
    }

    /// Gives the places of the popped entries back.
    #[inline]
    pub(super) fn release(&mut self) {
        if std::mem::replace(&mut self.released, self.next) != self.next {
            self.ring.word(self.ring.consumer).store(self.next, Ordering::Release);
        }
    }
}
