//! Turning requests into packets.

use bareverbs::raw::{Operation, Payload, SendFlags};
use bareverbs::{QpState, QpType, Status};
use bareverbs_hal::{Link, LinkBusy};
use zerocopy::network_endian::U32;

use super::state::{Cursor, Requester, Work};
use crate::counters::count;
use crate::memory::{List, Memory, Reading, Writing};
use crate::port::Wire;
use crate::transport::context::{Env, Fault, Terms, Turn};
use crate::wire::{AtomicEth, Headers, Opcode, Place, Reth};

/// Why a packet did not go out.
pub(super) enum Unsent {
    Wait,
    LinkBusy,
    Error(Status),
}

impl From<LinkBusy> for Unsent {
    fn from(_: LinkBusy) -> Self {
        Self::LinkBusy
    }
}

/// A request's bytes, once their keys have been checked.
pub(super) enum Source<'a> {
    Segments(List<'a, Reading>),
    Inline(&'a [u8]),
}

impl<'a> Source<'a> {
    #[inline]
    pub(super) fn new(
        memory: &'a Memory,
        terms: &Terms,
        payload: Payload<'a>,
    ) -> Result<Self, Unsent> {
        match payload {
            Payload::Segments(list) => memory.local(terms.pd, list).map(Self::Segments),
            Payload::Inline(bytes) => Some(Self::Inline(bytes)),
        }
        .ok_or(Unsent::Error(Status::LocalProtectionError))
    }

    /// Fills `to` with the bytes from `offset` on.
    #[inline(always)]
    pub(super) fn read(&self, offset: u32, to: &mut [u8]) {
        match self {
            Self::Segments(list) => list.read(offset, to),
            Self::Inline(bytes) => {
                if let Some(part) =
                    bytes.get(offset as usize..).and_then(|rest| rest.get(..to.len()))
                {
                    to.copy_from_slice(part);
                }
            }
        }
    }
}

impl Requester {
    /// Sends the next packet, if one may go.
    #[inline]
    pub(in crate::transport) fn transmit<L: Link>(
        &mut self,
        terms: &Terms,
        env: &mut Env,
        wire: &mut Wire<'_, L>,
    ) -> Result<Turn, Fault> {
        let Some((work, payload)) = self.queue.get(self.next.request) else {
            return Ok(Turn::Idle);
        };
        let is_new = self.next.psn == self.frontier;
        let is_held = self.next.packet == 0
            && (work.flags.contains(SendFlags::FENCE) && self.fetches > 0
                || is_new && terms.attr.state() == QpState::Sqd);
        if self.awaits_rnr || is_held {
            return Ok(Turn::Idle);
        }
        if work.is_local() {
            return self.run_local(terms, env);
        }
        let fetches = work.is_answered();
        let sent = if fetches {
            self.send_fetch(terms, env, wire, work, payload)
        } else {
            self.send_data(terms, env, wire, work, payload)
        };
        let packets = match sent {
            Ok(packets) => packets,
            // A request fails in its turn, after those before it have completed.
            Err(Unsent::Error(status)) if self.next.request == 0 => {
                return Err(self.fail(terms, &mut env.cqs, status));
            }
            Err(Unsent::LinkBusy) => {
                // A link that stays full is no better than one that loses everything.
                self.start_timer(env.now);
                return Ok(Turn::LinkBusy);
            }
            Err(_) => return Ok(Turn::Idle),
        };
        let Cursor { psn, request, packet } = self.next;
        let (psn, packet) = (psn.after(packets), packet.wrapping_add(packets));
        self.next = if packet < work.packets {
            Cursor { psn, request, packet }
        } else {
            Cursor { psn, request: request.wrapping_add(1), packet: 0 }
        };
        self.fetches = self.fetches.saturating_add(fetches.into());
        if is_new {
            self.frontier = psn;
        } else {
            count(&mut env.counters.retransmitted);
        }
        self.start_timer(env.now);
        Ok(Turn::Sent)
    }

    /// Sends one packet of a send or a write.
    #[inline]
    fn send_data<L: Link>(
        &self,
        terms: &Terms,
        env: &mut Env,
        wire: &mut Wire<'_, L>,
        work: &Work,
        payload: Payload<'_>,
    ) -> Result<u32, Unsent> {
        let psn = self.next.psn;
        let in_flight = self.ahead(psn).wrapping_add(1);
        if in_flight > self.window {
            return Err(Unsent::Wait);
        }
        // The first packet after going back asks too, so that even a burst that is mostly lost
        // shows progress.
        let restarts = in_flight == 1 && psn != self.frontier;
        let wants_ack = restarts || in_flight == self.window || psn.get() & self.ack_mask == 0;
        self.send_part(terms, env, wire, (work, payload), wants_ack).map(|()| 1)
    }

    /// Sends the next packet of a send or a write, on either connected transport.
    #[inline(always)]
    pub(super) fn send_part<L: Link>(
        &self,
        terms: &Terms,
        env: &mut Env,
        wire: &mut Wire<'_, L>,
        (work, payload): (&Work, Payload<'_>),
        wants_ack: bool,
    ) -> Result<(), Unsent> {
        let Cursor { psn, packet, .. } = self.next;
        let place = Place { first: packet == 0, last: packet.wrapping_add(1) == work.packets };
        let offset = terms.bytes(packet);
        let len = work.len.wrapping_sub(offset).min(terms.mtu.bytes());
        let immediate = work.immediate.filter(|_| place.last);
        let (opcode, reth, word) = match work.operation {
            Operation::Write(to) => {
                let reth = place.first.then(|| Reth::new(to, work.len));
                (Opcode::write(place, immediate.is_some()), reth, immediate)
            }
            Operation::SendInvalidate(key) if place.last => {
                (Opcode::send_invalidate(place.first), None, Some(key.get()))
            }
            _ => (Opcode::send(place, immediate.is_some()), None, immediate),
        };
        let is_write = matches!(work.operation, Operation::Write(_));
        let takes_receive = place.last && (word.is_some() || !is_write);
        let bth = match terms.qp_type {
            QpType::Rc => terms.bth(opcode, psn).with_ack_request(place.last || wants_ack),
            _ => terms.bth(opcode.unreliable(), psn),
        };
        let bth = bth.with_solicited(takes_receive && work.flags.contains(SendFlags::SOLICITED));
        let word = word.map(U32::new);
        let headers = Headers { reth: reth.as_ref(), word: word.as_ref(), ..Headers::new(bth) };
        let source = Source::new(&env.memory, terms, payload)?;
        Ok(wire.send(&mut env.counters, &headers, len, |to| source.read(offset, to))?)
    }

    /// Asks for an atomic operation, or for the rest of a part of a read. Gives the PSNs that takes.
    #[inline(never)]
    fn send_fetch<L: Link>(
        &self,
        terms: &Terms,
        env: &mut Env,
        wire: &mut Wire<'_, L>,
        work: &Work,
        payload: Payload<'_>,
    ) -> Result<u32, Unsent> {
        let Cursor { psn, packet, .. } = self.next;
        let depth = terms.attr.initiator_depth();
        let list = if let Payload::Segments(list) = payload { list } else { &[] };
        // Parts keep their bounds when asked for again, since the peer replays only within one.
        let in_part =
            self.read_part().wrapping_sub(packet.checked_rem(self.read_part()).unwrap_or(0));
        let packets = in_part.min(work.packets.wrapping_sub(packet));
        if depth == 0 {
            return Err(Unsent::Error(Status::LocalOperationError));
        } else if self.fetches >= depth || self.ahead(psn).saturating_add(packets) > self.window {
            return Err(Unsent::Wait);
        }
        env.memory
            .local::<Writing>(terms.pd, list)
            .ok_or(Unsent::Error(Status::LocalProtectionError))?;
        let (offset, mut stored) = (terms.bytes(packet), None);
        let (opcode, reth, atomic) = match work.operation {
            Operation::Read(from) => {
                let len = work.len.wrapping_sub(offset).min(terms.bytes(packets));
                (Opcode::READ_REQUEST, Some(Reth::new(from.offset(offset.into()), len)), None)
            }
            Operation::CompareSwap { at, expected, new } => {
                (Opcode::COMPARE_SWAP, None, Some(AtomicEth::new(at, new, expected)))
            }
            Operation::FetchAdd { at, add } => {
                (Opcode::FETCH_ADD, None, Some(AtomicEth::new(at, add, 0)))
            }
            Operation::AtomicWrite { at, value } => {
                stored = Some(value.to_ne_bytes());
                (Opcode::ATOMIC_WRITE, Some(Reth::new(at, 8)), None)
            }
            _ => return Err(Unsent::Error(Status::LocalOperationError)),
        };
        let bth = terms.bth(opcode, psn).with_ack_request(true);
        let headers = Headers { reth: reth.as_ref(), atomic: atomic.as_ref(), ..Headers::new(bth) };
        let source = Source::Inline(stored.as_ref().map_or(&[], |word| word));
        wire.send(&mut env.counters, &headers, stored.map_or(0, |_| 8), |to| source.read(0, to))?;
        Ok(packets)
    }
}
