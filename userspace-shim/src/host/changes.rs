//! Lets threads sleep until a shared device may have changed.

use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::task::Wake;
use std::time::Duration;

use bareverbs::Instant;

use super::clock::now;

/// A count of changes. A thread reads it, looks at the device, and sleeps only while the count
/// stays the same, so it cannot miss a change that comes in between.
#[derive(Default)]
pub(super) struct Changes {
    tally: Mutex<Tally>,
    changed: Condvar,
}

#[derive(Default)]
struct Tally {
    count: u64,
    sleepers: usize,
}

impl Changes {
    pub(super) fn count(&self) -> u64 {
        self.lock().count
    }

    pub(super) fn announce(&self) {
        let mut tally = self.lock();
        tally.count = tally.count.wrapping_add(1);
        // Notifying is a system call even when nobody sleeps.
        if tally.sleepers > 0 {
            drop(tally);
            self.changed.notify_all();
        }
    }

    /// Sleeps until the count is no longer `seen`, or `deadline` comes.
    pub(super) fn sleep(&self, seen: u64, deadline: Option<Instant>) {
        let left = deadline.map_or(Duration::MAX, |deadline| deadline.since(now()));
        let mut tally = self.lock();
        tally.sleepers += 1;
        let woken = self.changed.wait_timeout_while(tally, left, |tally| tally.count == seen);
        woken.unwrap_or_else(PoisonError::into_inner).0.sleepers -= 1;
    }

    fn lock(&self) -> MutexGuard<'_, Tally> {
        self.tally.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Wake for Changes {
    fn wake(self: Arc<Self>) {
        self.announce();
    }
}
