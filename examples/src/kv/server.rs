//! The server: it keeps the table, takes connections and stores what they put.

use core::net::SocketAddr;

use bareverbs::{
    Access, Capacity, Completion, ConnectParams, Cq, Device, Endpoint, Error, Exposed, Listener,
    Opcode, Pd, Provider, Qp, QpAttr, QpConfig, QpSizes, Refused, Request, Result, Status,
};
use heapless::Vec;
use zerocopy::IntoBytes;

use super::protocol::{Entry, FULL, HEAD_LEN, SLOT_LEN, STORED, Table};

const CLIENTS: u32 = 4;

/// Each of a client's buffers takes a put, carries the answer back and waits again. So no queue can
/// fill, and the next put finds the second buffer while the first is still away.
const BUFFERS: u32 = 2;

#[expect(clippy::cast_possible_truncation, reason = "it is small")]
const SLOT_BYTES: u32 = SLOT_LEN as u32;

/// What a server's step achieved.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Event {
    /// It has accepted a client.
    Accepted(SocketAddr),
    /// It has turned one away, for lack of room or because the client gave up.
    Rejected(SocketAddr),
    /// A client has gone, or has been dropped for breaking the protocol.
    Left(SocketAddr),
}

/// A store for up to four clients at a time. Call [`step`](Self::step) after every poll.
#[derive(Debug)]
pub struct Server {
    listener: Listener,
    pd: Pd,
    cq: Cq,
    memory: Exposed,
    table: Table,
    sessions: Vec<Session, { CLIENTS as usize }>,
}

#[derive(Clone, Copy, Debug)]
struct Session {
    endpoint: Endpoint,
    qp: Qp,
}

impl Server {
    /// Room for a server with this many slots. It is enough for a client too.
    pub const fn capacity(slots: u32) -> Capacity {
        Capacity::new()
            .with_qps(CLIENTS)
            .with_queue_depth(BUFFERS)
            .with_cq_depth(CLIENTS * BUFFERS)
            .with_regions(CLIENTS * BUFFERS + 1)
            .with_endpoints(2 * CLIENTS)
            .with_buffer_bytes(slots.saturating_add(CLIENTS * BUFFERS).saturating_mul(SLOT_BYTES))
    }

    /// Starts an empty store at `address`, with room for `slots` keys.
    ///
    /// # Errors
    ///
    /// `InvalidParameter` for no slots, and those of the verbs.
    pub fn listen<P: Provider + ?Sized>(
        device: &mut Device<P>,
        address: SocketAddr,
        slots: u32,
    ) -> Result<Self> {
        let len = slots.checked_mul(SLOT_BYTES).filter(|&len| len > 0);
        let len = len.ok_or(Error::new(Status::InvalidParameter, "slots"))?;
        let listener = device.listen(address, CLIENTS)?;
        let (pd, cq) = (device.create_pd()?, device.create_cq(CLIENTS * BUFFERS)?);
        let memory = device.allocate(pd, len as usize)?;
        let memory = device.expose(memory, Access::REMOTE_READ).map_err(Refused::discard)?;
        let table = Table::new(memory.remote(), slots);
        Ok(Self { listener, pd, cq, memory, table, sessions: Vec::new() })
    }

    /// Does what can be done now. After `None`, there is nothing until the next poll.
    ///
    /// # Errors
    ///
    /// Those of the device. Whatever a client does ends only its own connection.
    pub fn step<P: Provider + ?Sized>(&mut self, device: &mut Device<P>) -> Result<Option<Event>> {
        while let Some(done) = device.poll_cq(self.cq)? {
            let session = self.sessions.iter().find(|session| session.qp == done.qp());
            if let Some(session) = session
                && self.serve(device, done).is_err()
            {
                device.disconnect(session.endpoint)?;
            }
        }
        for (index, session) in self.sessions.iter().enumerate() {
            let info = device.endpoint(session.endpoint)?;
            if info.state().has_ended() {
                let peer = info.peer();
                self.sessions.swap_remove(index).close(device)?;
                return Ok(Some(Event::Left(peer)));
            }
        }
        let Some(endpoint) = device.next_request(self.listener)? else { return Ok(None) };
        let peer = device.endpoint(endpoint)?.peer();
        if self.accept(device, endpoint).is_ok() {
            return Ok(Some(Event::Accepted(peer)));
        }
        device.destroy_endpoint(endpoint)?;
        Ok(Some(Event::Rejected(peer)))
    }

    /// Disconnects every client, and destroys all that the server created.
    ///
    /// # Errors
    ///
    /// Those of the verbs.
    pub fn close<P: Provider + ?Sized>(self, device: &mut Device<P>) -> Result<()> {
        device.destroy_listener(self.listener)?;
        self.sessions.iter().try_for_each(|session| session.close(device))?;
        while device.poll_cq(self.cq)?.is_some() {}
        device.destroy_cq(self.cq)?;
        device.deregister(self.memory).map_err(Refused::discard)?;
        device.destroy_pd(self.pd)
    }

    fn accept<P: Provider + ?Sized>(
        &mut self,
        device: &mut Device<P>,
        endpoint: Endpoint,
    ) -> Result<()> {
        if self.sessions.is_full() {
            return Err(Error::new(Status::InsufficientResources, "clients"));
        }
        let qp =
            device.create_qp(&QpConfig::rc(self.pd, self.cq, QpSizes::new(BUFFERS, BUFFERS)))?;
        let mut start = || {
            // The client may put as soon as it is connected, so the receives come first.
            device.modify_qp(qp, &QpAttr::init(device.endpoint(endpoint)?.port()))?;
            for _ in 0..BUFFERS {
                let room = device.allocate(self.pd, SLOT_LEN)?;
                device.post_recv(qp, room, 0).map_err(Refused::discard)?;
            }
            let params = ConnectParams::new().with_private_data(self.table.as_bytes());
            device.accept(endpoint, qp, &params)
        };
        start().or_else(|error| device.destroy_qp(qp).and(Err(error)))?;
        self.sessions.extend([Session { endpoint, qp }]);
        Ok(())
    }

    /// Sends a buffer on its next errand.
    fn serve<P: Provider + ?Sized>(
        &self,
        device: &mut Device<P>,
        mut done: Completion,
    ) -> Result<()> {
        const GARBLED: Error = Error::new(Status::BadResponse, "a put is not a whole entry");
        done.result()?;
        let mut buffer = done.take_buffer().ok_or(GARBLED)?;
        if done.opcode() == Opcode::Send {
            buffer.reset_range();
            return device.post_recv(done.qp(), buffer, 0).map_err(Refused::discard);
        }
        // A write with immediate data takes a receive too, but leaves nothing in it.
        let put = buffer.get(..done.byte_len()).filter(|_| done.opcode() == Opcode::Recv);
        let (put, entry) = put.zip(put.and_then(Entry::read)).ok_or(GARBLED)?;
        buffer[0] = match self.slot_for(entry.key)? {
            // A read that overlaps this finds the checksum wrong, and the client reads again.
            Some(offset) => self.memory.write(offset, &put[..entry.len()]).map(|()| STORED)?,
            None => FULL,
        };
        buffer.set_range(..1)?;
        device.post_send(done.qp(), Request::send(buffer)).map_err(Refused::discard)
    }

    /// The offset of the slot that has `key`, or else of the first that is free.
    fn slot_for(&self, key: &[u8]) -> Result<Option<usize>> {
        let offsets = (0..).map_while(|misses| self.table.offset(key, misses)?.try_into().ok());
        for offset in offsets {
            let mut head = [0; HEAD_LEN];
            self.memory.read(offset, &mut head)?;
            if Entry::key_in(&head).is_some_and(|held| held.is_empty() || held == key) {
                return Ok(Some(offset));
            }
        }
        Ok(None)
    }
}

impl Session {
    /// Its buffers come back as flushed completions, and are dropped with those.
    fn close<P: Provider + ?Sized>(self, device: &mut Device<P>) -> Result<()> {
        device.destroy_endpoint(self.endpoint)?;
        device.destroy_qp(self.qp)
    }
}
