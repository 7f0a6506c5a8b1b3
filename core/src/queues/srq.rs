//! Core's side of shared receive queues.
//!
//! A safe SRQ reserves its whole depth in each CQ where one of its QPs completes receives. A receive
//! keeps its room in the SRQ until its completion is taken, so no CQ can get more than that.

#![allow(unsafe_code)]

use heapless::Vec;

use super::ledger::{FROM_SRQ, Ledger};
use super::post::{has_slots, list_segments};
use super::{Completion, Queues};
use crate::buffer::Spill;
use crate::error::ensure;
use crate::handle::Handle;
use crate::provider::{DataPath, Part};
use crate::queues::check::{check_recv, message_len};
use crate::request::{Payload, RecvRequest};
use crate::{
    Arena, Cq, Error, Opcode, Pd, Provider, QpConfig, Refused, Result, Sink, Srq, SrqAttr, Status,
    WorkCompletion,
};

const NO_ROOM: &str = "a CQ has no room for the SRQ's depth";

pub(crate) struct SrqRecord {
    pub(crate) pd: Pd,
    pub(crate) attr: SrqAttr,
    /// A raw SRQ has none.
    ledger: Option<Ledger>,
    spill: Option<Spill>,
    /// How many QPs take their receives here.
    pub(crate) users: u32,
    pub(crate) context: u64,
    pub(crate) unacked_events: u32,
}

impl SrqRecord {
    pub(crate) const fn bytes(depth: u32, segments: u32) -> usize {
        Ledger::bytes(depth).saturating_add(Spill::bytes(Spill::slots(depth, segments)))
    }

    pub(crate) fn new(arena: Arena, pd: Pd, attr: SrqAttr, is_raw: bool) -> Result<Self> {
        let mut record =
            Self { pd, attr, ledger: None, spill: None, users: 0, context: 0, unacked_events: 0 };
        if !is_raw {
            record.ledger = Some(Ledger::new(arena, attr.depth())?);
            record.spill = Spill::new(arena, Spill::slots(attr.depth(), attr.segments()))?;
        }
        Ok(record)
    }

    pub(crate) const fn is_raw(&self) -> bool {
        self.ledger.is_none()
    }

    #[inline]
    pub(crate) fn check(&self, request: &RecvRequest<'_>) -> Result<u32> {
        check_recv(request, self.attr.segments())
    }

    #[inline]
    pub(crate) fn post<D: DataPath + ?Sized, S: Sink>(
        &mut self,
        device: &mut D,
        srq: Srq,
        into: S,
        context: u64,
    ) -> Result<(), Refused<S>> {
        let len = match self.submit(device, srq, &into) {
            Ok(len) => len,
            Err(error) => return Err(error.giving_back(into)),
        };
        let expected = Completion::expected(Handle::NONE, Opcode::Recv, context, len);
        match self.ledger.as_mut().and_then(|ledger| ledger.record(None, expected)) {
            Some(held) => into.surrender(&mut |segment| held.hold(segment, self.spill.as_ref())),
            None => core::mem::forget(into),
        }
        Ok(())
    }

    #[inline]
    fn submit<D: DataPath + ?Sized>(
        &self,
        device: &mut D,
        srq: Srq,
        into: &impl Sink,
    ) -> Result<u32> {
        let raw = Error::new(Status::InvalidParameterMix, "the SRQ is a raw one");
        let (ledger, mut list) = (self.ledger.as_ref().ok_or(raw)?, Vec::new());
        let count = list_segments(into, self.pd, &mut list)?;
        ensure(count <= self.attr.segments() as usize, Status::DataOverrun, "segments")?;
        let len = message_len(Payload::Segments(&list))?;
        let full = Error::new(Status::NoMoreEntries, "the SRQ's depth");
        let wr_id = ledger.next_wr_id().ok_or(full)? | FROM_SRQ;
        has_slots(self.spill.as_ref(), count)?;
        // SAFETY: the request was checked, and the ledger holds its tokens, which are a `Sink`, until
        // it completes or the SRQ is destroyed.
        unsafe { device.post_srq(srq, &[RecvRequest::new(wr_id, &list)]) }
            .map_err(|e| e.error())?;
        Ok(len)
    }

    /// The device has let go of the receives.
    pub(crate) fn into_unreceived(self) -> Unreceived {
        Unreceived { ledger: self.ledger, next: 0 }
    }
}

/// The receives that were left in an SRQ when it was destroyed, as `Flushed` completions in no
/// particular order. From [`Device::destroy_srq`](crate::Device::destroy_srq).
pub struct Unreceived {
    ledger: Option<Ledger>,
    next: usize,
}

impl Iterator for Unreceived {
    type Item = Completion;

    fn next(&mut self) -> Option<Completion> {
        let mut completion = self.ledger.as_mut()?.take_any(&mut self.next)?;
        completion.fail(Status::Flushed);
        Some(completion)
    }
}

impl core::fmt::Debug for Unreceived {
    fn fmt(&self, out: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        out.debug_struct("Unreceived").finish_non_exhaustive()
    }
}

impl Queues {
    /// Whether a QP takes receives from `srq` and completes them on `cq`.
    fn joins(&self, srq: Srq, cq: Cq) -> bool {
        self.qps.iter().any(|(_, qp)| qp.config.srq() == Some(srq) && qp.config.recv_cq() == cq)
    }

    /// The room that a QP with `config` must reserve in its CQ, or gives back, when it is not in the
    /// table.
    fn reservation(&self, config: &QpConfig) -> Option<(Srq, u32)> {
        let srq = config.srq().filter(|_| Part::Srqs.is_used())?;
        let record = self.srqs.get(srq).ok().filter(|record| !record.is_raw())?;
        (!self.joins(srq, config.recv_cq())).then_some((srq, record.attr.depth()))
    }

    /// Reserves room for the SRQ of a QP that is about to be created.
    pub(crate) fn reserve_for(&mut self, config: &QpConfig) -> Result<()> {
        let Some((_, depth)) = self.reservation(config) else { return Ok(()) };
        let ledger = self.cqs.get_mut(config.recv_cq())?.ledger()?;
        ensure(depth <= ledger.room(), Status::InsufficientResources, NO_ROOM)?;
        ledger.reserve(0, depth);
        Ok(())
    }

    /// Undoes [`reserve_for`](Self::reserve_for), once the QP is gone.
    pub(crate) fn release_for(&mut self, config: &QpConfig) {
        if let Some((srq, depth)) = self.reservation(config)
            && let Ok(ledger) = self.cqs.get_mut(config.recv_cq()).and_then(|cq| cq.ledger())
            && let Ok(SrqRecord { ledger: Some(own), .. }) = self.srqs.get_mut(srq)
        {
            own.give_back(ledger.release(srq.key().index, depth));
        }
    }

    pub(crate) fn resize_srq<P: Provider + ?Sized>(
        &mut self,
        provider: &mut P,
        arena: Arena,
        srq: Srq,
        depth: u32,
    ) -> Result<()> {
        let record = self.srqs.get_mut(srq)?;
        let (old, mut spill) = (record.attr.depth(), None);
        if let Some(ledger) = &mut record.ledger {
            ledger.prepare_depth(arena, depth)?;
            spill = Spill::new(arena, Spill::slots(depth, record.attr.segments()))?;
            self.each_reserving(srq, |cq| {
                let fits = depth <= cq.room().saturating_add(old);
                ensure(fits, Status::InsufficientResources, NO_ROOM)
            })?;
        }
        provider.resize_srq(srq, depth)?;
        let record = self.srqs.get_mut(srq)?;
        (record.attr, record.spill) = (record.attr.with_depth(depth), spill);
        let Some(ledger) = &mut record.ledger else { return Ok(()) };
        ledger.set_depth(depth);
        self.each_reserving(srq, |cq| {
            cq.reserve(old, depth);
            Ok(())
        })
    }

    /// Shows the ledger of each CQ in which `srq` has room.
    fn each_reserving(&mut self, srq: Srq, each: impl Fn(&mut Ledger) -> Result<()>) -> Result<()> {
        let mut slot = 0;
        while let Some(cq) = self.cqs.next_from(&mut slot, |owner| owner == srq.owner()) {
            if self.joins(srq, cq) {
                each(self.cqs.get_mut(cq)?.ledger()?)?;
            }
        }
        Ok(())
    }

    /// Moves the receive that `work` reports from its SRQ to `cq`. A safe QP with an SRQ has its
    /// slot as its context word.
    #[inline]
    pub(super) fn finish_shared(&mut self, cq: Cq, work: &WorkCompletion) -> Option<()> {
        let qp = self.qps.handle_at(usize::try_from(work.qp_context()).ok()?)?;
        let record = self.qps.get_mut(qp).ok()?;
        let srq = record.config.srq().filter(|_| record.qpn == work.qpn())?;
        let ledger = self.cqs.get_mut(cq).ok().filter(|_| record.config.recv_cq() == cq)?;
        let ledger = ledger.ledger.as_mut()?;
        let own = self.srqs.get_mut(srq).ok()?.ledger.as_mut()?;
        let mut completion = own.hand_over(work.wr_id() & !FROM_SRQ)?;
        record.note_status(work.status());
        completion.assign(qp);
        completion.report(work, record);
        ledger.adopt(srq.key().index, completion);
        Some(())
    }

    #[inline]
    pub(super) fn give_back_to_srq(&mut self, slot: u32) {
        if let Some(srq) = self.srqs.handle_at(slot as usize)
            && let Ok(SrqRecord { ledger: Some(own), .. }) = self.srqs.get_mut(srq)
        {
            own.give_back(1);
        }
    }
}
