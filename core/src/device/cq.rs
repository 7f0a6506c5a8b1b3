//! Completion queues.

#![allow(unsafe_code)]

use super::Device;
use crate::error::ensure;
use crate::queues::CqRecord;
use crate::{Capabilities, Completion, Cq, Provider, Result, Status};

impl<P: Provider + ?Sized> Device<P> {
    /// Creates a completion queue for `depth` requests. A request takes its room when it is posted
    /// and keeps it until its completion is taken, so the queue cannot overflow.
    ///
    /// # Errors
    ///
    /// `InvalidParameter` if `depth` is 0 or above the device's limit, `InsufficientResources` if
    /// the device has as many CQs as it can, and `NoMemory` if the arena has no room.
    pub fn create_cq(&mut self, depth: u32) -> Result<Cq> {
        self.create_any_cq(depth, false)
    }

    pub(super) fn create_any_cq(&mut self, depth: u32, raw: bool) -> Result<Cq> {
        self.check_depth(depth)?;
        self.queues.cqs.insert(self.id, |cq| {
            let record = CqRecord::new(self.arena, depth, raw)?;
            self.provider.create_cq(cq, depth).map(|()| record)
        })
    }

    fn check_depth(&self, depth: u32) -> Result<()> {
        self.ensure_open()?;
        ensure((1..=self.limits.cq_depth()).contains(&depth), Status::InvalidParameter, "depth")
    }

    /// The depth that a CQ was created or resized with.
    pub fn cq_depth(&self, cq: Cq) -> Result<u32> {
        self.cq(cq).map(|record| record.depth)
    }

    /// Changes a CQ's depth, and keeps its requests and completions. Both sizes are in the arena for a
    /// moment.
    ///
    /// # Errors
    ///
    /// `NotSupported` without [`Capabilities::RESIZE_CQ`], `BufferOverflow` if more than `depth` of its
    /// room is taken, and otherwise as for [`create_cq`](Self::create_cq).
    pub fn resize_cq(&mut self, cq: Cq, depth: u32) -> Result<()> {
        self.cq(cq)?;
        self.require(Capabilities::RESIZE_CQ, "resizing a CQ")?;
        self.check_depth(depth)?;
        self.queues.cqs.get_mut(cq)?.resize(&mut self.provider, self.arena, cq, depth)
    }

    /// How many completions a CQ has, safe or raw. They stay there.
    pub fn peek_cq(&mut self, cq: Cq) -> Result<usize> {
        self.own(cq)?;
        self.queues.peek(&mut self.provider, cq, usize::MAX)
    }

    /// Takes completions one by one, until there is none or a poll has failed. Those that the iterator
    /// does not reach stay.
    #[inline]
    pub fn completions(&mut self, cq: Cq) -> impl Iterator<Item = Result<Completion>> {
        let mut has_failed = false;
        core::iter::from_fn(move || {
            let next = if has_failed { None } else { self.poll_cq(cq).transpose() };
            has_failed |= matches!(next, Some(Err(_)));
            next
        })
    }

    /// Takes the oldest completion, with its request's tokens. Each request has exactly one, even
    /// if its QP fails, is reset or is destroyed.
    ///
    /// # Errors
    ///
    /// `InvalidParameterMix` if `cq` is a raw one, and `Busy` if it is in a [lane](Self::detach_lane).
    #[inline]
    pub fn poll_cq(&mut self, cq: Cq) -> Result<Option<Completion>> {
        let cq = self.own(cq)?;
        let completion = self.queues.take_completion(&mut self.provider, cq);
        if let Ok(Some(done)) = &completion
            && done.status() != Status::Success
        {
            self.queues.stop_if_failing(&mut self.provider, done.qp());
        }
        completion
    }

    /// Destroys a completion queue.
    ///
    /// # Errors
    ///
    /// `Busy` if a QP uses it, or it has completions that were not taken or an event that was not
    /// acknowledged.
    pub fn destroy_cq(&mut self, cq: Cq) -> Result<()> {
        let record = self.cq(cq)?;
        ensure(!record.has_ready(), Status::Busy, "the CQ has unread completions")?;
        ensure(record.unacked_events == 0, Status::Busy, "the CQ has an unacknowledged event")?;
        self.release_cq(cq)
    }

    pub(super) fn release_cq(&mut self, cq: Cq) -> Result<()> {
        let record = self.queues.cqs.get(cq)?;
        record.ensure_attached()?;
        ensure(record.users == 0, Status::Busy, "a QP uses the CQ")?;
        // SAFETY: no QP uses it.
        unsafe { self.provider.destroy_cq(cq) }?;
        self.purge_events(|kind| kind.cq() == Some(cq));
        let waiter = self.queues.cqs.remove(cq)?.waiter;
        self.displace(waiter);
        Ok(())
    }

    #[inline]
    pub(super) fn cq(&self, cq: Cq) -> Result<&CqRecord> {
        self.queues.cqs.get(self.own(cq)?)
    }

    pub(super) fn cq_mut(&mut self, cq: Cq) -> Result<&mut CqRecord> {
        self.queues.cqs.get_mut(self.own(cq)?)
    }
}
