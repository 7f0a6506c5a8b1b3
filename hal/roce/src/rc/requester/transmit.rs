//! Turning requests into packets.

use bareverbs::raw::{Operation, Payload, SendFlags};
use bareverbs::{QpState, Status};
use bareverbs_hal::{Link, LinkBusy};
use zerocopy::network_endian::U32;

use super::state::{Cursor, Requester, Work};
use crate::counters::count;
use crate::memory::{Reading, Writing};
use crate::port::Wire;
use crate::rc::context::{Env, Fault, Terms, Turn};
use crate::wire::{AtomicEth, Bth, Headers, Opcode, Place, Reth};

/// Within a long message, an acknowledgement is asked for at least once in this many packets.
const ACK_INTERVAL: u32 = 16;

/// Why a packet did not go out.
enum Unsent {
    Wait,
    LinkBusy,
    Error(Status),
}

impl From<LinkBusy> for Unsent {
    fn from(_: LinkBusy) -> Self {
        Self::LinkBusy
    }
}

impl Requester {
    /// Sends the next packet, if one may go.
    #[inline]
    pub(in crate::rc) fn transmit<L: Link>(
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
        let fetches = work.operation.fetches();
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
                self.start_timer(terms, env.now);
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
        self.start_timer(terms, env.now);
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
        let Cursor { psn, packet, .. } = self.next;
        let in_flight = self.ahead(psn).wrapping_add(1);
        if in_flight > self.window {
            return Err(Unsent::Wait);
        }
        let place = Place { first: packet == 0, last: packet.wrapping_add(1) == work.packets };
        let offset = terms.bytes(packet);
        let len = work.len.wrapping_sub(offset).min(terms.mtu.bytes());
        let word = work.immediate.filter(|_| place.last).map(U32::new);
        let (opcode, reth) = match work.operation {
            Operation::Write(to) => {
                (Opcode::write(place, word.is_some()), place.first.then(|| Reth::new(to, work.len)))
            }
            _ => (Opcode::send(place, word.is_some()), None),
        };
        // The first packet after going back asks too, so that even a burst that is mostly lost
        // shows progress.
        let restarts = in_flight == 1 && psn != self.frontier;
        let wants_ack =
            place.last || restarts || in_flight == self.window || psn.get() % ACK_INTERVAL == 0;
        let takes_receive = place.last && (word.is_some() || work.operation == Operation::Send);
        let bth = Bth::new(opcode, terms.attr.destination_qpn(), psn)
            .with_ack_request(wants_ack)
            .with_solicited(takes_receive && work.flags.contains(SendFlags::SOLICITED));
        let headers = Headers { reth: reth.as_ref(), word: word.as_ref(), ..Headers::new(bth) };
        let (list, inline) = match payload {
            Payload::Segments(list) => (list, None),
            Payload::Inline(bytes) => (&[][..], bytes.get(offset as usize..)),
        };
        let list = env
            .regions
            .local::<Reading>(terms.pd, list)
            .ok_or(Unsent::Error(Status::LocalProtectionError))?;
        wire.send(&mut env.counters, &headers, len, |to| {
            match inline.and_then(|bytes| bytes.get(..to.len())) {
                Some(bytes) => to.copy_from_slice(bytes),
                None => list.read(offset, to),
            }
        })?;
        Ok(1)
    }

    /// Asks for an atomic operation, or for the rest of a part of a read. Gives the PSNs that takes.
    fn send_fetch<L: Link>(
        &self,
        terms: &Terms,
        env: &mut Env,
        wire: &mut Wire<'_, L>,
        work: &Work,
        payload: Payload<'_>,
    ) -> Result<u32, Unsent> {
        let Cursor { psn, packet, .. } = self.next;
        let (depth, Payload::Segments(list)) = (terms.attr.initiator_depth(), payload) else {
            return Err(Unsent::Error(Status::LocalOperationError));
        };
        // Parts keep their bounds when asked for again, since the peer replays only within one.
        let in_part =
            self.read_part().wrapping_sub(packet.checked_rem(self.read_part()).unwrap_or(0));
        let packets = in_part.min(work.packets.wrapping_sub(packet));
        if depth == 0 {
            return Err(Unsent::Error(Status::LocalOperationError));
        } else if self.fetches >= depth || self.ahead(psn).saturating_add(packets) > self.window {
            return Err(Unsent::Wait);
        }
        env.regions
            .local::<Writing>(terms.pd, list)
            .ok_or(Unsent::Error(Status::LocalProtectionError))?;
        let offset = terms.bytes(packet);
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
            _ => return Err(Unsent::Error(Status::LocalOperationError)),
        };
        let bth = Bth::new(opcode, terms.attr.destination_qpn(), psn).with_ack_request(true);
        let headers = Headers { reth: reth.as_ref(), atomic: atomic.as_ref(), ..Headers::new(bth) };
        wire.send(&mut env.counters, &headers, 0, |_| {})?;
        Ok(packets)
    }
}
