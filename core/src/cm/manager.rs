//! The connection manager's tables, and the steps that every part of the protocol takes.

use core::net::SocketAddr;

use zerocopy::network_endian::{U32, U64};

use super::connection::{Connection, Holder, Peer, rejection};
use super::message::{Body, CommId, Ids, Mad, Subject};
use crate::error::ensure;
use crate::handle::{DeviceId, Handle};
use crate::provider::random_id;
use crate::queues::{QpRecord, Queues};
use crate::storage::{Table, Timers};
use crate::{
    AddressVector, Arena, Capabilities, Capacity, CmCounters, ConnectParams, DeviceAttr, Endpoint,
    EndpointInfo, EndpointKind, EndpointState, Error, Guid, Instant, Listener, MadAddress, Mtu,
    Port, Provider, Qp, QpAttr, QpMask, QpState, QpType, RejectReason, Result, Status,
};

/// Ids hold the endpoint's slot in their low bits, and need some random ones above.
const MAX_ENDPOINTS: u32 = 1 << 20;
const EPHEMERAL_PORTS: core::ops::Range<u16> = 32768..61000;

pub(crate) struct Manager {
    pub(super) listeners: Table<Listener, ListenerRecord>,
    pub(super) endpoints: Table<Endpoint, Connection>,
    /// For each endpoint: when to send, to send again, or to end its time-wait.
    pub(super) timers: Timers,
    pub(super) guid: Guid,
    pub(super) ack_delay: u8,
    pub(super) arrivals: u64,
    is_supported: bool,
    /// Other tenants may be kept from a port that is no longer in use.
    pub(super) may_have_spare_ports: bool,
    /// A listener or an endpoint may have changed since its task was last woken.
    pub(crate) has_news: bool,
    pub(crate) counters: CmCounters,
}

pub(super) struct ListenerRecord {
    pub(super) kind: EndpointKind,
    pub(super) address: SocketAddr,
    pub(super) backlog: u32,
    pub(super) waiting: u32,
}

/// The rest of the device, as the connection manager uses it.
pub(crate) struct Context<'a, P: ?Sized> {
    pub(crate) id: DeviceId,
    pub(crate) queues: &'a mut Queues,
    pub(crate) provider: &'a mut P,
}

impl<P: Provider + ?Sized> Context<'_, P> {
    /// Checks that `qp` is free to be connected on `port`, and says whether it is still in `Reset`.
    pub(super) fn check_qp(&self, qp: Qp, port: Port) -> Result<bool> {
        let record = self.queues.qps.get(qp)?;
        record.ensure_attached()?;
        let is_rc = record.config.qp_type() == QpType::Rc;
        ensure(is_rc, Status::InvalidParameterMix, "an endpoint connects only RC QPs")?;
        ensure(!record.is_bound, Status::ConnectionActive, "another endpoint uses the QP")?;
        let attr = self.queues.query(self.provider, qp)?;
        let is_reset = attr.state() == QpState::Reset;
        ensure(
            is_reset || attr.state() == QpState::Init,
            Status::InvalidState,
            "the QP must be in Reset or Init",
        )?;
        ensure(
            is_reset || attr.port() == port,
            Status::InvalidParameterMix,
            "the QP is on another port",
        )?;
        Ok(is_reset)
    }

    /// Brings `qp` to `Init` on `port`, and puts an endpoint in charge of it.
    pub(super) fn bind_qp(&mut self, qp: Qp, port: Port) -> Result<()> {
        if self.check_qp(qp, port)? {
            self.queues.modify(self.provider, qp, &QpAttr::init(port))?;
        }
        self.queues.qps.get_mut(qp).map(|record| record.is_bound = true)
    }

    /// Makes `qp` the connection's, which can then have no more reads than it was created for.
    pub(super) fn assign_qp(&self, qp: Qp, connection: &mut Connection) -> Result<()> {
        let QpRecord { qpn, config, .. } = self.queues.qps.get(qp)?;
        (connection.info.qp, connection.ours.qpn) = (Some(qp), *qpn);
        connection.has_srq = config.srq().is_some();
        connection.info.lower_depths(config.initiator_depth(), config.responder_resources());
        Ok(())
    }

    /// The active side of a connection, within what `qp` and the path's port can do.
    pub(super) fn new_connection(
        &self,
        qp: Qp,
        addresses: (SocketAddr, SocketAddr),
        path: AddressVector,
        params: &ConnectParams<'_>,
    ) -> Result<Connection> {
        let mut connection = Connection::new(addresses, path, params);
        let carried = self.provider.query_port(path.port())?.active_mtu().unwrap_or(Mtu::B256);
        connection.info.mtu = connection.info.mtu.min(carried);
        self.assign_qp(qp, &mut connection).map(|()| connection)
    }

    /// Takes `qp` from `Init` to `Rts`.
    pub(super) fn start_qp(&mut self, qp: Qp, connection: &Connection) -> Result<()> {
        connection
            .qp_changes()
            .iter()
            .try_for_each(|change| self.queues.modify(self.provider, qp, change))
    }

    /// Whether a connection's QP has taken any request.
    pub(super) fn has_heard_from_peer(&self, connection: &Connection) -> bool {
        let attr = connection.info.qp.and_then(|qp| self.queues.query(self.provider, qp).ok());
        attr.is_some_and(|attr| {
            attr.state() == QpState::Rts
                && attr.mask().contains(QpMask::RECV_PSN)
                && attr.recv_psn() != connection.ours.recv_psn
        })
    }

    /// Stops a connection's QP or detaches a group's, and leaves it to the program.
    pub(super) fn stop_qp(&mut self, connection: &mut Connection) {
        let Some(qp) = connection.info.qp.take() else { return };
        if !connection.is_connection() {
            let group = connection.path.grh().destination();
            // One that will not come off stays attached, and so `Busy`.
            let _ = self
                .queues
                .attachments
                .detach(self.provider, |it| it.qp == qp && it.group == group);
            return;
        }
        // If it will not stop, its completions say so.
        let _ = self.queues.stop(self.provider, qp);
        if let Ok(record) = self.queues.qps.get_mut(qp) {
            record.is_bound = false;
        }
    }

    /// Answers a message for which we keep nothing. If this is lost, the peer asks again.
    pub(super) fn answer(&mut self, to: &MadAddress, transaction: U64, body: &impl Body) {
        let _ = self.provider.send_mad(to, Mad::new(transaction, body).bytes());
    }

    pub(super) fn random_id(&mut self) -> u32 {
        random_id(self.provider)
    }

    pub(super) fn new_transaction(&mut self) -> U64 {
        (u64::from(self.provider.random()) << 32 | u64::from(self.provider.random())).into()
    }
}

impl Manager {
    pub(crate) const fn bytes(capacity: &Capacity) -> usize {
        Table::<Listener, ListenerRecord>::bytes(capacity.listeners())
            .saturating_add(Table::<Endpoint, Connection>::bytes(capacity.endpoints()))
            .saturating_add(Timers::bytes(capacity.endpoints()))
    }

    pub(crate) fn new(arena: Arena, capacity: &Capacity, device: &DeviceAttr) -> Result<Self> {
        ensure(capacity.endpoints() <= MAX_ENDPOINTS, Status::InvalidParameter, "endpoints")?;
        Ok(Self {
            listeners: Table::new(arena, capacity.listeners())?,
            endpoints: Table::new(arena, capacity.endpoints())?,
            timers: Timers::new(arena, capacity.endpoints())?,
            guid: device.node_guid(),
            ack_delay: device.ack_delay().min(31),
            arrivals: 0,
            has_news: false,
            may_have_spare_ports: false,
            is_supported: device.capabilities().contains(Capabilities::CONNECTIONS),
            counters: CmCounters::default(),
        })
    }

    pub(super) fn ensure_supported(&self) -> Result<()> {
        ensure(self.is_supported, Status::NotSupported, "connections")
    }

    pub(crate) fn info(&self, endpoint: Endpoint) -> Result<&EndpointInfo> {
        let connection = self.endpoints.get(endpoint)?;
        ensure(connection.holder == Holder::Program, Status::InvalidHandle, Endpoint::NAME)?;
        Ok(&connection.info)
    }

    /// The bits of an id that hold the slot.
    pub(super) fn slot_mask(&self) -> u32 {
        u32::try_from(self.endpoints.capacity().next_power_of_two())
            .map_or(0, |bit| bit.wrapping_sub(1))
    }

    /// An id for `endpoint` that is never zero, and keeps the top byte of `random`.
    pub(super) fn new_id(random: u32, slot_mask: u32, endpoint: Endpoint) -> CommId {
        CommId(U32::new((random | MAX_ENDPOINTS) & !slot_mask | endpoint.key().index))
    }

    /// The endpoint that a message with these ids is for, if it came from that endpoint's peer.
    pub(super) fn find(&self, ids: Ids, from: &MadAddress) -> Option<Endpoint> {
        let endpoint =
            self.endpoints.handle_at((ids.receiver.0.get() & self.slot_mask()) as usize)?;
        let connection = self.endpoints.get(endpoint).ok()?;
        let peer_id = connection.ids.receiver;
        let matches = connection.is_connection()
            && connection.ids.sender == ids.receiver
            && (peer_id == ids.sender || peer_id == CommId::UNKNOWN);
        (matches && is_from_peer(connection, from)).then_some(endpoint)
    }

    pub(super) fn remove(&mut self, endpoint: Endpoint) {
        if self.endpoints.remove(endpoint).is_ok() {
            self.timers.set(endpoint.index(), None);
        }
    }

    /// Moves an endpoint to `state`, with a new message for the peer.
    pub(super) fn send(&mut self, endpoint: Endpoint, state: EndpointState, mad: Mad) {
        if let Ok(connection) = self.endpoints.get_mut(endpoint) {
            connection.info.state = state;
            (connection.outgoing, connection.stalled) = (mad, None);
            connection.retries_left = connection.terms.cm_retries;
            self.send_again(endpoint);
        }
    }

    pub(super) fn send_again(&mut self, endpoint: Endpoint) {
        if let Ok(connection) = self.endpoints.get_mut(endpoint) {
            connection.unsent = true;
            self.timers.set(endpoint.index(), Some(Instant::ZERO));
        }
    }

    /// Starts the wait that follows a message: for its answer, or for as long as the peer could
    /// still repeat one of its own.
    pub(super) fn wait(&mut self, endpoint: Endpoint, from: Instant) {
        let Ok(connection) = self.endpoints.get(endpoint) else { return };
        let terms = &connection.terms;
        let deadline = match connection.info.state {
            _ if connection.unsent => return,
            _ if connection.awaits_answer() => terms.cm_timeout.deadline(from),
            state if state.has_ended() => terms.last_answer(from),
            _ => None,
        };
        self.timers.set(endpoint.index(), deadline);
    }

    /// Fails an endpoint with `error`, and tells the peer with a rejection.
    pub(super) fn refuse<P: Provider + ?Sized>(
        &mut self,
        context: &mut Context<'_, P>,
        endpoint: Endpoint,
        error: Error,
        reason: RejectReason,
        private_data: &[u8],
    ) {
        if let Some(connector) = context.provider.connector() {
            connector.abandon(endpoint, private_data);
            return self.settle(endpoint, EndpointState::Failed(error));
        }
        let Ok(connection) = self.endpoints.get(endpoint) else { return };
        if !connection.is_connection() {
            return self.refuse_lookup(endpoint, error, reason, private_data);
        }
        let subject = match connection.info.state {
            EndpointState::Requested => Subject::Req,
            _ if connection.is_active && connection.ids.receiver != CommId::UNKNOWN => Subject::Rep,
            _ => Subject::Other,
        };
        let rej = rejection(connection.ids, subject, reason, self.guid, private_data);
        self.send(endpoint, EndpointState::Failed(error), Mad::new(connection.transaction, &rej));
    }

    /// Fails an endpoint that this side could not bring up.
    pub(super) fn break_off<P: Provider + ?Sized>(
        &mut self,
        context: &mut Context<'_, P>,
        endpoint: Endpoint,
        error: Error,
    ) {
        let Ok(connection) = self.endpoints.get_mut(endpoint) else { return };
        context.stop_qp(connection);
        self.refuse(context, endpoint, error, RejectReason::NO_RESOURCES, &[]);
    }

    /// The addresses whose ports are in use.
    pub(super) fn bound(&self) -> impl Iterator<Item = (EndpointKind, SocketAddr)> {
        let listening = self.listeners.iter().map(|(_, it)| (it.kind, it.address));
        let live =
            self.endpoints.iter().filter(|(_, it)| it.is_active && !it.info.state.has_ended());
        listening.chain(live.map(|(_, it)| (it.info.kind, it.info.local)))
    }

    /// `address`, with a free port in place of 0. Each kind of endpoint has ports of its own.
    pub(super) fn bind<P: Provider + ?Sized>(
        &mut self,
        provider: &mut P,
        kind: EndpointKind,
        mut address: SocketAddr,
    ) -> Result<SocketAddr> {
        // The caller may yet fail.
        self.may_have_spare_ports = true;
        let (ip, random) = (address.ip(), provider.random());
        let mut tenancy = provider.tenancy().filter(|_| kind != EndpointKind::Group);
        let is_free = |&port: &u16| {
            let is_ours = self.bound().any(|(its_kind, taken)| {
                let overlaps =
                    taken.ip() == ip || taken.ip().is_unspecified() || ip.is_unspecified();
                (its_kind, taken.port(), taken.is_ipv4()) == (kind, port, ip.is_ipv4()) && overlaps
            });
            !is_ours && tenancy.as_mut().is_none_or(|it| it.claim_port(kind, (ip, port).into()))
        };
        let port = match address.port() {
            0 => {
                let skip = (random as usize).checked_rem(EPHEMERAL_PORTS.len()).unwrap_or(0);
                EPHEMERAL_PORTS.skip(skip).chain(EPHEMERAL_PORTS.take(skip)).find(is_free)
            }
            port => Some(port).filter(is_free),
        };
        address.set_port(port.ok_or(Error::new(Status::AddressInUse, "port"))?);
        Ok(address)
    }
}

pub(super) fn is_from_peer(connection: &Connection, from: &MadAddress) -> bool {
    connection.peer() == Peer::at(&from.path())
}
