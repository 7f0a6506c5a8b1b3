//! A registration, as its tokens share it.

#![allow(unsafe_code)]

use core::cell::UnsafeCell;
use core::ptr::NonNull;

use super::{Memory, Span};
use crate::{Mr, RegionAttr};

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
