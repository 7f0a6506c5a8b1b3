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
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use bareverbs_shim::HostDevice;
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use crate::failure::Result;
use crate::state;

/// The thread stands by while the program polls or sends this often in each period. One poll of a
/// full window can take a good part of it.
const FEWEST_POLLS: u32 = 4;
const PERIOD: Duration = Duration::from_millis(1);
/// How long it then stays on duty. A program that takes turns at polling and at waiting for a write loses
/// up to two periods each time that it does not.
const SHIFT: Duration = Duration::from_millis(20);

/// This many frames at once are part of a stream, whose next ones are worth spinning for that long.
const STREAM: u64 = 8;
const LINGER: Duration = Duration::from_micros(50);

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

    fn stand_by(&self) {
        self.is_standing_by.store(true, Relaxed);
        thread::park_timeout(PERIOD);
        while self.polls.swap(0, Relaxed) >= FEWEST_POLLS {
            thread::park_timeout(PERIOD);
        }
        self.is_standing_by.store(false, Relaxed);
    }
}

pub(crate) fn start(device: &HostDevice) -> Result<()> {
    let descriptor = device.as_fd().try_clone_to_owned()?;
    let builder = thread::Builder::new().name("bareverbs".into());
    without_signals(|| builder.spawn(move || run(&descriptor)))?;
    Ok(())
}

fn run(descriptor: &OwnedFd) {
    let watch = state::watch();
    watch.thread.get_or_init(thread::current);
    let (mut counted_from, mut span, mut has_polled) = (Instant::now(), PERIOD, false);
    loop {
        serve();
        // A program that polls may take every frame first, so that the descriptor never ends the sleep.
        let timeout = Timespec::try_from(span).ok().filter(|_| has_polled);
        // With every signal blocked, this fails only for lack of memory. Then it is tried again.
        let _ = poll(&mut [PollFd::new(descriptor, PollFlags::IN)], timeout.as_ref());
        let elapsed = counted_from.elapsed();
        if elapsed >= span {
            let polls = watch.polls.swap(0, Relaxed);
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
fn serve() {
    let mut linger_end = None;
    loop {
        let mut state = state::lock();
        let before = state.frames_received();
        state.poll();
        match state.frames_received() - before {
            0 if linger_end.is_some_and(|end| Instant::now() < end) => {}
            count if count >= STREAM || count > 0 && linger_end.is_some() => {
                linger_end = Some(Instant::now() + LINGER);
            }
            _ => return,
        }
        if state::watch().polls.load(Relaxed) >= FEWEST_POLLS {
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
