//! What every token is made of: a share in a region, and a part of its bytes.
//!
//! A region may in turn lie over another's token, so the two types are defined together.

#![allow(unsafe_code)]

use core::cell::UnsafeCell;
use core::fmt;
use core::ops::{Bound, Range, RangeBounds};
use core::ptr::NonNull;

use super::Memory;
use crate::error::ensure;
use crate::request::Sge;
use crate::storage::Counted;
use crate::{Error, Mr, Pd, RegionAttr, RemoteAddr, Result, Status};

/// The memory under a region.
pub(crate) enum Backing {
    Writable(Memory),
    ReadOnly(&'static [u8]),
    /// The active bytes of a frozen or exposed token, which keeps its own region that way.
    Shared(Span),
}

impl Backing {
    pub(crate) fn bytes(&self) -> NonNull<[u8]> {
        match self {
            Self::Writable(memory) => {
                let (start, len) = memory.0.raw_parts();
                NonNull::slice_from_raw_parts(start, len)
            }
            Self::ReadOnly(bytes) => NonNull::from(*bytes),
            Self::Shared(span) => span.bytes(),
        }
    }

    pub(crate) fn into_memory(self) -> Option<Memory> {
        match self {
            Self::Writable(memory) => Some(memory),
            Self::ReadOnly(_) | Self::Shared(_) => None,
        }
    }
}

/// A registration, shared by its tokens and by the device for as long as it lasts. The memory is
/// freed only when all of them have let go, so a token proves both its memory and its registration.
pub(crate) struct Region {
    pub(crate) mr: Mr,
    state: UnsafeCell<State>,
}

struct State {
    attr: RegionAttr,
    /// Those of `backing`.
    bytes: NonNull<[u8]>,
    backing: Backing,
}

// SAFETY: `bytes` is only a copy of what `backing` owns or borrows, which any thread may have.
unsafe impl Send for Region {}
// SAFETY: the state changes only while the device has the sole use of the region's one token.
unsafe impl Sync for Region {}

impl Region {
    pub(crate) fn new(mr: Mr, backing: Backing) -> Self {
        let state = State { attr: RegionAttr::ZERO, bytes: backing.bytes(), backing };
        Self { mr, state: UnsafeCell::new(state) }
    }

    #[inline]
    fn state(&self) -> &State {
        // SAFETY: whoever changes the state vouches that nobody is reading it.
        unsafe { &*self.state.get() }
    }

    #[inline]
    pub(crate) fn attr(&self) -> &RegionAttr {
        &self.state().attr
    }

    #[inline]
    pub(crate) fn bytes(&self) -> NonNull<[u8]> {
        self.state().bytes
    }

    /// Whether the region has its memory to itself, and may write it.
    pub(crate) fn owns_memory(&self) -> bool {
        matches!(self.state().backing, Backing::Writable(_))
    }

    pub(crate) fn into_backing(self) -> Backing {
        self.state.into_inner().backing
    }

    /// # Safety
    ///
    /// The region has at most one token, which the caller has to itself, and nothing that
    /// [`attr`](Self::attr) lent is in use.
    pub(crate) unsafe fn set_attr(&self, attr: &RegionAttr) {
        // SAFETY: nobody else can reach the state, so `attr` is apart from it. An assignment would be
        // the only use of `memmove` in a small image.
        unsafe { (&raw mut (*self.state.get()).attr).copy_from_nonoverlapping(attr, 1) };
    }

    /// Exchanges the memory under the region for `backing`.
    ///
    /// # Safety
    ///
    /// As for [`set_attr`](Self::set_attr), and the token is made to [cover](Span::cover) it.
    pub(crate) unsafe fn swap(&self, backing: &mut Backing) {
        // SAFETY: nobody else can reach the state.
        let state = unsafe { &mut *self.state.get() };
        state.bytes = backing.bytes();
        core::mem::swap(&mut state.backing, backing);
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
