//! The client: it offers data, and checks that the same comes back.

use core::fmt::{self, Write};
use core::net::SocketAddr;

use bareverbs::{
    Access, ConnectParams, Device, EndpointState, Error, Exposed, Port, Provider, Refused, Result,
    Status,
};

use super::channel::{CUT_SHORT, Channel, Message};
use super::{Event, SIZES};

/// How many bytes are copied in or out of exposed memory at a time.
const CHUNK: usize = 256;

/// An rping client. Call [`step`](Self::step) after every poll.
#[derive(Debug)]
pub struct Client {
    channel: Channel,
    source: Exposed,
    sink: Exposed,
    peer: SocketAddr,
    stage: Stage,
    round: u32,
    count: u32,
}

#[derive(Clone, Copy, Debug)]
enum Stage {
    Connecting,
    BetweenPings,
    SourceOffered,
    SinkOffered,
    Disconnecting,
}

impl Client {
    /// Starts to connect to `peer`, for `count` pings of `size` bytes.
    ///
    /// # Errors
    ///
    /// `InvalidParameter` for a size outside [`SIZES`], and those of the verbs.
    pub fn connect<P: Provider + ?Sized>(
        device: &mut Device<P>,
        peer: SocketAddr,
        size: usize,
        count: u32,
    ) -> Result<Self> {
        if !SIZES.contains(&size) {
            return Err(Error::new(Status::InvalidParameter, "a ping has 23 to 65,535 bytes"));
        }
        let mut channel = Channel::new(device, Port::FIRST)?;
        let mut expose = |access| {
            let buffer = device.allocate(channel.pd, size)?;
            device.expose(buffer, access).map_err(Refused::discard)
        };
        let (source, sink) = (expose(Access::REMOTE_READ)?, expose(Access::REMOTE_WRITE)?);
        let params = ConnectParams::new().with_initiator_depth(1).with_responder_resources(1);
        channel.endpoint = Some(device.connect(channel.qp, peer, &params)?);
        Ok(Self { channel, source, sink, peer, stage: Stage::Connecting, round: 0, count })
    }

    /// Does what can be done now. After `None`, there is nothing until the next poll.
    ///
    /// # Errors
    ///
    /// `BadResponse` if a ping comes back changed, and any failure of the connection or a request.
    pub fn step<P: Provider + ?Sized>(&mut self, device: &mut Device<P>) -> Result<Option<Event>> {
        let state = self.channel.state(device)?;
        let is_ready = self.channel.is_ready(device)?;
        let go_ahead = is_ready && self.channel.message.take().is_some();
        // A server that has been told the count disconnects as soon as its last go-ahead is out.
        let has_ended = state.is_some_and(EndpointState::has_ended);
        match self.stage {
            Stage::Connecting if state == Some(EndpointState::Connected) => {
                self.stage = Stage::BetweenPings;
                return Ok(Some(Event::Connected { peer: self.peer }));
            }
            Stage::BetweenPings if self.round == self.count => {
                self.channel.endpoint.map_or(Ok(()), |endpoint| device.disconnect(endpoint))?;
                self.stage = Stage::Disconnecting;
                return self.step(device);
            }
            Stage::SinkOffered if go_ahead => {
                self.check()?;
                let round = self.round;
                (self.stage, self.round) = (Stage::BetweenPings, round + 1);
                return Ok(Some(Event::Pinged { round, size: self.sink.len() }));
            }
            Stage::Disconnecting => {
                return Ok(has_ended.then_some(Event::Finished { pings: self.round }));
            }
            _ if has_ended => return Err(CUT_SHORT),
            Stage::BetweenPings => {
                self.fill()?;
                self.channel.send(device, Message::advertising(&self.source))?;
                self.stage = Stage::SourceOffered;
            }
            Stage::SourceOffered if go_ahead => {
                self.channel.send(device, Message::advertising(&self.sink))?;
                self.stage = Stage::SinkOffered;
            }
            _ => {}
        }
        Ok(None)
    }

    /// Disconnects if need be, and destroys all that the client created.
    ///
    /// # Errors
    ///
    /// Those of the verbs.
    pub fn close<P: Provider + ?Sized>(self, device: &mut Device<P>) -> Result<()> {
        drop((self.source, self.sink));
        self.channel.close(device)
    }

    /// Fills the source as `rping` does: a label, letters that shift with each round, and a zero.
    /// Its server writes back only as far as the first zero.
    fn fill(&self) -> Result<()> {
        let mut label = Cursor { memory: &self.source, offset: 0 };
        write!(label, "rdma-ping-{}: ", self.round)
            .map_err(|_| Error::new(Status::BufferOverflow, "the label"))?;
        let end = self.source.len() - 1;
        let mut letters = (b'A'..=b'z').cycle().skip(self.round as usize % 58);
        for offset in (label.offset..end).step_by(CHUNK) {
            let chunk = &mut [0; CHUNK][..CHUNK.min(end - offset)];
            chunk.fill_with(|| letters.next().unwrap_or(b'A'));
            self.source.write(offset, chunk)?;
        }
        self.source.write(end, &[0])
    }

    fn check(&self) -> Result<()> {
        for offset in (0..self.source.len()).step_by(CHUNK) {
            let len = CHUNK.min(self.source.len() - offset);
            let (mut sent, mut returned) = ([0; CHUNK], [0; CHUNK]);
            self.source.read(offset, &mut sent[..len])?;
            self.sink.read(offset, &mut returned[..len])?;
            if sent != returned {
                return Err(Error::new(Status::BadResponse, "a ping came back changed"));
            }
        }
        Ok(())
    }
}

/// Writes text into exposed memory.
struct Cursor<'a> {
    memory: &'a Exposed,
    offset: usize,
}

impl Write for Cursor<'_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.memory.write(self.offset, text.as_bytes()).map_err(|_| fmt::Error)?;
        self.offset += text.len();
        Ok(())
    }
}
