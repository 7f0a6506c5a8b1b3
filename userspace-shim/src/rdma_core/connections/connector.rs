//! What the device asks of its connection manager.

use std::collections::VecDeque;
use std::ffi::c_int;
use std::net::{IpAddr, SocketAddr};

use bareverbs::provider::{ConnectionRequest, Connector, Progress};
use bareverbs::{ConnectParams, Endpoint, Error, Listener, Port, Qkey, Qpn, Result, Status};

use super::attempt::Attempt;
use super::events::GAVE_UP;
use super::id::{Id, Space};
use super::scope::plain;
use super::state::{Connection, Connections, Listening, News, Request, Stage};

/// Linux cannot drop a request so that its sender repeats it, only reject it. To spare a burst
/// that fate, this many may wait however small the backlog is.
const LEAST_ROOM: u32 = 1024;

/// The most connections, beyond any that the program holds, that are kept to repeat a disconnect.
const MOST_LINGERING: usize = 1024;

impl Connections {
    fn listen_in(
        &mut self,
        space: Space,
        handle: Listener,
        address: SocketAddr,
        backlog: u32,
    ) -> Result<SocketAddr> {
        let (id, room) = (self.bound_to(space, address)?, backlog.max(LEAST_ROOM));
        id.listen(room.try_into().unwrap_or(c_int::MAX))?;
        let address = plain(id.local())?;
        self.listeners.push(Listening {
            handle,
            waiting: VecDeque::new(),
            room: room as usize,
            id,
        });
        Ok(address)
    }

    /// Keeps an identifier that has been bound, and gives its port and address.
    fn keep(&mut self, endpoint: Endpoint, id: Id, stage: Stage) -> Result<(Port, SocketAddr)> {
        let bound = (id.port(), plain(id.local())?);
        self.insert(Connection { endpoint, id, stage });
        Ok(bound)
    }
}

impl Connector for Connections {
    fn listen(
        &mut self,
        handle: Listener,
        address: SocketAddr,
        backlog: u32,
    ) -> Result<SocketAddr> {
        self.listen_in(Space::Connections, handle, address, backlog)
    }

    fn stop_listening(&mut self, listener: Listener) {
        self.listeners.retain(|listening| listening.handle != listener);
    }

    fn take_request(
        &mut self,
        listener: Listener,
        endpoint: Endpoint,
    ) -> Option<ConnectionRequest<'_>> {
        let listening = self.listeners.iter_mut().find(|listening| listening.handle == listener)?;
        listening.drop_stale();
        let (id, request) = listening.waiting.pop_front()?;
        // Nothing tells that a peer has given up on a lookup.
        self.asked.extend((id.space() == Space::Connections).then_some(endpoint));
        self.insert(Connection { endpoint, id, stage: Stage::Asked });
        let Request { local, peer, offer } = self.lent_request.insert(request);
        Some(ConnectionRequest::new(*local, *peer, &offer.terms, &offer.private_data))
    }

    fn bind(
        &mut self,
        endpoint: Endpoint,
        local: Option<SocketAddr>,
        peer: SocketAddr,
    ) -> Result<(Port, SocketAddr)> {
        let id = self.bound_towards(Space::Connections, local, peer)?;
        self.keep(endpoint, id, Stage::Bound)
    }

    fn connect(
        &mut self,
        endpoint: Endpoint,
        peer: SocketAddr,
        qpn: Qpn,
        params: &ConnectParams<'_>,
    ) -> Result<()> {
        let unbound = Error::new(Status::InvalidHandle, "endpoint");
        let connection = self.get_mut(endpoint).ok_or(unbound)?;
        let attempt = Attempt::new(peer, qpn, params);
        attempt.start(&connection.id)?;
        connection.stage = Stage::Asking(Box::new(attempt));
        Ok(())
    }

    fn accept(&mut self, endpoint: Endpoint, qpn: Qpn, params: &ConnectParams<'_>) -> Result<()> {
        let connection = self.get_mut(endpoint).ok_or(GAVE_UP)?;
        connection.id.accept(qpn, params).map_err(too_late)?;
        connection.stage = Stage::Answered;
        Ok(())
    }

    fn confirm(&mut self, endpoint: Endpoint) -> Result<()> {
        let connection = self.get_mut(endpoint).ok_or(GAVE_UP)?;
        connection.id.establish().map_err(too_late)?;
        connection.stage = Stage::Connected;
        Ok(())
    }

    fn abandon(&mut self, endpoint: Endpoint, private_data: &[u8]) {
        if let Some(Connection { id, stage: Stage::Asked, .. }) = self.remove(endpoint) {
            id.reject(private_data);
        }
    }

    fn disconnect(&mut self, endpoint: Endpoint) {
        let is_lingering = |kept: &&Connection| matches!(kept.stage, Stage::Disconnecting);
        let has_room = self.connections.len() < MOST_LINGERING
            || self.connections.values().filter(is_lingering).count() < MOST_LINGERING;
        let Some(connection) = self.get_mut(endpoint) else { return };
        // Linux sends no disconnect before the peer has confirmed, though the peer may be connected.
        if matches!(connection.stage, Stage::Answered) {
            connection.id.presume_established();
        }
        connection.stage = Stage::Disconnecting;
        if connection.id.disconnect().is_err() || !has_room {
            self.remove(endpoint);
            self.news.push_back((endpoint, News::Disconnected));
        }
    }

    fn listen_datagrams(
        &mut self,
        handle: Listener,
        address: SocketAddr,
        backlog: u32,
    ) -> Result<SocketAddr> {
        self.listen_in(Space::Datagrams, handle, address, backlog)
    }

    fn lookup(
        &mut self,
        endpoint: Endpoint,
        peer: SocketAddr,
        params: &ConnectParams<'_>,
    ) -> Result<(Port, SocketAddr)> {
        let id = self.bound_towards(Space::Datagrams, params.local(), peer)?;
        let attempt = Attempt::new(peer, Qpn::new(0), params);
        attempt.start(&id)?;
        self.keep(endpoint, id, Stage::Asking(Box::new(attempt)))
    }

    fn answer(
        &mut self,
        endpoint: Endpoint,
        qpn: Qpn,
        qkey: Qkey,
        private_data: &[u8],
    ) -> Result<()> {
        if qkey != Qkey::DEFAULT {
            return Err(Error::new(
                Status::NotSupported,
                "Linux answers only with the default Q_Key",
            ));
        }
        self.accept(endpoint, qpn, &ConnectParams::new().with_private_data(private_data))
    }

    fn join(
        &mut self,
        endpoint: Endpoint,
        group: IpAddr,
        params: &ConnectParams<'_>,
    ) -> Result<(Port, SocketAddr)> {
        let group = SocketAddr::new(group, 0);
        let mut id = self.bound_towards(Space::Datagrams, params.local(), group)?;
        id.join(group)?;
        self.keep(endpoint, id, Stage::Joining(params.traffic_class(), params.service_level()))
    }

    #[inline]
    fn next_progress(&mut self) -> Option<(Endpoint, Progress<'_>)> {
        let (endpoint, news) = self.news.pop_front()?;
        let progress = match &*self.lent_news.insert(news) {
            News::Accepted(offer) => {
                Progress::Accepted { terms: &offer.terms, private_data: &offer.private_data }
            }
            News::Resolved(peer, private_data) => Progress::Resolved { peer, private_data },
            News::Confirmed => Progress::Confirmed,
            News::Rejected(reason, private_data) => {
                Progress::Rejected { reason: *reason, private_data }
            }
            News::Disconnected => Progress::Disconnected,
            News::Failed(error) => Progress::Failed(*error),
        };
        Some((endpoint, progress))
    }
}

/// Core has checked the arguments, so what Linux finds invalid is a state that the peer has ended.
fn too_late(error: Error) -> Error {
    if error.status() == Status::InvalidParameter { GAVE_UP } else { error }
}
