//! How much of the heap is in use.

/// In bytes, by glibc's count: its arenas, and the blocks that it has mapped one by one.
pub(crate) fn in_use() -> usize {
    // SAFETY: it has no preconditions.
    let counts = unsafe { libc::mallinfo2() };
    counts.uordblks + counts.hblkhd
}
