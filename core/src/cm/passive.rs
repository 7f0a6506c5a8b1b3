//! The side that listens.

use core::net::SocketAddr;

use zerocopy::FromZeros;
use zerocopy::network_endian::U64;

use super::connection::{Connection, Holder, Peer, rejection};
use super::manager::{ListenerRecord, is_from_peer};
use super::message::{Body, CommId, Ids, Mad, Mra, Packed, Rej, Rep, Req, SidrRep, Subject, fill};
use super::{Context, Manager};
use crate::counter::count;
use crate::error::ensure;
use crate::handle::Handle;
use crate::provider::Part;
use crate::{
    AckTimeout, ConnectParams, Endpoint, EndpointKind, EndpointState, Error, Listener, MadAddress,
    Mtu, Provider, Psn, Qp, QpAttr, RejectReason, Result, Status, ports,
};

/// The longest that a peer can make us wait for each of its answers: 17 s.
pub(super) const MAX_CM_TIMEOUT: u8 = 22;
/// The extra time that we ask for while the program has not answered a request: 4.3 s.
const SERVICE_TIMEOUT: u8 = 20;

impl Manager {
    pub(crate) fn listen<P: Provider + ?Sized>(
        &mut self,
        context: &mut Context<'_, P>,
        kind: EndpointKind,
        address: SocketAddr,
        backlog: u32,
    ) -> Result<Listener> {
        self.ensure_supported()?;
        ensure(backlog > 0, Status::InvalidParameter, "backlog")?;
        let record = |address| ListenerRecord { kind, address, backlog, waiting: 0 };
        if let Some(connector) = context.provider.connector() {
            let listen = |listener| match kind {
                EndpointKind::Connection => {
                    connector.listen(listener, address, backlog).map(record)
                }
                _ => connector.listen_datagrams(listener, address, backlog).map(record),
            };
            return self.listeners.insert(context.id, listen);
        }
        let ip = address.ip();
        let is_ours = ip.is_unspecified()
            || ports::addresses(context.provider).any(|(_, gid)| gid.ip() == ip);
        ensure(is_ours, Status::InvalidAddress, "the device does not have that address")?;
        let address = self.bind(context.provider, kind, address)?;
        self.listeners.insert(context.id, |_| Ok(record(address)))
    }

    pub(crate) fn listener_address(&self, listener: Listener) -> Result<SocketAddr> {
        self.listeners.get(listener).map(|record| record.address)
    }

    pub(crate) fn next_request<P: Provider + ?Sized>(
        &mut self,
        context: &mut Context<'_, P>,
        listener: Listener,
    ) -> Result<Option<Endpoint>> {
        if let Some(connector) = context.provider.connector() {
            return self.take_request(connector, listener);
        }
        if self.listeners.get(listener)?.waiting == 0 {
            return Ok(None);
        }
        let waiting =
            self.endpoints.iter().filter_map(|(endpoint, connection)| match connection.holder {
                Holder::Backlog(owner, arrival) if owner == listener => Some((arrival, endpoint)),
                _ => None,
            });
        let oldest = waiting.min().map(|(_, endpoint)| endpoint);
        Ok(oldest.inspect(|&endpoint| self.hand_to(endpoint, Holder::Program)))
    }

    /// Gives an endpoint another holder, which takes it out of any backlog.
    pub(super) fn hand_to(&mut self, endpoint: Endpoint, holder: Holder) {
        let Ok(connection) = self.endpoints.get_mut(endpoint) else { return };
        if let Holder::Backlog(listener, _) = core::mem::replace(&mut connection.holder, holder)
            && let Ok(record) = self.listeners.get_mut(listener)
        {
            record.waiting = record.waiting.saturating_sub(1);
        }
    }

    pub(crate) fn destroy_listener<P: Provider + ?Sized>(
        &mut self,
        context: &mut Context<'_, P>,
        listener: Listener,
    ) -> Result<()> {
        self.reject_backlog(context, listener);
        self.listeners.remove(listener).map(|_| self.release_ports(context))
    }

    pub(super) fn reject_backlog<P: Provider + ?Sized>(
        &mut self,
        context: &mut Context<'_, P>,
        listener: Listener,
    ) {
        if let Some(connector) = context.provider.connector() {
            return connector.stop_listening(listener);
        }
        while let Ok(Some(endpoint)) = self.next_request(context, listener) {
            let error = Error::new(Status::Cancelled, "the listener was destroyed");
            self.refuse(context, endpoint, error, RejectReason::NO_LISTENER, &[]);
            self.hand_to(endpoint, Holder::Nobody);
        }
    }

    pub(crate) fn accept<P: Provider + ?Sized>(
        &mut self,
        context: &mut Context<'_, P>,
        endpoint: Endpoint,
        qp: Qp,
        params: &ConnectParams<'_>,
    ) -> Result<()> {
        if self.info(endpoint)?.kind == EndpointKind::Lookup && Part::Lookups.is_used() {
            return self.accept_lookup(context, endpoint, qp, params);
        }
        let mut rep = Rep::new_zeroed();
        params.check(rep.private_data.len())?;
        self.ensure_requested(endpoint)?;
        let connection = self.endpoints.get_mut(endpoint)?;
        context.bind_qp(qp, connection.info.port)?;
        context.assign_qp(qp, connection)?;
        connection.info.lower_depths(params.initiator_depth(), params.responder_resources());
        connection.terms.rnr_delay = params.rnr_delay();
        let started = context.start_qp(qp, connection).and_then(|()| {
            let Some(connector) = context.provider.connector() else { return Ok(()) };
            connector.accept(endpoint, connection.ours.qpn, &connection.info.narrow(params))
        });
        if let Err(error) = started {
            self.break_off(context, endpoint, error);
            return Err(error);
        }
        if context.is_delegated() {
            self.settle(endpoint, EndpointState::Connecting);
            return Ok(());
        }
        rep.ids = connection.ids;
        rep.qpn = Packed::new(connection.ours.qpn.get(), 0);
        rep.psn = Packed::new(connection.ours.recv_psn.get(), 0);
        rep.responder_resources = connection.info.responder_resources;
        rep.initiator_depth = connection.info.initiator_depth;
        rep.ack_delay = self.ack_delay << 3;
        rep.rnr_retry = params.rnr_retry() << 5 | u8::from(connection.has_srq) << 4;
        rep.guid = self.guid;
        fill(&mut rep.private_data, params.private_data());
        let mad = Mad::new(connection.transaction, &rep);
        self.send(endpoint, EndpointState::Connecting, mad);
        Ok(())
    }

    pub(crate) fn reject<P: Provider + ?Sized>(
        &mut self,
        context: &mut Context<'_, P>,
        endpoint: Endpoint,
        private_data: &[u8],
    ) -> Result<()> {
        let room = match self.info(endpoint)?.kind {
            EndpointKind::Connection => Rej::new_zeroed().private_data.len(),
            _ => SidrRep::new_zeroed().private_data.len(),
        };
        ensure(private_data.len() <= room, Status::BufferOverflow, "private_data")?;
        self.ensure_requested(endpoint)?;
        let error = Error::new(Status::Cancelled, "the request was rejected");
        self.refuse(context, endpoint, error, RejectReason::CONSUMER, private_data);
        Ok(())
    }

    pub(super) fn ensure_requested(&self, endpoint: Endpoint) -> Result<()> {
        match self.info(endpoint)?.state {
            EndpointState::Requested => Ok(()),
            EndpointState::Failed(error) => Err(error),
            _ => Err(Error::new(Status::InvalidState, "the endpoint is not a waiting request")),
        }
    }

    pub(super) fn on_req<P: Provider + ?Sized>(
        &mut self,
        context: &mut Context<'_, P>,
        from: &MadAddress,
        transaction: U64,
        req: &Req,
    ) {
        if req.ids.sender == CommId::UNKNOWN {
            return count(&mut self.counters.unsupported);
        }
        let is_it =
            |it: &Connection| is_from_peer(it, from) && it.is_known_as(req.ids.sender, req.guid);
        let repeated = self.endpoints.iter().find(|(_, it)| is_it(it));
        if let Some((endpoint, _)) = repeated {
            return self.on_repeated_req(context, endpoint, from);
        }
        if let Err(reason) = self.admit(context, from, transaction, req) {
            let ids = Ids { sender: CommId::UNKNOWN, receiver: req.ids.sender };
            context.answer(
                from,
                transaction,
                &rejection(ids, Subject::Req, reason, self.guid, &[]),
            );
        }
    }

    fn on_repeated_req<P: Provider + ?Sized>(
        &mut self,
        context: &mut Context<'_, P>,
        endpoint: Endpoint,
        from: &MadAddress,
    ) {
        count(&mut self.counters.duplicates);
        let Ok(connection) = self.endpoints.get(endpoint) else { return };
        let state = connection.info.state;
        if state == EndpointState::Requested {
            let mra = Mra {
                subject: Subject::Req as u8,
                service_timeout: SERVICE_TIMEOUT << 3,
                ..Mra::between(connection.ids)
            };
            context.answer(from, connection.transaction, &mra);
        } else if state == EndpointState::Connecting || connection.outgoing.holds::<Rej>() {
            // Sent apart from the timer, so that a stream of repeats cannot hold off the timeout.
            let _ = context.provider.send_mad(from, connection.outgoing.bytes());
        }
    }

    pub(super) fn on_rtu(&mut self, endpoint: Endpoint) {
        match self.endpoints.get_mut(endpoint) {
            Ok(connection)
                if !connection.is_active && connection.info.state == EndpointState::Connecting =>
            {
                (connection.info.state, connection.unsent) = (EndpointState::Connected, false);
                self.timers.set(endpoint.index(), None);
            }
            _ => count(&mut self.counters.duplicates),
        }
    }

    /// Hands a new request to its listener, or gives the reason to reject it.
    fn admit<P: Provider + ?Sized>(
        &mut self,
        context: &mut Context<'_, P>,
        from: &MadAddress,
        transaction: U64,
        req: &Req,
    ) -> Result<(), RejectReason> {
        let (peer, local) = req.socket_addresses().ok_or(RejectReason::NO_LISTENER)?;
        let listener = self.listener_at(EndpointKind::Connection, local)?;
        let mtu = check_path(context.provider, from, req, (peer, local))?;
        // A peer that asks for a connection of a QP which we think is connected has forgotten that. This
        // comes last: what is rejected above leaves no record, so it may be a late copy of an earlier try.
        let qpn = req.qpn_responder_resources.qpn();
        let is_stale = |it: &Connection| is_from_peer(it, from) && it.is_with(req.guid, qpn);
        let stale = self.endpoints.iter().find(|(_, it)| is_stale(it));
        if let Some((endpoint, _)) = stale {
            self.end(context, endpoint);
            return Err(RejectReason::STALE_CONNECTION);
        }
        let (slot_mask, random) =
            (self.slot_mask(), [context.random_id(), context.provider.random()]);
        self.enqueue(listener, from, |endpoint| {
            let [id, psn] = random;
            let mut connection =
                requested(Self::new_id(id, slot_mask, endpoint), from, req, mtu, (peer, local));
            (connection.ours.recv_psn, connection.transaction) = (Psn::new(psn), transaction);
            connection
        });
        Ok(())
    }

    pub(super) fn listener_at(
        &self,
        kind: EndpointKind,
        local: SocketAddr,
    ) -> Result<Listener, RejectReason> {
        let takes = |address: SocketAddr| {
            let any = address.ip().is_unspecified() && address.is_ipv4() == local.is_ipv4();
            address.port() == local.port() && (any || address.ip() == local.ip())
        };
        let found =
            self.listeners.iter().find(|(_, record)| record.kind == kind && takes(record.address));
        found.map(|(listener, _)| listener).ok_or(RejectReason::NO_LISTENER)
    }

    /// Puts a request in a listener's backlog, or drops it if there is no room.
    pub(super) fn enqueue(
        &mut self,
        listener: Listener,
        from: &MadAddress,
        make: impl FnOnce(Endpoint) -> Connection,
    ) {
        let asker = Some(Peer::at(&from.path()));
        let has_room =
            |it: &Self| it.listeners.get(listener).is_ok_and(|it| it.waiting < it.backlog);
        if !has_room(self) {
            self.shed_request(Some(listener), asker);
        }
        if has_room(self) {
            self.make_room(asker);
            self.arrivals = self.arrivals.wrapping_add(1);
            let holder = Holder::Backlog(listener, self.arrivals);
            let inserted = self
                .endpoints
                .insert(listener.owner(), |endpoint| Ok(Connection { holder, ..make(endpoint) }));
            if let (Ok(_), Ok(record)) = (inserted, self.listeners.get_mut(listener)) {
                record.waiting = record.waiting.saturating_add(1);
                return;
            }
        }
        count(&mut self.counters.backlog_full);
    }
}

/// Checks that a request names the path that it came by, and gives its MTU.
fn check_path<P: Provider + ?Sized>(
    provider: &P,
    from: &MadAddress,
    req: &Req,
    (peer, local): (SocketAddr, SocketAddr),
) -> Result<Mtu, RejectReason> {
    let (ours, theirs) = (from.path().grh().source(), from.path().grh().destination());
    if !req.is_rc() {
        return Err(RejectReason::INVALID_TRANSPORT);
    }
    if (req.path.receiver, req.path.sender) != (ours, theirs)
        || (local.ip(), peer.ip()) != (ours.ip(), theirs.ip())
    {
        return Err(RejectReason::INVALID_GID);
    }
    let carried = provider.query_port(from.path().port()).ok().and_then(|attr| attr.active_mtu());
    req.mtu().filter(|&mtu| Some(mtu) <= carried).ok_or(RejectReason::INVALID_MTU)
}

fn requested(
    id: CommId,
    from: &MadAddress,
    req: &Req,
    mtu: Mtu,
    (peer, local): (SocketAddr, SocketAddr),
) -> Connection {
    let grh = from.path().grh().with_traffic_class(req.path.traffic_class);
    let path = from.path().with_grh(grh.with_flow_label(req.path.flow_rate.get() >> 12));
    let terms = QpAttr::ZERO
        .with_path(path.with_service_level(req.path.service_level >> 4))
        .with_path_mtu(mtu)
        .with_destination_qpn(req.qpn_responder_resources.qpn())
        .with_send_psn(req.psn_retries.psn())
        .with_initiator_depth(req.qpn_responder_resources.low)
        .with_responder_resources(req.initiator_depth.low)
        .with_ack_timeout(AckTimeout::new(req.path.ack_timeout >> 3))
        .with_retry_count(req.retry_count())
        .with_rnr_retry(req.rnr_retry());
    let mut connection = Connection::requested(local, peer, &terms, &req.private_data);
    connection.ids = Ids { sender: id, receiver: req.ids.sender };
    connection.peer_guid = req.guid;
    connection.terms.cm_timeout = AckTimeout::new(req.cm_timeout().get().clamp(1, MAX_CM_TIMEOUT));
    connection.terms.cm_retries = req.cm_retries >> 4;
    connection
}
