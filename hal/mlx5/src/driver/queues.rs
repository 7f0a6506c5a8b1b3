//! Completion queues and shared receive queues.

#![allow(unsafe_code)]

use bareverbs::{Arm, Cq, Error, Pd, Result, Srq, SrqAttr, Status};

use super::records::{CqRecord, SrqRecord};
use super::state::Driver;
use crate::card::{CardEvent, Kind};
use crate::queues::{CqRing, SrqRing};

impl Driver<'_> {
    pub(super) fn create_cq(self, cq: Cq, depth: u32) -> Result<()> {
        let (bytes, events) = (CqRing::dma_bytes(depth), self.state.events.number);
        let ((alarm, ring), pages) =
            self.card.with_pages(bytes, |card, span| CqRing::create(card, span, depth, events))?;
        self.state.cq_numbers.insert(alarm.number, cq);
        self.rings.cqs.put(cq.index(), ring);
        let entries = CqRing::len(depth);
        self.state.cqs.put(
            cq.index(),
            CqRecord { alarm, pages, entries, wants_notice: false, has_overflowed: false },
        );
        Ok(())
    }

    pub(super) fn arm_cq(self, cq: Cq, arm: Arm) -> Result<()> {
        if !matches!(arm, Arm::Next | Arm::Solicited) {
            return Err(Error::new(Status::NotSupported, "arming for a count"));
        }
        let record = self.state.cqs.get_mut(cq.index())?;
        record.alarm.arm(self.rings.cqs.get_mut(cq.index())?, self.card.bus.doorbell(), arm);
        record.wants_notice = true;
        Ok(())
    }

    pub(super) fn destroy_cq(self, cq: Cq) -> Result<()> {
        let number = self.state.cqs.get(cq.index())?.alarm.number;
        self.card.destroy(Kind::CQ, number)?;
        self.state.cq_numbers.remove(number);
        let stale = [CardEvent::Completion(number), CardEvent::CqError(number)];
        self.state.events.forget(|event| stale.contains(&event));
        self.rings.cqs.take(cq.index())?;
        // SAFETY: the card has destroyed it, and its ring is gone.
        unsafe { self.card.release(self.state.cqs.take(cq.index())?.pages) };
        Ok(())
    }

    pub(super) fn create_srq(mut self, srq: Srq, pd: Pd, attr: &SrqAttr) -> Result<()> {
        let (pd, arena, bytes) =
            (*self.state.pds.get(pd.index())?, self.state.arena, SrqRing::dma_bytes(attr));
        let (ring, pages) = self
            .card
            .with_pages(bytes, |card, span| SrqRing::create(card, arena, span, pd, attr))?;
        self.state.srq_numbers.insert(ring.number, srq);
        self.rings.srqs.put(srq.index(), ring);
        self.state.srqs.put(srq.index(), SrqRecord { attr: attr.with_limit(0), pages });
        self.arm_srq(srq, attr.limit()).inspect_err(|_| _ = self.destroy_srq(srq))
    }

    pub(super) fn arm_srq(&mut self, srq: Srq, limit: u32) -> Result<()> {
        let attr = &mut self.state.srqs.get_mut(srq.index())?.attr;
        if limit != 0 || attr.limit() != 0 {
            self.rings.srqs.get(srq.index())?.arm(self.card, limit)?;
        }
        *attr = attr.with_limit(limit);
        Ok(())
    }

    pub(super) fn destroy_srq(&mut self, srq: Srq) -> Result<()> {
        let number = self.rings.srqs.get(srq.index())?.number;
        self.card.destroy(Kind::RMP, number)?;
        self.state.srq_numbers.remove(number);
        let stale = [CardEvent::SrqLimit(number), CardEvent::SrqError(number)];
        self.state.events.forget(|event| stale.contains(&event));
        self.rings.srqs.take(srq.index())?;
        // SAFETY: the card has destroyed it, and its ring is gone.
        unsafe { self.card.release(self.state.srqs.take(srq.index())?.pages) };
        Ok(())
    }
}
