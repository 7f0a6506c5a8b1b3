//! The thread that runs the adapter while the program is elsewhere.
//!
//! Whoever has used the adapter arms its descriptor before unlocking it, so the thread needs no other
//! signal, and sleeps for as long as nothing arrives and no timer is due.

use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::{ptr, thread};

use bareverbs_shim::HostDevice;
use rustix::event::{PollFd, PollFlags, poll};

use crate::failure::Result;
use crate::state;

pub(crate) fn start(device: &HostDevice) -> Result<()> {
    let descriptor = device.as_fd().try_clone_to_owned()?;
    let builder = thread::Builder::new().name("bareverbs".into());
    without_signals(|| builder.spawn(move || run(&descriptor)))?;
    Ok(())
}

fn run(descriptor: &OwnedFd) {
    loop {
        state::lock().poll();
        // With every signal blocked, this fails only for lack of memory. Then it is tried again.
        let _ = poll(&mut [PollFd::new(descriptor, PollFlags::IN)], None);
    }
}

/// The program's signals are for its own threads. A new thread inherits the mask.
fn without_signals<R>(spawn: impl FnOnce() -> R) -> R {
    let (mut all, mut before) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    // SAFETY: each set is filled before it is read.
    unsafe {
        libc::sigfillset(all.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_SETMASK, all.as_ptr(), before.as_mut_ptr());
    }
    let result = spawn();
    // SAFETY: it was filled above.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), ptr::null_mut()) };
    result
}
