//! A request of the safe data path.

use crate::operation::Operation;
use crate::request::SendFlags;
use crate::{Destination, RemoteAddr, Rkey, Sink, Source};

/// A request for a QP's send queue, with the tokens that it will take.
#[derive(Debug)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[must_use = "a request does nothing until it is posted"]
pub struct Request<S> {
    pub(super) operation: Operation,
    pub(super) segments: S,
    pub(super) immediate: Option<u32>,
    pub(super) flags: SendFlags,
    pub(super) context: u64,
}

impl<S: Source> Request<S> {
    /// Sends the bytes of `from` into the peer's next receive. On a raw Ethernet QP they are a whole
    /// frame, without its check sequence.
    pub const fn send(from: S) -> Self {
        Self::new(Operation::Send, from)
    }

    /// Sends the bytes of `from` as one datagram, which the port's MTU limits. It succeeds once it
    /// has left, whether or not it arrives.
    pub const fn send_to(from: S, to: Destination) -> Self {
        Self::new(Operation::SendTo(to), from)
    }

    /// Sends the bytes of `from`, and closes the peer's type 2 window that has the key `rkey`.
    pub const fn send_invalidate(from: S, rkey: Rkey) -> Self {
        Self::new(Operation::SendInvalidate(rkey), from)
    }

    /// Writes the bytes of `from` to the peer's memory.
    pub const fn write(from: S, to: RemoteAddr) -> Self {
        Self::new(Operation::Write(to), from)
    }
}

impl<S: Sink> Request<S> {
    /// Fills `into` from the peer's memory.
    pub const fn read(into: S, from: RemoteAddr) -> Self {
        Self::new(Operation::Read(from), into)
    }

    /// Adds to the peer's 64-bit word `at`, whose address is a multiple of 8. `old` has 8 active
    /// bytes, and gets the value before the addition, in this CPU's byte order.
    pub const fn fetch_add(old: S, at: RemoteAddr, add: u64) -> Self {
        Self::new(Operation::FetchAdd { at, add }, old)
    }

    /// Sets the peer's 64-bit word `at` to `new` if it is `expected`. `old` is as in
    /// [`fetch_add`](Self::fetch_add), and equals `expected` if the word was set.
    pub const fn compare_swap(old: S, at: RemoteAddr, expected: u64, new: u64) -> Self {
        Self::new(Operation::CompareSwap { at, expected, new }, old)
    }
}

impl Request<()> {
    /// Stores `value` in the peer's 64-bit word `at`, whose address is a multiple of 8: all at once,
    /// and after the requests before it. It needs `REMOTE_WRITE` there, and counts as a read towards
    /// the QP's `initiator_depth`.
    pub const fn atomic_write(at: RemoteAddr, value: u64) -> Self {
        Self::new(Operation::AtomicWrite { at, value }, ())
    }

    /// Closes this device's type 2 window that has the key `rkey`.
    pub const fn invalidate(rkey: Rkey) -> Self {
        Self::new(Operation::Invalidate(rkey), ())
    }
}

impl<S> Request<S> {
    const fn new(operation: Operation, segments: S) -> Self {
        Self { operation, segments, immediate: None, flags: SendFlags::SIGNALED, context: 0 }
    }

    /// Sets the word that the completion carries. It is 0 otherwise.
    pub const fn with_context(mut self, context: u64) -> Self {
        self.context = context;
        self
    }

    /// Adds 32 bits to a send or write, which the peer finds in the completion of a receive.
    pub const fn with_immediate(mut self, immediate: u32) -> Self {
        self.immediate = Some(immediate);
        self
    }

    /// Makes it wait until earlier reads and atomics have finished.
    pub const fn fenced(mut self) -> Self {
        self.flags = self.flags.union(SendFlags::FENCE);
        self
    }

    /// Makes it wake a peer that waits for solicited completions.
    pub const fn solicited(mut self) -> Self {
        self.flags = self.flags.union(SendFlags::SOLICITED);
        self
    }

    /// Gives up on the request, and gives its tokens back.
    pub fn into_segments(self) -> S {
        self.segments
    }
}
