//! Work requests as addresses and keys: what the raw layer takes and a provider is given.

use crate::attr::layout::flags;
use crate::operation::Operation;
use crate::{Error, Lkey, Rkey};

/// The most segments in a request, on any device.
pub(crate) const MAX_SEGMENTS: usize = 32;

/// The keys of a registered region.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Keys {
    lkey: Lkey,
    rkey: Rkey,
}

impl Keys {
    /// A region's two keys.
    pub const fn new(lkey: Lkey, rkey: Rkey) -> Self {
        Self { lkey, rkey }
    }

    /// The key for this device's requests.
    pub const fn lkey(self) -> Lkey {
        self.lkey
    }

    /// The key for peers' requests.
    pub const fn rkey(self) -> Rkey {
        self.rkey
    }
}

/// A run of registered bytes. It has the layout of `ibv_sge`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[repr(C)]
pub struct Sge {
    address: u64,
    byte_len: u32,
    lkey: Lkey,
}

impl Sge {
    /// `byte_len` bytes at `address`, in the region that `lkey` opens.
    #[inline]
    pub const fn new(address: u64, byte_len: u32, lkey: Lkey) -> Self {
        Self { address, byte_len, lkey }
    }

    /// The address of the first byte.
    #[inline]
    pub const fn address(&self) -> u64 {
        self.address
    }

    /// How many bytes there are.
    #[inline]
    pub const fn byte_len(&self) -> u32 {
        self.byte_len
    }

    /// The region's key.
    #[inline]
    pub const fn lkey(&self) -> Lkey {
        self.lkey
    }
}

flags! {
    /// How a request of the send queue runs. The bits are those of libibverbs.
    pub struct SendFlags: u8 {
        /// It waits until earlier reads and atomics have finished.
        const FENCE = 1;
        /// It completes even if it succeeds.
        const SIGNALED = 1 << 1;
        /// It wakes a peer that waits for solicited completions.
        const SOLICITED = 1 << 2;
    }
}

/// A request's local bytes.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub enum Payload<'a> {
    /// Registered memory, which the device uses until the request completes.
    Segments(&'a [Sge]),
    /// Bytes that are copied as the request is posted.
    Inline(&'a [u8]),
}

impl Payload<'_> {
    /// How many bytes there are.
    #[inline]
    pub fn byte_len(&self) -> u64 {
        match self {
            Self::Segments(list) => list.iter().map(|sge| u64::from(sge.byte_len)).sum(),
            Self::Inline(bytes) => bytes.len() as u64,
        }
    }
}

/// A request for a send queue.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct SendRequest<'a> {
    wr_id: u64,
    operation: Operation,
    payload: Payload<'a>,
    immediate: Option<u32>,
    flags: SendFlags,
}

impl<'a> SendRequest<'a> {
    /// A signalled request, whose completion carries `wr_id`.
    #[inline]
    pub const fn new(wr_id: u64, operation: Operation, payload: Payload<'a>) -> Self {
        Self { wr_id, operation, payload, immediate: None, flags: SendFlags::SIGNALED }
    }

    /// Replaces the flags.
    #[inline]
    #[must_use]
    pub const fn with_flags(mut self, flags: SendFlags) -> Self {
        self.flags = flags;
        self
    }

    /// Sets a send's or write's immediate data, in host order.
    #[inline]
    #[must_use]
    pub const fn with_immediate(mut self, immediate: Option<u32>) -> Self {
        self.immediate = immediate;
        self
    }

    /// The word that its completion carries.
    #[inline]
    pub const fn wr_id(&self) -> u64 {
        self.wr_id
    }

    /// What it does.
    #[inline]
    pub const fn operation(&self) -> Operation {
        self.operation
    }

    /// Its local bytes.
    #[inline]
    pub const fn payload(&self) -> Payload<'a> {
        self.payload
    }

    /// Its immediate data, in host order.
    #[inline]
    pub const fn immediate(&self) -> Option<u32> {
        self.immediate
    }

    /// How it runs.
    #[inline]
    pub const fn flags(&self) -> SendFlags {
        self.flags
    }
}

/// A request for a receive queue.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct RecvRequest<'a> {
    wr_id: u64,
    segments: &'a [Sge],
}

impl<'a> RecvRequest<'a> {
    /// A receive into `segments`, whose completion carries `wr_id`.
    #[inline]
    pub const fn new(wr_id: u64, segments: &'a [Sge]) -> Self {
        Self { wr_id, segments }
    }

    /// The word that its completion carries.
    #[inline]
    pub const fn wr_id(&self) -> u64 {
        self.wr_id
    }

    /// Where the message goes.
    #[inline]
    pub const fn segments(&self) -> &'a [Sge] {
        self.segments
    }
}

/// A list of requests was posted only in part.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct PostError {
    index: usize,
    error: Error,
}

impl PostError {
    /// The request at `index` was refused.
    pub const fn new(index: usize, error: Error) -> Self {
        Self { index, error }
    }

    /// The request that was refused. Those before it were posted, and those after it were not.
    pub const fn index(&self) -> usize {
        self.index
    }

    /// Why it was refused.
    pub const fn error(&self) -> Error {
        self.error
    }
}

impl core::fmt::Display for PostError {
    fn fmt(&self, out: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        write!(out, "request {}: {}", self.index, self.error)
    }
}

impl core::error::Error for PostError {}
