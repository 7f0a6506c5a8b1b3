//! Ctrl-C as a request to finish.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use anyhow::{Context, Result};
use bareverbs_shim::HostDevice;
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use signal_hook::low_level::emulate_default_handler;

static HAS_COME: AtomicBool = AtomicBool::new(false);

/// From now on, SIGINT or SIGTERM makes `device`'s wait look again, and a SIGINT after that ends the
/// process at once. A second SIGTERM does not, since `timeout` sends one to its child and one to its group.
pub(crate) fn watch(device: &HostDevice) -> Result<()> {
    let mut signals = Signals::new([SIGINT, SIGTERM]).context("cannot handle signals")?;
    let waker = device.waker();
    let watch = move || {
        for signal in &mut signals {
            if HAS_COME.swap(true, Ordering::SeqCst) && signal == SIGINT {
                // This fails only for a signal that it does not know.
                let _ = emulate_default_handler(signal);
            }
            waker.wake_by_ref();
        }
    };
    thread::Builder::new().spawn(watch).map(drop).context("cannot start a thread")
}

pub(crate) fn has_come() -> bool {
    HAS_COME.load(Ordering::SeqCst)
}

/// Turns what a wait's closure found into what also ends the wait, with `None`, on an interrupt.
pub(crate) fn or_stop<T>(found: Option<T>) -> Option<Option<T>> {
    (found.is_some() || has_come()).then_some(found)
}
