//! The responder: it executes the peer's requests, each once and in order.

use bareverbs::raw::{Payload, RecvRequest};
use bareverbs::{
    Access, Arena, CompletionFlags, EventKind, Opcode, Psn, RemoteAddr, Result, Status,
};
use bareverbs_hal::Link;

use super::answers::{Answers, Reply};
use super::context::{Env, Fault, Terms, Turn};
use super::work_queue::{Shape, WorkQueue};
use crate::counters::{Dropped, count};
use crate::cq::Cqs;
use crate::memory::{Reading, Writing};
use crate::port::Wire;
use crate::wire::{AtomicEth, Kind, Nak, Packet, Reth, Syndrome};

const MAX_MESSAGE: u32 = 1 << 31;

#[derive(Clone, Copy)]
struct Receive {
    wr_id: u64,
    len: u32,
}

/// A message whose last packet has not come.
#[derive(Clone, Copy)]
enum Partial {
    Send { received: u32 },
    Write { to: RemoteAddr, left: u32, len: u32 },
}

/// Why the packet that was expected is not executed.
enum Refusal {
    NotReady,
    /// The peer is at fault.
    Nak(Nak),
    /// The receive is at fault, and completes with this status.
    Receive(Status, Nak),
}

const INVALID: Refusal = Refusal::Nak(Nak::InvalidRequest);
const FORBIDDEN: Refusal = Refusal::Nak(Nak::Access);

pub(super) struct Responder {
    receives: WorkQueue<Receive>,
    answers: Answers,
    expected: Psn,
    messages: u32,
    partial: Option<Partial>,
    /// The peer has been told to send `expected` again, so later packets need no more NAKs.
    has_complained: bool,
}

impl Responder {
    pub(super) const fn bytes(shape: Shape, reads: u32) -> usize {
        WorkQueue::<Receive>::bytes(shape).saturating_add(Answers::bytes(reads))
    }

    pub(super) fn new(arena: Arena, shape: Shape, reads: u32) -> Result<Self> {
        Ok(Self {
            receives: WorkQueue::new(arena, shape, Receive { wr_id: 0, len: 0 })?,
            answers: Answers::new(arena, reads)?,
            expected: Psn::new(0),
            messages: 0,
            partial: None,
            has_complained: false,
        })
    }

    pub(super) fn reset(&mut self) {
        self.receives.clear();
        self.answers.clear();
        self.start(Psn::new(0));
    }

    pub(super) const fn start(&mut self, psn: Psn) {
        (self.expected, self.messages, self.partial, self.has_complained) = (psn, 0, None, false);
    }

    pub(super) const fn expected(&self) -> Psn {
        self.expected
    }

    #[inline]
    pub(super) fn post(&mut self, request: &RecvRequest<'_>) -> Result<()> {
        let payload = Payload::Segments(request.segments());
        let len = u32::try_from(payload.byte_len()).unwrap_or(u32::MAX);
        self.receives.push(Receive { wr_id: request.wr_id(), len }, payload, "recv_depth")
    }

    /// Completes every receive as flushed. What is owed to the peer is still sent, so that it learns
    /// how far its requests got.
    pub(super) fn flush(&mut self, terms: &Terms, cqs: &mut Cqs) {
        while let Some(receive) = self.receives.pop() {
            cqs.push(terms.recv_cq, terms.completion(receive.wr_id, Opcode::Recv, Status::Flushed));
        }
    }

    #[inline]
    pub(super) const fn has_work(&self) -> bool {
        self.answers.has_work()
    }

    #[inline]
    pub(super) fn transmit<L: Link>(
        &mut self,
        terms: &Terms,
        env: &mut Env,
        wire: &mut Wire<'_, L>,
    ) -> Result<Turn, Fault> {
        self.answers.transmit(terms, env, wire, self.messages)
    }

    #[inline]
    pub(super) fn receive(
        &mut self,
        terms: &Terms,
        env: &mut Env,
        packet: &Packet<'_>,
    ) -> Result<(), Fault> {
        match packet.headers.bth.psn().since(self.expected) {
            Some(0) => {
                self.has_complained = false;
                self.execute(terms, env, packet)
                    .map_err(|refusal| self.refuse(terms, &mut env.cqs, refusal))
            }
            Some(_) => {
                if !core::mem::replace(&mut self.has_complained, true) {
                    self.answers.acknowledge(self.expected, Syndrome::Nak(Nak::Sequence));
                }
                Err(Dropped::OutOfSequence.into())
            }
            None => self.on_duplicate(terms, env, packet),
        }
    }

    #[inline]
    fn execute(
        &mut self,
        terms: &Terms,
        env: &mut Env,
        packet: &Packet<'_>,
    ) -> Result<(), Refusal> {
        let Packet { headers, place, kind, .. } = packet;
        let (len, mtu) =
            (u32::try_from(packet.payload.len()).map_err(|_| INVALID)?, terms.mtu.bytes());
        let is_sized = if place.last { len <= mtu && (len > 0 || place.first) } else { len == mtu };
        if !is_sized || place.first == self.partial.is_some() {
            return Err(INVALID);
        }
        self.partial = match (kind, self.partial, headers.reth, headers.atomic) {
            (Kind::Send, None, ..) => self.on_send(terms, env, packet, 0, len)?,
            (Kind::Send, Some(Partial::Send { received }), ..) => {
                self.on_send(terms, env, packet, received, len)?
            }
            (Kind::Write, None, Some(reth), _) => {
                permit(terms, Access::REMOTE_WRITE, reth.len())?;
                self.on_write(terms, env, packet, (reth.at(), reth.len(), reth.len()), len)?
            }
            (Kind::Write, Some(Partial::Write { to, left, len: total }), ..) => {
                self.on_write(terms, env, packet, (to, left, total), len)?
            }
            (Kind::ReadRequest, _, Some(reth), _) => return self.on_read(terms, env, reth),
            (_, _, _, Some(atomic)) => return self.on_atomic(terms, env, *kind, atomic),
            _ => return Err(INVALID),
        };
        // A NAK that still waits is out of date now, but may have replaced an ACK.
        if place.last || headers.bth.wants_ack() || self.answers.owes_acknowledgement() {
            self.answers.acknowledge(self.expected, Syndrome::Ack);
        }
        self.expected = self.expected.after(1);
        self.messages = self.messages.wrapping_add(place.last.into());
        Ok(())
    }

    #[inline]
    fn on_send(
        &mut self,
        terms: &Terms,
        env: &mut Env,
        packet: &Packet<'_>,
        offset: u32,
        len: u32,
    ) -> Result<Option<Partial>, Refusal> {
        let (receive, list) = self.receives.target().ok_or(Refusal::NotReady)?;
        let received = offset.checked_add(len).filter(|&received| received <= receive.len);
        let received =
            received.ok_or(Refusal::Receive(Status::LocalLengthError, Nak::InvalidRequest))?;
        if len > 0 {
            let list = env.regions.local::<Writing>(terms.pd, list);
            list.ok_or(Refusal::Receive(Status::LocalProtectionError, Nak::Operation))?
                .write(offset, packet.payload);
        }
        if !packet.place.last {
            return Ok(Some(Partial::Send { received }));
        }
        self.complete(terms, &mut env.cqs, packet, Opcode::Recv, received);
        Ok(None)
    }

    /// `left` of the write's `total` bytes are still to go to `to`.
    #[inline]
    fn on_write(
        &mut self,
        terms: &Terms,
        env: &mut Env,
        packet: &Packet<'_>,
        (to, left, total): (RemoteAddr, u32, u32),
        len: u32,
    ) -> Result<Option<Partial>, Refusal> {
        // All that is left is checked, so a write that would run out of bounds changes nothing.
        let bytes = env.regions.remote::<Writing>(terms.pd, to, left).ok_or(FORBIDDEN)?;
        let left = left
            .checked_sub(len)
            .filter(|&left| (left == 0) == packet.place.last)
            .ok_or(INVALID)?;
        let has_immediate = packet.headers.word.is_some();
        if has_immediate && self.receives.work(0).is_none() {
            return Err(Refusal::NotReady);
        }
        bytes.write(packet.payload);
        if has_immediate {
            self.complete(terms, &mut env.cqs, packet, Opcode::RecvWrite, total);
        }
        Ok((left > 0).then(|| Partial::Write { to: to.offset(len.into()), left, len: total }))
    }

    fn on_read(&mut self, terms: &Terms, env: &Env, reth: &Reth) -> Result<(), Refusal> {
        let reply = read_reply(terms, env, self.expected, reth)?;
        if !self.answers.make_room(terms.attr.responder_resources()) {
            return Err(INVALID);
        }
        self.accept_fetch(terms.packets(reth.len()), reply);
        Ok(())
    }

    fn on_atomic(
        &mut self,
        terms: &Terms,
        env: &Env,
        kind: Kind,
        atomic: &AtomicEth,
    ) -> Result<(), Refusal> {
        permit(terms, Access::REMOTE_ATOMIC, 8)?;
        if !atomic.at().address().is_multiple_of(8)
            || !self.answers.make_room(terms.attr.responder_resources())
        {
            return Err(INVALID);
        }
        let change = |old: u64| match kind {
            Kind::FetchAdd => Some(old.wrapping_add(atomic.swap_or_add())),
            _ => (old == atomic.compare()).then_some(atomic.swap_or_add()),
        };
        let original = env.regions.atomic(terms.pd, atomic.at(), change).ok_or(FORBIDDEN)?;
        self.accept_fetch(1, Reply::Atomic { original });
        Ok(())
    }

    fn accept_fetch(&mut self, packets: u32, reply: Reply) {
        self.messages = self.messages.wrapping_add(1);
        self.answers.reply(self.expected, packets, self.messages, reply);
        self.expected = self.expected.after(packets);
    }

    #[inline]
    fn complete(
        &mut self,
        terms: &Terms,
        cqs: &mut Cqs,
        packet: &Packet<'_>,
        opcode: Opcode,
        len: u32,
    ) {
        let Some(receive) = self.receives.pop() else { return };
        let mut completion =
            terms.completion(receive.wr_id, opcode, Status::Success).with_byte_len(len);
        if let Some(word) = packet.headers.word {
            completion =
                completion.with_flags(CompletionFlags::IMMEDIATE).with_immediate(word.get());
        }
        cqs.push_received(terms.recv_cq, completion, packet.headers.bth.is_solicited());
    }

    /// Answers a request that was executed before, and leaves any message in progress alone. A
    /// duplicate may be long out of date, so nothing about it fails the QP.
    #[cold]
    fn on_duplicate(
        &mut self,
        terms: &Terms,
        env: &mut Env,
        packet: &Packet<'_>,
    ) -> Result<(), Fault> {
        let psn = packet.headers.bth.psn();
        match (packet.kind, packet.headers.reth) {
            (Kind::ReadRequest, Some(reth)) => {
                let reply = read_reply(terms, env, psn, reth).map_err(|_| Dropped::Stale)?;
                self.answers
                    .replay(psn, terms.packets(reth.len()), Some(reply))
                    .ok_or(Dropped::Stale)?;
            }
            (Kind::CompareSwap | Kind::FetchAdd, _) => {
                self.answers.replay(psn, 1, None).ok_or(Dropped::Stale)?
            }
            _ if self.answers.owes_acknowledgement() => {}
            _ => self.answers.acknowledge(self.expected.previous(), Syndrome::Ack),
        }
        count(&mut env.counters.duplicates);
        Ok(())
    }

    #[cold]
    fn refuse(&mut self, terms: &Terms, cqs: &mut Cqs, refusal: Refusal) -> Fault {
        let (syndrome, fault) = match refusal {
            Refusal::NotReady => (Syndrome::Rnr(terms.attr.rnr_delay()), Dropped::NotReady.into()),
            Refusal::Nak(Nak::Access) => {
                (Syndrome::Nak(Nak::Access), Fault::Fatal(Some(EventKind::QpAccessError)))
            }
            Refusal::Nak(nak) => {
                (Syndrome::Nak(nak), Fault::Fatal(Some(EventKind::QpRequestError)))
            }
            Refusal::Receive(status, nak) => {
                if let Some(receive) = self.receives.pop() {
                    cqs.push(terms.recv_cq, terms.completion(receive.wr_id, Opcode::Recv, status));
                }
                (Syndrome::Nak(nak), Fault::Fatal(None))
            }
        };
        self.answers.acknowledge(self.expected, syndrome);
        self.has_complained = true;
        fault
    }
}

/// Checks that the QP takes this kind of request, and of this length.
#[inline]
fn permit(terms: &Terms, access: Access, len: u32) -> Result<(), Refusal> {
    if terms.attr.access().contains(access) && len <= MAX_MESSAGE { Ok(()) } else { Err(INVALID) }
}

fn read_reply(terms: &Terms, env: &Env, psn: Psn, reth: &Reth) -> Result<Reply, Refusal> {
    permit(terms, Access::REMOTE_READ, reth.len())?;
    env.regions.remote::<Reading>(terms.pd, reth.at(), reth.len()).ok_or(FORBIDDEN)?;
    Ok(Reply::Read { psn, from: reth.at(), len: reth.len(), is_first: true })
}
