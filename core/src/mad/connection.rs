//! Looking at the connection manager's messages (the InfiniBand specification, volume 1, chapter 12).

use super::layout::{OTHER_CLASS, TRUNCATED};
use super::{Class, Datagram, Header};
use crate::{Error, Psn, Qpn, RejectReason, Result, Status};

/// Which of the connection manager's messages one is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum CmKind {
    /// REQ: a request for a connection.
    Request,
    /// MRA: received, but the answer will take a while.
    Receipt,
    /// REJ: a rejection.
    Reject,
    /// REP: an acceptance.
    Reply,
    /// RTU: ready to use.
    Ready,
    /// DREQ: a request to disconnect.
    Disconnect,
    /// DREP: the answer to that.
    DisconnectReply,
    /// SIDR_REQ: which datagram QP has this service?
    Lookup,
    /// SIDR_REP: the answer to that.
    LookupReply,
    /// LAP: an offer of an alternate path.
    AlternatePath,
    /// APR: the answer to that.
    AlternatePathReply,
}

/// A message of the connection manager's, for reading only.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct CmMessage<'a> {
    kind: CmKind,
    body: &'a [u8],
    private_at: usize,
}

impl<'a> CmMessage<'a> {
    /// The message in a MAD.
    ///
    /// # Errors
    ///
    /// `InvalidParameter` if it is short or of another class, and `NotSupported` if its attribute is
    /// no message.
    pub fn of(message: &'a [u8]) -> Result<Self> {
        let mad: &Datagram = message.first_chunk().ok_or(TRUNCATED)?;
        let header = Header::of_datagram(mad);
        let (kind, private_at) = match header.attribute().get() {
            _ if header.class() != Class::CONNECTION => return Err(OTHER_CLASS),
            0x10 => (CmKind::Request, 140),
            0x11 => (CmKind::Receipt, 10),
            0x12 => (CmKind::Reject, 84),
            0x13 => (CmKind::Reply, 36),
            0x14 => (CmKind::Ready, 8),
            0x15 => (CmKind::Disconnect, 12),
            0x16 => (CmKind::DisconnectReply, 8),
            0x17 => (CmKind::Lookup, 16),
            0x18 => (CmKind::LookupReply, 96),
            0x19 => (CmKind::AlternatePath, 64),
            0x1a => (CmKind::AlternatePathReply, 84),
            _ => return Err(Error::new(Status::NotSupported, "attribute")),
        };
        Ok(Self { kind, body: mad.get(Header::LEN..).unwrap_or_default(), private_at })
    }

    /// Which message it is.
    pub const fn kind(&self) -> CmKind {
        self.kind
    }

    /// What its sender calls the connection. Both halves of a lookup have the asker's number here.
    pub fn sender_id(&self) -> u32 {
        self.word(0).unwrap_or(0)
    }

    /// What its receiver calls the connection, if the message has that.
    pub fn receiver_id(&self) -> Option<u32> {
        let has_one = !matches!(self.kind, CmKind::Request | CmKind::Lookup | CmKind::LookupReply);
        self.word(4).filter(|_| has_one)
    }

    /// The service that a request or a lookup is for. rdma_cm has its port in the low 16 bits.
    pub fn service_id(&self) -> Option<u64> {
        let at = match self.kind {
            CmKind::Request | CmKind::Lookup => 8,
            CmKind::LookupReply => 12,
            _ => return None,
        };
        self.bytes(at).map(u64::from_be_bytes)
    }

    /// The QP that it names: its receiver's to disconnect or change paths, and otherwise its sender's.
    pub fn qpn(&self) -> Option<Qpn> {
        let at = match self.kind {
            CmKind::Request => 32,
            CmKind::Reply | CmKind::AlternatePath => 12,
            CmKind::Disconnect | CmKind::LookupReply => 8,
            _ => return None,
        };
        self.word(at).map(|word| Qpn::new(word >> 8))
    }

    /// The starting PSN of a request or a reply.
    pub fn psn(&self) -> Option<Psn> {
        let at = match self.kind {
            CmKind::Request => 44,
            CmKind::Reply => 20,
            _ => return None,
        };
        self.word(at).map(|word| Psn::new(word >> 8))
    }

    /// Why a rejection was sent.
    pub fn reject_reason(&self) -> Option<RejectReason> {
        let code = self.bytes(10).filter(|_| self.kind == CmKind::Reject)?;
        Some(RejectReason::new(u16::from_be_bytes(code)))
    }

    /// All of its room for private data. rdma_cm starts a request's and a lookup's with 36 bytes of
    /// addresses.
    pub fn private_data(&self) -> &'a [u8] {
        self.body.get(self.private_at..).unwrap_or_default()
    }

    fn bytes<const LEN: usize>(&self, at: usize) -> Option<[u8; LEN]> {
        self.body.get(at..)?.first_chunk().copied()
    }

    fn word(&self, at: usize) -> Option<u32> {
        self.bytes(at).map(u32::from_be_bytes)
    }
}

impl core::fmt::Debug for CmMessage<'_> {
    fn fmt(&self, out: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        write!(out, "{:?} from {:#010x}", self.kind, self.sender_id())?;
        self.receiver_id().iter().try_for_each(|id| write!(out, " to {id:#010x}"))?;
        self.service_id().iter().try_for_each(|id| write!(out, ", service {id:#x}"))?;
        self.qpn().iter().try_for_each(|qpn| write!(out, ", QP {qpn}"))?;
        self.psn().iter().try_for_each(|psn| write!(out, ", PSN {psn}"))?;
        self.reject_reason().iter().try_for_each(|reason| write!(out, ", reason {}", reason.get()))
    }
}

#[cfg(feature = "defmt")]
impl defmt::Format for CmMessage<'_> {
    fn format(&self, out: defmt::Formatter<'_>) {
        defmt::write!(out, "{}({=u32:#x} to {})", self.kind, self.sender_id(), self.receiver_id());
    }
}
