//! A queue of events behind a descriptor that is readable while it has any.

use std::collections::VecDeque;
use std::ffi::{c_int, c_void};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::net::UnixStream;

use rustix::net::{RecvFlags, SendFlags, recv, send};

use crate::entry::{self, Plain};
use crate::failure::{Failure, Result};

/// The descriptor is a socket, because peeking at one sleeps just as reading the kernel's event files
/// does: it heeds `O_NONBLOCK` and `SA_RESTART`, and the thread can be cancelled.
pub(crate) struct Mailbox<T> {
    items: VecDeque<T>,
    theirs: UnixStream,
    ours: UnixStream,
}

impl<T> Mailbox<T> {
    pub(crate) fn new() -> Result<Self> {
        let (theirs, ours) = UnixStream::pair()?;
        Ok(Self { items: VecDeque::new(), theirs, ours })
    }

    pub(crate) fn fd(&self) -> RawFd {
        self.theirs.as_raw_fd()
    }

    pub(crate) fn push(&mut self, item: T) {
        self.items.push_back(item);
        // Each byte is an edge for epoll. A socket that is too full for one is readable already.
        let _ = send(&self.ours, &[0], SendFlags::DONTWAIT | SendFlags::NOSIGNAL);
    }

    pub(crate) fn len(&self) -> usize {
        self.items.len()
    }

    pub(crate) fn front(&self) -> Option<&T> {
        self.items.front()
    }

    pub(crate) fn pop(&mut self) -> Option<T> {
        let item = self.items.pop_front();
        self.silence_if_empty();
        item
    }

    /// Takes out the items that `is_gone` picks.
    pub(crate) fn remove(&mut self, is_gone: impl Fn(&T) -> bool) -> VecDeque<T> {
        let gone;
        (gone, self.items) = self.items.drain(..).partition(is_gone);
        self.silence_if_empty();
        gone
    }

    fn silence_if_empty(&self) {
        let mut bytes = [0; 256];
        while self.items.is_empty()
            && matches!(recv(&self.theirs, &mut bytes, RecvFlags::DONTWAIT), Ok((256, _)))
        {}
    }
}

/// What a look into a mailbox found.
#[derive(Clone, Copy, Default)]
pub(crate) enum Look {
    Taken,
    /// Nothing yet. This is the mailbox's descriptor.
    Empty(RawFd),
    /// This process has no such mailbox. This is the name of the argument.
    Gone(&'static str),
    /// It had one until just now.
    Destroyed,
    #[default]
    Failed,
}

// Cancelling the thread unwinds out of these.
unsafe extern "C-unwind" {
    #[link_name = "recv"]
    fn recv_cancellably(fd: c_int, into: *mut c_void, len: usize, flags: c_int) -> isize;
    safe fn pause() -> c_int;
}

/// The body of a C function that waits for an event: 0, or -1 and `errno`.
///
/// Programs cancel threads that sleep here. So the sleep is outside [`entry::run`], and no frame has
/// anything to drop, which `Copy` makes sure of.
pub(crate) fn wait_for(name: &str, look: impl Fn() -> Result<Look> + Copy) -> c_int {
    let mut has_slept = false;
    loop {
        let found = entry::run::<Plain<Look>>(name, move || match look()? {
            Look::Gone(what) if !has_slept => Err(Failure::foreign(what)),
            found => Ok(found),
        });
        match found {
            Look::Taken => return 0,
            Look::Failed => return -1,
            Look::Gone(_) | Look::Destroyed => break,
            Look::Empty(fd) => {
                let mut byte = 0u8;
                // SAFETY: there is room for one byte.
                match unsafe { recv_cancellably(fd, (&raw mut byte).cast(), 1, libc::MSG_PEEK) } {
                    1 => has_slept = true,
                    0 => break,
                    _ => return -1,
                }
            }
        }
    }
    // Another thread has destroyed the mailbox. On Linux this one would sleep on, and programs that leave
    // an event thread behind count on that: they take a failure here as a reason to exit with one.
    loop {
        pause();
    }
}
