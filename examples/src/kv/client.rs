//! The client: it reads the server's table, and sends it puts.

use core::net::SocketAddr;

use bareverbs::{
    Buffer, ConnectParams, Cq, Device, Endpoint, EndpointState, Error, Opcode, Pd, Provider, Qp,
    QpConfig, QpSizes, Refused, Request, Result, Status,
};
use heapless::Vec;
use zerocopy::FromBytes;

use super::protocol::{Entry, FULL, MAX_KEY_LEN, SLOT_LEN, STORED, Table};

/// How many torn reads one get puts up with.
const PATIENCE: u32 = 100;

const NOT_READY: Error = Error::new(Status::InvalidState, "the client is not ready");
const STRANGER: Error = Error::new(Status::BadResponse, "the peer is no key-value store");

/// How a connect, a get or a put has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Answer {
    /// The server has accepted.
    Connected,
    /// The get's key has a [value](Client::value).
    Found,
    /// It has none.
    Missing,
    /// Puts to the slot tore a hundred of the get's reads.
    Contended,
    /// The put is in the table.
    Stored,
    /// The put's key is new, and every slot is taken.
    Full,
}

/// A connection to a store, with one get or put at a time. Call [`step`](Self::step) after every poll.
#[derive(Debug)]
pub struct Client {
    pd: Pd,
    cq: Cq,
    qp: Qp,
    endpoint: Endpoint,
    /// Once it is connected.
    table: Option<Table>,
    /// For what a get reads and a put sends, unless it is posted.
    slot: Option<Buffer>,
    /// For the answer to a put, unless it is posted.
    reply: Option<Buffer>,
    task: Task,
    torn_reads: u64,
}

#[derive(Debug)]
enum Task {
    Connect,
    Get { key: Vec<u8, MAX_KEY_LEN>, misses: u32, tears: u32 },
    Put,
    Done(Answer),
}

impl Client {
    /// Starts to connect to the store at `peer`.
    ///
    /// # Errors
    ///
    /// Those of the verbs.
    pub fn connect<P: Provider + ?Sized>(device: &mut Device<P>, peer: SocketAddr) -> Result<Self> {
        let (pd, cq) = (device.create_pd()?, device.create_cq(2)?);
        let (slot, reply) = (Some(device.allocate(pd, SLOT_LEN)?), Some(device.allocate(pd, 1)?));
        let qp = device.create_qp(&QpConfig::rc(pd, cq, QpSizes::new(1, 1)))?;
        let endpoint = device.connect(qp, peer, &ConnectParams::new())?;
        Ok(Self {
            pd,
            cq,
            qp,
            endpoint,
            table: None,
            slot,
            reply,
            task: Task::Connect,
            torn_reads: 0,
        })
    }

    /// Starts to look `key` up.
    ///
    /// # Errors
    ///
    /// `InvalidParameter` for a key of the wrong length, and `InvalidState` before the last answer.
    pub fn get<P: Provider + ?Sized>(&mut self, device: &mut Device<P>, key: &[u8]) -> Result<()> {
        let key = Entry::new(key, &[])?.key.iter().copied().collect();
        self.begin(Task::Get { key, misses: 0, tears: 0 })?;
        self.read(device).map(drop)
    }

    /// Starts to give `key` a value.
    ///
    /// # Errors
    ///
    /// As for [`get`](Self::get), and `InvalidParameter` for a value that is too long.
    pub fn put<P: Provider + ?Sized>(
        &mut self,
        device: &mut Device<P>,
        key: &[u8],
        value: &[u8],
    ) -> Result<()> {
        let entry = Entry::new(key, value)?;
        self.begin(Task::Put)?;
        let (mut slot, mut reply) = self.slot.take().zip(self.reply.take()).ok_or(NOT_READY)?;
        entry.write(&mut slot);
        slot.set_range(..entry.len())?;
        // An empty message must not pass for an answer.
        reply.fill(u8::MAX);
        device.post_recv(self.qp, reply, 0).map_err(Refused::discard)?;
        device.post_send(self.qp, Request::send(slot)).map_err(Refused::discard)
    }

    /// Does what can be done now, and gives the answer to the connect, get or put, once.
    ///
    /// # Errors
    ///
    /// Any failure of the connection, after which the client can only be closed.
    pub fn step<P: Provider + ?Sized>(&mut self, device: &mut Device<P>) -> Result<Option<Answer>> {
        let info = device.endpoint(self.endpoint)?;
        match info.state() {
            EndpointState::Connecting => return Ok(None),
            EndpointState::Connected if self.table.is_none() => {
                let table = Table::read_from_prefix(info.private_data()).ok();
                self.table = Some(table.filter(|(it, _)| it.slots != 0).ok_or(STRANGER)?.0);
            }
            EndpointState::Connected => {}
            EndpointState::Failed(error) => return Err(error),
            _ => return Err(Error::new(Status::ConnectionAborted, "the store has disconnected")),
        }
        while let Some(mut done) = device.poll_cq(self.cq)? {
            done.result()?;
            let is_ours = matches!(done.opcode(), Opcode::Send | Opcode::Read);
            *if is_ours { &mut self.slot } else { &mut self.reply } = done.take_buffer();
        }
        let answer = match (&self.task, &mut self.slot, self.reply.as_deref()) {
            (Task::Connect, ..) => Some(Answer::Connected),
            (Task::Get { .. }, Some(_), _) => self.examine(device)?,
            (Task::Put, Some(slot), Some(reply)) => {
                slot.reset_range();
                Some(match reply {
                    [STORED] => Answer::Stored,
                    [FULL] => Answer::Full,
                    _ => return Err(STRANGER),
                })
            }
            _ => None,
        };
        Ok(answer.inspect(|&answer| self.task = Task::Done(answer)))
    }

    /// What the last get found, until the next get or put.
    pub fn value(&self) -> Option<&[u8]> {
        let slot = self.slot.as_ref().filter(|_| matches!(self.task, Task::Done(Answer::Found)))?;
        Entry::read(slot).map(|entry| entry.value)
    }

    /// How many reads have met a put, and been made again.
    pub const fn torn_reads(&self) -> u64 {
        self.torn_reads
    }

    /// Disconnects, and destroys all that the client created.
    ///
    /// # Errors
    ///
    /// Those of the verbs.
    pub fn close<P: Provider + ?Sized>(self, device: &mut Device<P>) -> Result<()> {
        device.destroy_endpoint(self.endpoint)?;
        device.destroy_qp(self.qp)?;
        while device.poll_cq(self.cq)?.is_some() {}
        device.destroy_cq(self.cq)?;
        drop((self.slot, self.reply));
        device.destroy_pd(self.pd)
    }

    fn begin(&mut self, task: Task) -> Result<()> {
        let Task::Done(_) = self.task else { return Err(NOT_READY) };
        self.task = task;
        Ok(())
    }

    /// Reads the get's next slot, if there is one.
    fn read<P: Provider + ?Sized>(&mut self, device: &mut Device<P>) -> Result<Option<Answer>> {
        let (Task::Get { key, misses, .. }, Some(table)) = (&self.task, self.table) else {
            return Err(NOT_READY);
        };
        let Some(offset) = table.offset(key, *misses) else { return Ok(Some(Answer::Missing)) };
        let read = Request::read(self.slot.take().ok_or(NOT_READY)?, table.place().offset(offset));
        device.post_send(self.qp, read).map(|()| None).map_err(Refused::discard)
    }

    /// Acts on the slot that the get has read.
    fn examine<P: Provider + ?Sized>(&mut self, device: &mut Device<P>) -> Result<Option<Answer>> {
        let (Task::Get { key, misses, tears }, Some(slot)) = (&mut self.task, &self.slot) else {
            return Err(NOT_READY);
        };
        match Entry::read(slot) {
            Some(entry) if entry.key == &key[..] => return Ok(Some(Answer::Found)),
            Some(_) => *misses += 1,
            // No slot is ever freed, so the key cannot be beyond this one.
            None if Entry::key_in(slot) == Some(&[]) => return Ok(Some(Answer::Missing)),
            None => (*tears, self.torn_reads) = (*tears + 1, self.torn_reads + 1),
        }
        if *tears == PATIENCE { Ok(Some(Answer::Contended)) } else { self.read(device) }
    }
}
