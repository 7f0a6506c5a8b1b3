//! The exclusive token.

#![allow(unsafe_code)]

use core::ops::{Deref, DerefMut};

use super::span::{Span, active_range};
use crate::{Refused, Result};

/// Registered memory that only its holder can reach. It dereferences to its active bytes.
///
/// Posting it moves it into the device, and the request's [`Completion`](crate::Completion) gives
/// it back. No peer can reach it, except as the target of a posted receive or read.
#[derive(Debug)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Buffer(pub(crate) Span);

active_range!(Buffer);

impl Buffer {
    /// Keeps the first `at` bytes, and gives the rest as a buffer of its own. All the bytes of
    /// both become active.
    ///
    /// # Errors
    ///
    /// `InvalidParameter` if either part would be empty.
    pub fn split_off(&mut self, at: usize) -> Result<Self> {
        self.0.split_off(at).map(Self)
    }

    /// Undoes a split: takes in the buffer just before or after this one. All bytes become active.
    ///
    /// # Errors
    ///
    /// `InvalidParameterMix` if the two are not neighbours in one region.
    pub fn join(&mut self, other: Self) -> Result<(), Refused<Self>> {
        self.0.absorb(&other.0).map_err(|error| error.giving_back(other))
    }
}

impl Deref for Buffer {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        // SAFETY: no other token overlaps this one, it is not posted, and its region is local.
        unsafe { self.0.bytes().as_ref() }
    }
}

impl DerefMut for Buffer {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: as in `deref`; and a `Buffer` is only ever made over writable memory.
        unsafe { self.0.bytes().as_mut() }
    }
}
