//! What is kept for listeners and endpoints.

use std::collections::{HashMap, VecDeque};
use std::io;
use std::net::SocketAddr;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;

use bareverbs::{DatagramPeer, Endpoint, Error, Instant, Listener, QpAttr, RejectReason};

use super::attempt::Attempt;
use super::id::{EventChannel, Id, Key};
use crate::rdma_core::context::Context;

pub(in crate::rdma_core) struct Connections {
    pub(super) listeners: Vec<Listening>,
    pub(super) connections: HashMap<Key, Connection>,
    pub(super) keys: HashMap<Endpoint, Key>,
    pub(super) news: VecDeque<(Endpoint, News)>,
    /// The endpoints that may still be at [`Stage::Asked`], and when they are next looked at.
    pub(super) asked: Vec<Endpoint>,
    pub(super) next_sweep: Option<Instant>,
    /// What was last lent to the device.
    pub(super) lent_news: Option<News>,
    pub(super) lent_request: Option<Request>,
    pub(super) port_count: u8,
    pub(super) context: Arc<Context>,
    /// Last, since it must outlive the identifiers.
    pub(super) channel: EventChannel,
}

pub(super) struct Listening {
    pub(super) handle: Listener,
    pub(super) waiting: VecDeque<(Id, Request)>,
    /// The most requests that may wait.
    pub(super) room: usize,
    pub(super) id: Id,
}

impl Listening {
    /// Says whether another request can wait. The oldest is the likeliest to have been given up.
    pub(super) fn make_room(&mut self) -> bool {
        if self.waiting.len() >= self.room {
            self.drop_stale();
        }
        self.waiting.len() < self.room
    }

    /// Drops the requests at the front whose peers have given up.
    pub(super) fn drop_stale(&mut self) {
        while self.waiting.front().is_some_and(|(id, _)| !id.is_open_request()) {
            self.waiting.pop_front();
        }
    }
}

pub(super) struct Request {
    pub(super) local: SocketAddr,
    pub(super) peer: SocketAddr,
    pub(super) offer: Offer,
}

/// A peer's request or acceptance.
pub(super) struct Offer {
    pub(super) terms: QpAttr,
    pub(super) private_data: Vec<u8>,
}

pub(super) struct Connection {
    pub(super) endpoint: Endpoint,
    pub(super) id: Id,
    pub(super) stage: Stage,
}

pub(super) enum Stage {
    Bound,
    Asking(Box<Attempt>),
    /// The peer's request waits for the program.
    Asked,
    /// One side has accepted, and the other has not yet confirmed.
    Answered,
    /// With the traffic class and the service level for the group's path.
    Joining(u8, u8),
    Connected,
    Disconnecting,
}

/// A [`Progress`](bareverbs::provider::Progress) that owns its parts.
pub(super) enum News {
    Accepted(Box<Offer>),
    Confirmed,
    Resolved(Box<DatagramPeer>, Vec<u8>),
    Rejected(RejectReason, Vec<u8>),
    Disconnected,
    Failed(Error),
}

impl From<Error> for News {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

impl Connections {
    pub(in crate::rdma_core) fn open(context: Arc<Context>, port_count: u8) -> io::Result<Self> {
        if !context.is_infiniband {
            let text = "an iWARP connection needs a QP of librdmacm's own";
            return Err(io::Error::new(io::ErrorKind::Unsupported, text));
        }
        Ok(Self {
            listeners: Vec::new(),
            connections: HashMap::new(),
            keys: HashMap::new(),
            news: VecDeque::new(),
            asked: Vec::new(),
            next_sweep: None,
            lent_news: None,
            lent_request: None,
            port_count,
            context,
            channel: EventChannel::new()?,
        })
    }

    pub(super) fn insert(&mut self, connection: Connection) {
        self.keys.insert(connection.endpoint, connection.id.key());
        self.connections.insert(connection.id.key(), connection);
    }

    pub(super) fn get_mut(&mut self, endpoint: Endpoint) -> Option<&mut Connection> {
        self.connections.get_mut(self.keys.get(&endpoint)?)
    }

    pub(super) fn remove(&mut self, endpoint: Endpoint) -> Option<Connection> {
        self.connections.remove(&self.keys.remove(&endpoint)?)
    }
}

impl AsFd for Connections {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.channel.as_fd()
    }
}
