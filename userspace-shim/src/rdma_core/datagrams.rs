//! Address handles, and keeping them for the sends that name them.
//!
//! Some devices look a handle up only when the datagram leaves. So a QP holds a share in the handle
//! of every send that can still be in its queue, and the last share destroys it.

use std::collections::{TryReserveError, VecDeque};
use std::ptr::NonNull;
use std::sync::Arc;

use bareverbs::{Pd, Result};

use super::ffi::*;

/// One thread's share in a handle. Its sends count theirs in an `Rc` of this, which is not atomic.
#[derive(Clone)]
pub(super) struct AddressHandle {
    owned: Arc<Owned>,
    pub(super) pd: Pd,
}

struct Owned {
    verbs: &'static Verbs,
    raw: NonNull<ibv_ah>,
}

// SAFETY: a handle belongs to no thread.
unsafe impl Send for Owned {}
// SAFETY: a handle never changes.
unsafe impl Sync for Owned {}

impl AddressHandle {
    /// # Safety
    ///
    /// `raw` is a live handle that `verbs` made, and nothing else destroys it.
    pub(super) unsafe fn new(verbs: &'static Verbs, raw: NonNull<ibv_ah>, pd: Pd) -> Self {
        Self { owned: Arc::new(Owned { verbs, raw }), pd }
    }

    #[inline]
    pub(super) fn as_ptr(&self) -> *mut ibv_ah {
        self.owned.raw.as_ptr()
    }
}

impl Drop for Owned {
    fn drop(&mut self) {
        // SAFETY: it is ours, and its context is open. This fails only for a device that is gone.
        unsafe { (self.verbs.ibv_destroy_ah)(self.raw.as_ptr()) };
    }
}

/// The handles of a QP's latest sends. Unsignalled sends end unseen, but a queue that has taken
/// `depth` more has finished with them.
pub(super) struct Recent<T> {
    handles: VecDeque<T>,
    depth: usize,
}

impl<T> Recent<T> {
    pub(super) const fn new() -> Self {
        Self { handles: VecDeque::new(), depth: 0 }
    }

    /// `depth` is what the device's queue really holds.
    pub(super) fn reserve(&mut self, depth: u32) -> Result<(), TryReserveError> {
        let depth = self.depth.max(depth as usize);
        self.handles.try_reserve_exact(depth.saturating_sub(self.handles.len()))?;
        self.depth = depth;
        Ok(())
    }

    /// The queue has taken a send with this handle.
    #[inline]
    pub(super) fn push(&mut self, handle: T) {
        if self.handles.len() >= self.depth {
            self.handles.pop_front();
        }
        self.handles.push_back(handle);
    }

    pub(super) fn last(&self) -> Option<&T> {
        self.handles.back()
    }

    /// Puts what `other` makes of each handle in its place.
    pub(super) fn replace_each(&mut self, other: impl Fn(&T) -> T) {
        self.handles.iter_mut().for_each(|handle| *handle = other(handle));
    }

    /// The queue is empty.
    pub(super) fn clear(&mut self) {
        self.handles.clear();
    }
}

#[cfg(test)]
mod tests {
    use std::rc::Rc;

    use super::*;

    #[test]
    fn a_handle_is_held_until_a_whole_queue_of_sends_has_followed_it() {
        let (first, other, mut recent) = (Rc::new(()), Rc::new(()), Recent::new());
        recent.reserve(3).unwrap();
        let room = recent.handles.capacity();
        recent.push(Rc::clone(&first));
        let shares = [(); 3].map(|()| {
            recent.push(Rc::clone(&other));
            Rc::strong_count(&first)
        });
        assert_eq!((shares, recent.handles.capacity()), ([2, 2, 1], room));
    }
}
