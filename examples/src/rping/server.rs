//! The server: it reads a client's data and writes it back.

use core::net::SocketAddr;

use bareverbs::{
    Buffer, ConnectParams, Device, Endpoint, EndpointState, Error, Listener, Provider, Request,
    Result, Status,
};

use super::channel::{CUT_SHORT, Channel, Message};
use super::{Event, SIZES};

/// An rping server for one client. Call [`step`](Self::step) after every poll.
#[derive(Debug)]
pub struct Server {
    listener: Listener,
    /// From the client's request on.
    channel: Option<Channel>,
    stage: Stage,
    pings: u32,
}

#[derive(Clone, Copy, Debug)]
enum Stage {
    AwaitingSource,
    Reading,
    AwaitingSink,
    Writing,
}

impl Server {
    /// Waits for a client at `listener`, which stays the caller's.
    pub const fn new(listener: Listener) -> Self {
        Self { listener, channel: None, stage: Stage::AwaitingSource, pings: 0 }
    }

    /// Does what can be done now. After `None`, there is nothing until the next poll.
    ///
    /// # Errors
    ///
    /// `BadResponse` if the client breaks the protocol, and any failure of the connection or a request.
    pub fn step<P: Provider + ?Sized>(&mut self, device: &mut Device<P>) -> Result<Option<Event>> {
        let Some(channel) = &mut self.channel else {
            let request = device.next_request(self.listener)?;
            return request
                .map(|endpoint| Ok(Event::Connected { peer: self.accept(device, endpoint)? }))
                .transpose();
        };
        let has_ended = channel.state(device)?.is_some_and(EndpointState::has_ended);
        let is_ready = channel.is_ready(device)?;
        match (self.stage, channel.message) {
            (Stage::Writing, _) if is_ready => {
                let (round, size) =
                    (self.pings, channel.returned.as_ref().map_or(0, |buffer| buffer.len()));
                channel.send(device, Message::default())?;
                (self.stage, self.pings) = (Stage::AwaitingSource, round.wrapping_add(1));
                return Ok(Some(Event::Pinged { round, size }));
            }
            (Stage::AwaitingSource, None) if has_ended => {
                return Ok(Some(Event::Finished { pings: self.pings }));
            }
            _ if has_ended => return Err(CUT_SHORT),
            _ if !is_ready => {}
            (Stage::AwaitingSource, Some(source)) => {
                let buffer = take_buffer(channel, source.size())?;
                channel.post(device, Request::read(buffer, source.place()))?;
                self.stage = Stage::Reading;
            }
            (Stage::Reading, _) => {
                channel.send(device, Message::default())?;
                self.stage = Stage::AwaitingSink;
            }
            (Stage::AwaitingSink, Some(sink)) => {
                let size =
                    channel.returned.as_ref().map_or(0, |buffer| buffer.len()).min(sink.size());
                let buffer = take_buffer(channel, size)?;
                channel.post(device, Request::write(buffer, sink.place()))?;
                self.stage = Stage::Writing;
            }
            _ => {}
        }
        Ok(None)
    }

    /// Disconnects if need be, and destroys all that the server created.
    ///
    /// # Errors
    ///
    /// Those of the verbs.
    pub fn close<P: Provider + ?Sized>(self, device: &mut Device<P>) -> Result<()> {
        self.channel.map_or(Ok(()), |channel| channel.close(device))
    }

    fn accept<P: Provider + ?Sized>(
        &mut self,
        device: &mut Device<P>,
        endpoint: Endpoint,
    ) -> Result<SocketAddr> {
        let (port, peer) =
            device.endpoint(endpoint).map(|request| (request.port(), request.peer()))?;
        let channel = self.channel.insert(Channel::new(device, port)?);
        channel.endpoint = Some(endpoint);
        channel.returned = Some(device.allocate(channel.pd, *SIZES.end())?);
        device.accept(endpoint, channel.qp, &ConnectParams::new())?;
        Ok(peer)
    }
}

/// The buffer with `size` bytes active, for acting on the client's message.
fn take_buffer(channel: &mut Channel, size: usize) -> Result<Buffer> {
    let too_large = Error::new(Status::BadResponse, "the client's ping is above 65,535 bytes");
    channel.message = None;
    let mut buffer = channel.returned.take().ok_or(CUT_SHORT)?;
    buffer.set_range(..size).map_err(|_| too_large)?;
    Ok(buffer)
}
