//! Memory to register, with guard bytes on both sides of each part.

use std::ops::Range;
use std::ptr::NonNull;

/// What memory holds that no peer may read or change.
pub(crate) const SECRET: u8 = 0xd7;

const LEN: usize = 32 << 10;
const GAP: usize = 64;

#[repr(align(64))]
struct Bytes {
    _all: [u8; LEN],
}

pub(crate) struct Guarded {
    start: NonNull<Bytes>,
    guards: Vec<Range<usize>>,
    used: usize,
}

impl Guarded {
    pub(crate) fn new() -> Self {
        let start = NonNull::from(Box::leak(Box::new(Bytes { _all: [SECRET; LEN] })));
        Self { start, guards: Vec::from_iter(Some(0..GAP)), used: GAP }
    }

    fn at(&self, range: Range<usize>) -> NonNull<[u8]> {
        assert!(range.start <= range.end && range.end <= LEN);
        // SAFETY: that is within the allocation.
        let first = unsafe { self.start.cast::<u8>().add(range.start) };
        NonNull::slice_from_raw_parts(first, range.len())
    }

    /// `len` bytes of [`SECRET`].
    ///
    /// # Safety
    ///
    /// They are not used after this is dropped.
    pub(crate) unsafe fn lend(&mut self, len: usize) -> &'static mut [u8] {
        let part = self.used..self.used + len;
        self.used = (part.end + GAP).next_multiple_of(GAP);
        self.guards.push(part.end..self.used);
        // SAFETY: no part is lent twice, and the caller vouches for how long it is used.
        unsafe { self.at(part).as_mut() }
    }

    #[track_caller]
    pub(crate) fn assert_intact(&self) {
        for guard in &self.guards {
            // SAFETY: guards are never lent.
            let bytes = unsafe { self.at(guard.clone()).as_ref() };
            assert!(is_all(bytes, SECRET), "the guard at {guard:?} is {bytes:02x?}");
        }
    }
}

impl Drop for Guarded {
    fn drop(&mut self) {
        // SAFETY: it came from a box, and what was lent is no longer used.
        drop(unsafe { Box::from_raw(self.start.as_ptr()) });
    }
}

/// This is one `memcmp`, where a loop would report each byte to the fuzzer.
pub(crate) fn is_all(bytes: &[u8], value: u8) -> bool {
    bytes.first().is_none_or(|&first| first == value && bytes[1..] == bytes[..bytes.len() - 1])
}
