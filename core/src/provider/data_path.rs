//! Posting and polling, which a lane does without the rest of its provider.

#![allow(unsafe_code)]

use super::Gate;
use crate::error::unsupported;
use crate::request::{PostError, RecvRequest, SendFlags, SendRequest};
use crate::{Arm, Cq, Qp, Result, Srq, WorkCompletion};

/// Posting and polling: the part of a [`Provider`](super::Provider) that touches only a CQ and its QPs.
///
/// # Safety
///
/// Safe code gets its buffers back on the strength of completions, so an implementation must:
///
/// - touch a request's memory only as its operation says, and not at all once the request, or a
///   later one of the same queue, has completed;
/// - complete each queue's requests in order, with their own `wr_id`, and give every failed request
///   a completion, signalled or not; an SRQ's may complete in any order, each with the context of the
///   QP that took it;
/// - keep nothing of a request that it refuses.
pub unsafe trait DataPath {
    /// Adds requests to the send queue, and rings the doorbell once. A QP in the error state takes
    /// them and flushes them.
    ///
    /// # Errors
    ///
    /// `NoMoreEntries` if the queue is full.
    ///
    /// # Safety
    ///
    /// Each request fits the QP's state and sizes. Until it completes or the QP has stopped, its
    /// memory stays registered, and nothing else makes an access that conflicts with it.
    unsafe fn post_send(&mut self, qp: Qp, requests: &[SendRequest<'_>]) -> Result<(), PostError>;

    /// As [`post_send`](Self::post_send), for a list that has not been checked. Gives `None`, with
    /// nothing posted, unless every request passes `gate`, and may do so even then: the list is then
    /// checked in full and goes to `post_send`. A provider overrides this to check and translate in
    /// one pass.
    ///
    /// # Safety
    ///
    /// As for [`post_send`](Self::post_send), but that a request need fit the QP only if it passes.
    #[inline]
    unsafe fn post_plain(
        &mut self,
        qp: Qp,
        requests: &[SendRequest<'_>],
        gate: Gate<'_>,
    ) -> Option<Result<(), PostError>> {
        let are_plain = requests.iter().all(|request| gate.pass(request, |_, _| ()).is_some());
        // SAFETY: they have passed, and the caller's other duties are the same.
        (are_plain && !requests.is_empty()).then(|| unsafe { self.post_send(qp, requests) })
    }

    /// Adds one request of a batch, which need not start before [`ring`](Self::ring). Whatever its
    /// flags say, it must complete, but the completion of a later request may stand in for its own.
    ///
    /// # Errors
    ///
    /// As for [`post_send`](Self::post_send).
    ///
    /// # Safety
    ///
    /// As for [`post_send`](Self::post_send).
    unsafe fn stage_send(&mut self, qp: Qp, request: &SendRequest<'_>) -> Result<()> {
        let signaled = request.with_flags(request.flags() | SendFlags::SIGNALED);
        // SAFETY: the caller's duties are the same.
        unsafe { self.post_send(qp, &[signaled]) }.map_err(|refused| refused.error())
    }

    /// Ends a batch: signals the last staged request and rings the doorbell.
    fn ring(&mut self, qp: Qp) {
        let _ = qp;
    }

    /// Adds requests to the receive queue.
    ///
    /// # Errors
    ///
    /// As for [`post_send`](Self::post_send).
    ///
    /// # Safety
    ///
    /// As for [`post_send`](Self::post_send).
    unsafe fn post_recv(&mut self, qp: Qp, requests: &[RecvRequest<'_>]) -> Result<(), PostError>;

    /// Moves the oldest completions to the start of `into`, and says how many.
    ///
    /// # Errors
    ///
    /// `BufferOverflow` if the CQ has overflowed and its remaining completions have been taken.
    fn poll_cq(&mut self, cq: Cq, into: &mut [WorkCompletion]) -> Result<usize>;

    /// How many completions [`poll_cq`](Self::poll_cq) would give now.
    fn peek_cq(&mut self, cq: Cq) -> Result<usize> {
        let _ = cq;
        unsupported("peeking at a raw CQ")
    }

    /// Adds requests to a shared receive queue.
    ///
    /// # Errors
    ///
    /// As for [`post_send`](Self::post_send).
    ///
    /// # Safety
    ///
    /// Each request fits the SRQ's sizes. Until it completes or the SRQ is destroyed, its memory
    /// stays registered, and nothing else makes an access that conflicts with it.
    unsafe fn post_srq(&mut self, srq: Srq, requests: &[RecvRequest<'_>]) -> Result<(), PostError> {
        let _ = (srq, requests);
        unsupported("SRQs").map_err(|error| PostError::new(0, error))
    }

    /// Asks for one [`Notice::Completion`](super::Notice::Completion) when the CQ gets what `arm` names.
    /// Arming an armed CQ leaves it armed for whichever comes first.
    fn arm_cq(&mut self, cq: Cq, arm: Arm) -> Result<()> {
        let _ = (cq, arm);
        unsupported("arming a CQ")
    }
}
