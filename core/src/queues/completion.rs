//! A finished request of the safe data path.

use core::fmt;

use crate::buffer::{Chain, Spill};
use crate::{
    Buffer, CompletionFlags, Error, Opcode, Port, Qp, Result, Rkey, Segment, Sender, Status, Token,
    WorkCompletion,
};

/// A finished request, with the tokens that it was posted with.
///
/// Take them out in the order in which they went in. Any that are left are dropped with it.
#[must_use = "a completion holds its request's buffers"]
pub struct Completion {
    context: u64,
    first: Option<Segment>,
    rest: Option<Chain>,
    qp: Qp,
    byte_len: u32,
    immediate: Option<u32>,
    detail: Detail,
    status: Status,
    opcode: Opcode,
    withheld: bool,
}

/// What only some completions have.
#[derive(Clone, Copy)]
enum Detail {
    None,
    VendorCode(u64),
    Invalidated(Rkey),
    Datagram(Sender),
}

impl Completion {
    /// How the request ended. After a failure its QP is in the error state, or in `Sqe` if it is an
    /// unreliable one whose send failed, and the contents of memory that the request was to write
    /// are unspecified.
    #[inline]
    pub const fn status(&self) -> Status {
        self.status
    }

    /// The status as a `Result`, for use with `?`.
    ///
    /// # Errors
    ///
    /// Any status but `Success`.
    #[inline]
    pub const fn result(&self) -> Result<()> {
        let subject = match self.opcode {
            _ if matches!(self.status, Status::Success) => return Ok(()),
            Opcode::Send => "send",
            Opcode::Write => "write",
            Opcode::Read => "read",
            Opcode::Recv | Opcode::RecvWrite => "receive",
            Opcode::CompareSwap | Opcode::FetchAdd | Opcode::AtomicWrite => "atomic operation",
            Opcode::BindWindow => "bind",
            Opcode::Invalidate => "invalidation",
            _ => "request",
        };
        Err(Error::new(self.status, subject))
    }

    /// What the request was. Unlike a raw completion's, this holds after a failure too.
    #[inline]
    pub const fn opcode(&self) -> Opcode {
        self.opcode
    }

    /// The word that the request was posted with.
    #[inline]
    pub const fn context(&self) -> u64 {
        self.context
    }

    /// The QP that it was posted to, or that took it from an SRQ. That may be gone by now. For a
    /// receive that no QP took, this names nothing.
    #[inline]
    pub const fn qp(&self) -> Qp {
        self.qp
    }

    /// How many bytes moved; 0 after a failure. For [`Opcode::RecvWrite`] they are those of the
    /// peer's write, and none are in the receive's own memory. A datagram's include its 40-byte
    /// prefix.
    #[inline]
    pub const fn byte_len(&self) -> usize {
        self.byte_len as usize
    }

    /// The immediate data that a receive got.
    #[inline]
    pub const fn immediate(&self) -> Option<u32> {
        self.immediate
    }

    /// Who sent the datagram that a receive got.
    #[inline]
    pub const fn sender(&self) -> Option<Sender> {
        if let Detail::Datagram(sender) = self.detail { Some(sender) } else { None }
    }

    /// The key of the memory window that a received message invalidated.
    #[inline]
    pub const fn invalidated(&self) -> Option<Rkey> {
        if let Detail::Invalidated(rkey) = self.detail { Some(rkey) } else { None }
    }

    /// The device's own account of a failure.
    pub const fn vendor_code(&self) -> u64 {
        if let Detail::VendorCode(code) = self.detail { code } else { 0 }
    }

    /// Whether the tokens are missing, because the device would not stop and may still use their
    /// memory. That memory is never freed.
    pub const fn is_withheld(&self) -> bool {
        self.withheld
    }

    /// Takes the next token if it is a `T`. Every token is a [`Segment`].
    #[inline]
    pub fn take<T: Token>(&mut self) -> Option<T> {
        let next = self.first.take().or_else(|| self.rest.as_mut()?.pop())?;
        T::from_segment(next).map_err(|other| self.first = Some(other)).ok()
    }

    /// Takes the next token if it is a [`Buffer`].
    #[inline]
    pub fn take_buffer(&mut self) -> Option<Buffer> {
        self.take()
    }

    /// Takes the tokens one by one. Those that the iterator does not reach stay.
    pub fn take_segments(&mut self) -> impl Iterator<Item = Segment> {
        core::iter::from_fn(|| self.take())
    }

    /// The completion that a request will have if it succeeds, without its tokens.
    #[inline]
    pub(super) const fn expected(qp: Qp, opcode: Opcode, context: u64, byte_len: u32) -> Self {
        Self {
            context,
            first: None,
            rest: None,
            qp,
            byte_len,
            immediate: None,
            detail: Detail::None,
            status: Status::Success,
            opcode,
            withheld: false,
        }
    }

    /// Adds a token. If it is not the first, `spill` has room for it.
    #[inline]
    pub(super) fn hold(&mut self, segment: Segment, spill: Option<&Spill>) {
        match (&self.first, spill) {
            (None, _) => self.first = Some(segment),
            (Some(_), Some(spill)) => self.rest.get_or_insert_with(|| spill.chain()).push(segment),
            (Some(_), None) => core::mem::forget(segment),
        }
    }

    #[inline]
    pub(super) const fn is_recv(&self) -> bool {
        matches!(self.opcode, Opcode::Recv | Opcode::RecvWrite)
    }

    /// Fills in what the device reported. A device's word on the length counts only up to the room
    /// that was posted, so that slicing a buffer by it cannot panic.
    #[inline]
    pub(super) fn report(
        &mut self,
        work: &WorkCompletion,
        datagram_port: impl FnOnce() -> Option<Port>,
    ) {
        if work.status() != Status::Success {
            self.detail = Detail::VendorCode(work.vendor_code());
            self.fail(work.status());
        } else if self.is_recv() {
            if work.opcode() == Opcode::RecvWrite {
                (self.opcode, self.byte_len) = (Opcode::RecvWrite, work.byte_len());
            } else {
                self.byte_len = self.byte_len.min(work.byte_len());
            }
            self.immediate =
                work.flags().contains(CompletionFlags::IMMEDIATE).then(|| work.immediate());
            if let Some(port) = datagram_port() {
                self.detail = Detail::Datagram(Sender::new(work, port));
            } else if work.flags().contains(CompletionFlags::INVALIDATED) {
                self.detail = Detail::Invalidated(work.invalidated());
            }
        }
    }

    pub(super) const fn assign(&mut self, qp: Qp) {
        self.qp = qp;
    }

    pub(super) fn fail(&mut self, status: Status) {
        self.status = status;
        self.byte_len = 0;
    }

    pub(super) fn withhold(&mut self) {
        self.take_segments().for_each(core::mem::forget);
        self.withheld = true;
    }
}

impl fmt::Debug for Completion {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Completion")
            .field("status", &self.status)
            .field("opcode", &self.opcode)
            .field("context", &self.context)
            .field("qp", &self.qp)
            .field("byte_len", &self.byte_len)
            .field("immediate", &self.immediate)
            .finish_non_exhaustive()
    }
}

#[cfg(feature = "defmt")]
impl defmt::Format for Completion {
    fn format(&self, out: defmt::Formatter<'_>) {
        let Self { opcode, context, status, byte_len, .. } = self;
        defmt::write!(out, "Completion({} {}: {}, {} bytes)", opcode, context, status, byte_len);
    }
}
