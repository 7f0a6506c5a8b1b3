//! The task that waits for an event.

use core::task::Waker;

#[derive(Default)]
pub(crate) struct Waiter {
    waiting: Option<Waker>,
    /// While a lock is held, wakers gather here: one that was displaced, and one whose event came.
    deferred: Option<heapless::Vec<Waker, 2>>,
}

impl Waiter {
    pub(crate) fn register(&mut self, waker: &Waker) {
        if !self.waiting.as_ref().is_some_and(|old| old.will_wake(waker)) {
            self.wake();
            self.waiting = Some(waker.clone());
        }
    }

    pub(crate) fn wake(&mut self) {
        let Some(waker) = self.waiting.take() else { return };
        match &mut self.deferred {
            Some(deferred) => deferred.push(waker).unwrap_or_else(Waker::wake),
            None => waker.wake(),
        }
    }

    pub(crate) fn defer(&mut self) {
        self.deferred = Some(heapless::Vec::new());
    }

    pub(crate) fn take_deferred(&mut self) -> impl Iterator<Item = Waker> + use<> {
        self.deferred.take().into_iter().flatten()
    }
}
