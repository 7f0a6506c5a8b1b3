//! Whether the program runs the adapter itself, so that the progress thread can stand by.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::thread::{self, Thread};
use std::time::Duration;

/// The thread stands by while the program polls or sends this often in each period. One poll of a
/// full window can take a good part of it.
pub(crate) const FEWEST_POLLS: u32 = 4;
pub(crate) const PERIOD: Duration = Duration::from_millis(1);

/// What the thread and the program tell each other without the lock.
#[derive(Default)]
pub(crate) struct Watch {
    polls: AtomicU32,
    is_standing_by: AtomicBool,
    thread: OnceLock<Thread>,
}

impl Watch {
    /// A count that is lost to a race does no harm.
    #[inline]
    pub(crate) fn count_poll(&self) {
        self.polls.store(self.polls.load(Relaxed).saturating_add(1), Relaxed);
    }

    #[inline]
    pub(crate) fn is_standing_by(&self) -> bool {
        self.is_standing_by.load(Relaxed)
    }

    /// The program may be about to sleep.
    pub(crate) fn call_to_duty(&self) {
        self.polls.store(0, Relaxed);
        self.thread.get().filter(|_| self.is_standing_by()).into_iter().for_each(Thread::unpark);
    }

    /// Makes the calling thread the one that is called to duty.
    pub(crate) fn enlist(&self) {
        self.thread.get_or_init(thread::current);
    }

    pub(crate) fn polls(&self) -> u32 {
        self.polls.load(Relaxed)
    }

    /// Gives the count, and starts it anew.
    pub(crate) fn take_polls(&self) -> u32 {
        self.polls.swap(0, Relaxed)
    }

    pub(crate) fn stand_by(&self) {
        self.is_standing_by.store(true, Relaxed);
        thread::park_timeout(PERIOD);
        while self.take_polls() >= FEWEST_POLLS {
            thread::park_timeout(PERIOD);
        }
        self.is_standing_by.store(false, Relaxed);
    }
}
