//! What both halves of a QP work with.

use bareverbs::{Cq, EventKind, Instant, Mtu, Opcode, Pd, Qp, QpAttr, Qpn, Status, WorkCompletion};

use crate::counters::{Counters, Dropped};
use crate::cq::Cqs;
use crate::memory::Regions;

/// The parts of the adapter that all QPs share.
pub(crate) struct Env {
    pub(crate) regions: Regions,
    pub(crate) cqs: Cqs,
    pub(crate) counters: Counters,
    /// The time of the latest poll.
    pub(crate) now: Instant,
}

/// What a QP was created with, and what it has been set to since.
pub(super) struct Terms {
    pub(super) handle: Qp,
    pub(super) qpn: Qpn,
    pub(super) pd: Pd,
    pub(super) send_cq: Cq,
    pub(super) recv_cq: Cq,
    pub(super) context: u64,
    pub(super) mtu: Mtu,
    pub(super) attr: QpAttr,
}

impl Terms {
    /// How many packets carry `len` bytes. No bytes take one.
    #[inline]
    pub(super) fn packets(&self, len: u32) -> u32 {
        (len.saturating_sub(1) >> self.mtu.bytes().trailing_zeros()).wrapping_add(1)
    }

    /// How many bytes that many full packets carry.
    #[inline]
    pub(super) const fn bytes(&self, packets: u32) -> u32 {
        packets.saturating_mul(self.mtu.bytes())
    }

    #[inline]
    pub(super) const fn completion(
        &self,
        wr_id: u64,
        opcode: Opcode,
        status: Status,
    ) -> WorkCompletion {
        let completion =
            WorkCompletion::ZERO.with_wr_id(wr_id).with_opcode(opcode).with_status(status);
        completion.with_qpn(self.qpn).with_qp_context(self.context)
    }
}

/// Why a packet was not acted on.
pub(super) enum Fault {
    Drop(Dropped),
    /// The QP must fail. An event tells of it if no completion has.
    Fatal(Option<fn(Qp) -> EventKind>),
}

impl From<Dropped> for Fault {
    fn from(reason: Dropped) -> Self {
        Self::Drop(reason)
    }
}

/// How one attempt to send a packet ended.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Turn {
    Sent,
    /// There is nothing to send until a request is posted, a packet comes or a timer fires.
    Idle,
    LinkBusy,
}
