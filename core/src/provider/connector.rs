//! What a provider implements if it has a connection manager of its own.

use core::net::{IpAddr, SocketAddr};

use crate::{
    ConnectParams, DatagramPeer, Endpoint, Error, Listener, Port, Qkey, QpAttr, Qpn, RejectReason,
    Result, Status,
};

const NO_DATAGRAMS: Error = Error::new(Status::NotSupported, "datagram endpoints");

/// A connection manager that comes with a provider, such as Linux's. From
/// [`Provider::connector`](crate::Provider::connector).
///
/// It owns the addresses and exchanges the messages. The device checks arguments, keeps the
/// endpoints' states, settles the read depths and makes every change to a QP.
///
/// A connector forgets an endpoint once it has been [abandoned](Self::abandon), or has reported a
/// [`Progress`] that ends it. The device may have destroyed the handle before that.
pub trait Connector {
    /// Starts to take requests, and gives the address with its port filled in.
    fn listen(
        &mut self,
        listener: Listener,
        address: SocketAddr,
        backlog: u32,
    ) -> Result<SocketAddr>;

    /// Stops taking requests, if it still does, and rejects those that wait.
    fn stop_listening(&mut self, listener: Listener);

    /// Gives a listener's oldest request the name `endpoint`.
    fn take_request(
        &mut self,
        listener: Listener,
        endpoint: Endpoint,
    ) -> Option<ConnectionRequest<'_>>;

    /// Makes an endpoint from which `peer` can be reached, and gives its port and address. `local`
    /// is as in [`ConnectParams::local`].
    fn bind(
        &mut self,
        endpoint: Endpoint,
        local: Option<SocketAddr>,
        peer: SocketAddr,
    ) -> Result<(Port, SocketAddr)>;

    /// Asks `peer` for a connection to the QP `qpn`. The device can keep to all of `params`.
    fn connect(
        &mut self,
        endpoint: Endpoint,
        peer: SocketAddr,
        qpn: Qpn,
        params: &ConnectParams<'_>,
    ) -> Result<()>;

    /// Answers a request. The QP `qpn` is ready to send, with the read depths in `params`.
    fn accept(&mut self, endpoint: Endpoint, qpn: Qpn, params: &ConnectParams<'_>) -> Result<()>;

    /// Answers [`Progress::Accepted`]. The QP is ready to send.
    fn confirm(&mut self, endpoint: Endpoint) -> Result<()>;

    /// Rejects a request, gives up on an endpoint that is not yet connected, or ends a datagram endpoint
    /// in any state. It may have forgotten the endpoint already.
    fn abandon(&mut self, endpoint: Endpoint, private_data: &[u8]);

    /// Ends an accepted connection. [`Progress::Disconnected`] follows, whatever the peer does.
    fn disconnect(&mut self, endpoint: Endpoint);

    /// As [`listen`](Self::listen), for lookups. Their requests' terms need only the path.
    fn listen_datagrams(
        &mut self,
        listener: Listener,
        address: SocketAddr,
        backlog: u32,
    ) -> Result<SocketAddr> {
        let _ = (listener, address, backlog);
        Err(NO_DATAGRAMS)
    }

    /// Makes an endpoint that asks `peer` for its datagram QP, and gives its port and address.
    fn lookup(
        &mut self,
        endpoint: Endpoint,
        peer: SocketAddr,
        params: &ConnectParams<'_>,
    ) -> Result<(Port, SocketAddr)> {
        let _ = (endpoint, peer, params);
        Err(NO_DATAGRAMS)
    }

    /// Answers a lookup.
    fn answer(
        &mut self,
        endpoint: Endpoint,
        qpn: Qpn,
        qkey: Qkey,
        private_data: &[u8],
    ) -> Result<()> {
        let _ = (endpoint, qpn, qkey, private_data);
        Err(NO_DATAGRAMS)
    }

    /// Makes an endpoint that joins `group`, and gives its port and address. The device attaches the QP.
    fn join(
        &mut self,
        endpoint: Endpoint,
        group: IpAddr,
        params: &ConnectParams<'_>,
    ) -> Result<(Port, SocketAddr)> {
        let _ = (endpoint, group, params);
        Err(NO_DATAGRAMS)
    }

    /// The oldest news that the provider's polls have found.
    fn next_progress(&mut self) -> Option<(Endpoint, Progress<'_>)>;
}

/// What has happened to an endpoint of a [`Connector`].
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Progress<'a> {
    /// The peer has accepted our request.
    Accepted {
        /// As in [`ConnectionRequest::new`].
        terms: &'a QpAttr,
        /// The whole field of the peer's message.
        private_data: &'a [u8],
    },
    /// A lookup has been answered, or a group has been joined.
    Resolved {
        /// Where datagrams go.
        peer: &'a DatagramPeer,
        /// The whole field of the answer.
        private_data: &'a [u8],
    },
    /// The peer has confirmed our acceptance.
    Confirmed,
    /// The peer has rejected the connection, or given up on it. This ends the endpoint.
    Rejected {
        /// The code that it gave.
        reason: RejectReason,
        /// The whole field of its message.
        private_data: &'a [u8],
    },
    /// One side has ended the connection. This ends the endpoint.
    Disconnected,
    /// No connection can be made. This ends the endpoint.
    Failed(Error),
}

/// A peer's request, as a [`Connector`] hands it over.
#[derive(Clone, Copy, Debug)]
pub struct ConnectionRequest<'a> {
    pub(crate) local: SocketAddr,
    pub(crate) peer: SocketAddr,
    pub(crate) terms: &'a QpAttr,
    pub(crate) private_data: &'a [u8],
}

impl<'a> ConnectionRequest<'a> {
    /// `terms` has what our QP needs from the exchange: `path`, `path_mtu`, `destination_qpn`, both
    /// PSNs, `ack_timeout`, `retry_count` and `rnr_retry`, and the highest `initiator_depth` and
    /// `responder_resources` that suit the peer. `private_data` is the message's whole field.
    pub const fn new(
        local: SocketAddr,
        peer: SocketAddr,
        terms: &'a QpAttr,
        private_data: &'a [u8],
    ) -> Self {
        Self { local, peer, terms, private_data }
    }
}
