//! The provider's data path: that of its [`Paths`](super::paths::Paths), and what a lane lacks.

use bareverbs::provider::{DataPath, Gate};
use bareverbs::raw::{Operation, PostError, RecvRequest, SendFlags, SendRequest};
use bareverbs::{Arm, Cq, Error, Qp, Result, Srq, Status, WorkCompletion};

use super::posting::{all_of, hand_over, in_runs};
use super::state::RdmaCore;

#[inline]
const fn is_for_window(request: &SendRequest<'_>) -> bool {
    matches!(request.operation(), Operation::Bind(_) | Operation::Invalidate(_))
}

// SAFETY: these duties are those of a libibverbs driver, which does the work.
unsafe impl DataPath for RdmaCore {
    #[inline]
    unsafe fn post_send(&mut self, qp: Qp, requests: &[SendRequest<'_>]) -> Result<(), PostError> {
        // SAFETY: the caller's duties are the same.
        unsafe {
            self.paths.post_direct(qp, requests).unwrap_or_else(|| self.post_mixed(qp, requests))
        }
    }

    #[inline(always)]
    unsafe fn post_plain(
        &mut self,
        qp: Qp,
        requests: &[SendRequest<'_>],
        gate: Gate<'_>,
    ) -> Option<Result<(), PostError>> {
        // SAFETY: the caller's duties are the same.
        unsafe { self.paths.post_plain(qp, requests, gate) }
    }

    #[inline]
    unsafe fn stage_send(&mut self, qp: Qp, request: &SendRequest<'_>) -> Result<()> {
        // SAFETY: the caller's duties are the same.
        unsafe {
            if is_for_window(request) {
                self.post_for_window(qp, &request.with_flags(request.flags() | SendFlags::SIGNALED))
            } else {
                self.paths.stage_send(qp, request)
            }
        }
    }

    #[inline]
    fn ring(&mut self, qp: Qp) {
        self.paths.ring(qp);
    }

    #[inline]
    unsafe fn post_recv(&mut self, qp: Qp, requests: &[RecvRequest<'_>]) -> Result<(), PostError> {
        // SAFETY: the caller's duties are the same.
        unsafe { self.paths.post_recv(qp, requests) }
    }

    #[inline]
    unsafe fn post_srq(&mut self, srq: Srq, requests: &[RecvRequest<'_>]) -> Result<(), PostError> {
        let post = self.paths.ops.post_srq_recv.ok_or(Error::new(Status::NotSupported, "SRQs"));
        let found = post.and_then(|post| Ok((post, self.raw_srq(srq)?)));
        let (post, raw) = found.map_err(|error| PostError::new(0, error))?;
        let (first, count) = self.paths.chain.link_recvs(requests);
        if count > 0 {
            // SAFETY: the SRQ is alive, and the caller vouches for the requests' memory.
            let posted = unsafe { hand_over(post, raw, first) };
            // An SRQ's doorbell is a word in memory, so a failure is a refusal.
            posted.map_err(|(index, error)| PostError::new(index.unwrap_or(0), error))?;
        }
        all_of(requests.len(), count)
    }

    #[inline(always)]
    fn poll_cq(&mut self, cq: Cq, into: &mut [WorkCompletion]) -> Result<usize> {
        let count = self.paths.poll_cq(cq, into);
        self.resolve_doubts();
        count
    }

    fn peek_cq(&mut self, cq: Cq) -> Result<usize> {
        self.collect(cq)
    }

    fn arm_cq(&mut self, cq: Cq, arm: Arm) -> Result<()> {
        self.arm(cq, arm)
    }
}

impl RdmaCore {
    /// # Safety
    ///
    /// As for [`DataPath::post_send`].
    unsafe fn post_mixed(&mut self, qp: Qp, requests: &[SendRequest<'_>]) -> Result<(), PostError> {
        // SAFETY: the caller's duties are the same.
        in_runs(requests, is_for_window, |run| unsafe {
            match run {
                [request] if is_for_window(request) => {
                    self.post_for_window(qp, request).map_err(|error| PostError::new(0, error))
                }
                _ => self.paths.post_send(qp, run),
            }
        })
    }

    /// # Safety
    ///
    /// As for [`DataPath::post_send`].
    unsafe fn post_for_window(&mut self, qp: Qp, request: &SendRequest<'_>) -> Result<()> {
        self.paths.ring_staged();
        match request.operation() {
            // SAFETY: the caller vouches for the bind.
            Operation::Bind(binding) => unsafe { self.post_bind(qp, request, binding) },
            Operation::Invalidate(key) => self.post_invalidate(qp, request, key),
            _ => Err(Error::new(Status::NotSupported, "operation")),
        }
    }
}
