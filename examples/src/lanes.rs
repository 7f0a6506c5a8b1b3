//! A stream of checked messages that needs only its [`Lane`], so that each core can run one.
//!
//! Whoever owns the device makes each [`Stream`] and [detaches](Stream::detach) it. A core then calls
//! [`step`](Stream::step) until all has arrived, and hands stream and lane back to be
//! [closed](Stream::close).

use bareverbs::{
    AddressVector, Buffer, Completion, Cq, Device, Error, Lane, Opcode, Pd, Provider, Qp, QpConfig,
    QpSizes, Refused, Request, Result, Status,
};
use heapless::Vec;

use crate::loopback;

/// The bytes in each message.
pub const MESSAGE_LEN: usize = 200;
/// How many messages may be under way.
const WINDOW: u8 = 8;

/// Two RC QPs on one CQ, of which the first sends to the second.
#[derive(Debug)]
pub struct Stream {
    cq: Cq,
    qps: [Qp; 2],
    /// The buffers for sends that are not posted.
    idle: Vec<Buffer, { WINDOW as usize }>,
    messages: u32,
    posted: u32,
    sent: u32,
    received: u32,
}

impl Stream {
    /// Makes the queues for `messages` messages, and connects them over a [`loopback::path`].
    ///
    /// # Errors
    ///
    /// Those of the verbs. What was created by then stays in `pd`.
    pub fn new<P: Provider + ?Sized>(
        device: &mut Device<P>,
        pd: Pd,
        path: &AddressVector,
        messages: u32,
    ) -> Result<Self> {
        let depth = u32::from(WINDOW);
        let cq = device.create_cq(2 * depth)?;
        let config = QpConfig::rc(pd, cq, QpSizes::new(depth, depth));
        let qps = [device.create_qp(&config)?, device.create_qp(&config)?];
        loopback::connect(device, qps, path)?;
        let mut idle = Vec::new();
        for _ in 0..WINDOW {
            let mut room = device.allocate(pd, 2 * MESSAGE_LEN)?;
            idle.extend([room.split_off(MESSAGE_LEN)?]);
            device.post_recv(qps[1], room, 0).map_err(Refused::discard)?;
        }
        Ok(Self { cq, qps, idle, messages, posted: 0, sent: 0, received: 0 })
    }

    /// The stream's lane, or `None` if the device needs a poll first.
    ///
    /// # Errors
    ///
    /// Those of [`Device::detach_lane`].
    pub fn detach<P: Provider + ?Sized>(&self, device: &mut Device<P>) -> Result<Option<Lane>> {
        match device.detach_lane(self.cq, &[]) {
            Err(error) if error.status() == Status::Pending => Ok(None),
            outcome => outcome.map(Some),
        }
    }

    /// Takes the lane's completions and posts what there is room for. Says whether every message has
    /// arrived.
    ///
    /// # Errors
    ///
    /// `BadResponse` if a message has the wrong bytes, and those of the verbs and their completions.
    pub fn step(&mut self, lane: &mut Lane) -> Result<bool> {
        while let Some(completion) = lane.poll_cq()? {
            self.finish(lane, completion)?;
        }
        let mut batch = lane.batch(self.qps[0])?;
        // A message needs a receive too, and that is posted only when an earlier one is taken.
        while self.posted < self.messages.min(self.received.saturating_add(WINDOW.into()))
            && let Some(mut buffer) = self.idle.pop()
        {
            buffer.iter_mut().zip(self.bytes(self.posted)).for_each(|(to, byte)| *to = byte);
            batch.post_send(Request::send(buffer)).map_err(Refused::discard)?;
            self.posted += 1;
        }
        Ok(self.sent == self.messages && self.received == self.messages)
    }

    /// Attaches the lane, and destroys the queues.
    ///
    /// # Errors
    ///
    /// Those of the verbs.
    pub fn close<P: Provider + ?Sized>(self, device: &mut Device<P>, lane: Lane) -> Result<()> {
        device.attach_lane(lane).map_err(Refused::discard)?;
        self.qps.into_iter().try_for_each(|qp| device.destroy_qp(qp))?;
        device.completions(self.cq).try_for_each(|flushed| flushed.map(drop))?;
        device.destroy_cq(self.cq)
    }

    fn finish(&mut self, lane: &mut Lane, mut completion: Completion) -> Result<()> {
        completion.result()?;
        let buffer =
            completion.take_buffer().ok_or(Error::new(Status::InternalError, "no buffer"))?;
        if completion.opcode() == Opcode::Send {
            self.idle.extend([buffer]);
            self.sent += 1;
            return Ok(());
        }
        if !buffer.iter().copied().take(completion.byte_len()).eq(self.bytes(self.received)) {
            return Err(Error::new(Status::BadResponse, "a message has the wrong bytes"));
        }
        self.received += 1;
        lane.post_recv(self.qps[1], buffer, 0).map_err(Refused::discard)
    }

    /// A message's bytes, which say whose and which it is.
    fn bytes(&self, number: u32) -> impl Iterator<Item = u8> {
        let stamp = (self.cq.index() as u64) << 32 | u64::from(number);
        let words = (1..).map(move |word: u64| stamp.wrapping_add(1).wrapping_mul(word));
        words.flat_map(u64::to_le_bytes).take(MESSAGE_LEN)
    }
}
