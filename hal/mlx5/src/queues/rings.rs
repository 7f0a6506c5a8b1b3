//! The rings of a device or of one lane, and what goes in and comes out of them.

use bareverbs::raw::{Operation, Payload, SendFlags, SendRequest};
use bareverbs::{Arena, Cq, Error, Qp, Qpn, Result, Srq, Status, WorkCompletion};

use super::send::Sent;
use super::wqe::{self, Code, Control};
use super::{CqRing, Cqe, RecvQueue, SendQueue, SrqRing, Table, Vector};
use crate::card::Number;
use crate::diagnostics::count;

pub(crate) struct Rings {
    pub(crate) cqs: Table<CqRing>,
    pub(crate) qps: Table<QpRings>,
    pub(crate) srqs: Table<SrqRing>,
    pub(crate) addresses: Table<Address>,
    /// A send queue has been held back since the driver last looked.
    pub(crate) has_held: bool,
    pub(crate) strays: u64,
}

pub(crate) struct QpRings {
    pub(crate) number: Number,
    pub(crate) context: u64,
    pub(crate) send: SendQueue,
    pub(crate) recv: Option<RecvQueue>,
    pub(crate) srq: Option<Srq>,
    pub(crate) send_cq: Cq,
    pub(crate) recv_cq: Cq,
    /// The flags that every request gets.
    pub(crate) flags: u32,
    pub(crate) is_datagram: bool,
    pub(crate) has_atomics: bool,
}

/// An address handle.
#[derive(Clone, Copy)]
pub(crate) struct Address {
    pub(crate) vector: Vector,
    /// Datagrams need not wait for its MAC address to be looked for.
    pub(crate) is_settled: bool,
    /// A datagram has been posted for it since the last review.
    pub(crate) is_used: bool,
    /// A review is waiting for its neighbour's answer.
    pub(crate) is_doubted: bool,
}

impl Rings {
    pub(crate) const fn bytes([cqs, qps, srqs, addresses]: [u32; 4]) -> usize {
        Table::<CqRing>::bytes(cqs)
            .saturating_add(Table::<QpRings>::bytes(qps))
            .saturating_add(Table::<SrqRing>::bytes(srqs))
            .saturating_add(Table::<Address>::bytes(addresses))
    }

    pub(crate) fn new(arena: Arena, [cqs, qps, srqs, addresses]: [usize; 4]) -> Result<Self> {
        Ok(Self {
            cqs: Table::new(arena, cqs)?,
            qps: Table::new(arena, qps)?,
            srqs: Table::new(arena, srqs)?,
            addresses: Table::new(arena, addresses)?,
            has_held: false,
            strays: 0,
        })
    }

    /// Says whether the card has reported all that it will of a QP's sends.
    pub(crate) fn are_sends_flushed(&self, qp: Qp) -> bool {
        self.of(qp, |qp| qp.send_cq).is_none_or(|(qp, cq)| {
            let Some(block) = qp.send.last_to_report() else { return true };
            let is_it =
                |cqe: Cqe| cqe.is_send() && (cqe.number(), cqe.counter()) == (qp.number, block);
            cq.pending().any(is_it) || cq.is_full()
        })
    }

    /// Says whether the card has reported all of a QP's own receives.
    pub(crate) fn are_receives_flushed(&self, qp: Qp) -> bool {
        self.of(qp, |qp| qp.recv_cq).is_none_or(|(qp, cq)| {
            let reported = cq.pending().filter(|cqe| !cqe.is_send() && cqe.number() == qp.number);
            reported.count() >= qp.recv.as_ref().map_or(0, RecvQueue::outstanding) as usize
                || cq.is_full()
        })
    }

    fn of(&self, qp: Qp, cq: impl FnOnce(&QpRings) -> Cq) -> Option<(&QpRings, &CqRing)> {
        let qp = self.qps.get(qp.index()).ok()?;
        Some((qp, self.cqs.get(cq(qp).index()).ok()?))
    }

    /// Forgets the requests and the completions of a QP that the card has reset or destroyed.
    pub(crate) fn clear(&mut self, qp: Qp) -> Result<()> {
        let qp = self.qps.get_mut(qp.index())?;
        let mut srq = qp.srq.and_then(|srq| self.srqs.get_mut(srq.index()).ok());
        for cq in [qp.send_cq, qp.recv_cq] {
            self.cqs.get_mut(cq.index())?.purge(|cqe| {
                let is_stale = cqe.number() == qp.number;
                if let Some(srq) = srq.as_mut().filter(|_| is_stale && !cqe.is_send()) {
                    srq.retire(cqe.counter());
                }
                is_stale
            });
        }
        qp.send.reset();
        qp.recv.iter_mut().for_each(RecvQueue::reset);
        Ok(())
    }

    #[inline]
    pub(super) fn poll(&mut self, cq: Cq, into: &mut [WorkCompletion]) -> Result<usize> {
        let (ring, mut filled) = (self.cqs.get_mut(cq.index())?, 0);
        while let Some(place) = into.get_mut(filled)
            && let Some(cqe) = ring.take()
        {
            let qp = self.qps.get_mut(cqe.slot()).ok().filter(|qp| qp.number == cqe.number());
            match qp.and_then(|qp| qp.complete(cqe, &mut self.srqs, place)) {
                Some(()) => filled = filled.wrapping_add(1),
                None => count(&mut self.strays),
            }
        }
        if filled == 0 && ring.has_overflowed && !into.is_empty() {
            return Err(Error::new(Status::BufferOverflow, "the CQ has overflowed"));
        }
        Ok(filled)
    }
}

impl QpRings {
    /// Builds a request's entry, with `flags` in place of its own. Sets `has_held` if it must wait for
    /// a neighbour.
    #[inline]
    pub(super) fn write(
        &mut self,
        (request, flags): (&SendRequest<'_>, SendFlags),
        addresses: &mut Table<Address>,
        has_held: &mut bool,
    ) -> Result<()> {
        let (operation, immediate) = (request.operation(), request.immediate());
        let mut entry = self.send.begin()?;
        let send = if immediate.is_some() { Code::SendWithImmediate } else { Code::Send };
        let mut atomic = |at, swap_or_add, compare| {
            if !self.has_atomics {
                return Err(Error::new(Status::NotSupported, "atomic operations"));
            } else if !matches!(request.payload(), Payload::Segments([_])) {
                return Err(Error::new(Status::DataOverrun, "an atomic operation has one segment"));
            }
            entry.put(wqe::remote(at));
            entry.put(wqe::atomic(swap_or_add, compare));
            Ok(())
        };
        let code = match operation {
            Operation::Send => send,
            Operation::CompareSwap { at, expected, new } => {
                atomic(at, new, expected).map(|()| Code::CompareSwap)?
            }
            Operation::FetchAdd { at, add } => atomic(at, add, 0).map(|()| Code::FetchAdd)?,
            Operation::Write(to) => {
                entry.put(wqe::remote(to));
                if immediate.is_some() { Code::WriteWithImmediate } else { Code::Write }
            }
            Operation::Read(from) => {
                entry.put(wqe::remote(from));
                Code::Read
            }
            Operation::SendTo(to) => {
                let Address { vector, is_settled, is_used, .. } =
                    addresses.get_mut(to.ah().index())?;
                *is_used = true;
                vector.units_for(to.qpn(), to.qkey()).into_iter().for_each(|unit| entry.put(unit));
                if !*is_settled {
                    entry.hold();
                    *has_held = true;
                }
                send
            }
            _ => return Err(Error::new(Status::NotSupported, "the card has no such operation")),
        };
        entry.put_payload(request.payload());
        let flags = self.flags | Control::flags_for(flags);
        entry.finish(request.wr_id(), operation.opcode(), code, flags, immediate.unwrap_or(0));
        Ok(())
    }

    /// Gives the completion that an entry reports, if it is about an outstanding request.
    #[inline]
    fn complete(
        &mut self,
        cqe: Cqe,
        srqs: &mut Table<SrqRing>,
        into: &mut WorkCompletion,
    ) -> Option<()> {
        if !cqe.is_sent() {
            return self.complete_other(cqe, srqs, into);
        }
        let &Sent { wr_id, opcode, .. } = self.send.retire(cqe.counter())?;
        *into = cqe.sent(self.work(wr_id), opcode);
        Some(())
    }

    /// Apart, so that each kind of entry keeps only its own fields in registers.
    #[inline(never)]
    fn complete_other(
        &mut self,
        cqe: Cqe,
        srqs: &mut Table<SrqRing>,
        into: &mut WorkCompletion,
    ) -> Option<()> {
        let wr_id = match &mut self.recv {
            _ if !cqe.is_known() => None,
            _ if cqe.is_send() => self.send.retire(cqe.counter()).map(|sent| sent.wr_id),
            Some(own) => own.retire(),
            None => srqs.get_mut(self.srq?.index()).ok()?.retire(cqe.counter()),
        }?;
        if cqe.has_succeeded() {
            *into = cqe.received(self.work(wr_id), self.is_datagram);
        } else {
            let (status, vendor_code) = cqe.failure();
            *into = self.work(wr_id).with_status(status).with_vendor_code(vendor_code.into());
        }
        Some(())
    }

    #[inline]
    const fn work(&self, wr_id: u64) -> WorkCompletion {
        let work = WorkCompletion::ZERO.with_wr_id(wr_id);
        work.with_qpn(Qpn::new(self.number.0)).with_qp_context(self.context)
    }
}
