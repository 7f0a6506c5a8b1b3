//! What a program can learn about a connection.

use core::net::SocketAddr;

use super::ConnectParams;
use crate::{AckTimeout, AddressVector, Ah, Destination, Error, Mtu, Port, Qkey, Qp, Qpn};

/// What an endpoint is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum EndpointKind {
    /// A connection between two RC QPs.
    Connection,
    /// The question for a peer's datagram QP, and its answer.
    Lookup,
    /// Membership of a multicast group.
    Group,
}

/// Where datagrams for a peer or a group go.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct DatagramPeer {
    path: AddressVector,
    qpn: Qpn,
    qkey: Qkey,
}

impl DatagramPeer {
    /// The QP `qpn`, whose Q_Key is `qkey`, at the end of `path`.
    pub const fn new(path: AddressVector, qpn: Qpn, qkey: Qkey) -> Self {
        Self { path, qpn, qkey }
    }

    /// The path, for [`create_ah`](crate::Device::create_ah).
    pub const fn path(&self) -> &AddressVector {
        &self.path
    }

    /// The QP.
    pub const fn qpn(&self) -> Qpn {
        self.qpn
    }

    /// Its Q_Key.
    pub const fn qkey(&self) -> Qkey {
        self.qkey
    }

    /// What a request names, given an address handle for the path.
    pub const fn through(&self, ah: Ah) -> Destination {
        Destination::new(ah, self.qpn, self.qkey)
    }
}

/// Where an endpoint is in its life.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum EndpointState {
    /// A peer's request, waiting to be accepted or rejected.
    Requested,
    /// Waiting for the answer to a connect, an accept, a lookup or a join.
    Connecting,
    /// Both QPs are ready to send, the lookup has been answered, or the group has been joined.
    Connected,
    /// Waiting for the peer's answer to a disconnect.
    Disconnecting,
    /// One side has ended the connection.
    Disconnected,
    /// No connection was made: `ConnectionRefused`, `HostUnreachable`, `Timeout`,
    /// `ConnectionAborted` if the peer gave up, or `Cancelled` if this side did.
    Failed(Error),
}

impl EndpointState {
    /// Whether nothing more will happen.
    pub const fn has_ended(self) -> bool {
        matches!(self, Self::Disconnected | Self::Failed(_))
    }
}

/// Why a peer rejected a connection: one of the CM protocol's reason codes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct RejectReason(u16);

impl RejectReason {
    /// It has no room for the connection.
    pub const NO_RESOURCES: Self = Self(3);
    /// It gave up waiting.
    pub const TIMEOUT: Self = Self(4);
    /// Nothing listens on that port.
    pub const NO_LISTENER: Self = Self(8);
    /// It does not connect that type of QP.
    pub const INVALID_TRANSPORT: Self = Self(9);
    /// It still had a connection to the same QP.
    pub const STALE_CONNECTION: Self = Self(10);
    /// The path's GIDs are wrong.
    pub const INVALID_GID: Self = Self(12);
    /// Its port cannot carry the MTU.
    pub const INVALID_MTU: Self = Self(26);
    /// The program there said no.
    pub const CONSUMER: Self = Self(28);

    /// From its code.
    pub const fn new(code: u16) -> Self {
        Self(code)
    }

    /// The code.
    pub const fn get(self) -> u16 {
        self.0
    }
}

/// An endpoint's state, addresses and terms.
#[derive(Clone, Debug)]
pub struct EndpointInfo {
    pub(crate) kind: EndpointKind,
    pub(crate) state: EndpointState,
    pub(crate) local: SocketAddr,
    pub(crate) peer: SocketAddr,
    pub(crate) port: Port,
    pub(crate) qp: Option<Qp>,
    /// 0 until it is known.
    pub(crate) peer_qpn: Qpn,
    pub(crate) mtu: Mtu,
    pub(crate) ack_timeout: AckTimeout,
    pub(crate) retry_count: u8,
    pub(crate) rnr_retry: u8,
    pub(crate) initiator_depth: u8,
    pub(crate) responder_resources: u8,
    pub(crate) reject_reason: Option<RejectReason>,
    pub(crate) private_data: heapless::Vec<u8, 196, u8>,
}

impl EndpointInfo {
    /// What it is for.
    pub const fn kind(&self) -> EndpointKind {
        self.kind
    }

    /// Where it is in its life.
    pub const fn state(&self) -> EndpointState {
        self.state
    }

    /// This side's address.
    pub const fn local(&self) -> SocketAddr {
        self.local
    }

    /// The peer's address, or the group's with port 0.
    pub const fn peer(&self) -> SocketAddr {
        self.peer
    }

    /// The device's port that the connection uses.
    pub const fn port(&self) -> Port {
        self.port
    }

    /// The QP that it is connecting or connected with, or has attached to its group.
    pub const fn qp(&self) -> Option<Qp> {
        self.qp
    }

    /// The peer's QP, from its request or its answer on. A lookup that a peer makes names none.
    pub const fn peer_qpn(&self) -> Option<Qpn> {
        if self.peer_qpn.get() == 0 { None } else { Some(self.peer_qpn) }
    }

    /// How long both sides of a connection wait for an acknowledgement.
    pub const fn ack_timeout(&self) -> AckTimeout {
        self.ack_timeout
    }

    /// How often both sides of a connection send again after a timeout or a lost packet.
    pub const fn retry_count(&self) -> u8 {
        self.retry_count
    }

    /// How often this side of a connection sends again when the peer has no receive posted. The peer
    /// chooses that, so it is 0 until its request or its answer has come.
    pub const fn rnr_retry(&self) -> u8 {
        self.rnr_retry
    }

    /// The path's MTU.
    pub const fn mtu(&self) -> Mtu {
        self.mtu
    }

    /// The most reads and atomics that this side may have outstanding. In a request, the most that
    /// the peer offers to answer.
    pub const fn initiator_depth(&self) -> u8 {
        self.initiator_depth
    }

    /// The most reads and atomics that the peer may have outstanding. In a request, the most that
    /// it asks for.
    pub const fn responder_resources(&self) -> u8 {
        self.responder_resources
    }

    /// Why the peer rejected the connection, if it did.
    pub const fn reject_reason(&self) -> Option<RejectReason> {
        self.reject_reason
    }

    /// The private data of the peer's request (56 bytes), acceptance (196) or rejection (148),
    /// whichever came last; of a lookup (180) or its answer (136). The protocol carries no length, so this is the whole field, padded with
    /// zeros.
    pub fn private_data(&self) -> &[u8] {
        &self.private_data
    }

    pub(crate) fn lower_depths(&mut self, initiator_depth: u8, responder_resources: u8) {
        self.initiator_depth = self.initiator_depth.min(initiator_depth);
        self.responder_resources = self.responder_resources.min(responder_resources);
    }

    /// `params`, with the read depths as they have been lowered so far.
    pub(crate) const fn narrow<'a>(&self, params: &ConnectParams<'a>) -> ConnectParams<'a> {
        params
            .with_initiator_depth(self.initiator_depth)
            .with_responder_resources(self.responder_resources)
    }

    pub(crate) fn set_private_data(&mut self, bytes: &[u8]) {
        self.private_data = heapless::Vec::from_slice(bytes).unwrap_or_default();
    }
}

#[cfg(feature = "defmt")]
impl defmt::Format for EndpointInfo {
    fn format(&self, out: defmt::Formatter<'_>) {
        defmt::write!(out, "{} to {}: {}", self.local, self.peer, self.state);
    }
}

/// The management datagrams that the connection manager dropped, by reason.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct CmCounters {
    /// Of another partition, class, version, method or attribute, or with an impossible field.
    pub unsupported: u64,
    /// For no connection of ours, or from another address than its peer's.
    pub unmatched: u64,
    /// Repeats of messages that had already been acted on.
    pub duplicates: u64,
    /// Requests that found the backlog or the endpoint table full.
    pub backlog_full: u64,
}
