//! The responder: it executes the peer's requests, each once and in order.

use bareverbs::provider::Part;
use bareverbs::{
    Access, Arena, CompletionFlags, EventKind, Opcode, Pd, Psn, RemoteAddr, Result, Rkey, Status,
    WorkCompletion,
};
use bareverbs_hal::Link;

use super::answers::{Answers, Reply};
use super::context::{Env, Fault, Terms, Turn};
use super::receives::{Receive, Srqs};
use super::work_queue::{Shape, WorkQueue};
use crate::counters::{Dropped, count};
use crate::cq::Cqs;
use crate::memory::{Reading, Writing};
use crate::port::Wire;
use crate::wire::{AtomicEth, Kind, Nak, Packet, Reth, Syndrome};

const MAX_MESSAGE: u32 = 1 << 31;

/// A message whose last packet has not come.
#[derive(Clone, Copy)]
pub(super) enum Partial {
    Send { received: u32 },
    Write { to: RemoteAddr, left: u32, len: u32 },
}

/// Why the packet that was expected is not executed.
pub(super) enum Refusal {
    NotReady,
    /// The peer is at fault.
    Nak(Nak),
    /// The receive is at fault, and completes with this status.
    Receive(Status, Nak),
}

const INVALID: Refusal = Refusal::Nak(Nak::InvalidRequest);
const FORBIDDEN: Refusal = Refusal::Nak(Nak::Access);

pub(super) struct Responder {
    pub(super) receives: WorkQueue<Receive>,
    /// That of the receives' memory: the SRQ's, if there is one.
    pub(super) receive_pd: Pd,
    answers: Answers,
    pub(super) expected: Psn,
    messages: u32,
    pub(super) partial: Option<Partial>,
    /// The peer has been told to send `expected` again, so later packets need no more NAKs.
    has_complained: bool,
}

impl Responder {
    pub(super) const fn bytes(shape: Shape, reads: u32) -> usize {
        WorkQueue::<Receive>::bytes(shape).saturating_add(Answers::bytes(reads))
    }

    pub(super) fn new(arena: Arena, receive_pd: Pd, shape: Shape, reads: u32) -> Result<Self> {
        Ok(Self {
            receives: WorkQueue::new(arena, shape, Receive::FILLER)?,
            receive_pd,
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

    pub(super) const fn owes_response(&self) -> bool {
        self.answers.owes_response()
    }

    #[inline]
    pub(super) fn owes_only_ack(&self) -> bool {
        self.answers.owes_only_ack()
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
        match packet.bth.psn().since(self.expected) {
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
        let (place, len) = (packet.place(), self.check_place(terms, packet)?);
        if !matches!(packet.kind(), Kind::Send | Kind::Write | Kind::SendInvalidate) {
            return self.on_fetch(terms, env, packet);
        }
        self.on_data(terms, env, packet, len)?;
        // A NAK that still waits is out of date now, but may have replaced an ACK.
        if place.last || packet.bth.wants_ack() || self.answers.owes_acknowledgement() {
            self.answers.acknowledge(self.expected, Syndrome::Ack);
        }
        self.expected = self.expected.after(1);
        self.messages = self.messages.wrapping_add(place.last.into());
        Ok(())
    }

    /// Checks that a packet fits the message in progress, if any, and gives its payload's length.
    #[inline]
    pub(super) fn check_place(&self, terms: &Terms, packet: &Packet<'_>) -> Result<u32, Refusal> {
        let (place, mtu) = (packet.place(), terms.mtu.bytes());
        let len = u32::try_from(packet.payload.len()).map_err(|_| INVALID)?;
        let is_sized = if place.last { len <= mtu && (len > 0 || place.first) } else { len == mtu };
        if is_sized && place.first != self.partial.is_some() { Ok(len) } else { Err(INVALID) }
    }

    /// Places a packet of a send or a write.
    #[inline(always)]
    pub(super) fn on_data(
        &mut self,
        terms: &Terms,
        env: &mut Env,
        packet: &Packet<'_>,
        len: u32,
    ) -> Result<(), Refusal> {
        let is_send = matches!(packet.kind(), Kind::Send | Kind::SendInvalidate);
        let so_far = match (self.partial, packet.kind()) {
            (None, _) if is_send => Partial::Send { received: 0 },
            (None, Kind::Write) => {
                let reth = packet.reth().ok_or(INVALID)?;
                permit(terms, Access::REMOTE_WRITE, reth.len())?;
                Partial::Write { to: reth.at(), left: reth.len(), len: reth.len() }
            }
            (partial, _) => partial.ok_or(INVALID)?,
        };
        self.partial = match so_far {
            Partial::Send { received } if is_send => {
                self.on_send(terms, env, packet, received, len)?
            }
            Partial::Write { to, left, len: total } if packet.kind() == Kind::Write => {
                self.on_write(terms, env, packet, (to, left, total), len)?
            }
            _ => return Err(INVALID),
        };
        Ok(())
    }

    /// Makes sure of a receive for a message, from the SRQ if need be.
    #[inline]
    pub(super) fn claim(&mut self, terms: &Terms, srqs: &mut Srqs) -> Result<(), Refusal> {
        if let Some(srq) = terms.srq.filter(|_| self.receives.len() == 0 && Part::Srqs.is_used()) {
            srqs.lend(srq, &mut self.receives);
        }
        if self.receives.len() > 0 { Ok(()) } else { Err(Refusal::NotReady) }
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
        self.claim(terms, &mut env.srqs)?;
        let (receive, list) = self.receives.target().ok_or(Refusal::NotReady)?;
        let received = offset.checked_add(len).filter(|&received| received <= receive.len);
        let received =
            received.ok_or(Refusal::Receive(Status::LocalLengthError, Nak::InvalidRequest))?;
        if len > 0 {
            let list = env.memory.local::<Writing>(self.receive_pd, list);
            list.ok_or(Refusal::Receive(Status::LocalProtectionError, Nak::Operation))?
                .write(offset, packet.payload);
        }
        if !packet.place().last {
            return Ok(Some(Partial::Send { received }));
        }
        if let (Kind::SendInvalidate, Some(key)) = (packet.kind(), packet.word()) {
            let closed = env.memory.invalidate(terms.pd, Some(terms.handle), Rkey::new(key.get()));
            closed.ok_or(Refusal::Receive(Status::InvalidationError, Nak::InvalidRequest))?;
        }
        self.complete(terms, &mut env.cqs, packet, terms.received(Opcode::Recv, received));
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
        let has_immediate = packet.word().is_some();
        // All that is left is checked, so a write that would run out of bounds changes nothing.
        let bytes = env.memory.remote::<Writing>(terms.domain(), to, left).ok_or(FORBIDDEN)?;
        let left = left
            .checked_sub(len)
            .filter(|&left| (left == 0) == packet.place().last)
            .ok_or(INVALID)?;
        if has_immediate {
            self.claim(terms, &mut env.srqs)?;
        }
        bytes.write(packet.payload);
        if has_immediate {
            self.complete(terms, &mut env.cqs, packet, terms.received(Opcode::RecvWrite, total));
        }
        Ok((left > 0).then(|| Partial::Write { to: to.offset(len.into()), left, len: total }))
    }

    #[inline(never)]
    fn on_fetch(&mut self, terms: &Terms, env: &Env, packet: &Packet<'_>) -> Result<(), Refusal> {
        match (packet.kind(), packet.reth(), packet.atomic()) {
            (Kind::ReadRequest, Some(reth), _) => self.on_read(terms, env, reth),
            (Kind::AtomicWrite, Some(reth), _) => {
                self.on_atomic_write(terms, env, reth, packet.payload)
            }
            (kind, _, Some(atomic)) => self.on_atomic(terms, env, kind, atomic),
            _ => Err(INVALID),
        }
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
        let original =
            env.memory.atomic(terms.domain(), atomic.at(), Access::REMOTE_ATOMIC, change);
        self.accept_fetch(1, Reply::Atomic { original: original.ok_or(FORBIDDEN)? });
        Ok(())
    }

    fn on_atomic_write(
        &mut self,
        terms: &Terms,
        env: &Env,
        reth: &Reth,
        payload: &[u8],
    ) -> Result<(), Refusal> {
        permit(terms, Access::REMOTE_WRITE, 8)?;
        let value = u64::from_ne_bytes(payload.try_into().map_err(|_| INVALID)?);
        let is_word = reth.len() == 8 && reth.at().address().is_multiple_of(8);
        if !is_word || !self.answers.make_room(terms.attr.responder_resources()) {
            return Err(INVALID);
        }
        let stored =
            env.memory.atomic(terms.domain(), reth.at(), Access::REMOTE_WRITE, |_| Some(value));
        stored.ok_or(FORBIDDEN)?;
        self.accept_fetch(1, empty_reply(self.expected, reth));
        Ok(())
    }

    fn accept_fetch(&mut self, packets: u32, reply: Reply) {
        self.messages = self.messages.wrapping_add(1);
        self.answers.reply(self.expected, packets, self.messages, reply);
        self.expected = self.expected.after(packets);
    }

    /// Completes the oldest receive as `completion` says, with what its message's last packet adds.
    #[inline]
    pub(super) fn complete(
        &mut self,
        terms: &Terms,
        cqs: &mut Cqs,
        packet: &Packet<'_>,
        completion: WorkCompletion,
    ) {
        let Some(receive) = self.receives.pop() else { return };
        let (completion, flags) = (completion.with_wr_id(receive.wr_id), completion.flags());
        let completion = match packet.word().map(|word| word.get()) {
            Some(key) if packet.kind() == Kind::SendInvalidate => completion
                .with_flags(flags | CompletionFlags::INVALIDATED)
                .with_invalidated(Rkey::new(key)),
            Some(word) => {
                completion.with_flags(flags | CompletionFlags::IMMEDIATE).with_immediate(word)
            }
            None => completion,
        };
        cqs.push_received(terms.recv_cq, completion, packet.bth.is_solicited());
    }

    /// Completes the oldest receive with an error.
    #[cold]
    pub(super) fn fail_receive(&mut self, terms: &Terms, cqs: &mut Cqs, status: Status) -> Fault {
        if let Some(receive) = self.receives.pop() {
            cqs.push(terms.recv_cq, terms.completion(receive.wr_id, Opcode::Recv, status));
        }
        Fault::Fatal(None)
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
        let psn = packet.bth.psn();
        match (packet.kind(), packet.reth()) {
            (Kind::ReadRequest, Some(reth)) => {
                let reply = read_reply(terms, env, psn, reth).map_err(|_| Dropped::Stale)?;
                self.answers
                    .replay(psn, terms.packets(reth.len()), Some(reply))
                    .ok_or(Dropped::Stale)?;
            }
            (Kind::AtomicWrite, Some(reth)) => {
                self.answers.replay(psn, 1, Some(empty_reply(psn, reth))).ok_or(Dropped::Stale)?;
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
                (Syndrome::Nak(nak), self.fail_receive(terms, cqs, status))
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
    env.memory.remote::<Reading>(terms.domain(), reth.at(), reth.len()).ok_or(FORBIDDEN)?;
    Ok(Reply::Read { psn, from: reth.at(), len: reth.len(), is_first: true })
}

/// An atomic write is answered as a read of no bytes is.
const fn empty_reply(psn: Psn, reth: &Reth) -> Reply {
    Reply::Read { psn, from: reth.at(), len: 0, is_first: true }
}
