//! The steps that differ when a provider's [`Connector`] exchanges the messages.

use core::net::SocketAddr;

use super::connection::{Connection, Holder};
use super::{Context, Manager};
use crate::error::ensure;
use crate::handle::Handle;
use crate::provider::{ConnectionRequest, Connector, Progress};
use crate::{
    AddressVector, ConnectParams, Endpoint, EndpointState, Error, Instant, Listener, Provider, Qp,
    Result, Status, ports,
};

/// The most news taken in, and the most timers run, in one poll.
const BURST: usize = 16;

impl<P: Provider + ?Sized> Context<'_, P> {
    pub(super) fn is_delegated(&mut self) -> bool {
        self.provider.connector().is_some()
    }

    pub(super) fn connector(&mut self) -> Result<&mut dyn Connector> {
        self.provider.connector().ok_or(Error::new(Status::NotSupported, "connections"))
    }
}

impl Manager {
    /// The connector keeps the backlog, so a request takes a slot only now.
    pub(super) fn take_request(
        &mut self,
        connector: &mut dyn Connector,
        listener: Listener,
    ) -> Result<Option<Endpoint>> {
        let kind = self.listeners.get(listener)?.kind;
        let taken = self.endpoints.insert(listener.owner(), |endpoint| {
            let ConnectionRequest { local, peer, terms, private_data } = connector
                .take_request(listener, endpoint)
                .ok_or(Error::new(Status::NoMoreEntries, "no request waits"))?;
            let mut connection = Connection::requested(local, peer, terms, private_data);
            connection.info.kind = kind;
            Ok(Connection { holder: Holder::Program, ..connection })
        });
        Ok(taken.ok())
    }

    pub(super) fn connect_delegated<P: Provider + ?Sized>(
        &mut self,
        context: &mut Context<'_, P>,
        qp: Qp,
        peer: SocketAddr,
        params: &ConnectParams<'_>,
    ) -> Result<Endpoint> {
        let endpoint = self.endpoints.insert(context.id, |endpoint| {
            let started = start(context, endpoint, qp, peer, params);
            if started.is_err() {
                context.connector()?.abandon(endpoint, &[]);
            }
            started
        })?;
        self.limit_patience(endpoint, params);
        Ok(endpoint)
    }

    /// The connector has its own schedule, and we cannot see a peer ask for more time. So only a program
    /// that is less patient than usual gets a limit, which starts at the next poll.
    pub(super) fn limit_patience(&mut self, endpoint: Endpoint, params: &ConnectParams<'_>) {
        if params.patience() < ConnectParams::new().patience() {
            self.send_again(endpoint);
        }
    }

    /// Moves an endpoint to a state in which nothing is timed here.
    pub(super) fn settle(&mut self, endpoint: Endpoint, state: EndpointState) {
        if let Ok(connection) = self.endpoints.get_mut(endpoint) {
            (connection.info.state, connection.unsent) = (state, false);
            self.timers.set(endpoint.index(), None);
        }
    }

    /// Gives the next deadline.
    pub(super) fn poll_delegated<P: Provider + ?Sized>(
        &mut self,
        context: &mut Context<'_, P>,
        now: Instant,
    ) -> Option<Instant> {
        let is_more = (0..BURST).all(|_| self.take_progress(context).is_some());
        for _ in 0..BURST {
            let due = self.timers.pop_due(now).and_then(|slot| self.endpoints.handle_at(slot));
            let Some(endpoint) = due else { break };
            let Ok(connection) = self.endpoints.get_mut(endpoint) else { continue };
            if core::mem::take(&mut connection.unsent) {
                self.timers.set(endpoint.index(), connection.terms.last_answer(now));
            } else {
                self.give_up(context, endpoint, now);
                self.has_news = true;
            }
        }
        if is_more { Some(now) } else { self.timers.next() }
    }

    /// Acts on one piece of news, if there is any.
    fn take_progress<P: Provider + ?Sized>(&mut self, context: &mut Context<'_, P>) -> Option<()> {
        let (endpoint, progress) = context.provider.connector()?.next_progress()?;
        self.has_news = true;
        let live = self.endpoints.get_mut(endpoint).ok().filter(|c| !c.info.state.has_ended());
        let Some(connection) = live else { return Some(()) };
        let is_connecting = connection.info.state == EndpointState::Connecting;
        let ending = match progress {
            Progress::Accepted { terms, private_data } if is_connecting => {
                connection.adopt(terms);
                connection.info.lower_depths(terms.initiator_depth(), terms.responder_resources());
                connection.info.set_private_data(private_data);
                self.confirm(context, endpoint);
                return Some(());
            }
            Progress::Confirmed if is_connecting => {
                self.settle(endpoint, EndpointState::Connected);
                return Some(());
            }
            Progress::Resolved { peer, private_data } if is_connecting => {
                connection.info.set_private_data(private_data);
                (connection.path, connection.info.peer_qpn, connection.qkey) =
                    (*peer.path(), peer.qpn(), peer.qkey());
                match context.attach_group(connection) {
                    Ok(()) => self.settle(endpoint, EndpointState::Connected),
                    Err(error) => self.break_off(context, endpoint, error),
                }
                return Some(());
            }
            Progress::Accepted { .. } | Progress::Confirmed | Progress::Resolved { .. } => {
                return Some(());
            }
            Progress::Rejected { reason, private_data } => {
                connection.note_rejection(reason, private_data)
            }
            Progress::Failed(error)
                if is_connecting || connection.info.state == EndpointState::Requested =>
            {
                EndpointState::Failed(error)
            }
            Progress::Failed(_) | Progress::Disconnected => EndpointState::Disconnected,
        };
        context.stop_qp(connection);
        self.settle(endpoint, ending);
        Some(())
    }

    fn confirm<P: Provider + ?Sized>(&mut self, context: &mut Context<'_, P>, endpoint: Endpoint) {
        let Ok(connection) = self.endpoints.get(endpoint) else { return };
        let Some(qp) = connection.info.qp else { return };
        match context.start_qp(qp, connection).and_then(|()| context.connector()?.confirm(endpoint))
        {
            Ok(()) => self.settle(endpoint, EndpointState::Connected),
            Err(error) => self.break_off(context, endpoint, error),
        }
    }
}

fn start<P: Provider + ?Sized>(
    context: &mut Context<'_, P>,
    endpoint: Endpoint,
    qp: Qp,
    peer: SocketAddr,
    params: &ConnectParams<'_>,
) -> Result<Connection> {
    let (port, local) = context.connector()?.bind(endpoint, params.local(), peer)?;
    ensure(ports::is_active(context.provider, port), Status::HostUnreachable, "the port is down")?;
    context.check_qp(qp, port)?;
    let path = AddressVector::ZERO.with_port(port);
    let connection = context.new_connection(qp, (local, peer), path, params)?;
    let params = connection.info.narrow(params).with_max_mtu(connection.info.mtu);
    context.connector()?.connect(endpoint, peer, connection.ours.qpn, &params)?;
    context.bind_qp(qp, port)?;
    Ok(connection)
}
