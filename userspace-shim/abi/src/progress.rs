//! The thread that runs the adapter while the program is elsewhere.
//!
//! Whoever has used the adapter arms its descriptor before unlocking it, so the thread needs no other
//! signal, and sleeps for as long as nothing arrives and no timer is due.
//!
//! A program that keeps polling runs the adapter itself, and waking the thread for each message would cost
//! more than the message. So then the thread stands by: nobody arms the descriptor, and the thread only
//! looks now and then whether the polls go on.

use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::ptr;
use std::thread;
use std::time::{Duration, Instant};

use bareverbs_shim::HostDevice;
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use crate::failure::Result;
use crate::lock::Shared;
use crate::watch::{FEWEST_POLLS, PERIOD};

/// How long the thread stays on duty after standing by. A program that takes turns at polling and at
/// waiting for a write loses up to two periods each time that it does not.
const SHIFT: Duration = Duration::from_millis(20);

/// This many frames at once are part of a stream, whose next ones are worth spinning for that long.
const STREAM: u64 = 8;
const LINGER: Duration = Duration::from_micros(50);

pub(crate) fn start(shared: &'static Shared, device: &HostDevice) -> Result<()> {
    let descriptor = device.as_fd().try_clone_to_owned()?;
    let builder = thread::Builder::new().name("bareverbs".into());
    without_signals(|| builder.spawn(move || run(shared, &descriptor)))?;
    Ok(())
}

fn run(shared: &'static Shared, descriptor: &OwnedFd) {
    let watch = &shared.watch;
    watch.enlist();
    let (mut counted_from, mut span, mut has_polled) = (Instant::now(), PERIOD, false);
    loop {
        serve(shared);
        // A program that polls may take every frame first, so that the descriptor never ends the sleep.
        let timeout = Timespec::try_from(span).ok().filter(|_| has_polled);
        // With every signal blocked, this fails only for lack of memory. Then it is tried again.
        let _ = poll(&mut [PollFd::new(descriptor, PollFlags::IN)], timeout.as_ref());
        let elapsed = counted_from.elapsed();
        if elapsed >= span {
            let polls = watch.take_polls();
            let is_polling = PERIOD * polls >= elapsed * FEWEST_POLLS;
            if is_polling {
                watch.stand_by();
            }
            span = if is_polling { SHIFT } else { PERIOD };
            (counted_from, has_polled) = (Instant::now(), polls > 0);
        }
    }
}

/// Runs the adapter until it has nothing to do, and arms the descriptor.
fn serve(shared: &'static Shared) {
    let mut linger_end = None;
    loop {
        let mut state = shared.lock();
        let before = state.frames_received();
        state.poll();
        match state.frames_received() - before {
            0 if linger_end.is_some_and(|end| Instant::now() < end) => {}
            count if count >= STREAM || count > 0 && linger_end.is_some() => {
                linger_end = Some(Instant::now() + LINGER);
            }
            _ => return,
        }
        if shared.watch.polls() >= FEWEST_POLLS {
            return;
        }
        state.leave_unsettled();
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
