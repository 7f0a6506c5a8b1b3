//! Whether any listener or endpoint may have changed. Every poll of an empty CQ asks, so the answer must
//! not cost more with more identifiers.

use std::ptr;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, RawWaker, RawWakerVTable, Waker};

/// It is used only under the state's lock.
static HAS_NEWS: AtomicBool = AtomicBool::new(false);

/// A static, so that the adapter sees every copy of the waker as the same one.
static FUNCTIONS: RawWakerVTable =
    RawWakerVTable::new(|data| RawWaker::new(data, &FUNCTIONS), |_| note(), |_| note(), |_| {});
// SAFETY: the functions do not use the data, and any thread may call them.
static WAKER: Waker = unsafe { Waker::new(ptr::null(), &FUNCTIONS) };

pub(crate) fn note() {
    HAS_NEWS.store(true, Relaxed);
}

#[inline]
pub(super) fn take() -> bool {
    HAS_NEWS.load(Relaxed) && HAS_NEWS.swap(false, Relaxed)
}

/// For the adapter's `poll_*` calls. Waking it is news.
pub(super) fn context() -> Context<'static> {
    Context::from_waker(&WAKER)
}
