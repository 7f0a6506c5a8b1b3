//! One side of the game: whose turn it is on each QP, and when to stop.

use bareverbs::{Completion, Device, Error, Gid, Opcode, Provider, Qp, Result, Status};
use heapless::Vec;

use super::exchange::Exchange;
use super::queues::{MAX_QPS, Queues};
use super::{Options, Role, Stream, message};

/// What a step achieved.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Event {
    /// The peer's address has arrived, and the first QP is ready.
    Connected {
        /// The other side.
        peer: Gid,
    },
    /// Every message has been sent, and as many have arrived intact. Every later step says so again.
    ///
    /// An RC peer may not have its last acknowledgement yet, so keep polling for a while.
    Finished,
}

/// A client or a server. Call [`step`](Self::step) after every poll.
#[derive(Debug)]
pub struct Player {
    options: Options,
    queues: Queues,
    exchange: Exchange,
    rallies: Vec<Rally, MAX_QPS>,
    sent: u32,
    received: u32,
}

/// The back and forth on one QP.
#[derive(Debug)]
struct Rally {
    qp: Qp,
    is_our_turn: bool,
    /// The peer's answer can arrive before the send that it answers has completed.
    is_sending: bool,
    has_sent: bool,
}

impl Player {
    /// Creates the QPs, and posts their receives. [`capacity`](super::capacity) has room for them.
    ///
    /// # Errors
    ///
    /// `InvalidAddress` if the device does not have the GID, `InvalidParameter` for a size of 0 or a
    /// datagram above the MTU, and those of the verbs.
    pub fn new<P: Provider + ?Sized>(device: &mut Device<P>, options: &Options) -> Result<Self> {
        let queues = Queues::new(device, options)?;
        let is_our_turn = options.role == Role::Client;
        let rally = |qp| Rally { qp, is_our_turn, is_sending: false, has_sent: false };
        let rallies = queues.qps().map(rally).collect();
        let exchange = Exchange::new(options.tool, options.role);
        Ok(Self { options: *options, queues, exchange, rallies, sent: 0, received: 0 })
    }

    /// Does what can be done now. After `None`, there is nothing until the device or the stream has
    /// news.
    ///
    /// # Errors
    ///
    /// `BadResponse` if the peer is not the expected tool or a message has the wrong size or bytes,
    /// and any failure of the stream or of a request.
    pub fn step<P: Provider + ?Sized>(
        &mut self,
        device: &mut Device<P>,
        stream: &mut impl Stream,
    ) -> Result<Option<Event>> {
        while let Some((index, peer)) =
            self.exchange.next_address(stream, |index| self.queues.address(index))?
        {
            self.queues.connect(device, index, peer)?;
            if index == 0 {
                return Ok(Some(Event::Connected { peer: peer.gid }));
            }
        }
        if !self.exchange.is_over() {
            return Ok(None);
        }

        while let Some(done) = device.poll_cq(self.queues.cq)? {
            self.complete(device, done)?;
        }
        let iterations = self.options.iterations;
        for rally in &mut self.rallies {
            if rally.is_our_turn && !rally.is_sending && self.sent < iterations {
                self.queues.send(device, rally.qp)?;
                (rally.is_our_turn, rally.is_sending, rally.has_sent) = (false, true, true);
                self.sent += 1;
            }
        }
        // `ibv_srq_pingpong` can send up to one more on each QP, and expects no answer to those.
        let has_finished = self.sent == iterations
            && self.received >= iterations
            && self.rallies.iter().all(|rally| !rally.is_sending);
        Ok(has_finished.then_some(Event::Finished))
    }

    /// Destroys all that the player created.
    ///
    /// # Errors
    ///
    /// Those of the verbs.
    pub fn close<P: Provider + ?Sized>(self, device: &mut Device<P>) -> Result<()> {
        self.queues.close(device)
    }

    fn complete<P: Provider + ?Sized>(
        &mut self,
        device: &mut Device<P>,
        mut done: Completion,
    ) -> Result<()> {
        done.result()?;
        // A completion names its QP, even if its receive came from a shared queue.
        let rally = self.rallies.iter_mut().find(|rally| rally.qp == done.qp());
        let rally = rally.ok_or(Error::new(Status::InternalError, "a completion's QP"))?;
        let (Opcode::Recv, Some(room)) = (done.opcode(), done.take_buffer()) else {
            rally.is_sending = false;
            return Ok(());
        };

        if done.byte_len() != room.len() {
            return Err(Error::new(Status::BadResponse, "a message is too short"));
        }
        let check = if rally.has_sent { message::is_intact } else { message::is_opening };
        if !check(&room[self.queues.prefix_len()..]) {
            return Err(Error::new(Status::BadResponse, "a message has the wrong bytes"));
        }
        (rally.is_our_turn, self.received) = (true, self.received.saturating_add(1));
        // This comes before the answer, so that the peer's next message finds it posted.
        self.queues.receive(device, rally.qp, room)
    }
}
