//! What every token is made of: a share in a region, and a part of its bytes.

#![allow(unsafe_code)]

use core::fmt;
use core::ops::{Bound, Range, RangeBounds};
use core::ptr::NonNull;

use super::Region;
use crate::error::ensure;
use crate::request::Sge;
use crate::storage::Counted;
use crate::{Error, Pd, RemoteAddr, Result, Status};

/// A part of a region. `active` lies within `extent`, which lies within the region.
#[derive(Clone)]
pub struct Span {
    region: Counted<Region>,
    extent: Range<usize>,
    active: Range<usize>,
}

impl Span {
    pub(crate) fn whole(region: Counted<Region>) -> Self {
        let extent = 0..region.bytes().len();
        Self { region, active: extent.clone(), extent }
    }

    #[inline]
    pub(crate) fn region(&self) -> &Counted<Region> {
        &self.region
    }

    /// Covers all of the region again, whose memory may be another by now.
    ///
    /// # Safety
    ///
    /// The region has no other token.
    pub(crate) unsafe fn cover(&mut self) {
        self.extent = 0..self.region.bytes().len();
        self.reset_range();
    }

    pub(crate) fn is_whole(&self) -> bool {
        self.capacity() == self.region.bytes().len()
    }

    #[inline]
    pub(super) fn capacity(&self) -> usize {
        self.extent.len()
    }

    /// The active bytes.
    #[inline]
    pub(crate) fn bytes(&self) -> NonNull<[u8]> {
        // SAFETY: the active range lies within the region.
        let start = unsafe { self.region.bytes().cast::<u8>().add(self.active.start) };
        NonNull::slice_from_raw_parts(start, self.active.len())
    }

    pub(super) fn range(&self) -> Range<usize> {
        let base = self.extent.start;
        self.active.start.wrapping_sub(base)..self.active.end.wrapping_sub(base)
    }

    #[inline]
    pub(super) fn set_range(&mut self, range: impl RangeBounds<usize>) -> Result<()> {
        let start = match range.start_bound() {
            Bound::Included(&start) => start,
            Bound::Excluded(start) => start.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(end) => end.saturating_add(1),
            Bound::Excluded(&end) => end,
            Bound::Unbounded => self.capacity(),
        };
        ensure(start <= end && end <= self.capacity(), Status::InvalidParameter, "range")?;
        self.active = self.extent.start.wrapping_add(start)..self.extent.start.wrapping_add(end);
        Ok(())
    }

    #[inline]
    pub(super) fn reset_range(&mut self) {
        self.active = self.extent.clone();
    }

    /// Keeps the first `at` bytes, and gives the rest. Both parts become wholly active.
    pub(super) fn split_off(&mut self, at: usize) -> Result<Self> {
        ensure(0 < at && at < self.capacity(), Status::InvalidParameter, "split point")?;
        let extent = self.extent.start.wrapping_add(at)..self.extent.end;
        self.extent.end = extent.start;
        self.reset_range();
        Ok(Self { region: self.region.clone(), active: extent.clone(), extent })
    }

    /// Grows over `other`, which the caller must then drop.
    pub(super) fn absorb(&mut self, other: &Self) -> Result<()> {
        let (ours, theirs) = (&self.extent, &other.extent);
        let touching = ours.end == theirs.start || theirs.end == ours.start;
        let neighbours = touching && self.region.is_same(&other.region);
        ensure(neighbours, Status::InvalidParameterMix, "the buffers are not neighbours")?;
        self.extent = ours.start.min(theirs.start)..ours.end.max(theirs.end);
        self.reset_range();
        Ok(())
    }

    #[inline]
    fn address(&self) -> u64 {
        self.region.attr().address().wrapping_add(self.active.start as u64)
    }

    pub(crate) fn remote(&self) -> RemoteAddr {
        RemoteAddr::new(self.address(), self.region.attr().rkey())
    }

    /// The active bytes, as a segment for a QP in `pd`.
    #[inline]
    pub(crate) fn sge(&self, pd: Pd) -> Result<Sge> {
        let subject = "the buffer belongs to another protection domain";
        ensure(self.region.attr().pd() == pd, Status::InvalidParameterMix, subject)?;
        let len = u32::try_from(self.active.len())
            .map_err(|_| Error::new(Status::InvalidParameter, "max_message_size"))?;
        Ok(Sge::new(self.address(), len, self.region.attr().lkey()))
    }
}

impl fmt::Debug for Span {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{:?} of {} bytes in {:?}", self.range(), self.capacity(), self.region.mr)
    }
}

#[cfg(feature = "defmt")]
impl defmt::Format for Span {
    fn format(&self, out: defmt::Formatter<'_>) {
        defmt::write!(out, "{} of {} bytes in {}", self.range(), self.capacity(), self.region.mr);
    }
}

/// Gives a token the methods that choose its active range.
macro_rules! active_range {
    ($token:ty) => {
        impl $token {
            /// How many bytes the token holds, active or not.
            #[inline]
            pub fn capacity(&self) -> usize {
                self.0.capacity()
            }

            /// Which of them are active.
            pub fn range(&self) -> core::ops::Range<usize> {
                self.0.range()
            }

            /// Makes `range` the active bytes: the only ones that requests and accessors see. It
            /// counts from the token's first byte, and stays until it is set again.
            ///
            /// # Errors
            ///
            /// `InvalidParameter` if it is not within the [`capacity`](Self::capacity).
            #[inline]
            pub fn set_range(
                &mut self,
                range: impl core::ops::RangeBounds<usize>,
            ) -> $crate::Result<()> {
                self.0.set_range(range)
            }

            /// Makes all of the token's bytes active.
            #[inline]
            pub fn reset_range(&mut self) {
                self.0.reset_range();
            }
        }
    };
}

pub(super) use active_range;
