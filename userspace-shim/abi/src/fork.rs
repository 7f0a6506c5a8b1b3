//! What a child of `fork` does with its copy of the parent's adapter.
//!
//! Peers learn that a process has ended when its link's descriptors close, so a child must not keep them.

use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::ptr;

use crate::entry::{Void, run};
use crate::state::{self, Locked};

thread_local! {
    /// The state, which the thread that forks has locked so that the child's copy is whole.
    static HELD: Cell<Option<ManuallyDrop<Locked>>> = const { Cell::new(None) };
}

pub(crate) extern "C" fn before() {
    run::<Void>("fork", || {
        HELD.set(Some(ManuallyDrop::new(state::lock())));
        Ok(())
    });
}

pub(crate) extern "C" fn in_parent() {
    run::<Void>("fork", || {
        drop(HELD.take().map(ManuallyDrop::into_inner));
        Ok(())
    });
}

/// Only the link is closed: closing the adapter would tell the parent's peers goodbye.
pub(crate) extern "C" fn in_child() {
    state::start_afresh();
    run::<Void>("fork", || {
        if let Some(mut state) = HELD.take()
            && let Some(adapter) = state.adapter.if_open().and_then(|device| device.adapter())
            && let link = adapter.link()
        {
            // SAFETY: nothing leads to this state any more, and it is neither unlocked nor dropped.
            unsafe { ptr::drop_in_place(link) };
        }
        Ok(())
    });
}
