//! A shared value in an arena: `Arc`, without the heap.

#![allow(unsafe_code)]

use core::marker::PhantomData;
use core::mem::ManuallyDrop;
use core::ops::Deref;
use core::ptr::NonNull;
use core::sync::atomic::{AtomicUsize, Ordering, fence};

use super::Arena;
use crate::Result;

/// A value that lives until its last owner is dropped.
pub(crate) struct Counted<T>(NonNull<Inner<T>>, PhantomData<Inner<T>>);

struct Inner<T> {
    owners: AtomicUsize,
    arena: Arena,
    value: T,
}

/// A count that forgotten clones have driven this high sticks, and the value leaks. On a 32-bit
/// target that takes only minutes.
const STUCK: usize = usize::MAX / 2;

// SAFETY: as for `Arc`: any owner may read the value, and any may be the one that drops it.
unsafe impl<T: Send + Sync> Send for Counted<T> {}
// SAFETY: as above.
unsafe impl<T: Send + Sync> Sync for Counted<T> {}

impl<T> Counted<T> {
    /// The arena bytes that one takes.
    pub(crate) const BYTES: usize = Arena::bytes_for::<Inner<T>>(1);

    /// Gives `value` back if the arena is full.
    pub(crate) fn new(arena: Arena, value: T) -> Result<Self, crate::Refused<T>> {
        const { assert!(align_of::<Inner<T>>() <= 16) };
        let inner = match arena.take(Self::BYTES) {
            Ok(start) => start.cast::<Inner<T>>(),
            Err(error) => return Err(error.giving_back(value)),
        };
        // SAFETY: the allocation is large and aligned enough.
        unsafe { inner.write(Inner { owners: AtomicUsize::new(1), arena, value }) };
        Ok(Self(inner, PhantomData))
    }

    /// How many owners there are. All that former owners did happened before this returns.
    pub(crate) fn owners(&self) -> usize {
        self.inner().owners.load(Ordering::Acquire)
    }

    #[inline]
    pub(crate) fn is_same(&self, other: &Self) -> bool {
        self.0 == other.0
    }

    /// The value, if this was its last owner.
    pub(crate) fn into_inner(self) -> Option<T> {
        // SAFETY: `ManuallyDrop` keeps this owner from being used or released again.
        unsafe { ManuallyDrop::new(self).release() }
    }

    #[inline]
    fn inner(&self) -> &Inner<T> {
        // SAFETY: the value lives as long as it has an owner, and this is one.
        unsafe { self.0.as_ref() }
    }

    /// # Safety
    ///
    /// This owner is not used again.
    unsafe fn release(&mut self) -> Option<T> {
        let less = |owners: usize| (owners < STUCK).then(|| owners.wrapping_sub(1));
        if self.inner().owners.fetch_update(Ordering::Release, Ordering::Relaxed, less) != Ok(1) {
            return None;
        }
        fence(Ordering::Acquire);
        // SAFETY: there is no other owner, so the value can be moved out and its room freed.
        unsafe {
            let Inner { arena, value, .. } = self.0.read();
            arena.give_back(self.0.cast(), Self::BYTES);
            Some(value)
        }
    }
}

impl<T> Clone for Counted<T> {
    fn clone(&self) -> Self {
        let more = |owners: usize| (owners < STUCK).then(|| owners.wrapping_add(1));
        // An `Err` means that the count is stuck, which keeps the value alive just as well.
        let _ = self.inner().owners.fetch_update(Ordering::Relaxed, Ordering::Relaxed, more);
        Self(self.0, PhantomData)
    }
}

impl<T> Deref for Counted<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        &self.inner().value
    }
}

impl<T> Drop for Counted<T> {
    fn drop(&mut self) {
        // SAFETY: this owner is being dropped.
        drop(unsafe { self.release() });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_last_owner_gets_the_value() {
        let arena = Arena::for_test(64);
        let free = arena.free_bytes();
        let first = Counted::new(arena, 7).unwrap();
        let second = first.clone();
        assert_eq!(second.owners(), 2);
        assert_eq!(first.into_inner(), None);
        assert_eq!(second.into_inner(), Some(7));
        assert_eq!(arena.free_bytes(), free);
    }

    #[test]
    fn a_count_that_would_overflow_sticks() {
        let first = Counted::new(Arena::for_test(64), 7).unwrap();
        first.inner().owners.store(STUCK - 1, Ordering::Relaxed);
        drop([first.clone(), first.clone(), first.clone()]);
        assert_eq!(first.owners(), STUCK);
    }
}
