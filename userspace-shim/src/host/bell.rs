//! How a thread that owns a device sleeps, and how another ends that sleep.

use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::task::Wake;

use bareverbs::{Error, Instant, Result, Status};
use rustix::event::{EventfdFlags, PollFd, PollFlags, eventfd, poll};
use rustix::io::Errno;

use super::clock::{now, timespec};

/// An eventfd. A ring that comes before the sleep ends it too.
#[derive(Debug)]
pub(super) struct Bell(OwnedFd);

impl Bell {
    pub(super) fn new() -> io::Result<Self> {
        Ok(Self(eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?))
    }

    /// Sleeps until `source` is readable, the bell rings, `deadline` comes or a signal does. Says
    /// whether `source` is readable.
    pub(super) fn sleep(&self, source: BorrowedFd<'_>, deadline: Option<Instant>) -> Result<bool> {
        let mut watched =
            [PollFd::new(&source, PollFlags::IN), PollFd::new(&self.0, PollFlags::IN)];
        let left = deadline.map(|deadline| timespec(deadline.since(now())));
        match poll(&mut watched, left.as_ref()) {
            Ok(_) | Err(Errno::INTR) => {}
            Err(errno) => return Err(Error::new(Status::from_errno(errno.raw_os_error()), "poll")),
        }
        let [is_readable, has_rung] = watched.map(|fd| !fd.revents().is_empty());
        if has_rung {
            // This fails only if the count is zero already.
            let _ = rustix::io::read(&self.0, &mut [0; 8]);
        }
        Ok(is_readable)
    }
}

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        // This fails only if the count is at its top, and then the bell is ringing anyway.
        let _ = rustix::io::write(&self.0, &1u64.to_ne_bytes());
    }
}
