//! The read-only, shareable token.

#![allow(unsafe_code)]

use core::ops::Deref;

use super::Buffer;
use super::span::{Span, active_range};
use crate::{Access, RemoteAddr};

/// Registered memory that nobody can write. It dereferences to its active bytes.
///
/// Clone it to send one payload many times at once; each clone has its own active range. Make one
/// from a [`Buffer`] with `From`, or with [`Device::publish`](crate::Device::publish) to let peers
/// read it, or from flash with [`Device::register_frozen`](crate::Device::register_frozen).
#[derive(Clone, Debug)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Frozen(pub(crate) Span);

active_range!(Frozen);

impl Frozen {
    /// Where peers find the first active byte, if they may read it. The key opens the whole region.
    pub fn remote(&self) -> Option<RemoteAddr> {
        self.0.region().attr().access().contains(Access::REMOTE_READ).then(|| self.0.remote())
    }
}

impl From<Buffer> for Frozen {
    fn from(buffer: Buffer) -> Self {
        Self(buffer.0)
    }
}

impl Deref for Frozen {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        // SAFETY: only frozen tokens overlap this one, no request writes to those, and its region
        // lets peers do no more than read.
        unsafe { self.0.bytes().as_ref() }
    }
}
