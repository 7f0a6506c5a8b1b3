//! The token for memory that peers can change.

#![allow(unsafe_code)]

use core::ptr::NonNull;
use core::sync::atomic::AtomicU32;
#[cfg(target_has_atomic = "64")]
use core::sync::atomic::AtomicU64;

use super::racy::{read_shared, write_shared};
use super::span::{Span, active_range};
use crate::error::ensure;
use crate::{RemoteAddr, Result, Status};

/// Registered memory that peers can reach, from [`Device::expose`](crate::Device::expose).
///
/// It may change at any moment, so it lends no slices: copy bytes in and out, or use atomic words.
/// A copy that overlaps another access may see a mix of old and new bytes. Offsets count from the
/// first active byte. It can be cloned, and posted as the source or the target of a request.
///
/// Rust's memory model defines a race between atomic accesses only if they have the same size. So let
/// threads that share a word without a lock use the same one of the methods for it.
#[derive(Clone, Debug)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Exposed(pub(crate) Span);

active_range!(Exposed);

impl Exposed {
    /// Where peers find the first active byte. The key opens the whole region.
    pub fn remote(&self) -> RemoteAddr {
        self.0.remote()
    }

    /// How many bytes are active.
    pub fn len(&self) -> usize {
        self.0.bytes().len()
    }

    /// Whether no bytes are active.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Fills `to` with the bytes at `offset`.
    ///
    /// # Errors
    ///
    /// `InvalidParameter` if they are not all active.
    #[inline]
    pub fn read(&self, offset: usize, to: &mut [u8]) -> Result<()> {
        let from = self.at(offset, to.len())?;
        // SAFETY: the bytes are in the region, and no slice of an exposed region exists.
        unsafe { read_shared(from, to) };
        Ok(())
    }

    /// Copies `from` to the bytes at `offset`.
    ///
    /// # Errors
    ///
    /// `InvalidParameter` if they are not all active.
    #[inline]
    pub fn write(&self, offset: usize, from: &[u8]) -> Result<()> {
        let to = self.at(offset, from.len())?;
        // SAFETY: the bytes are in the region, which is writable, and no slice of it exists.
        unsafe { write_shared(from, to) };
        Ok(())
    }

    /// The 32-bit word at `offset`.
    ///
    /// # Errors
    ///
    /// `InvalidParameter` if it is not active, or its address is not a multiple of 4.
    pub fn atomic_u32(&self, offset: usize) -> Result<&AtomicU32> {
        // SAFETY: the word is aligned and in the region, of which no slice exists while a token does.
        self.word(offset).map(|word| unsafe { word.as_ref() })
    }

    /// The 64-bit word at `offset`, which is what a peer's atomic operations work on. They are
    /// atomic against this only on a device whose [`Atomicity`](crate::Atomicity) is `Global`.
    ///
    /// # Errors
    ///
    /// `InvalidParameter` if it is not active, or its address is not a multiple of 8.
    #[cfg(target_has_atomic = "64")]
    pub fn atomic_u64(&self, offset: usize) -> Result<&AtomicU64> {
        // SAFETY: the word is aligned and in the region, of which no slice exists while a token does.
        self.word(offset).map(|word| unsafe { word.as_ref() })
    }

    fn word<T>(&self, offset: usize) -> Result<NonNull<T>> {
        let word = self.at(offset, size_of::<T>())?.cast::<T>();
        ensure(word.is_aligned(), Status::InvalidParameter, "the word is not aligned")?;
        Ok(word)
    }

    #[inline]
    fn at(&self, offset: usize, len: usize) -> Result<NonNull<u8>> {
        let inside = offset.checked_add(len).is_some_and(|end| end <= self.len());
        ensure(inside, Status::InvalidParameter, "offset")?;
        // SAFETY: `offset` is within the active bytes.
        Ok(unsafe { self.0.bytes().cast::<u8>().add(offset) })
    }
}
