//! A provider's side of a lane.

#![allow(unsafe_code)]

use core::any::TypeId;
use core::fmt;
use core::ptr::NonNull;

use super::DataPath;
use crate::{Arena, Qp, Result};

/// The data path of one CQ and its QPs, which works without the provider that it came from. It is
/// called only with the handles that [`detach_lane`](crate::Provider::detach_lane) was given, and
/// never for a bind, an SRQ, arming or peeking. It may refuse an invalidation with `NotSupported`.
///
/// # Safety
///
/// Beyond the duties of [`DataPath`], an implementation must:
///
/// - stay sound whatever another thread does with the provider meanwhile, which may be moved, fail,
///   lose its device or be dropped;
/// - keep the promise of [`has_stopped`](Self::has_stopped).
pub unsafe trait LanePath: DataPath + Send {
    /// Whether a QP is in the error state, and the device touches the memory of none of its requests.
    /// It is asked after a request has failed and after [`fail_qp`](crate::Provider::fail_qp), and may
    /// wait for a flush that is under way.
    ///
    /// `true` lets the lane flush the QP's requests itself. The default suits a device that loses no
    /// flush completions: any that it does lose come once the lane is attached.
    fn has_stopped(&mut self, qp: Qp) -> bool {
        let _ = qp;
        false
    }
}

/// A [`LanePath`] of any type, in an arena.
///
/// Dropping this leaks the path, whose rings the device may still write to. Only
/// [`into_inner`](Self::into_inner) frees it.
pub struct LaneBox {
    path: NonNull<dyn LanePath>,
    type_id: TypeId,
    arena: Arena,
}

// SAFETY: it owns its path, which is `Send`.
unsafe impl Send for LaneBox {}

impl LaneBox {
    /// Takes [`Arena::bytes_for::<T>(1)`](Arena::bytes_for), and only then calls `make`, so that a
    /// provider moves nothing out unless there is room.
    ///
    /// # Errors
    ///
    /// `NoMemory` if the arena has no room.
    pub fn new<T: LanePath + 'static>(arena: Arena, make: impl FnOnce() -> T) -> Result<Self> {
        let path = arena.take_for::<T>()?;
        // SAFETY: the allocation is large and aligned enough.
        unsafe { path.write(make()) };
        Ok(Self { path, type_id: TypeId::of::<T>(), arena })
    }

    /// The path, if it is a `T`.
    pub fn into_inner<T: LanePath + 'static>(self) -> Option<T> {
        // SAFETY: `new` put a `T` there, and this was its only owner.
        (self.type_id == TypeId::of::<T>()).then(|| unsafe { self.arena.unbox(self.path.cast()) })
    }

    #[inline]
    pub(crate) fn get(&mut self) -> &mut (dyn LanePath + 'static) {
        // SAFETY: it owns the path, and is borrowed mutably.
        unsafe { self.path.as_mut() }
    }
}

impl fmt::Debug for LaneBox {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("LaneBox").finish_non_exhaustive()
    }
}
