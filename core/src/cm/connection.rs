//! What the connection manager keeps for one endpoint.

use zerocopy::network_endian::U64;

use super::message::{Body, CommId, Ids, Mad, Rej, Subject, fill};
use super::{EndpointInfo, EndpointState, RejectReason};
use crate::{AckTimeout, AddressVector, Guid, Instant, Listener, Psn, QpAttr, Qpn, RnrDelay};

pub(super) struct Connection {
    pub(super) info: EndpointInfo,
    pub(super) holder: Holder,
    pub(super) is_active: bool,
    pub(super) path: AddressVector,
    /// Our id as the sender's, and the peer's as the receiver's.
    pub(super) ids: Ids,
    /// The transaction of the handshake.
    pub(super) transaction: U64,
    pub(super) peer_guid: Guid,
    pub(super) ours: Side,
    pub(super) theirs: Side,
    pub(super) terms: Terms,
    /// The last message for the peer, kept to be sent again.
    pub(super) outgoing: Mad,
    /// It waits to be handed to the provider.
    pub(super) unsent: bool,
    /// Since when the provider has had no room for it.
    pub(super) stalled: Option<Instant>,
    pub(super) retries_left: u8,
}

/// Who an endpoint belongs to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Holder {
    /// It waits in a backlog, with its place in the order of arrival.
    Backlog(Listener, u64),
    Program,
    /// It stays only to finish its exchange and to recognise duplicates.
    Nobody,
}

/// One end's QP.
#[derive(Clone, Copy)]
pub(super) struct Side {
    pub(super) qpn: Qpn,
    /// The starting PSN of its message: each end chooses where the other begins.
    pub(super) recv_psn: Psn,
}

impl Side {
    pub(super) const UNKNOWN: Self = Self { qpn: Qpn::new(0), recv_psn: Psn::new(0) };
}

#[derive(Clone, Copy)]
pub(super) struct Terms {
    pub(super) ack_timeout: AckTimeout,
    pub(super) retry_count: u8,
    /// The count that the peer sent, which governs our sends.
    pub(super) rnr_retry: u8,
    pub(super) rnr_delay: RnrDelay,
    pub(super) cm_timeout: AckTimeout,
    pub(super) cm_retries: u8,
}

impl Connection {
    /// Whether the peer owes us an answer.
    pub(super) const fn awaits_answer(&self) -> bool {
        matches!(self.info.state, EndpointState::Connecting | EndpointState::Disconnecting)
    }

    /// Whether the peer knows it by this id and GUID.
    pub(super) fn is_known_as(&self, id: CommId, guid: Guid) -> bool {
        self.ids.receiver == id && self.peer_guid == guid
    }

    /// The two changes that take its QP from `Init` to `Rts`.
    pub(super) fn qp_changes(&self) -> [QpAttr; 2] {
        let (info, terms) = (&self.info, &self.terms);
        [
            QpAttr::ready_to_receive(self.path, info.mtu, self.theirs.qpn, self.ours.recv_psn)
                .with_responder_resources(info.responder_resources)
                .with_rnr_delay(terms.rnr_delay),
            QpAttr::ready_to_send(self.theirs.recv_psn)
                .with_initiator_depth(info.initiator_depth)
                .with_ack_timeout(terms.ack_timeout)
                .with_retry_count(terms.retry_count)
                .with_rnr_retry(terms.rnr_retry),
        ]
    }
}

/// A rejection from the adapter with this GUID.
pub(super) fn rejection(
    ids: Ids,
    subject: Subject,
    reason: RejectReason,
    guid: Guid,
    private_data: &[u8],
) -> Rej {
    let mut rej = Rej { subject: subject as u8, reason: reason.get().into(), ..Rej::between(ids) };
    if reason == RejectReason::TIMEOUT {
        // The receiver may have to find the connection by the sender's names for it.
        (rej.guid, rej.detail_len) = (guid, 8 << 1);
    }
    fill(&mut rej.private_data, private_data);
    rej
}
