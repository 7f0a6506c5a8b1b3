//! The side that asks for a connection.

use core::net::{IpAddr, Ipv4Addr, SocketAddr};

use zerocopy::FromZeros;

use super::connection::Connection;
use super::message::{
    Body, CommId, IpHeader, Mad, Message, Packed, Path, Rej, Rep, Req, Rtu, fill,
};
use super::{Context, Manager};
use crate::counter::count;
use crate::error::ensure;
use crate::{
    AddressVector, ConnectParams, Endpoint, EndpointKind, EndpointState, Error, Gid, Guid,
    MadAddress, Mtu, Pkey, Port, Provider, Psn, Qp, RejectReason, Result, Status, ports,
};

/// RoCE has no LIDs, and sends this one in their place.
const PERMISSIVE_LID: u16 = 0xffff;

impl Manager {
    pub(crate) fn connect<P: Provider + ?Sized>(
        &mut self,
        context: &mut Context<'_, P>,
        qp: Qp,
        peer: SocketAddr,
        params: &ConnectParams<'_>,
    ) -> Result<Endpoint> {
        self.ensure_supported()?;
        params.check(Req::new_zeroed().private_data.len())?;
        check_peer(peer)?;
        if context.is_delegated() {
            return self.connect_delegated(context, qp, peer, params);
        }
        let (local, path) =
            self.start_from(context, EndpointKind::Connection, peer.ip(), params)?;
        let port = path.port();
        context.check_qp(qp, port)?;

        self.make_room(None);
        let (slot_mask, guid) = (self.slot_mask(), self.guid);
        let endpoint = self.endpoints.insert(context.id, |endpoint| {
            let mut connection = context.new_connection(qp, (local, peer), path, params)?;
            context.bind_qp(qp, port)?;
            connection.ids.sender = Self::new_id(context.random_id(), slot_mask, endpoint);
            connection.transaction = context.new_transaction();
            connection.ours.recv_psn = Psn::new(context.provider.random());
            connection.outgoing =
                Mad::new(connection.transaction, &request(&connection, guid, params));
            Ok(connection)
        })?;
        self.send_again(endpoint);
        Ok(endpoint)
    }

    /// The address from which a new endpoint reaches `peer`, and its path.
    pub(super) fn start_from<P: Provider + ?Sized>(
        &mut self,
        context: &mut Context<'_, P>,
        kind: EndpointKind,
        peer: IpAddr,
        params: &ConnectParams<'_>,
    ) -> Result<(SocketAddr, AddressVector)> {
        let (port, source) = route(context.provider, params.local().map(|local| local.ip()), peer)?;
        let local = SocketAddr::new(source.ip(), params.local().map_or(0, |local| local.port()));
        let path = AddressVector::new(port, source, peer.into())
            .with_service_level(params.service_level());
        let path = path.with_grh(path.grh().with_traffic_class(params.traffic_class()));
        Ok((self.bind(context.provider, kind, local)?, path))
    }

    pub(super) fn on_rep<P: Provider + ?Sized>(
        &mut self,
        context: &mut Context<'_, P>,
        endpoint: Endpoint,
        rep: &Rep,
    ) {
        let Ok(connection) = self.endpoints.get_mut(endpoint) else { return };
        let (true, EndpointState::Connecting, Some(qp)) =
            (connection.is_active, connection.info.state, connection.info.qp)
        else {
            // Our answer was lost.
            count(&mut self.counters.duplicates);
            if connection.outgoing.holds::<Rtu>() || connection.outgoing.holds::<Rej>() {
                // Sent apart from the timer, so that a stream of repeats cannot prolong the time-wait.
                let to = MadAddress::new(connection.path);
                let _ = context.provider.send_mad(&to, connection.outgoing.bytes());
            }
            return;
        };
        if rep.ids.sender == CommId::UNKNOWN {
            return count(&mut self.counters.unsupported);
        }
        connection.ids.receiver = rep.ids.sender;
        // A peer that answers with a QP which we think is connected has forgotten that.
        let peer = connection.peer();
        let is_stale =
            |other: &Connection| other.peer() == peer && other.is_with(rep.guid, rep.qpn.qpn());
        let stale = self
            .endpoints
            .iter()
            .find_map(|(it, other)| (it != endpoint && is_stale(other)).then_some(it));
        let Ok(connection) = self.endpoints.get_mut(endpoint) else { return };
        if let Some(stale) = stale {
            context.stop_qp(connection);
            self.end(context, stale);
            let error =
                Error::new(Status::ConnectionAborted, "the peer's QP had a stale connection");
            return self.refuse(context, endpoint, error, RejectReason::STALE_CONNECTION, &[]);
        }
        connection.peer_guid = rep.guid;
        (connection.info.peer_qpn, connection.send_psn) = (rep.qpn.qpn(), rep.psn.psn());
        connection.info.rnr_retry = rep.rnr_retry >> 5;
        let info = &mut connection.info;
        info.lower_depths(rep.responder_resources, rep.initiator_depth);
        info.set_private_data(&rep.private_data);
        match context.start_qp(qp, connection) {
            Ok(()) => {
                let rtu = Mad::new(connection.transaction, &Rtu::between(connection.ids));
                self.send(endpoint, EndpointState::Connected, rtu);
            }
            Err(error) => self.break_off(context, endpoint, error),
        }
    }

    /// Asks again with the next smaller MTU, if the request is still open and there is one.
    pub(super) fn lower_mtu(&mut self, endpoint: Endpoint, random: u32) -> Option<()> {
        // A new id keeps a duplicate of the last rejection from lowering the MTU again.
        let sender = Self::new_id(random, self.slot_mask(), endpoint);
        let connection = self.endpoints.get_mut(endpoint).ok()?;
        let Message::Req(&(mut req)) = connection.outgoing.message()? else { return None };
        connection.info.mtu = Mtu::from_code(connection.info.mtu.code().wrapping_sub(1))?;
        connection.ids.sender = sender;
        req.ids = connection.ids;
        req.set_mtu(connection.info.mtu);
        let mad = Mad::new(connection.transaction, &req);
        self.send(endpoint, EndpointState::Connecting, mad);
        Some(())
    }
}

pub(super) fn check_peer(peer: SocketAddr) -> Result<()> {
    let ip = peer.ip();
    let is_unicast = !ip.is_unspecified() && !ip.is_multicast() && ip != Ipv4Addr::BROADCAST;
    ensure(is_unicast && peer.port() != 0, Status::InvalidParameter, "peer")
}

/// The port and GID to reach `peer` from: `local` if that is given, and otherwise the provider's
/// choice, or else the first of the same family, with active ports first.
fn route<P: Provider + ?Sized>(
    provider: &P,
    local: Option<IpAddr>,
    peer: IpAddr,
) -> Result<(Port, Gid)> {
    let local =
        local.filter(|ip| !ip.is_unspecified()).or_else(|| Some(provider.source_for(peer)?.ip()));
    let suitable = ports::addresses(provider).filter(|(_, gid)| {
        gid.ip().is_ipv4() == peer.is_ipv4() && local.is_none_or(|ip| ip == gid.ip())
    });
    let (port, gid) = suitable.min_by_key(|&(port, _)| !ports::is_active(provider, port)).ok_or(
        Error::new(Status::InvalidAddress, "the device has no address to reach the peer from"),
    )?;
    ensure(ports::is_active(provider, port), Status::HostUnreachable, "the port is down")?;
    Ok((port, gid))
}

fn request(connection: &Connection, guid: Guid, params: &ConnectParams<'_>) -> Req {
    let Connection { info, ours, terms, .. } = connection;
    let (grh, cm_timeout) = (connection.path.grh(), terms.cm_timeout.get() << 3);
    let mut req = Req {
        service: Req::service_for(info.peer.port()),
        guid,
        qpn_responder_resources: Packed::new(ours.qpn.get(), info.responder_resources),
        initiator_depth: Packed::new(0, info.initiator_depth),
        transport: Packed::new(0, cm_timeout),
        psn_retries: Packed::new(ours.recv_psn.get(), cm_timeout | info.retry_count),
        pkey: Pkey::DEFAULT.get().into(),
        mtu_rnr: params.rnr_retry(),
        cm_retries: terms.cm_retries << 4 | u8::from(connection.has_srq) << 3,
        path: Path {
            lids: [PERMISSIVE_LID.into(); 2],
            sender: grh.source(),
            receiver: grh.destination(),
            flow_rate: (grh.flow_label() << 12).into(),
            traffic_class: grh.traffic_class(),
            hop_limit: grh.hop_limit(),
            service_level: connection.path.service_level() << 4,
            ack_timeout: info.ack_timeout.get() << 3,
        },
        addresses: IpHeader::new(info.local, info.peer.ip()),
        ..Req::between(connection.ids)
    };
    req.set_mtu(info.mtu);
    fill(&mut req.private_data, params.private_data());
    req
}
