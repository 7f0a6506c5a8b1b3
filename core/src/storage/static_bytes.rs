//! A `static` that lends itself mutably, once.

#![allow(unsafe_code)]

use core::cell::UnsafeCell;
use core::sync::atomic::{AtomicBool, Ordering};

use crate::{Error, Result, Status};

/// `N` zero bytes in a `static`, to be taken once for an [`Arena`](crate::Arena) or a buffer. They
/// are aligned to 16 and take no room in flash.
///
/// ```
/// static BYTES: bareverbs::StaticBytes<1024> = bareverbs::StaticBytes::new();
///
/// assert_eq!(BYTES.take().map(|bytes| bytes.len()), Ok(1024));
/// assert!(BYTES.take().is_err());
/// ```
#[repr(C, align(16))]
pub struct StaticBytes<const N: usize> {
    bytes: UnsafeCell<[u8; N]>,
    taken: AtomicBool,
}

// SAFETY: the bytes are reached only through `take`, which lends them to one caller.
unsafe impl<const N: usize> Sync for StaticBytes<N> {}

impl<const N: usize> StaticBytes<N> {
    /// Bytes that have not been taken.
    pub const fn new() -> Self {
        Self { bytes: UnsafeCell::new([0; N]), taken: AtomicBool::new(false) }
    }

    /// The bytes, on the first call.
    ///
    /// # Errors
    ///
    /// `Busy` on every later one.
    #[expect(clippy::mut_from_ref, reason = "the flag makes the loan unique")]
    pub fn take(&'static self) -> Result<&'static mut [u8]> {
        if self.taken.swap(true, Ordering::Relaxed) {
            return Err(Error::new(Status::Busy, "the bytes are taken"));
        }
        // SAFETY: only one call finds the flag clear, and nothing else touches the bytes.
        Ok(unsafe { &mut *self.bytes.get() })
    }
}

impl<const N: usize> Default for StaticBytes<N> {
    fn default() -> Self {
        Self::new()
    }
}
