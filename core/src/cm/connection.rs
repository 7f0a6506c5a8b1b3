//! What the connection manager keeps for one endpoint.

use core::net::SocketAddr;

use zerocopy::FromZeros;
use zerocopy::network_endian::U64;

use super::message::{Body, CommId, Ids, Mad, Rej, Subject, fill};
use crate::{
    AckTimeout, AddressVector, ConnectParams, EndpointInfo, EndpointKind, EndpointState, Error,
    Gid, Guid, Instant, Listener, Mtu, Port, Psn, Qkey, QpAttr, Qpn, RejectReason, RnrDelay,
    Status,
};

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
    /// The starting PSN of the peer's message.
    pub(super) send_psn: Psn,
    pub(super) terms: Terms,
    /// That of a lookup's or a group's datagrams.
    pub(super) qkey: Qkey,
    pub(super) has_srq: bool,
    /// The last message for the peer, kept to be sent again.
    pub(super) outgoing: Mad,
    /// It waits to be handed to the provider.
    pub(super) unsent: bool,
    /// Since when the provider has had no room for it.
    pub(super) stalled: Option<Instant>,
    pub(super) retries_left: u8,
    /// An MRA has lengthened this try.
    pub(super) is_extended: bool,
    pub(super) waits_for_listener: bool,
}

/// Whom messages are exchanged with. Two ports may lead to networks that use the same addresses.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Peer(Port, Gid);

impl Peer {
    pub(super) fn at(path: &AddressVector) -> Self {
        Self(path.port(), path.grh().destination())
    }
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

/// Our QP.
#[derive(Clone, Copy)]
pub(super) struct Side {
    pub(super) qpn: Qpn,
    /// The starting PSN of our message: each end chooses where the other begins.
    pub(super) recv_psn: Psn,
}

impl Side {
    pub(super) const UNKNOWN: Self = Self { qpn: Qpn::new(0), recv_psn: Psn::new(0) };
}

#[derive(Clone, Copy)]
pub(super) struct Terms {
    pub(super) rnr_delay: RnrDelay,
    pub(super) cm_timeout: AckTimeout,
    pub(super) cm_retries: u8,
}

impl Terms {
    const fn of(params: &ConnectParams<'_>) -> Self {
        Self {
            rnr_delay: params.rnr_delay(),
            cm_timeout: params.cm_timeout(),
            cm_retries: params.cm_retries(),
        }
    }

    /// When the last repeat of a message that is first sent at `from` times out.
    pub(super) fn last_answer(&self, from: Instant) -> Option<Instant> {
        (0..=self.cm_retries).try_fold(from, |at, _| self.cm_timeout.deadline(at))
    }
}

impl Connection {
    /// The active side as `params` describes it, with nothing sent and no QP yet.
    pub(super) fn new(
        (local, peer): (SocketAddr, SocketAddr),
        path: AddressVector,
        params: &ConnectParams<'_>,
    ) -> Self {
        Self {
            info: EndpointInfo {
                kind: EndpointKind::Connection,
                state: EndpointState::Connecting,
                local,
                peer,
                port: path.port(),
                qp: None,
                peer_qpn: Qpn::new(0),
                mtu: params.max_mtu(),
                ack_timeout: params.ack_timeout(),
                retry_count: params.retry_count(),
                rnr_retry: 0,
                initiator_depth: params.initiator_depth(),
                responder_resources: params.responder_resources(),
                reject_reason: None,
                private_data: heapless::Vec::new(),
            },
            holder: Holder::Program,
            is_active: true,
            path,
            ids: Ids { sender: CommId::UNKNOWN, receiver: CommId::UNKNOWN },
            transaction: U64::ZERO,
            peer_guid: Guid::new(0),
            ours: Side::UNKNOWN,
            send_psn: Psn::new(0),
            terms: Terms::of(params),
            qkey: Qkey::DEFAULT,
            has_srq: false,
            outgoing: Mad::new_zeroed(),
            unsent: false,
            stalled: None,
            retries_left: params.cm_retries(),
            is_extended: false,
            waits_for_listener: params.waits_for_listener(),
        }
    }

    /// The passive side, from the parts of a [`ConnectionRequest`](super::ConnectionRequest).
    pub(super) fn requested(
        local: SocketAddr,
        peer: SocketAddr,
        terms: &QpAttr,
        private_data: &[u8],
    ) -> Self {
        let mut connection = Self::new((local, peer), terms.path(), &ConnectParams::new());
        (connection.info.state, connection.is_active) = (EndpointState::Requested, false);
        connection.adopt(terms);
        connection.info.lower_depths(terms.initiator_depth(), terms.responder_resources());
        connection.info.set_private_data(private_data);
        connection
    }

    /// Takes over what the exchange has settled for the QP, all but the read depths.
    pub(super) fn adopt(&mut self, terms: &QpAttr) {
        self.path = terms.path();
        self.info.mtu = terms.path_mtu().unwrap_or(Mtu::B256);
        self.ours.recv_psn = terms.recv_psn();
        (self.info.peer_qpn, self.send_psn) = (terms.destination_qpn(), terms.send_psn());
        self.info.ack_timeout = terms.ack_timeout();
        self.info.retry_count = terms.retry_count();
        self.info.rnr_retry = terms.rnr_retry();
    }

    /// Keeps what a peer's rejection says, and gives the state that it leads to.
    pub(super) fn note_rejection(
        &mut self,
        reason: RejectReason,
        private_data: &[u8],
    ) -> EndpointState {
        self.info.reject_reason = Some(reason);
        self.info.set_private_data(private_data);
        let (status, subject) = match (self.info.state, reason) {
            (EndpointState::Connected | EndpointState::Disconnecting, _) => {
                return EndpointState::Disconnected;
            }
            _ if !self.is_active => (Status::ConnectionAborted, "the peer gave up"),
            (_, RejectReason::NO_LISTENER) => {
                (Status::ConnectionRefused, "nothing listens on that port")
            }
            _ => (Status::ConnectionRefused, "the peer rejected the request"),
        };
        EndpointState::Failed(Error::new(status, subject))
    }

    /// Whether the peer owes us an answer.
    pub(super) const fn awaits_answer(&self) -> bool {
        matches!(self.info.state, EndpointState::Connecting | EndpointState::Disconnecting)
    }

    pub(super) fn peer(&self) -> Peer {
        Peer::at(&self.path)
    }

    /// Whether it is a connection whose peer has given its id, GUID and QP.
    fn is_introduced(&self) -> bool {
        self.is_connection() && self.ids.receiver != CommId::UNKNOWN
    }

    /// Whether the peer knows it by this id and GUID.
    pub(super) fn is_known_as(&self, id: CommId, guid: Guid) -> bool {
        self.is_introduced() && self.ids.receiver == id && self.peer_guid == guid
    }

    pub(super) fn is_connection(&self) -> bool {
        self.info.kind == EndpointKind::Connection
    }

    /// Whether it is connecting or connected with this QP of this adapter.
    pub(super) fn is_with(&self, guid: Guid, qpn: Qpn) -> bool {
        self.is_introduced()
            && self.info.qp.is_some()
            && (self.peer_guid, self.info.peer_qpn) == (guid, qpn)
    }

    /// The two changes that take its QP from `Init` to `Rts`.
    pub(super) fn qp_changes(&self) -> [QpAttr; 2] {
        let (info, terms) = (&self.info, &self.terms);
        [
            QpAttr::ready_to_receive(self.path, info.mtu, info.peer_qpn, self.ours.recv_psn)
                .with_responder_resources(info.responder_resources)
                .with_rnr_delay(terms.rnr_delay),
            QpAttr::ready_to_send(self.send_psn)
                .with_initiator_depth(info.initiator_depth)
                .with_ack_timeout(info.ack_timeout)
                .with_retry_count(info.retry_count)
                .with_rnr_retry(info.rnr_retry),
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
