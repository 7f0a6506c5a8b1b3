//! A request of the safe data path.

use crate::request::{Operation, SendFlags};
use crate::{RemoteAddr, Sink, Source};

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
    /// Sends the bytes of `from` into the peer's next receive.
    pub const fn send(from: S) -> Self {
        Self::new(Operation::Send, from)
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
