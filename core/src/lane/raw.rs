//! The raw layer in a lane.

#![allow(unsafe_code)]

use super::Lane;
use crate::error::ensure;
use crate::operation::Operation;
use crate::queues::{Parts, QpRecord, check_list};
use crate::request::{PostError, RecvRequest, SendRequest};
use crate::{Qp, Result, Status, WorkCompletion};

/// A lane's raw verbs, from [`Lane::raw`].
#[derive(Debug)]
pub struct RawLane<'a>(&'a mut Lane);

impl Lane {
    /// The raw verbs, for a lane whose CQ is raw.
    #[inline]
    pub fn raw(&mut self) -> RawLane<'_> {
        RawLane(self)
    }
}

impl RawLane<'_> {
    /// As [`Raw::post_send`](crate::raw::Raw::post_send).
    ///
    /// # Errors
    ///
    /// The first request that is refused: a bind with `NotSupported`, and any other for a reason of
    /// [`Lane::post_send`].
    ///
    /// # Safety
    ///
    /// As for [`Raw::post_send`](crate::raw::Raw::post_send).
    #[inline]
    pub unsafe fn post_send(
        &mut self,
        qp: Qp,
        requests: &[SendRequest<'_>],
    ) -> Result<(), PostError> {
        let Parts { queues, path } = self.0.0.parts();
        if let Some(gate) = queues.raw_qp(qp).ok().and_then(QpRecord::gate)
            // SAFETY: the gate is this QP's, and the caller vouches for the requests' memory.
            && let Some(posted) = unsafe { path.get().post_plain(qp, requests, gate) }
        {
            return posted;
        }
        let (valid, outcome) = check_list(queues.raw_qp(qp), requests, |record, request| {
            let is_bind = matches!(request.operation(), Operation::Bind(_));
            ensure(!is_bind, Status::NotSupported, "binding a window in a lane")?;
            record.check_send(request, &queues.ahs)
        });
        if !valid.is_empty() {
            // SAFETY: these were checked, and the caller vouches for their memory.
            unsafe { path.get().post_send(qp, valid) }?;
        }
        outcome
    }

    /// As [`Raw::post_recv`](crate::raw::Raw::post_recv).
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
        let Parts { queues, path } = self.0.0.parts();
        let (valid, outcome) = check_list(queues.raw_qp(qp), requests, QpRecord::check_recv);
        if !valid.is_empty() {
            // SAFETY: these were checked, and the caller vouches for their memory.
            unsafe { path.get().post_recv(qp, valid) }?;
        }
        outcome
    }

    /// Moves the oldest completions to the start of `into`, and says how many.
    ///
    /// # Errors
    ///
    /// `Cancelled` as for [`Lane::poll_cq`], and those of [`Raw::poll_cq`](crate::raw::Raw::poll_cq).
    /// An overflow shows once a poll of the device has seen it.
    #[inline]
    pub fn poll_cq(&mut self, into: &mut [WorkCompletion]) -> Result<usize> {
        let count = self.0.poll_with(|Parts { queues, path }, cq| {
            queues.cqs.get(cq)?.ensure_raw()?;
            path.get().poll_cq(cq, into).map(|count| (count > 0).then_some(count))
        })?;
        match count {
            None if self.0.0.has_overflowed() && !into.is_empty() => self.poll_overflowed(into),
            _ => Ok(count.unwrap_or(0)),
        }
    }

    /// The CQ may have filled up since it was found empty, so this looks once more.
    #[cold]
    fn poll_overflowed(&mut self, into: &mut [WorkCompletion]) -> Result<usize> {
        let cq = self.0.cq();
        let count = self.0.0.parts().path.get().poll_cq(cq, into)?;
        ensure(count > 0, Status::BufferOverflow, "the CQ has overflowed").map(|()| count)
    }
}
