//! A lock that one C call takes and a later one gives up.

use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

/// A value that one thread at a time works on, between [`take`](Self::take) and [`end`](Self::end).
#[derive(Default)]
pub(crate) struct Turn<T> {
    inner: Mutex<Inner<T>>,
    ended: Condvar,
}

#[derive(Default)]
struct Inner<T> {
    value: T,
    /// The thread whose turn it is, and those that wait.
    threads: u32,
    is_taken: bool,
}

impl<T> Turn<T> {
    pub(crate) fn take(&self) {
        let mut inner = self.lock();
        inner.threads += 1;
        let woken = self.ended.wait_while(inner, |inner| inner.is_taken);
        woken.unwrap_or_else(PoisonError::into_inner).is_taken = true;
    }

    pub(crate) fn with<R>(&self, work: impl FnOnce(&mut T) -> R) -> R {
        work(&mut self.lock().value)
    }

    pub(crate) fn end(&self) {
        let mut inner = self.lock();
        inner.threads -= u32::from(std::mem::take(&mut inner.is_taken));
        // Notifying is a system call even when nobody waits.
        if inner.threads > 0 {
            self.ended.notify_one();
        }
    }

    fn lock(&self) -> MutexGuard<'_, Inner<T>> {
        self.inner.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
