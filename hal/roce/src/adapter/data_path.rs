//! Posting and polling.

#![allow(unsafe_code)]

use bareverbs::provider::{DataPath, Ring};
use bareverbs::raw::{PostError, RecvRequest, SendRequest};
use bareverbs::{Arm, Cq, Qp, Result, Srq, WorkCompletion};
use bareverbs_hal::Link;

use super::state::{Adapter, Engine};

#[inline]
fn post_each<R>(requests: &[R], mut post: impl FnMut(&R) -> Result<()>) -> Result<(), PostError> {
    requests.iter().enumerate().try_for_each(|(index, request)| {
        post(request).map_err(|error| PostError::new(index, error))
    })
}

// SAFETY: a request's memory is touched only while the request is in its queue, and it leaves the
// queue before it completes. Queues complete in order, and flush every request on a failure.
unsafe impl<L: Link, const PORTS: usize> DataPath for Adapter<L, PORTS> {
    #[inline]
    unsafe fn post_send(&mut self, qp: Qp, requests: &[SendRequest<'_>]) -> Result<(), PostError> {
        self.ring(qp);
        let Engine { qps, env, .. } = &mut self.engine;
        post_each(requests, |request| qps.get_mut(qp)?.post_send(request, false, &mut env.cqs))
    }

    #[inline]
    unsafe fn stage_send(&mut self, qp: Qp, request: &SendRequest<'_>) -> Result<()> {
        self.engine.qps.get_mut(qp)?.post_send(request, true, &mut self.engine.env.cqs)
    }

    #[inline]
    fn ring(&mut self, qp: Qp) {
        self.engine.schedule.requesters.push(qp.index());
    }

    #[inline]
    unsafe fn post_recv(&mut self, qp: Qp, requests: &[RecvRequest<'_>]) -> Result<(), PostError> {
        let Engine { qps, env, .. } = &mut self.engine;
        post_each(requests, |request| qps.get_mut(qp)?.post_recv(request, &mut env.cqs))
    }

    #[inline]
    fn poll_cq(&mut self, cq: Cq, into: &mut [WorkCompletion]) -> Result<usize> {
        self.engine.env.cqs.poll(cq, into)
    }

    fn peek_cq(&mut self, cq: Cq) -> Result<usize> {
        self.engine.env.cqs.entries(cq).map(Ring::len)
    }

    #[inline]
    unsafe fn post_srq(&mut self, srq: Srq, requests: &[RecvRequest<'_>]) -> Result<(), PostError> {
        post_each(requests, |request| self.engine.env.srqs.post(srq, request))
    }

    fn arm_cq(&mut self, cq: Cq, arm: Arm) -> Result<()> {
        self.engine.env.cqs.arm(cq, arm)
    }
}
