//! Moving datagrams between the queues and the kernel.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};

use bareverbs_hal::LinkBusy;
use rustix::io::Errno;
use rustix::net::sockopt;

use super::bell::Bell;
use super::{HEADROOM, Inbox, Outbox};
use crate::link::LinkCounters;
use crate::link::ethernet::MIN_FRAME;
use crate::link::sys::batch::Remote;
use crate::link::sys::socket;

const RECEIVE_BUFFER: usize = 8 << 20;
/// A full socket holds its sender back, but a full interface queue drops. So this is less than the
/// thousand short packets that such a queue usually takes.
const SEND_BUFFER: usize = 256 << 10;

/// After this many bursts with no sleep, the caller is taken to be polling.
const SLEEPLESS: u16 = 1024;

/// Sizes a socket's buffers, as far as the process is allowed to.
pub(crate) fn size_buffers(socket: BorrowedFd<'_>) {
    _ = sockopt::set_socket_recv_buffer_size_force(socket, RECEIVE_BUFFER)
        .or_else(|_| sockopt::set_socket_recv_buffer_size(socket, RECEIVE_BUFFER));
    _ = sockopt::set_socket_send_buffer_size(socket, SEND_BUFFER);
}

/// The kernel's end of a link.
pub(crate) trait Medium {
    /// What datagrams are read from.
    fn source(&self) -> BorrowedFd<'_>;

    /// What they are written to.
    fn sink(&self) -> BorrowedFd<'_> {
        self.source()
    }

    fn read(&self, inbox: &mut Inbox) -> Result<(), Errno>;

    /// Sends some of the oldest messages, and gives how many. An error is that of the first.
    fn write(&self, outbox: &mut Outbox) -> Result<usize, Errno>;
}

pub(crate) struct Channel<M> {
    pub(crate) medium: M,
    pub(crate) outbox: Outbox,
    pub(crate) counters: LinkCounters,
    inbox: Inbox,
    bell: Bell,
    /// The kernel was read in this burst, and has not yet been reported empty.
    has_read: bool,
    /// A transmit was refused in this burst.
    was_busy: bool,
    /// The bursts since the caller last prepared to sleep, up to [`SLEEPLESS`].
    awake_for: u16,
}

impl<M: Medium> Channel<M> {
    pub(crate) fn new(medium: M, inbox: Inbox) -> io::Result<Self> {
        let bell = Bell::new(medium.sink())?;
        bell.watch(medium.source())?;
        let (outbox, counters) = (Outbox::new(), LinkCounters::default());
        Ok(Self {
            medium,
            outbox,
            counters,
            inbox,
            bell,
            has_read: false,
            was_busy: false,
            awake_for: 0,
        })
    }

    /// Makes the descriptor readable whenever `other` is.
    pub(crate) fn watch(&self, other: BorrowedFd<'_>) -> io::Result<()> {
        self.bell.watch(other)
    }

    /// The counts, with the kernel's own.
    pub(crate) fn all_counters(&self) -> LinkCounters {
        let mut counters = self.counters;
        counters.dropped.overrun += socket::overruns(self.medium.source());
        counters
    }

    /// The next datagram after its headroom, and who sent it. This reads at most once, so that a
    /// flood of junk cannot hold the caller.
    #[inline]
    pub(crate) fn receive(&mut self) -> Option<(&mut [u8], Remote)> {
        let (place, from) = self.inbox.take(&mut self.counters.dropped).or_else(|| {
            self.refill();
            self.inbox.take(&mut self.counters.dropped)
        })?;
        self.counters.received += 1;
        Some((self.inbox.with_headroom(place), from))
    }

    fn refill(&mut self) {
        // A batch that came short has just shown that nothing more waits.
        if std::mem::take(&mut self.has_read) && self.inbox.was_drained() {
            return;
        }
        match self.medium.read(&mut self.inbox) {
            Ok(()) => self.has_read = true,
            // The device is gone, and would be ready for ever.
            Err(Errno::BADFD) => self.bell.forget(self.medium.source()),
            // A socket reports an error once, and nothing is lost with it.
            Err(_) => {}
        }
    }

    #[inline]
    pub(crate) fn receive_frame<R>(&mut self, read: impl FnOnce(&[u8]) -> R) -> Option<R> {
        self.receive().map(|(bytes, _)| read(&bytes[HEADROOM..]))
    }

    /// Makes sure that the outbox has room for `len` bytes.
    #[inline]
    pub(crate) fn reserve(&mut self, len: usize) -> Result<(), LinkBusy> {
        if !self.outbox.has_room(len) {
            self.send();
            if !self.outbox.has_room(len) {
                self.was_busy = true;
                self.counters.busy += 1;
                return Err(LinkBusy);
            }
        }
        Ok(())
    }

    #[inline]
    pub(crate) fn transmit_frame(
        &mut self,
        len: usize,
        fill: impl FnOnce(&mut [u8]),
    ) -> Result<(), LinkBusy> {
        if len < *self.inbox.lens().start() {
            self.counters.dropped.too_short += 1;
        } else if len > *self.inbox.lens().end() {
            self.counters.dropped.too_long += 1;
        } else {
            let padded = len.max(MIN_FRAME);
            self.reserve(padded)?;
            let (frame, pad) = self.outbox.next(padded).split_at_mut(len);
            fill(frame);
            pad.fill(0);
            self.outbox.push(padded, None);
        }
        Ok(())
    }

    /// Ends a burst. `holds_frames` says whether the link has some of its own to deliver.
    #[inline]
    pub(crate) fn flush(&mut self, holds_frames: bool) {
        self.send();
        let is_blocked = !self.outbox.is_empty();
        let may_retry = self.was_busy && !is_blocked;
        // What a full batch left in the kernel gives an edge-triggered reactor no new edge.
        let is_unread = !self.inbox.is_empty() || !self.inbox.was_drained();
        self.bell.set(holds_frames || may_retry || is_unread, is_blocked);
        (self.has_read, self.was_busy) = (false, false);
    }

    /// Notes a burst, for a link that also passes on [`prepare_sleep`](Self::prepare_sleep). While the
    /// caller only polls, the source leaves the bell, which would cost each sender a wake-up call.
    #[inline]
    pub(crate) fn stay_awake(&mut self) {
        if self.awake_for < SLEEPLESS {
            self.awake_for += 1;
            if self.awake_for == SLEEPLESS {
                self.bell.forget(self.medium.source());
                self.inbox.is_polled = true;
            }
        }
    }

    /// Says whether the caller has to go on polling.
    #[inline]
    pub(crate) fn prepare_sleep(&mut self) -> bool {
        if self.inbox.is_polled && self.bell.watch(self.medium.source()).is_err() {
            return true;
        }
        (self.awake_for, self.inbox.is_polled) = (0, false);
        false
    }

    /// Sends until the outbox is empty or the kernel is full.
    fn send(&mut self) {
        while !self.outbox.is_empty() {
            let drops = &mut self.counters.dropped;
            let (messages, counter) = match self.medium.write(&mut self.outbox) {
                Ok(0) | Err(Errno::AGAIN) => break,
                Ok(messages) => (messages, &mut self.counters.sent),
                Err(Errno::INTR) => continue,
                Err(Errno::MSGSIZE) => (1, &mut drops.too_long),
                Err(error) if is_unreachable(error) => (1, &mut drops.unreachable),
                Err(_) => (1, &mut drops.refused),
            };
            *counter += self.outbox.remove(messages);
        }
    }
}

const fn is_unreachable(error: Errno) -> bool {
    matches!(
        error,
        Errno::NETDOWN
            | Errno::NETUNREACH
            | Errno::HOSTUNREACH
            | Errno::CONNREFUSED
            | Errno::NOENT
            | Errno::NXIO
    )
}

impl<M> AsFd for Channel<M> {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.bell.as_fd()
    }
}
