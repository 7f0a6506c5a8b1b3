//! The one lock that the state is under.

use std::ops::{Deref, DerefMut};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

use crate::state::State;
use crate::watch::Watch;

/// What the program's threads and the progress thread share.
pub(crate) struct Shared {
    state: Mutex<State>,
    acknowledged: Condvar,
    /// The threads that wait for that. It is changed only under the lock.
    waiters: AtomicU32,
    pub(crate) watch: Watch,
}

impl Shared {
    pub(crate) fn new(state: State) -> Self {
        let (acknowledged, waiters, watch) = Default::default();
        Self { state: Mutex::new(state), acknowledged, waiters, watch }
    }

    #[inline]
    pub(crate) fn lock(&'static self) -> Locked {
        self.locked(self.state.lock().unwrap_or_else(PoisonError::into_inner))
    }

    pub(crate) fn try_lock(&'static self) -> Option<Locked> {
        self.state.try_lock().ok().map(|guard| self.locked(guard))
    }

    /// For a call that sends nothing. If the program is polling, its next poll does whatever is left.
    #[inline]
    pub(crate) fn lock_to_receive(&'static self) -> Locked {
        let mut state = self.lock();
        state.settles = !self.watch.is_standing_by();
        state
    }

    /// Locks the state once `is_acknowledged` holds.
    pub(crate) fn lock_when(
        &'static self,
        mut is_acknowledged: impl FnMut(&mut State) -> bool,
    ) -> Locked {
        let guard = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        self.waiters.fetch_add(1, Ordering::Relaxed);
        let guard = self.acknowledged.wait_while(guard, |state| !is_acknowledged(state));
        self.waiters.fetch_sub(1, Ordering::Relaxed);
        self.locked(guard.unwrap_or_else(PoisonError::into_inner))
    }

    #[inline]
    const fn locked(&'static self, guard: MutexGuard<'static, State>) -> Locked {
        Locked { shared: self, guard, settles: true }
    }
}

/// The state. Dropping this starts whatever was posted.
pub(crate) struct Locked {
    shared: &'static Shared,
    guard: MutexGuard<'static, State>,
    settles: bool,
}

impl Locked {
    /// Has the threads in [`Shared::lock_when`] look again.
    pub(crate) fn announce(&self) {
        // Notifying is a system call even when nobody waits.
        if self.shared.waiters.load(Ordering::Relaxed) > 0 {
            self.shared.acknowledged.notify_all();
        }
    }

    /// Unlocks it, for a caller who is about to poll again.
    pub(crate) fn leave_unsettled(mut self) {
        self.settles = false;
    }
}

impl Deref for Locked {
    type Target = State;

    #[inline]
    fn deref(&self) -> &State {
        &self.guard
    }
}

impl DerefMut for Locked {
    #[inline]
    fn deref_mut(&mut self) -> &mut State {
        &mut self.guard
    }
}

impl Drop for Locked {
    #[inline]
    fn drop(&mut self) {
        if self.settles && !std::thread::panicking() {
            self.guard.settle(&self.shared.watch);
        }
    }
}
