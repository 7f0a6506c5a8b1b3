//! What a lane and its device share.
//!
//! A lane's parts, `T`, lie in the arena between two ends. The [`Far`] end has them to itself until it
//! is dropped, and then the [`Near`] end can take them. Meanwhile the near end only raises flags.

#![allow(unsafe_code)]

use core::cell::UnsafeCell;
use core::mem::ManuallyDrop;
use core::sync::atomic::{AtomicBool, Ordering};

use crate::storage::{Block, Counted};
use crate::{Arena, Cq, Qp, Refused, Result};

struct Tether<T> {
    cq: Cq,
    qps: Block<Member>,
    /// Some member's `has_failed` may be set.
    has_news: AtomicBool,
    is_recalled: AtomicBool,
    has_overflowed: AtomicBool,
    /// The far end is gone.
    is_back: AtomicBool,
    /// Set before the far end exists. Never dropped in place: the tokens of outstanding requests
    /// must not go while the device may use their memory.
    parts: UnsafeCell<Option<ManuallyDrop<T>>>,
}

struct Member {
    qp: Qp,
    has_failed: AtomicBool,
}

// SAFETY: one end at a time reaches `parts`, which may move between threads.
unsafe impl<T: Send> Sync for Tether<T> {}

/// A tether whose lane is still being put together.
pub(super) struct Loose<T>(Counted<Tether<T>>);

/// The device's end.
pub(super) struct Near<T>(Counted<Tether<T>>);

/// The lane's end.
pub(crate) struct Far<T>(Counted<Tether<T>>);

impl<T> Loose<T> {
    pub(super) const fn bytes(qps: u32) -> usize {
        Counted::<Tether<T>>::BYTES.saturating_add(Arena::bytes_for::<Member>(qps as usize))
    }

    pub(super) fn new(arena: Arena, cq: Cq, qps: &[Qp]) -> Result<Self> {
        let member = |index| Member {
            qp: qps.get(index).copied().unwrap_or(crate::handle::Handle::NONE),
            has_failed: AtomicBool::new(false),
        };
        let tether = Tether {
            cq,
            qps: arena.block(qps.len(), member)?,
            has_news: AtomicBool::new(false),
            is_recalled: AtomicBool::new(false),
            has_overflowed: AtomicBool::new(false),
            is_back: AtomicBool::new(false),
            parts: UnsafeCell::new(None),
        };
        Counted::new(arena, tether).map(Self).map_err(Refused::discard)
    }

    pub(super) fn tie(self, parts: T) -> (Near<T>, Far<T>) {
        // SAFETY: the tether has no other owner yet.
        unsafe { *self.0.parts.get() = Some(ManuallyDrop::new(parts)) };
        (Near(self.0.clone()), Far(self.0))
    }
}

impl<T> Near<T> {
    pub(super) fn cq(&self) -> Cq {
        self.0.cq
    }

    /// Tells the lane that a QP has been moved to the error state.
    pub(super) fn report_failure(&self, qp: Qp) {
        if let Some(member) = self.0.qps.iter().find(|member| member.qp == qp) {
            member.has_failed.store(true, Ordering::Release);
            self.0.has_news.store(true, Ordering::Release);
        }
    }

    /// Tells the lane that it cannot count on more completions.
    pub(super) fn recall(&self) {
        self.0.is_recalled.store(true, Ordering::Release);
    }

    /// Tells the lane that its CQ has overflowed.
    pub(super) fn report_overflow(&self) {
        self.0.has_overflowed.store(true, Ordering::Release);
    }

    /// The lane's parts, once, after the far end has gone.
    #[inline]
    pub(super) fn take_back(&mut self) -> Option<T> {
        self.0.is_back.load(Ordering::Acquire).then_some(())?;
        // SAFETY: the far end has made its last access, and there is one near end.
        unsafe { (*self.0.parts.get()).take() }.map(ManuallyDrop::into_inner)
    }
}

impl<T> Far<T> {
    #[inline]
    pub(crate) fn cq(&self) -> Cq {
        self.0.cq
    }

    pub(crate) fn qps(&self) -> impl Iterator<Item = Qp> {
        self.0.qps.iter().map(|member| member.qp)
    }

    #[inline]
    pub(crate) fn parts(&mut self) -> &mut T {
        // SAFETY: `tie` set them, and the near end leaves them alone until this end is dropped.
        unsafe { (*self.0.parts.get()).as_mut().unwrap_unchecked() }
    }

    #[inline]
    pub(crate) fn is_recalled(&self) -> bool {
        self.0.is_recalled.load(Ordering::Acquire)
    }

    #[inline]
    pub(crate) fn has_overflowed(&self) -> bool {
        self.0.has_overflowed.load(Ordering::Acquire)
    }

    /// The next QP whose failure the device has reported. Each report is given once.
    #[inline]
    pub(crate) fn next_failure(&self) -> Option<Qp> {
        let Tether { has_news, qps, .. } = &*self.0;
        (has_news.load(Ordering::Relaxed) && has_news.swap(false, Ordering::AcqRel))
            .then_some(())?;
        let member = qps.iter().find(|member| member.has_failed.swap(false, Ordering::AcqRel))?;
        has_news.store(true, Ordering::Relaxed);
        Some(member.qp)
    }
}

impl<T> Drop for Far<T> {
    fn drop(&mut self) {
        self.0.is_back.store(true, Ordering::Release);
    }
}
