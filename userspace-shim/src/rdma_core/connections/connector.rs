//! What the device asks of its connection manager.

use std::collections::VecDeque;
use std::ffi::c_int;
use std::net::SocketAddr;

use bareverbs::provider::{ConnectionRequest, Connector, Progress};
use bareverbs::{ConnectParams, Endpoint, Error, Listener, Port, Qpn, Result, Status};

use super::addresses::plain;
use super::attempt::Attempt;
use super::events::GAVE_UP;
use super::state::{Connection, Connections, Listening, News, Request, Stage};

/// Linux cannot drop a request so that its sender repeats it, only reject it. To spare a burst
/// that fate, this many may wait however small the backlog is.
const LEAST_ROOM: u32 = 1024;

/// The most connections, beyond any that the program holds, that are kept to repeat a disconnect.
const MOST_LINGERING: usize = 1024;

impl Connector for Connections {
    fn listen(
        &mut self,
        handle: Listener,
        address: SocketAddr,
        backlog: u32,
    ) -> Result<SocketAddr> {
        let (id, room) = (self.bound_to(address)?, backlog.max(LEAST_ROOM));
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
        self.asked.push(endpoint);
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
        let id = self.bound_towards(local, peer)?;
        let bound = (id.port(), plain(id.local())?);
        self.insert(Connection { endpoint, id, stage: Stage::Bound });
        Ok(bound)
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

    #[inline]
    fn next_progress(&mut self) -> Option<(Endpoint, Progress<'_>)> {
        let (endpoint, news) = self.news.pop_front()?;
        let progress = match &*self.lent_news.insert(news) {
            News::Accepted(offer) => {
                Progress::Accepted { terms: &offer.terms, private_data: &offer.private_data }
            }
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
