//! What shared receive queues take of their CQs.
//!
//! A safe SRQ reserves its whole depth in each CQ where one of its QPs completes receives. A receive
//! keeps its room in the SRQ until its completion is taken, so no CQ can get more than that.

use super::ledger::{FROM_SRQ, Ledger};
use super::{Queues, SrqRecord};
use crate::buffer::Spill;
use crate::error::ensure;
use crate::handle::Handle;
use crate::provider::Part;
use crate::{Arena, Cq, Provider, QpConfig, Result, Srq, Status, WorkCompletion};

const NO_ROOM: &str = "a CQ has no room for the SRQ's depth";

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
        completion.report(work, || record.datagram_port());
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
