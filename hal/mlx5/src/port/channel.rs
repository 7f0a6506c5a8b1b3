//! A pair of the driver's own queues, with a buffer for each of their entries.

use bareverbs::raw::{Payload, RecvRequest, Sge};
use bareverbs::{Access, Arm, Error, Lkey, Opcode, Result, Status};

use crate::card::{Bus, Card, Doorbell, Kind, Number};
use crate::memory::Span;
use crate::queues::{
    Alarm, Code, Control, CqRing, Cqe, KeyTerms, RecvQueue, SendQueue, Unit, create_key,
};

/// Of each queue.
pub(super) const DEPTH: u32 = 32;

pub(crate) const BROKEN: Error =
    Error::new(Status::InternalError, "a queue of the driver's own failed");

/// What a channel needs before the card can make its queues.
pub(super) struct Supplies {
    pub(super) send_cq: Number,
    pub(super) alarm: Alarm,
    sent: CqRing,
    received: CqRing,
    /// Those for receiving come first.
    buffers: Span,
    buffer_len: usize,
    lkey: Lkey,
}

impl Supplies {
    pub(super) fn new(card: &mut Card, pd: Number, events: Number, len: usize) -> Result<Self> {
        let mut cq = || {
            let span = card.allocate_for_good(CqRing::dma_bytes(DEPTH))?;
            let (alarm, ring) = CqRing::create(card, span, DEPTH, events)?;
            card.keep(Kind::CQ, alarm.number).map(|_| (alarm, ring))
        };
        let ((Alarm { number: send_cq, .. }, sent), (alarm, received)) = (cq()?, cq()?);
        let buffer_len = len.next_multiple_of(64);
        let buffers = card.allocate_for_good(buffer_len.saturating_mul((2 * DEPTH) as usize))?;
        let (address, len, access) = (buffers.bus().get(), buffers.len(), Access::LOCAL_WRITE);
        let runs = |_: &dyn Bus, offset| (buffers.bus().offset(offset), len.saturating_sub(offset));
        let (key, lkey) = create_key(card, &KeyTerms { pd, address, len, access, tag: 1 }, &runs)?;
        card.keep(Kind::KEY, key)?;
        Ok(Self { send_cq, alarm, sent, received, buffers, buffer_len, lkey })
    }

    fn buffer(&self, number: u32) -> Result<Span> {
        self.buffers.part((number as usize).wrapping_mul(self.buffer_len), self.buffer_len)
    }

    fn sge(&self, buffer: Span, len: usize) -> Sge {
        Sge::new(buffer.bus().get(), u32::try_from(len.min(buffer.len())).unwrap_or(0), self.lkey)
    }
}

pub(super) struct Channel {
    pub(super) supplies: Supplies,
    send: SendQueue,
    recv: RecvQueue,
    /// The card has failed a request, or reported one that it never had.
    pub(super) is_broken: bool,
}

impl Channel {
    pub(super) const BYTES: usize = SendQueue::bytes(DEPTH).saturating_add(RecvQueue::bytes(DEPTH));

    /// Posts every receive.
    pub(super) fn new(supplies: Supplies, send: SendQueue, recv: RecvQueue) -> Result<Self> {
        let mut channel = Self { supplies, send, recv, is_broken: false };
        (0..DEPTH).try_for_each(|buffer| channel.repost(buffer)).map(|()| channel)
    }

    fn repost(&mut self, number: u32) -> Result<()> {
        let buffer = self.supplies.buffer(number)?;
        self.recv
            .push(&RecvRequest::new(number.into(), &[self.supplies.sge(buffer, buffer.len())]))?;
        self.recv.publish();
        Ok(())
    }

    #[inline]
    pub(super) fn has_received(&self) -> bool {
        self.supplies.received.pending().next().is_some()
    }

    /// Lends the oldest message to `read`, and then posts its buffer again. One that was too long for
    /// that is lent as an empty one.
    #[inline]
    pub(super) fn receive<R>(&mut self, read: impl FnOnce(&Cqe, Span) -> R) -> Option<R> {
        let cqe = self.supplies.received.take()?;
        let number = self.recv.retire().filter(|_| cqe.has_succeeded() || cqe.is_too_long());
        let outcome = number.and_then(|number| {
            let number = u32::try_from(number).ok()?;
            let buffer = self.supplies.buffer(number).ok()?;
            let len = Some(cqe.byte_len() as usize)
                .filter(|&len| cqe.has_succeeded() && len <= buffer.len());
            let outcome = read(&cqe, buffer.part(0, len.unwrap_or(0)).ok()?);
            self.repost(number).ok().map(|()| outcome)
        });
        self.is_broken |= outcome.is_none();
        outcome
    }

    /// Takes the reports of what has been sent, and says whether there is room for more.
    #[inline]
    pub(super) fn make_room(&mut self) -> bool {
        while !self.is_broken
            && let Some(cqe) = self.supplies.sent.take()
        {
            self.is_broken = self.send.retire(cqe.counter()).is_none() || !cqe.has_succeeded();
        }
        self.send.begin().is_ok()
    }

    /// Sends `payload`, after the segments in `header`.
    pub(super) fn send(
        &mut self,
        card: &dyn Doorbell,
        header: &[Unit],
        payload: &[u8],
    ) -> Result<()> {
        let buffer = self.supplies.buffer((self.send.posted() % DEPTH) | DEPTH)?;
        let mut entry = self.send.begin()?;
        buffer.write(0, payload.iter().copied());
        header.iter().for_each(|&unit| entry.put(unit));
        entry.put_payload(Payload::Segments(&[self.supplies.sge(buffer, payload.len())]));
        entry.finish(0, Opcode::Send, Code::Send, Control::SIGNALED, 0);
        self.send.ring(card);
        Ok(())
    }

    /// Asks for an event at the next message, and says whether one waits already.
    pub(super) fn arm(&mut self, card: &dyn Doorbell) -> bool {
        self.supplies.alarm.arm(&mut self.supplies.received, card, Arm::Next)
    }
}
