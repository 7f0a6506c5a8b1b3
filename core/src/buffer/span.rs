//! What every token is made of: a share in a region, and a part of its bytes.

#![allow(unsafe_code)]

use core::fmt;
use core::ops::{Bound, Range, RangeBounds};
use core::ptr::NonNull;
use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::Relaxed;

use super::Memory;
use crate::error::ensure;
use crate::request::{Keys, Sge};
use crate::storage::Counted;
use crate::{Access, Error, Lkey, Mr, Pd, RemoteAddr, Result, Rkey, Status};

/// The memory under a region.
pub(crate) enum Backing {
    Writable(Memory),
    ReadOnly(&'static [u8]),
}

impl Backing {
    #[inline]
    pub(crate) fn bytes(&self) -> NonNull<[u8]> {
        match self {
            Self::Writable(memory) => {
                let (start, len) = memory.0.raw_parts();
                NonNull::slice_from_raw_parts(start, len)
            }
            Self::ReadOnly(bytes) => NonNull::from(*bytes),
        }
    }

    pub(crate) fn into_memory(self) -> Option<Memory> {
        match self {
            Self::Writable(memory) => Some(memory),
            Self::ReadOnly(_) => None,
        }
    }
}

/// A registration, shared by its tokens and by the device for as long as it lasts. The memory is
/// freed only when all of them have let go, so a token proves both its memory and its registration.
pub(crate) struct Region {
    pub(crate) mr: Mr,
    pub(crate) pd: Pd,
    pub(crate) backing: Backing,
    // These change only while the device holds the one token, so they need no ordering.
    access: AtomicU32,
    lkey: AtomicU32,
    rkey: AtomicU32,
}

impl Region {
    pub(crate) fn new(mr: Mr, pd: Pd, backing: Backing) -> Self {
        let [access, lkey, rkey] = [0; 3].map(AtomicU32::new);
        Self { mr, pd, backing, access, lkey, rkey }
    }

    pub(crate) fn access(&self) -> Access {
        Access::from_bits_retain(self.access.load(Relaxed))
    }

    pub(crate) fn registered(&self, access: Access, keys: Keys) {
        self.access.store(access.bits(), Relaxed);
        self.lkey.store(keys.lkey().get(), Relaxed);
        self.rkey.store(keys.rkey().get(), Relaxed);
    }
}

/// A part of a region. `active` lies within `extent`, which lies within the region.
#[derive(Clone)]
pub struct Span {
    region: Counted<Region>,
    extent: Range<usize>,
    active: Range<usize>,
}

impl Span {
    pub(crate) fn whole(region: Counted<Region>) -> Self {
        let extent = 0..region.backing.bytes().len();
        Self { region, active: extent.clone(), extent }
    }

    #[inline]
    pub(crate) fn region(&self) -> &Counted<Region> {
        &self.region
    }

    pub(crate) fn is_whole(&self) -> bool {
        self.capacity() == self.region.backing.bytes().len()
    }

    #[inline]
    pub(super) fn capacity(&self) -> usize {
        self.extent.len()
    }

    /// The active bytes.
    #[inline]
    pub(super) fn bytes(&self) -> NonNull<[u8]> {
        // SAFETY: the active range lies within the region.
        let start = unsafe { self.region.backing.bytes().cast::<u8>().add(self.active.start) };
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
        self.bytes().addr().get() as u64
    }

    pub(super) fn remote(&self) -> RemoteAddr {
        RemoteAddr::new(self.address(), Rkey::new(self.region.rkey.load(Relaxed)))
    }

    /// The active bytes, as a segment for a QP in `pd`.
    #[inline]
    pub(crate) fn sge(&self, pd: Pd) -> Result<Sge> {
        let subject = "the buffer belongs to another protection domain";
        ensure(self.region.pd == pd, Status::InvalidParameterMix, subject)?;
        let len = u32::try_from(self.active.len())
            .map_err(|_| Error::new(Status::InvalidParameter, "max_message_size"))?;
        Ok(Sge::new(self.address(), len, Lkey::new(self.region.lkey.load(Relaxed))))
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
