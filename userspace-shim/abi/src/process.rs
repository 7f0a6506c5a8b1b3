//! The state's life in a process: the first call makes it, a child of `fork` leaves it behind, and `exit`
//! ends its connections.

use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::sync::Once;
use std::sync::atomic::{AtomicPtr, Ordering};
use std::{ptr, thread};

use crate::adapter::ACK_DELAY;
use crate::entry::{Void, run};
use crate::lock::{Locked, Shared};
use crate::state::State;
use crate::watch::Watch;
use crate::{logging, progress};

static SHARED: AtomicPtr<Shared> = AtomicPtr::new(ptr::null_mut());

thread_local! {
    /// The state, which the thread that forks has locked so that the child's copy is whole.
    static HELD: Cell<Option<ManuallyDrop<Locked>>> = const { Cell::new(None) };
}

#[inline]
fn shared() -> &'static Shared {
    loop {
        // SAFETY: what is stored here is never freed.
        match unsafe { SHARED.load(Ordering::Acquire).as_ref() } {
            Some(shared) => return shared,
            None => begin(),
        }
    }
}

#[inline]
pub(crate) fn watch() -> &'static Watch {
    &shared().watch
}

#[inline]
pub(crate) fn lock() -> Locked {
    shared().lock()
}

/// See [`Shared::lock_to_receive`].
#[inline]
pub(crate) fn lock_to_receive() -> Locked {
    shared().lock_to_receive()
}

/// See [`Shared::lock_when`].
pub(crate) fn lock_when(is_acknowledged: impl FnMut(&mut State) -> bool) -> Locked {
    shared().lock_when(is_acknowledged)
}

#[cold]
fn begin() {
    static HOOKS: Once = Once::new();
    logging::start();
    // SAFETY: the library is never unloaded.
    HOOKS.call_once(|| unsafe {
        libc::pthread_atfork(Some(before_fork), Some(in_parent), Some(in_child));
        libc::atexit(at_exit);
    });
    let state = State::new(|device| progress::start(shared(), device));
    let new = Box::into_raw(Box::new(Shared::new(state)));
    if SHARED.compare_exchange(ptr::null_mut(), new, Ordering::AcqRel, Ordering::Acquire).is_err() {
        // SAFETY: another thread was first, so nobody has seen this one.
        drop(unsafe { Box::from_raw(new) });
    }
}

extern "C" fn before_fork() {
    run::<Void>("fork", || {
        HELD.set(Some(ManuallyDrop::new(lock())));
        Ok(())
    });
}

extern "C" fn in_parent() {
    run::<Void>("fork", || {
        drop(HELD.take().map(ManuallyDrop::into_inner));
        Ok(())
    });
}

/// Peers learn that a process has ended when its link's descriptors close, so a child must not keep them.
/// Only the link is closed: closing the adapter would tell the parent's peers goodbye.
extern "C" fn in_child() {
    SHARED.store(ptr::null_mut(), Ordering::Release);
    run::<Void>("fork", || {
        if let Some(mut state) = HELD.take()
            && let Some(adapter) = state.adapter.if_open().and_then(|device| device.adapter())
        {
            let link = adapter.link();
            // SAFETY: nothing leads to this state any more, and it is neither unlocked nor dropped.
            unsafe { ptr::drop_in_place(link) };
        }
        Ok(())
    });
}

/// Linux disconnects the peers of a process that ends.
extern "C" fn at_exit() {
    run::<Void>("exit", || {
        // `exit` may come from a signal handler, on a thread that has the lock.
        let mut tries = (0..1000).inspect(|_| thread::yield_now());
        if let Some(mut state) = tries.find_map(|_| shared().try_lock()) {
            // The acknowledgement of the last message may still be waiting for a reply.
            thread::sleep(ACK_DELAY);
            state.poll();
            state.disconnect_all();
        }
        Ok(())
    });
}
