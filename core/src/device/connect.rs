//! Listeners and endpoints.

use core::net::{IpAddr, SocketAddr};

use super::Device;
use crate::provider::Part;
use crate::{
    Capabilities, CmCounters, ConnectParams, DatagramPeer, Endpoint, EndpointInfo, EndpointKind,
    Listener, Provider, Qp, Result,
};

impl<P: Provider + ?Sized> Device<P> {
    /// Takes connection requests at `address`: one of the device's, or unspecified for all of its
    /// family. Port 0 picks a free one.
    ///
    /// Up to `backlog` requests wait to be taken. Later ones are dropped, and their senders retry. A peer
    /// that has most of a full backlog gives way to the others.
    ///
    /// # Errors
    ///
    /// `InvalidAddress` if the address is not the device's, `AddressInUse` if the port is taken,
    /// `InvalidParameter` if `backlog` is 0, and `InsufficientResources` if the device has as many
    /// listeners as it can.
    pub fn listen(&mut self, address: impl Into<SocketAddr>, backlog: u32) -> Result<Listener> {
        self.ensure_open()?;
        let (cm, mut context) = self.cm();
        cm.listen(&mut context, EndpointKind::Connection, address.into(), backlog)
    }

    /// Takes [lookups](Self::lookup) at `address`, as [`listen`](Self::listen) takes requests for
    /// connections. The two have separate ports, as UDP and TCP do.
    ///
    /// # Errors
    ///
    /// `NotSupported` without [`Capabilities::UD`], and those of [`listen`](Self::listen).
    pub fn listen_datagrams(
        &mut self,
        address: impl Into<SocketAddr>,
        backlog: u32,
    ) -> Result<Listener> {
        self.ensure_open()?;
        self.require(Capabilities::UD, "datagram endpoints")?;
        let (cm, mut context) = self.cm();
        Part::Lookups.note_use();
        cm.listen(&mut context, EndpointKind::Lookup, address.into(), backlog)
    }

    /// The address that a listener has, with its port filled in.
    pub fn listener_address(&self, listener: Listener) -> Result<SocketAddr> {
        self.cm.listener_address(self.own(listener)?)
    }

    /// Takes a listener's oldest request. Answer it with [`accept`](Self::accept) or
    /// [`reject`](Self::reject).
    pub fn next_request(&mut self, listener: Listener) -> Result<Option<Endpoint>> {
        self.own(listener)?;
        let (cm, mut context) = self.cm();
        let request = cm.next_request(&mut context, listener)?;
        Ok(request.inspect(|_| self.hasten()))
    }

    /// Stops listening, and rejects the requests that were not taken. The others are unaffected.
    pub fn destroy_listener(&mut self, listener: Listener) -> Result<()> {
        self.stir();
        self.own(listener)?;
        let (cm, mut context) = self.cm();
        cm.destroy_listener(&mut context, listener)
    }

    /// Starts to connect `qp`, which is in `Reset` or `Init`, to a listener at `peer`.
    ///
    /// Watch the [endpoint's](Self::endpoint) state: once it is `Connected` the QP is ready to send,
    /// and if it is `Failed` the QP is in the error state.
    ///
    /// # Errors
    ///
    /// `BufferOverflow` for more than 56 bytes of private data, `InvalidParameterMix` unless the QP
    /// is an RC one, `InvalidState` if it is in another state, `InvalidAddress` if the device has no address that suits, `HostUnreachable`
    /// if its port is down, and `InsufficientResources` if it has as many endpoints as it can.
    pub fn connect(
        &mut self,
        qp: Qp,
        peer: impl Into<SocketAddr>,
        params: &ConnectParams<'_>,
    ) -> Result<Endpoint> {
        self.ensure_open()?;
        self.own(qp)?;
        self.hasten();
        let (cm, mut context) = self.cm();
        cm.connect(&mut context, qp, peer.into(), params)
    }

    /// Starts to ask a [datagram listener](Self::listen_datagrams) at `peer` for its QP. Once the endpoint
    /// is `Connected`, [`datagram_peer`](Self::datagram_peer) has the answer, and the endpoint may go.
    ///
    /// # Errors
    ///
    /// `NotSupported` without [`Capabilities::UD`], `BufferOverflow` for more than 180 bytes of private
    /// data, and otherwise as for [`connect`](Self::connect).
    pub fn lookup(
        &mut self,
        peer: impl Into<SocketAddr>,
        params: &ConnectParams<'_>,
    ) -> Result<Endpoint> {
        self.ensure_open()?;
        self.require(Capabilities::UD, "datagram endpoints")?;
        self.hasten();
        let (cm, mut context) = self.cm();
        cm.lookup(&mut context, peer.into(), params)
    }

    /// Starts to join a multicast group. Once the endpoint is `Connected`,
    /// [`datagram_peer`](Self::datagram_peer) says how to send to the group, and `qp` gets what is sent
    /// there. [Disconnecting](Self::disconnect) the endpoint leaves it.
    ///
    /// `qp` is a UD QP, or `None` only to send. One in `Reset` is [started](Self::start_qp) with the
    /// group's Q_Key, [`Qkey::DEFAULT`](crate::Qkey::DEFAULT). Of `params`, the local address, traffic
    /// class and service level count.
    ///
    /// # Errors
    ///
    /// `InvalidParameter` if `group` is none, `AddressInUse` if `qp` has joined it, and those of
    /// [`connect`](Self::connect) and [`attach_multicast`](Self::attach_multicast).
    pub fn join_multicast(
        &mut self,
        qp: Option<Qp>,
        group: impl Into<IpAddr>,
        params: &ConnectParams<'_>,
    ) -> Result<Endpoint> {
        self.ensure_open()?;
        self.require(Capabilities::MULTICAST, "multicast")?;
        qp.map(|qp| self.own(qp)).transpose()?;
        self.hasten();
        let (cm, mut context) = self.cm();
        cm.join(&mut context, qp, group.into(), params)
    }

    /// Where the datagrams go for a lookup that has been answered, or a group that has been joined.
    ///
    /// # Errors
    ///
    /// The endpoint's own if it has failed, `InvalidState` if it is not `Connected`, and
    /// `InvalidParameterMix` for any other kind of endpoint.
    pub fn datagram_peer(&self, endpoint: Endpoint) -> Result<DatagramPeer> {
        self.cm.datagram_peer(self.own(endpoint)?)
    }

    /// Accepts a request with `qp`, which is in `Reset` or `Init` and becomes ready to send. The
    /// peer may send at once, so post receives first.
    ///
    /// A lookup is answered with the number and Q_Key of `qp`, which is a UD QP and may serve any number
    /// of peers. One in `Reset` is [started](Self::start_qp) with [`Qkey::DEFAULT`](crate::Qkey::DEFAULT).
    ///
    /// # Errors
    ///
    /// `BufferOverflow` for more than 196 bytes of private data (136 for a lookup), `InvalidState` if the endpoint is
    /// not a waiting request or the QP is in another state, and the endpoint's own error if the
    /// peer has given up.
    pub fn accept(&mut self, endpoint: Endpoint, qp: Qp, params: &ConnectParams<'_>) -> Result<()> {
        self.stir();
        self.own(endpoint).and(self.own(qp))?;
        let (cm, mut context) = self.cm();
        cm.accept(&mut context, endpoint, qp, params)
    }

    /// Rejects a request. The endpoint must still be destroyed.
    ///
    /// # Errors
    ///
    /// `BufferOverflow` for more than 148 bytes of private data (136 for a lookup), and otherwise as for
    /// [`accept`](Self::accept).
    pub fn reject(&mut self, endpoint: Endpoint, private_data: &[u8]) -> Result<()> {
        self.stir();
        self.own(endpoint)?;
        let (cm, mut context) = self.cm();
        cm.reject(&mut context, endpoint, private_data)
    }

    /// Ends a connection, or gives up on making or answering one. Its QP moves to the error state
    /// at once, so wait for the completions that matter first. A datagram endpoint's QP only leaves
    /// its group. This does nothing to an endpoint that has already ended.
    pub fn disconnect(&mut self, endpoint: Endpoint) -> Result<()> {
        self.stir();
        self.own(endpoint)?;
        let (cm, mut context) = self.cm();
        cm.disconnect(&mut context, endpoint)
    }

    /// An endpoint's state, addresses and the peer's private data.
    pub fn endpoint(&self, endpoint: Endpoint) -> Result<&EndpointInfo> {
        self.cm.info(self.own(endpoint)?)
    }

    /// [Disconnects](Self::disconnect) an endpoint and lets go of it. The device goes on telling
    /// the peer, for as long as it is polled and can spare the slot.
    pub fn destroy_endpoint(&mut self, endpoint: Endpoint) -> Result<()> {
        self.disconnect(endpoint)?;
        self.cm.release(endpoint)
    }

    /// Notes that a verb may leave work for the next poll, and end some task's wait.
    fn stir(&mut self) {
        self.hasten();
        self.cm.has_news = true;
    }

    /// The connection manager's counts of what it dropped.
    pub fn cm_counters(&self) -> CmCounters {
        self.cm.counters
    }
}
