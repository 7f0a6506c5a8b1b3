//! A completion queue entry.

use bareverbs::{CompletionFlags, Opcode, Qpn, Status, WorkCompletion};
use zerocopy::FromBytes;
use zerocopy::byteorder::big_endian::{U16, U32};

use crate::card::Number;

const SENT: u8 = 0x0;
const WRITE_WITH_IMMEDIATE: u8 = 0x1;
const RECEIVED: u8 = 0x2;
const RECEIVED_WITH_IMMEDIATE: u8 = 0x3;
const SEND_FAILED: u8 = 0xd;
const RECEIVE_FAILED: u8 = 0xe;
/// What the driver fills a new ring with.
pub(super) const UNWRITTEN: u8 = 0xf;

/// The last 40 of an entry's 64 bytes. The driver has no use for the others.
#[derive(FromBytes)]
#[repr(C)]
pub(crate) struct Cqe {
    flags_and_source_qpn: U32,
    _checks: u8,
    /// The lowest bit says that the packet had a VLAN tag.
    headers: u8,
    vlan_tag: U16,
    user_index: U32,
    immediate: U32,
    _reserved_1: U32,
    byte_len: U32,
    _reserved_2: [u8; 6],
    vendor_syndrome: u8,
    syndrome: u8,
    code_and_number: U32,
    counter: U16,
    _signature: u8,
    kind_and_owner: u8,
}

impl Cqe {
    #[inline]
    const fn kind(&self) -> u8 {
        self.kind_and_owner >> 4
    }

    #[inline]
    pub(super) const fn is_send(&self) -> bool {
        matches!(self.kind(), SENT | SEND_FAILED)
    }

    /// Whether it is of a send that succeeded.
    #[inline]
    pub(super) const fn is_sent(&self) -> bool {
        self.kind() == SENT
    }

    /// The driver gives each QP its slot as this.
    #[inline]
    pub(super) const fn slot(&self) -> usize {
        (self.user_index.get() & 0xff_ffff) as usize
    }

    /// Of the QP.
    #[inline]
    pub(super) const fn number(&self) -> Number {
        Number(self.code_and_number.get() & 0xff_ffff)
    }

    /// A send's first block, or an SRQ's entry.
    #[inline]
    pub(crate) const fn counter(&self) -> u16 {
        self.counter.get()
    }

    #[inline]
    pub(crate) const fn byte_len(&self) -> u32 {
        self.byte_len.get()
    }

    #[inline]
    pub(crate) const fn has_succeeded(&self) -> bool {
        matches!(self.kind(), SENT | WRITE_WITH_IMMEDIATE | RECEIVED | RECEIVED_WITH_IMMEDIATE)
    }

    pub(crate) fn is_too_long(&self) -> bool {
        self.kind() == RECEIVE_FAILED && self.failure().0 == Status::LocalLengthError
    }

    /// Whether it is of a kind that the driver's requests can end with.
    #[inline]
    pub(super) const fn is_known(&self) -> bool {
        self.has_succeeded() || matches!(self.kind(), SEND_FAILED | RECEIVE_FAILED)
    }

    #[inline]
    pub(crate) const fn source(&self) -> Qpn {
        Qpn::new(self.flags_and_source_qpn.get() & 0xff_ffff)
    }

    #[inline]
    pub(crate) const fn priority(&self) -> u8 {
        if self.headers & 1 == 0 { 0 } else { (self.vlan_tag.get() >> 13) as u8 }
    }

    /// Adds what the entry says of a send that succeeded.
    #[inline]
    pub(super) const fn sent(&self, work: WorkCompletion, opcode: Opcode) -> WorkCompletion {
        work.with_opcode(opcode).with_byte_len(match opcode {
            Opcode::Read => self.byte_len(),
            Opcode::CompareSwap | Opcode::FetchAdd => 8,
            _ => 0,
        })
    }

    /// Adds what the entry says of a receive that succeeded.
    #[inline]
    pub(super) fn received(&self, work: WorkCompletion, is_datagram: bool) -> WorkCompletion {
        let is_write = self.kind() == WRITE_WITH_IMMEDIATE;
        let mut work = work.with_opcode(if is_write { Opcode::RecvWrite } else { Opcode::Recv });
        if self.kind() != RECEIVED {
            work = work.with_flags(CompletionFlags::IMMEDIATE).with_immediate(self.immediate.get());
        }
        if is_datagram {
            work = work.with_flags(work.flags() | CompletionFlags::GRH);
            work = work.with_source_qpn(self.source()).with_service_level(self.priority());
        }
        work.with_byte_len(self.byte_len())
    }

    /// Why the request failed, and the card's own code for that.
    #[cold]
    pub(super) fn failure(&self) -> (Status, u8) {
        let status = match self.syndrome {
            0x01 => Status::LocalLengthError,
            0x02 => Status::LocalOperationError,
            0x04 => Status::LocalProtectionError,
            0x05 => Status::Flushed,
            0x10 => Status::BadResponse,
            0x11 => Status::LocalAccessError,
            0x12 => Status::RemoteInvalidRequest,
            0x13 => Status::RemoteAccessError,
            0x14 => Status::RemoteOperationError,
            0x15 => Status::RetryExceeded,
            0x16 => Status::RnrRetryExceeded,
            0x22 => Status::ConnectionAborted,
            _ => Status::UnknownError,
        };
        (status, self.vendor_syndrome)
    }
}
