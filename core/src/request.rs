//! Work requests as addresses and keys: what the raw layer takes and a provider is given.

#![allow(unsafe_code)]

use crate::attr::layout::flags;
use crate::operation::Operation;
use crate::{Error, Lkey, Rkey};

/// The most segments in a request, on any device.
pub(crate) const MAX_SEGMENTS: usize = 32;
/// The most bytes in a message, by the specification.
pub(crate) const MAX_MESSAGE: u32 = 1 << 31;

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
    marks: Marks,
}

/// A request's [`Form`] above its flags, so that one comparison tests both.
#[derive(Clone, Copy)]
struct Marks(u16);

impl Marks {
    #[inline]
    const fn new(form: Form, flags: SendFlags) -> Self {
        Self((form as u16) << 8 | flags.bits() as u16)
    }

    #[inline]
    const fn flags(self) -> SendFlags {
        SendFlags::from_bits_retain((self.0 & 0xff) as u8)
    }

    /// Whether it is of this form, and has no unknown flag.
    #[inline]
    const fn is(self, form: Form) -> bool {
        const { assert!((SendFlags::all().bits() + 1).is_power_of_two()) };
        self.0.wrapping_sub((form as u16) << 8) <= SendFlags::all().bits() as u16
    }
}

impl core::fmt::Debug for Marks {
    fn fmt(&self, out: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        self.flags().fmt(out)
    }
}

#[cfg(feature = "defmt")]
impl defmt::Format for Marks {
    fn format(&self, out: defmt::Formatter<'_>) {
        self.flags().format(out);
    }
}

/// Which of the plain requests one is: those with one segment and no immediate data. It follows from
/// the rest of the request, and is mostly a constant where that is built.
#[derive(Clone, Copy)]
enum Form {
    Write,
    Send,
    Read,
    Other,
}

impl Form {
    #[inline]
    const fn of(operation: &Operation, payload: Payload<'_>, immediate: Option<u32>) -> Self {
        match (operation, payload, immediate) {
            (Operation::Write(_), Payload::Segments([_]), None) => Self::Write,
            (Operation::Send, Payload::Segments([_]), None) => Self::Send,
            (Operation::Read(_), Payload::Segments([_]), None) => Self::Read,
            _ => Self::Other,
        }
    }
}

impl<'a> SendRequest<'a> {
    /// A signalled request, whose completion carries `wr_id`.
    #[inline]
    pub const fn new(wr_id: u64, operation: Operation, payload: Payload<'a>) -> Self {
        let marks = Marks::new(Form::of(&operation, payload, None), SendFlags::SIGNALED);
        Self { wr_id, operation, payload, immediate: None, marks }
    }

    /// Replaces the flags.
    #[inline]
    #[must_use]
    pub const fn with_flags(mut self, flags: SendFlags) -> Self {
        self.marks = Marks(self.marks.0 & !0xff | flags.bits() as u16);
        self
    }

    /// Sets a send's or write's immediate data, in host order.
    #[inline]
    #[must_use]
    pub const fn with_immediate(mut self, immediate: Option<u32>) -> Self {
        self.immediate = immediate;
        self.marks = Marks::new(Form::of(&self.operation, self.payload, immediate), self.flags());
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
        self.marks.flags()
    }

    /// Gives `then` its operation and its segment, if it is [plain](Form) and has no unknown flag.
    /// Each operation has a call of its own, which the compiler can make the most of.
    #[inline(always)]
    pub(crate) fn if_plain<R>(
        &self,
        then: impl FnOnce(&Operation, &'a Sge) -> Option<R>,
    ) -> Option<R> {
        let mismatch = || -> ! {
            // SAFETY: the form is always `Form::of` the fields, and is tested before each call.
            unsafe { core::hint::unreachable_unchecked() }
        };
        let segment =
            || if let Payload::Segments([segment]) = self.payload { segment } else { mismatch() };
        if self.marks.is(Form::Write) {
            let Operation::Write(_) = self.operation else { mismatch() };
            return then(&self.operation, segment());
        }
        out_of_line();
        if self.marks.is(Form::Send) {
            then(&Operation::Send, segment())
        } else if self.marks.is(Form::Read) {
            let Operation::Read(_) = self.operation else { mismatch() };
            then(&self.operation, segment())
        } else {
            None
        }
    }
}

/// Has the compiler lay out the branch that calls this after its neighbour, which then needs no jump.
#[cold]
#[inline]
const fn out_of_line() {}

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
