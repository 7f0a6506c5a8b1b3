//! What the responder owes its peer, sent in PSN order: the responses to reads and atomics, and
//! then one acknowledgement for everything else.
//!
//! The latest reads and atomics are remembered, so that a duplicate gets the same answer.

use bareverbs::{Arena, EventKind, Psn, RemoteAddr, Result};
use bareverbs_hal::{Link, LinkBusy};
use zerocopy::network_endian::U64;

use super::context::{Env, Fault, Terms, Turn};
use crate::counters::count;
use crate::memory::Reading;
use crate::port::Wire;
use crate::wire::{Aeth, Headers, Nak, Opcode, Place, Syndrome};
use bareverbs::provider::Ring;

/// What is left to send of a response.
#[derive(Clone, Copy)]
pub(super) enum Reply {
    Read { psn: Psn, from: RemoteAddr, len: u32, is_first: bool },
    Atomic { original: u64 },
}

/// A read or atomic that has been accepted.
#[derive(Clone, Copy)]
struct Fetch {
    psn: Psn,
    packets: u32,
    /// The count of messages, up to and including this.
    messages: u32,
    reply: Reply,
    is_pending: bool,
    /// A whole response has gone out, so the peer may be done with it.
    was_answered: bool,
}

pub(super) struct Answers {
    fetches: Ring<Fetch>,
    /// No fetch before this position is pending.
    first_pending: usize,
    acknowledgement: Option<(Psn, Syndrome)>,
}

impl Answers {
    pub(super) const fn bytes(depth: u32) -> usize {
        Ring::<Fetch>::bytes(depth)
    }

    pub(super) fn new(arena: Arena, depth: u32) -> Result<Self> {
        let reply = Reply::Atomic { original: 0 };
        let filler = Fetch {
            psn: Psn::new(0),
            packets: 0,
            messages: 0,
            reply,
            is_pending: false,
            was_answered: true,
        };
        Ok(Self {
            fetches: Ring::new(arena, depth, filler)?,
            first_pending: 0,
            acknowledgement: None,
        })
    }

    pub(super) fn clear(&mut self) {
        self.fetches.clear();
        (self.first_pending, self.acknowledgement) = (0, None);
    }

    #[inline]
    pub(super) const fn has_work(&self) -> bool {
        self.acknowledgement.is_some() || self.owes_response()
    }

    /// Whether the response to a read or atomic may wait.
    #[inline]
    pub(super) const fn owes_response(&self) -> bool {
        self.first_pending < self.fetches.len()
    }

    /// Whether an acknowledgement of any kind waits.
    #[inline]
    pub(super) const fn owes_acknowledgement(&self) -> bool {
        self.acknowledgement.is_some()
    }

    /// Whether all that waits is a positive one.
    #[inline]
    pub(super) fn owes_only_ack(&self) -> bool {
        matches!(self.acknowledgement, Some((_, Syndrome::Ack))) && !self.owes_response()
    }

    /// Replaces the acknowledgement that waits. A later one implies the earlier, so one is enough.
    #[inline]
    pub(super) const fn acknowledge(&mut self, psn: Psn, syndrome: Syndrome) {
        self.acknowledgement = Some((psn, syndrome));
    }

    /// Makes room for one more fetch, unless the peer already has all that it may.
    pub(super) fn make_room(&mut self, limit: u8) -> bool {
        while self.fetches.len() >= limit.into() {
            if !self.fetches.get(0).is_some_and(|oldest| oldest.was_answered) {
                return false;
            }
            self.fetches.pop();
            self.first_pending = self.first_pending.saturating_sub(1);
        }
        true
    }

    /// Queues the response to a new read or atomic, which acknowledges all before it.
    pub(super) fn reply(&mut self, psn: Psn, packets: u32, messages: u32, reply: Reply) {
        self.fetches.push(Fetch {
            psn,
            packets,
            messages,
            reply,
            is_pending: true,
            was_answered: false,
        });
        self.acknowledgement = None;
    }

    /// Queues a response again, if the request is remembered. `read` is what a repeated read asks
    /// for, in `packets` packets; a repeated atomic gets its first result.
    pub(super) fn replay(&mut self, psn: Psn, packets: u32, read: Option<Reply>) -> Option<()> {
        let covers = |fetch: &Fetch| {
            psn.since(fetch.psn)
                .is_some_and(|skipped| skipped.saturating_add(packets) <= fetch.packets)
        };
        let position = (0..self.fetches.len())
            .rfind(|&position| self.fetches.get(position).is_some_and(covers))?;
        let fetch = self.fetches.get_mut(position)?;
        match (fetch.reply, read) {
            // A repeat cannot fail the QP, so it may use only a key that its request has proved.
            // Otherwise a peer could try keys at no cost.
            (
                Reply::Read { from: proved, len: had, .. },
                Some(read @ Reply::Read { from, len, .. }),
            ) if from.rkey() == proved.rkey() && (had > 0 || len == 0) => fetch.reply = read,
            (Reply::Atomic { .. }, None) => {}
            _ => return None,
        }
        fetch.is_pending = true;
        self.first_pending = self.first_pending.min(position);
        Some(())
    }

    /// Sends the next packet that is owed. `messages` is the count of messages so far.
    #[inline]
    pub(super) fn transmit<L: Link>(
        &mut self,
        terms: &Terms,
        env: &mut Env,
        wire: &mut Wire<'_, L>,
        messages: u32,
    ) -> Result<Turn, Fault> {
        while let Some(fetch) = self.fetches.get_mut(self.first_pending) {
            if fetch.is_pending {
                match fetch.transmit(terms, env, wire) {
                    Ok(turn) => return Ok(turn),
                    // The region is gone. For a replay that may be in order: the read may have
                    // finished long ago.
                    Err(_) if fetch.was_answered => fetch.is_pending = false,
                    Err(psn) => {
                        self.clear();
                        self.acknowledge(psn, Syndrome::Nak(Nak::Access));
                        return Err(Fault::Fatal(Some(EventKind::QpAccessError)));
                    }
                }
            }
            self.first_pending = self.first_pending.wrapping_add(1);
        }
        let Some((psn, syndrome)) = self.acknowledgement else { return Ok(Turn::Idle) };
        let aeth = Aeth::new(syndrome, messages);
        let headers = Headers { aeth: Some(&aeth), ..Headers::new(terms.bth(Opcode::ACK, psn)) };
        if let Err(LinkBusy) = wire.send(&mut env.counters, &headers, 0, |_| {}) {
            return Ok(Turn::LinkBusy);
        }
        self.acknowledgement = None;
        match syndrome {
            Syndrome::Rnr(_) => count(&mut env.counters.rnr_naks_sent),
            Syndrome::Nak(Nak::Sequence) => count(&mut env.counters.sequence_naks_sent),
            _ => {}
        }
        Ok(Turn::Sent)
    }
}

impl Fetch {
    /// Sends one packet of the response, or gives its PSN if its memory is out of reach.
    #[inline]
    fn transmit<L: Link>(
        &mut self,
        terms: &Terms,
        env: &mut Env,
        wire: &mut Wire<'_, L>,
    ) -> Result<Turn, Psn> {
        let aeth = Aeth::new(Syndrome::Ack, self.messages);
        let (sent, rest) = match self.reply {
            Reply::Atomic { original } => {
                let (bth, original) = (terms.bth(Opcode::ATOMIC_ACK, self.psn), U64::new(original));
                let headers =
                    Headers { aeth: Some(&aeth), original: Some(&original), ..Headers::new(bth) };
                (wire.send(&mut env.counters, &headers, 0, |_| {}), None)
            }
            Reply::Read { psn, from, len, is_first } => {
                let part = len.min(terms.mtu.bytes());
                let bytes = env.memory.remote::<Reading>(terms.domain(), from, part).ok_or(psn)?;
                let place = Place { first: is_first, last: part == len };
                let bth = terms.bth(Opcode::read_response(place), psn);
                let headers = Headers {
                    aeth: (place.first || place.last).then_some(&aeth),
                    ..Headers::new(bth)
                };
                let (psn, from, len) =
                    (psn.after(1), from.offset(part.into()), len.wrapping_sub(part));
                let rest = (!place.last).then_some(Reply::Read { psn, from, len, is_first: false });
                (wire.send(&mut env.counters, &headers, part, |to| bytes.read(to)), rest)
            }
        };
        match (sent, rest) {
            (Err(LinkBusy), _) => return Ok(Turn::LinkBusy),
            (Ok(()), Some(rest)) => self.reply = rest,
            (Ok(()), None) => (self.is_pending, self.was_answered) = (false, true),
        }
        Ok(Turn::Sent)
    }
}
