//! Posting and polling, for the device and for each lane alike.

#![allow(unsafe_code)]

use bareverbs::provider::{DataPath, Gate, LanePath};
use bareverbs::raw::{PostError, RecvRequest, SendFlags, SendRequest};
use bareverbs::{Cq, Error, Qp, Result, Srq, Status, WorkCompletion};
use bareverbs_hal::Hca;

use super::Rings;

pub(crate) struct Path<H> {
    pub(crate) hca: H,
    pub(crate) rings: Rings,
}

/// Gives `post` each request, until it refuses one.
#[inline]
fn each<T>(requests: &[T], mut post: impl FnMut(&T) -> Result<()>) -> Result<(), PostError> {
    let mut requests = requests.iter().enumerate();
    requests.try_for_each(|(index, request)| {
        post(request).map_err(|error| PostError::new(index, error))
    })
}

const fn at_once(error: Error) -> PostError {
    PostError::new(0, error)
}

// SAFETY: the card runs and reports each queue's requests in order, and reports every failure. A
// `wr_id` comes only from the driver's own record of an outstanding request. One that is refused has
// moved no counter, so the card never sees it.
unsafe impl<H: Hca> DataPath for Path<H> {
    #[inline]
    unsafe fn post_send(&mut self, qp: Qp, requests: &[SendRequest<'_>]) -> Result<(), PostError> {
        let Rings { qps, addresses, has_held, .. } = &mut self.rings;
        let qp = qps.get_mut(qp.index()).map_err(at_once)?;
        let posted =
            each(requests, |request| qp.write((request, request.flags()), addresses, has_held));
        qp.send.ring(&self.hca);
        posted
    }

    #[inline]
    unsafe fn post_plain(
        &mut self,
        qp: Qp,
        requests: &[SendRequest<'_>],
        gate: Gate<'_>,
    ) -> Option<Result<(), PostError>> {
        let qp = self.rings.qps.get_mut(qp.index()).ok()?;
        qp.send.push_plain(requests, gate, qp.flags)?;
        qp.send.ring(&self.hca);
        Some(Ok(()))
    }

    #[inline]
    unsafe fn stage_send(&mut self, qp: Qp, request: &SendRequest<'_>) -> Result<()> {
        let Rings { qps, addresses, has_held, .. } = &mut self.rings;
        let flags = request.flags().difference(SendFlags::SIGNALED);
        qps.get_mut(qp.index())?.write((request, flags), addresses, has_held)
    }

    #[inline]
    fn ring(&mut self, qp: Qp) {
        if let Ok(qp) = self.rings.qps.get_mut(qp.index()) {
            qp.send.signal_newest();
            qp.send.ring(&self.hca);
        }
    }

    #[inline]
    unsafe fn post_recv(&mut self, qp: Qp, requests: &[RecvRequest<'_>]) -> Result<(), PostError> {
        let queue = self.rings.qps.get_mut(qp.index()).map_err(at_once)?.recv.as_mut();
        let queue =
            queue.ok_or(at_once(Error::new(Status::InvalidParameterMix, "the QP has an SRQ")))?;
        let posted = each(requests, |request| queue.push(request));
        queue.publish();
        posted
    }

    #[inline]
    unsafe fn post_srq(&mut self, srq: Srq, requests: &[RecvRequest<'_>]) -> Result<(), PostError> {
        let queue = self.rings.srqs.get_mut(srq.index()).map_err(at_once)?;
        let posted = each(requests, |request| queue.push(request));
        queue.publish();
        posted
    }

    #[inline]
    fn poll_cq(&mut self, cq: Cq, into: &mut [WorkCompletion]) -> Result<usize> {
        self.rings.poll(cq, into)
    }

    fn peek_cq(&mut self, cq: Cq) -> Result<usize> {
        Ok(self.rings.cqs.get(cq.index())?.count() as usize)
    }
}

// SAFETY: it has its rings to itself, and its clone of the `Hca` keeps the doorbells alive. The driver
// frees nothing that a lane has while that is out.
unsafe impl<H: Hca> LanePath for Path<H> {}
