//! What both halves of a QP work with.

use bareverbs::provider::Block;
use bareverbs::{
    Ah, Cq, EventKind, Instant, MigrationState, Mtu, Opcode, Pd, Pkey, Psn, Qp, QpAttr, QpType,
    Qpn, Srq, Status, WorkCompletion,
};

use super::Srqs;
use crate::counters::{Counters, Dropped};
use crate::cq::Cqs;
use crate::memory::Memory;
use crate::port::Route;
use crate::wire::{self, Bth};

/// One half of a QP.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    Requester,
    Responder,
}

/// The parts of the adapter that all QPs share.
pub(crate) struct Env {
    pub(crate) memory: Memory,
    pub(crate) cqs: Cqs,
    pub(crate) srqs: Srqs,
    /// Each address handle's route, by its slot.
    pub(crate) routes: Block<Option<(Ah, Route)>>,
    /// Since the adapter last reviewed the routes that such packets take.
    pub(crate) has_sent_unreliably: bool,
    pub(crate) counters: Counters,
    /// The time of the latest poll.
    pub(crate) now: Instant,
}

/// What a QP was created with, and what it has been set to since.
pub(super) struct Terms {
    pub(super) handle: Qp,
    pub(super) qpn: Qpn,
    pub(super) qp_type: QpType,
    pub(super) pd: Pd,
    pub(super) srq: Option<Srq>,
    pub(super) send_cq: Cq,
    pub(super) recv_cq: Cq,
    pub(super) context: u64,
    pub(super) mtu: Mtu,
    /// The entry of its port's table that it has.
    pub(super) pkey: Pkey,
    pub(super) attr: QpAttr,
}

impl Terms {
    /// The base header of a packet for a connected QP's peer.
    #[inline]
    pub(super) const fn bth(&self, opcode: wire::Opcode, psn: Psn) -> Bth {
        Bth::new(opcode, self.pkey, self.attr.destination_qpn(), psn)
            .with_migrated(matches!(self.attr.migration_state(), MigrationState::Migrated))
    }

    /// What a peer's key is checked against.
    #[inline]
    pub(super) const fn domain(&self) -> (Pd, Qp) {
        (self.pd, self.handle)
    }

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

    /// The completion of a receive that got `len` bytes, but for its `wr_id`.
    #[inline]
    pub(super) const fn received(&self, opcode: Opcode, len: u32) -> WorkCompletion {
        self.completion(0, opcode, Status::Success).with_byte_len(len)
    }
}

/// Why a packet was not acted on.
pub(super) enum Fault {
    Drop(Dropped),
    /// The QP must fail, or only its send queue if that is an unreliable one's. An event tells of it if no completion has.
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
