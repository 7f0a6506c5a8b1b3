//! Shared receive queues.

#![allow(unsafe_code)]

use super::Device;
use crate::error::ensure;
use crate::provider::Part;
use crate::queues::SrqRecord;
use crate::{Capabilities, Pd, Provider, Refused, Result, Sink, Srq, SrqAttr, Status, Unreceived};

impl<P: Provider + ?Sized> Device<P> {
    /// Creates a queue of receives that several QPs take from, for memory that is registered in `pd`.
    ///
    /// It sets its whole depth aside in each CQ where one of those QPs completes receives.
    ///
    /// # Errors
    ///
    /// `NotSupported` without [`Capabilities::SRQ`], `InvalidParameter` for a size that is 0 or above
    /// the device's limit or a limit above the depth, `InsufficientResources` if the device has as many
    /// as it can, and `NoMemory` if the arena has no room.
    pub fn create_srq(&mut self, pd: Pd, attr: &SrqAttr) -> Result<Srq> {
        self.create_any_srq(pd, attr, false)
    }

    pub(super) fn create_any_srq(&mut self, pd: Pd, attr: &SrqAttr, raw: bool) -> Result<Srq> {
        self.ensure_open()?;
        self.require(Capabilities::SRQ, "SRQs")?;
        self.pd(pd)?;
        self.check_srq(attr)?;
        Part::Srqs.note_use();
        let srq = self.queues.srqs.insert(self.id, |srq| {
            let record = SrqRecord::new(self.arena, pd, *attr, raw)?;
            self.provider.create_srq(srq, pd, attr).map(|()| record)
        })?;
        self.count_child(pd, 1);
        Ok(srq)
    }

    fn check_srq(&self, attr: &SrqAttr) -> Result<()> {
        let (device, invalid) = (self.query_device()?, Status::InvalidParameter);
        ensure((1..=device.max_srq_depth()).contains(&attr.depth()), invalid, "depth")?;
        ensure((1..=device.max_srq_segments()).contains(&attr.segments()), invalid, "segments")?;
        ensure(attr.limit() <= attr.depth(), invalid, "limit")
    }

    /// An SRQ's sizes, and its limit as it is now.
    pub fn query_srq(&self, srq: Srq) -> Result<SrqAttr> {
        let attr = self.srq(srq)?.attr;
        self.provider.query_srq(srq).map(|now| attr.with_limit(now.limit()))
    }

    /// Asks for one [`SrqLimitReached`](crate::EventKind::SrqLimitReached) when a QP takes a receive
    /// and leaves fewer than `limit`. 0 asks for none.
    ///
    /// # Errors
    ///
    /// `InvalidParameter` if `limit` is above the depth.
    pub fn arm_srq(&mut self, srq: Srq, limit: u32) -> Result<()> {
        self.ensure_open()?;
        self.check_srq(&self.srq(srq)?.attr.with_limit(limit))?;
        self.provider.arm_srq(srq, limit)
    }

    /// Changes an SRQ's depth, and keeps its receives.
    ///
    /// # Errors
    ///
    /// `NotSupported` without [`Capabilities::RESIZE_SRQ`], `BufferOverflow` if it has more receives
    /// than that, `InsufficientResources` if one of its CQs has no room for them, and otherwise as for
    /// [`create_srq`](Self::create_srq).
    pub fn resize_srq(&mut self, srq: Srq, depth: u32) -> Result<()> {
        self.ensure_open()?;
        self.require(Capabilities::RESIZE_SRQ, "resizing an SRQ")?;
        self.check_srq(&self.query_srq(srq)?.with_depth(depth))?;
        self.queues.resize_srq(&mut self.provider, self.arena, srq, depth)
    }

    /// Posts a receive for whichever of the SRQ's QPs next needs one. It completes on that QP's CQ, and
    /// keeps its room in the SRQ until its completion is taken.
    ///
    /// # Errors
    ///
    /// As for [`post_send`](Self::post_send).
    #[inline]
    pub fn post_srq<S: Sink>(&mut self, srq: Srq, into: S, context: u64) -> Result<(), Refused<S>> {
        match self.own(srq).and_then(|srq| self.queues.srqs.get_mut(srq)) {
            Ok(record) => record.post(&mut self.provider, srq, into, context),
            Err(error) => Err(error.giving_back(into)),
        }
    }

    /// A word of the caller's for an SRQ. It is 0 until it is set.
    pub fn srq_context(&self, srq: Srq) -> Result<u64> {
        self.srq(srq).map(|record| record.context)
    }

    /// Sets [`srq_context`](Self::srq_context).
    pub fn set_srq_context(&mut self, srq: Srq, context: u64) -> Result<()> {
        self.queues.srqs.get_mut(self.own(srq)?).map(|record| record.context = context)
    }

    /// Destroys an SRQ, and gives back the receives that no QP took.
    ///
    /// # Errors
    ///
    /// `Busy` if a QP uses it, or it has an event that was not acknowledged.
    pub fn destroy_srq(&mut self, srq: Srq) -> Result<Unreceived> {
        let is_acked = self.srq(srq)?.unacked_events == 0;
        ensure(is_acked, Status::Busy, "the SRQ has an unacknowledged event")?;
        self.release_srq(srq)
    }

    pub(super) fn release_srq(&mut self, srq: Srq) -> Result<Unreceived> {
        ensure(self.queues.srqs.get(srq)?.users == 0, Status::Busy, "a QP uses the SRQ")?;
        // SAFETY: no QP uses it, and its receives go back to the caller.
        unsafe { self.provider.destroy_srq(srq) }?;
        self.purge_events(|kind| kind.srq() == Some(srq));
        let record = self.queues.srqs.remove(srq)?;
        self.count_child(record.pd, -1);
        Ok(record.into_unreceived())
    }

    #[inline]
    pub(super) fn srq(&self, srq: Srq) -> Result<&SrqRecord> {
        self.queues.srqs.get(self.own(srq)?)
    }
}
