//! The raw layer: addresses, keys and the caller's own `wr_id`.

#![allow(unsafe_code)]

use super::Device;
use crate::error::ensure;
use crate::operation::Operation;
use crate::queues::{QpRecord, check_list};
use crate::request::{PostError, RecvRequest, SendRequest};
use crate::{Arm, Cq, Pd, Polled, Provider, Qp, Result, Srq, SrqAttr, Status, WorkCompletion};

/// A device's raw verbs, from [`Device::raw`].
///
/// They work on memory that the library does not own, and keep no record of requests: one that is
/// not signalled has no completion, a reset discards them, and a CQ can overflow. QPs are created,
/// changed and connected as usual, and are raw if their CQs are.
#[derive(Debug)]
pub struct Raw<'a, P: Provider + ?Sized>(pub(super) &'a mut Device<P>);

impl<P: Provider + ?Sized> Device<P> {
    /// The raw verbs.
    #[inline]
    pub fn raw(&mut self) -> Raw<'_, P> {
        Raw(self)
    }
}

impl<P: Provider + ?Sized> Raw<'_, P> {
    /// Creates a raw completion queue with room for `depth` completions. One more raises
    /// [`CqError`](crate::EventKind::CqError).
    ///
    /// # Errors
    ///
    /// As for [`Device::create_cq`].
    pub fn create_cq(&mut self, depth: u32) -> Result<Cq> {
        self.0.create_any_cq(depth, true)
    }

    /// Creates a raw shared receive queue, for raw QPs.
    ///
    /// # Errors
    ///
    /// As for [`Device::create_srq`].
    pub fn create_srq(&mut self, pd: Pd, attr: &SrqAttr) -> Result<Srq> {
        self.0.create_any_srq(pd, attr, true)
    }

    /// Posts a list of requests to a raw QP's send queue, and rings one doorbell.
    ///
    /// # Errors
    ///
    /// The first request that is refused, for a reason of [`Device::post_send`]. Wrong keys and
    /// addresses show later, in completions.
    ///
    /// # Safety
    ///
    /// Until a request or a later one of its queue completes, or the QP has been reset or destroyed:
    ///
    /// - each of its keys is from [`register`](Self::register), or opens nothing. The key of a region
    ///   that has been deregistered may be given out again;
    /// - nothing makes an access to its memory that conflicts with it.
    ///
    /// And nothing conflicts with what a bind lets peers do.
    #[inline]
    pub unsafe fn post_send(
        &mut self,
        qp: Qp,
        requests: &[SendRequest<'_>],
    ) -> Result<(), PostError> {
        self.0.hasten();
        if let Ok(qp) = self.0.own(qp)
            && let Some(gate) = self.0.queues.raw_qp(qp).ok().and_then(QpRecord::gate)
            // SAFETY: the gate is this QP's, and the caller vouches for the requests' memory.
            && let Some(posted) = unsafe { self.0.provider.post_plain(qp, requests, gate) }
        {
            return posted;
        }
        // SAFETY: the caller's duties are the same.
        unsafe { Raw(self.0).check_and_post(qp, requests) }
    }

    /// Makes the checks of [`post_send`](Self::post_send), and posts nothing. A list that passes can
    /// still be refused in part by the device, as when its queue is full.
    ///
    /// # Errors
    ///
    /// The first request that would be refused.
    pub fn check_send(&self, qp: Qp, requests: &[SendRequest<'_>]) -> Result<(), PostError> {
        self.valid_sends(qp, requests).1
    }

    #[inline]
    fn valid_sends<'r, 's>(
        &self,
        qp: Qp,
        requests: &'r [SendRequest<'s>],
    ) -> (&'r [SendRequest<'s>], Result<(), PostError>) {
        check_list(self.qp(qp), requests, |record, request| {
            if let Operation::Bind(binding) = request.operation() {
                self.0.check_binding(qp, &binding)?;
            }
            record.check_send(request, &self.0.queues.ahs)
        })
    }

    /// # Safety
    ///
    /// As for [`post_send`](Self::post_send).
    #[inline(never)]
    unsafe fn check_and_post(self, qp: Qp, requests: &[SendRequest<'_>]) -> Result<(), PostError> {
        let (valid, outcome) = self.valid_sends(qp, requests);
        if !valid.is_empty() {
            // SAFETY: these were checked, and the caller vouches for their memory.
            unsafe { self.0.provider.post_send(qp, valid) }?;
        }
        outcome
    }

    /// Posts a list of requests to a raw QP's receive queue.
    ///
    /// # Errors
    ///
    /// As for [`post_send`](Self::post_send).
    ///
    /// # Safety
    ///
    /// As for [`post_send`](Self::post_send).
    #[inline]
    pub unsafe fn post_recv(
        &mut self,
        qp: Qp,
        requests: &[RecvRequest<'_>],
    ) -> Result<(), PostError> {
        // A QP that has failed flushes these, and its CQ may then have something to report.
        self.0.hasten();
        let (valid, outcome) = check_list(self.qp(qp), requests, QpRecord::check_recv);
        if !valid.is_empty() {
            // SAFETY: these were checked, and the caller vouches for their memory.
            unsafe { self.0.provider.post_recv(qp, valid) }?;
        }
        outcome
    }

    /// Moves a raw CQ's oldest completions to the start of `into`, and says how many.
    ///
    /// # Errors
    ///
    /// `InvalidParameterMix` if the CQ is not raw, and `BufferOverflow` once it has overflowed and
    /// is empty.
    #[inline]
    pub fn poll_cq(&mut self, cq: Cq, into: &mut [WorkCompletion]) -> Result<usize> {
        self.0.cq(cq)?.ensure_raw()?;
        self.0.provider.poll_cq(cq, into)
    }

    /// [`Device::poll_and_rearm`] for a raw CQ.
    ///
    /// # Errors
    ///
    /// Those of [`poll_cq`](Self::poll_cq) and [`Device::arm_cq`].
    pub fn poll_and_rearm(&mut self, cq: Cq, arm: Arm) -> Result<Polled<WorkCompletion>> {
        self.0.take_and_rearm(cq, arm, |device| {
            let mut one = [WorkCompletion::ZERO];
            let count = device.raw().poll_cq(cq, &mut one)?;
            Ok(one.into_iter().take(count).next())
        })
    }

    /// Posts a list of requests to a raw shared receive queue.
    ///
    /// # Errors
    ///
    /// As for [`post_send`](Self::post_send).
    ///
    /// # Safety
    ///
    /// Each segment's key is from [`register`](Self::register), or opens nothing. Until a request
    /// completes or the SRQ is destroyed, nothing else makes an access to its memory.
    #[inline]
    pub unsafe fn post_srq(
        &mut self,
        srq: Srq,
        requests: &[RecvRequest<'_>],
    ) -> Result<(), PostError> {
        let record = self.0.srq(srq).and_then(|record| {
            let subject = "the SRQ is not a raw one";
            ensure(record.is_raw(), Status::InvalidParameterMix, subject).map(|()| record)
        });
        let (valid, outcome) =
            check_list(record, requests, |record, request| record.check(request));
        if !valid.is_empty() {
            // SAFETY: these were checked, and the caller vouches for their memory.
            unsafe { self.0.provider.post_srq(srq, valid) }?;
        }
        outcome
    }

    #[inline]
    fn qp(&self, qp: Qp) -> Result<&QpRecord> {
        self.0.queues.raw_qp(self.0.own(qp)?)
    }
}
