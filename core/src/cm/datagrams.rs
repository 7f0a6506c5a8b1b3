//! Datagram endpoints: looking up a peer's QP (SIDR), answering that, and joining groups.

use core::net::{IpAddr, SocketAddr};

use zerocopy::FromZeros;
use zerocopy::network_endian::U64;

use super::active::check_peer;
use super::connection::Connection;
use super::manager::is_from_peer;
use super::message::{CommId, IpHeader, Mad, Packed, SidrRep, SidrReq, fill};
use super::{Context, Manager};
use crate::counter::count;
use crate::error::ensure;
use crate::provider::Part;
use crate::queues::Attachment;
use crate::{
    AddressVector, ConnectParams, DatagramPeer, Endpoint, EndpointKind, EndpointState, Error,
    MadAddress, Mtu, Pkey, Port, Provider, Qkey, Qp, QpAttr, QpState, QpType, Qpn, RejectReason,
    Result, Status,
};

impl<P: Provider + ?Sized> Context<'_, P> {
    /// Makes sure that `qp` is a datagram QP that receives on `port`, and gives its Q_Key.
    fn prepare_datagram_qp(&mut self, qp: Qp, port: Port) -> Result<Qkey> {
        let is_ud = self.queues.qps.get(qp)?.config.qp_type() == QpType::Ud;
        ensure(is_ud, Status::InvalidParameterMix, "a datagram endpoint needs a UD QP")?;
        let attr = self.queues.query(self.provider, qp)?;
        match attr.state() {
            QpState::Reset => {
                self.queues.start(self.provider, qp, port, Qkey::DEFAULT).map(|()| Qkey::DEFAULT)
            }
            QpState::Init | QpState::Error => {
                Err(Error::new(Status::InvalidState, "the QP does not receive"))
            }
            _ if attr.port() != port => {
                Err(Error::new(Status::InvalidParameterMix, "the QP is on another port"))
            }
            _ => Ok(attr.qkey()),
        }
    }

    /// Attaches the QP of a group that has been joined, if it has one.
    pub(super) fn attach_group(&mut self, connection: &Connection) -> Result<()> {
        let (Some(qp), path) = (connection.info.qp, connection.path) else { return Ok(()) };
        self.queues.qps.get(qp)?;
        let attachment =
            Attachment { qp, group: path.grh().destination(), lid: path.destination_lid() };
        self.queues.attachments.attach(self.provider, attachment)
    }

    /// The side that asks, or joins.
    fn new_asker(
        &self,
        kind: EndpointKind,
        addresses: (SocketAddr, SocketAddr),
        path: AddressVector,
        params: &ConnectParams<'_>,
    ) -> Result<Connection> {
        let mut connection = Connection::new(addresses, path, params);
        connection.info.mtu =
            self.provider.query_port(path.port())?.active_mtu().unwrap_or(Mtu::B256);
        connection.info.kind = kind;
        connection.info.lower_depths(0, 0);
        Ok(connection)
    }
}

impl Connection {
    /// The answer to this lookup, but for what a QP adds.
    fn answer(&self, status: u8, private_data: &[u8]) -> SidrRep {
        let service = SidrReq::service_for(self.info.local.port());
        let mut rep = SidrRep { id: self.ids.receiver, status, service, ..SidrRep::new_zeroed() };
        fill(&mut rep.private_data, private_data);
        rep
    }
}

fn no_service(req: &SidrReq) -> SidrRep {
    SidrRep {
        id: req.id,
        status: SidrRep::NO_SERVICE,
        service: req.service,
        ..SidrRep::new_zeroed()
    }
}

impl Manager {
    pub(crate) fn lookup<P: Provider + ?Sized>(
        &mut self,
        context: &mut Context<'_, P>,
        peer: SocketAddr,
        params: &ConnectParams<'_>,
    ) -> Result<Endpoint> {
        const KIND: EndpointKind = EndpointKind::Lookup;
        Part::Lookups.note_use();
        let mut req = SidrReq::new_zeroed();
        self.ensure_supported().and(params.check(req.private_data.len())).and(check_peer(peer))?;
        if context.is_delegated() {
            let endpoint = self.endpoints.insert(context.id, |endpoint| {
                let (port, local) = context.connector()?.lookup(endpoint, peer, params)?;
                context.new_asker(KIND, (local, peer), AddressVector::ZERO.with_port(port), params)
            })?;
            self.limit_patience(endpoint, params);
            return Ok(endpoint);
        }
        let (local, path) = self.start_from(context, KIND, peer.ip(), params)?;
        self.make_room(None);
        let slot_mask = self.slot_mask();
        let endpoint = self.endpoints.insert(context.id, |endpoint| {
            let mut connection = context.new_asker(KIND, (local, peer), path, params)?;
            connection.ids.sender = Self::new_id(context.random_id(), slot_mask, endpoint);
            (req.id, req.pkey) = (connection.ids.sender, Pkey::DEFAULT.get().into());
            (req.service, req.addresses) =
                (SidrReq::service_for(peer.port()), IpHeader::new(local, peer.ip()));
            fill(&mut req.private_data, params.private_data());
            connection.outgoing = Mad::new(context.new_transaction(), &req);
            Ok(connection)
        })?;
        self.send_again(endpoint);
        Ok(endpoint)
    }

    pub(super) fn on_answer(&mut self, from: &MadAddress, rep: &SidrRep) {
        let endpoint = self.endpoints.handle_at((rep.id.0.get() & self.slot_mask()) as usize);
        let found =
            endpoint.and_then(|endpoint| Some((endpoint, self.endpoints.get_mut(endpoint).ok()?)));
        let is_asker = |it: &Connection| {
            it.info.kind == EndpointKind::Lookup && it.is_active && it.ids.sender == rep.id
        };
        let Some((endpoint, connection)) = found
            .filter(|(_, it)| Part::Lookups.is_used() && is_asker(it) && is_from_peer(it, from))
        else {
            return count(&mut self.counters.unmatched);
        };
        let reason = match rep.status {
            _ if !connection.awaits_answer() => return count(&mut self.counters.duplicates),
            SidrRep::FOUND => {
                (connection.info.peer_qpn, connection.qkey) =
                    (rep.qpn.qpn(), Qkey::new(rep.qkey.get()));
                connection.info.set_private_data(&rep.private_data);
                return self.settle(endpoint, EndpointState::Connected);
            }
            SidrRep::NO_SERVICE => RejectReason::NO_LISTENER,
            SidrRep::REJECTED => RejectReason::CONSUMER,
            _ => RejectReason::NO_RESOURCES,
        };
        let state = connection.note_rejection(reason, &rep.private_data);
        self.settle(endpoint, state);
    }

    pub(super) fn on_lookup<P: Provider + ?Sized>(
        &mut self,
        context: &mut Context<'_, P>,
        from: &MadAddress,
        transaction: U64,
        req: &SidrReq,
    ) {
        if !Part::Lookups.is_used() {
            return context.answer(from, transaction, &no_service(req));
        }
        let is_it = |it: &Connection| {
            it.info.kind == EndpointKind::Lookup && !it.is_active && it.ids.receiver == req.id
        };
        if let Some((_, earlier)) =
            self.endpoints.iter().find(|(_, it)| is_it(it) && is_from_peer(it, from))
        {
            if earlier.outgoing.holds::<SidrRep>() {
                let _ = context.provider.send_mad(from, earlier.outgoing.bytes());
            }
            return count(&mut self.counters.duplicates);
        }
        let ends = (from.path().grh().destination().ip(), from.path().grh().source().ip());
        let addresses =
            req.socket_addresses().filter(|(peer, local)| (peer.ip(), local.ip()) == ends);
        let listener =
            addresses.and_then(|(_, local)| self.listener_at(EndpointKind::Lookup, local).ok());
        let (Some((peer, local)), Some(listener)) = (addresses, listener) else {
            return context.answer(from, transaction, &no_service(req));
        };
        let mtu =
            context.provider.query_port(from.path().port()).ok().and_then(|port| port.active_mtu());
        let terms = QpAttr::ZERO.with_path(from.path()).with_path_mtu(mtu.unwrap_or(Mtu::B256));
        self.enqueue(listener, from, |_| {
            let mut connection = Connection::requested(local, peer, &terms, &req.private_data);
            (connection.info.kind, connection.transaction) = (EndpointKind::Lookup, transaction);
            (connection.ids.sender, connection.ids.receiver) = (CommId::UNKNOWN, req.id);
            connection
        });
    }

    pub(super) fn accept_lookup<P: Provider + ?Sized>(
        &mut self,
        context: &mut Context<'_, P>,
        endpoint: Endpoint,
        qp: Qp,
        params: &ConnectParams<'_>,
    ) -> Result<()> {
        params.check(SidrRep::new_zeroed().private_data.len())?;
        self.ensure_requested(endpoint)?;
        let connection = self.endpoints.get(endpoint)?;
        let (qkey, qpn) = (
            context.prepare_datagram_qp(qp, connection.info.port)?,
            context.queues.qps.get(qp)?.qpn,
        );
        if let Some(connector) = context.provider.connector() {
            connector.answer(endpoint, qpn, qkey, params.private_data())?;
            self.settle(endpoint, EndpointState::Connected);
            return Ok(());
        }
        let rep = connection.answer(SidrRep::FOUND, params.private_data());
        let rep = SidrRep { qpn: Packed::new(qpn.get(), 0), qkey: qkey.get().into(), ..rep };
        self.send(endpoint, EndpointState::Connected, Mad::new(connection.transaction, &rep));
        Ok(())
    }

    /// Fails a datagram endpoint. Only a peer that waits for our answer needs to hear of it.
    pub(super) fn refuse_lookup(
        &mut self,
        endpoint: Endpoint,
        error: Error,
        reason: RejectReason,
        private_data: &[u8],
    ) {
        let requested = self
            .endpoints
            .get(endpoint)
            .ok()
            .filter(|it| it.info.state == EndpointState::Requested);
        let Some(connection) = requested else {
            return self.settle(endpoint, EndpointState::Failed(error));
        };
        let status = match reason {
            RejectReason::NO_LISTENER => SidrRep::NO_SERVICE,
            RejectReason::CONSUMER => SidrRep::REJECTED,
            _ => SidrRep::NO_QP,
        };
        let mad = Mad::new(connection.transaction, &connection.answer(status, private_data));
        self.send(endpoint, EndpointState::Failed(error), mad);
    }

    pub(crate) fn join<P: Provider + ?Sized>(
        &mut self,
        context: &mut Context<'_, P>,
        qp: Option<Qp>,
        group: IpAddr,
        params: &ConnectParams<'_>,
    ) -> Result<Endpoint> {
        const KIND: EndpointKind = EndpointKind::Group;
        self.ensure_supported().and(params.check(0))?;
        ensure(group.is_multicast(), Status::InvalidParameter, "group")?;
        let peer = SocketAddr::new(group, 0);
        if qp.is_some() {
            let has_joined =
                self.endpoints.iter().any(|(_, it)| it.info.qp == qp && it.info.peer == peer);
            ensure(!has_joined, Status::AddressInUse, "the QP has joined that group")?;
            context.queues.attachments.vacancy()?;
        }
        let finish = |context: &mut Context<'_, P>, local, path: AddressVector| {
            let mut connection = context.new_asker(KIND, (local, peer), path, params)?;
            (connection.info.qp, connection.info.peer_qpn) = (qp, Qpn::MULTICAST);
            qp.map(|qp| context.prepare_datagram_qp(qp, path.port()))
                .transpose()
                .map(|_| connection)
        };
        if context.is_delegated() {
            return self.endpoints.insert(context.id, |endpoint| {
                let (port, local) = context.connector()?.join(endpoint, group, params)?;
                let made = finish(context, local, AddressVector::ZERO.with_port(port));
                made.inspect_err(|_| {
                    context.connector().into_iter().for_each(|it| it.abandon(endpoint, &[]))
                })
            });
        }
        let (local, path) = self.start_from(context, KIND, group, params)?;
        self.make_room(None);
        self.endpoints.insert(context.id, |_| {
            let mut connection = finish(context, local, path)?;
            connection.info.state = EndpointState::Connected;
            context.attach_group(&connection).map(|()| connection)
        })
    }

    pub(crate) fn datagram_peer(&self, endpoint: Endpoint) -> Result<DatagramPeer> {
        let (info, connection) = (self.info(endpoint)?, self.endpoints.get(endpoint)?);
        let has_peer = !connection.is_connection() && connection.is_active;
        ensure(
            has_peer,
            Status::InvalidParameterMix,
            "the endpoint is no lookup or group of this side's",
        )?;
        match info.state {
            EndpointState::Connected => {
                Ok(DatagramPeer::new(connection.path, connection.info.peer_qpn, connection.qkey))
            }
            EndpointState::Failed(error) => Err(error),
            _ => Err(Error::new(Status::InvalidState, "the endpoint is not connected")),
        }
    }
}
