//! All that the three libraries keep, under one lock.

use std::ops::{Deref, DerefMut};
use std::ptr;
use std::sync::atomic::{AtomicPtr, AtomicU32, Ordering};
use std::sync::{Condvar, Mutex, MutexGuard, Once, PoisonError};

use bareverbs::Instant;
use bareverbs_shim::{AnyDevice, now};

use crate::adapter::{ACK_DELAY, Adapter};
use crate::failure::Result;
use crate::progress::Watch;
use crate::{cm, fork, logging, umad, verbs};

#[derive(Default)]
pub(crate) struct State {
    pub(crate) adapter: Adapter,
    pub(crate) verbs: verbs::Tables,
    pub(crate) cm: cm::Tables,
    pub(crate) umad: umad::Tables,
}

// SAFETY: the pointers in the tables are to objects on the heap, which belong to no thread.
unsafe impl Send for State {}

impl State {
    /// The adapter, which this opens if it must.
    #[inline]
    pub(crate) fn device(&mut self) -> Result<&mut AnyDevice> {
        self.adapter.open()
    }

    /// Runs the adapter once, and hands out what happened.
    pub(crate) fn poll(&mut self) {
        if let Some(device) = self.adapter.if_open() {
            device.poll_now();
            self.verbs.deliver(device);
            self.cm.deliver(device);
            self.umad.deliver(device);
        }
    }

    pub(crate) fn frames_received(&mut self) -> u64 {
        let adapter = self.adapter.if_open().and_then(|device| device.adapter());
        adapter.map_or(0, |adapter| adapter.counters().received)
    }

    /// Starts the work that verbs have left, and leaves the rest to the progress thread.
    fn settle(&mut self) {
        let deadline = self.adapter.if_open().and_then(|device| device.deadline());
        if deadline.is_some_and(|deadline| deadline == Instant::ZERO || deadline <= now()) {
            self.poll();
        }
        if let Some(device) = self.adapter.if_open().filter(|_| !watch().is_standing_by()) {
            device.arm();
        }
    }
}

#[derive(Default)]
struct Process {
    state: Mutex<State>,
    acknowledged: Condvar,
    /// The threads that wait for that. It is changed only under the lock.
    waiters: AtomicU32,
    watch: Watch,
}

static PROCESS: AtomicPtr<Process> = AtomicPtr::new(ptr::null_mut());

/// For a child of `fork`, whose copy of the parent's state is never used again.
pub(crate) fn start_afresh() {
    PROCESS.store(ptr::null_mut(), Ordering::Release);
}

#[inline]
fn process() -> &'static Process {
    loop {
        // SAFETY: what is stored here is never freed.
        match unsafe { PROCESS.load(Ordering::Acquire).as_ref() } {
            Some(process) => return process,
            None => begin(),
        }
    }
}

#[cold]
fn begin() {
    /// Linux disconnects the peers of a process that ends.
    extern "C" fn at_exit() {
        crate::entry::run::<crate::entry::Void>("exit", || {
            // `exit` may come from a signal handler, on a thread that has the lock.
            let mut tries = (0..1000).inspect(|_| std::thread::yield_now());
            if let Some(mut state) = tries.find_map(|_| process().state.try_lock().ok()) {
                // The acknowledgement of the last message may still be waiting for a reply.
                std::thread::sleep(ACK_DELAY);
                state.poll();
                cm::disconnect_all(&mut state);
                state.settle();
            }
            Ok(())
        });
    }

    static HOOKS: Once = Once::new();
    logging::start();
    // SAFETY: the library is never unloaded.
    HOOKS.call_once(|| unsafe {
        libc::pthread_atfork(Some(fork::before), Some(fork::in_parent), Some(fork::in_child));
        libc::atexit(at_exit);
    });
    let new = Box::into_raw(Box::default());
    if PROCESS.compare_exchange(ptr::null_mut(), new, Ordering::AcqRel, Ordering::Acquire).is_err()
    {
        // SAFETY: another thread was first, so nobody has seen this one.
        drop(unsafe { Box::from_raw(new) });
    }
}

#[inline]
pub(crate) fn watch() -> &'static Watch {
    &process().watch
}

/// The state. Dropping this starts whatever was posted.
pub(crate) struct Locked {
    guard: MutexGuard<'static, State>,
    settles: bool,
}

#[inline]
pub(crate) fn lock() -> Locked {
    Locked { guard: process().state.lock().unwrap_or_else(PoisonError::into_inner), settles: true }
}

/// For a call that sends nothing. If the program is polling, its next poll does whatever is left.
#[inline]
pub(crate) fn lock_to_receive() -> Locked {
    let mut state = lock();
    state.settles = !watch().is_standing_by();
    state
}

/// Locks the state once `is_acknowledged` holds.
pub(crate) fn lock_when(mut is_acknowledged: impl FnMut(&mut State) -> bool) -> Locked {
    let Process { state, acknowledged, waiters, .. } = process();
    let guard = state.lock().unwrap_or_else(PoisonError::into_inner);
    waiters.fetch_add(1, Ordering::Relaxed);
    let guard = acknowledged.wait_while(guard, |state| !is_acknowledged(state));
    waiters.fetch_sub(1, Ordering::Relaxed);
    Locked { guard: guard.unwrap_or_else(PoisonError::into_inner), settles: true }
}

impl Locked {
    /// Has the threads in [`lock_when`] look again.
    pub(crate) fn announce(&self) {
        // Notifying is a system call even when nobody waits.
        if process().waiters.load(Ordering::Relaxed) > 0 {
            process().acknowledged.notify_all();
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
            self.settle();
        }
    }
}
