//! Posting and polling in a lane.

use core::fmt;

use crate::error::ensure;
use crate::provider::LanePath;
use crate::queues::{Far, Parts, Poster};
use crate::{Batch, Completion, Cq, Qp, Refused, Request, Result, Sink, Source, Status};

/// A CQ and its QPs, which one core posts to and polls with no lock and without the device. From
/// [`Device::detach_lane`](crate::Device::detach_lane), until
/// [`Device::attach_lane`](crate::Device::attach_lane).
///
/// A lane that is dropped is attached by the device's next poll, with its requests and completions.
/// One that is forgotten, or that outlives its device, leaks its queues and the tokens in them.
#[must_use = "dropping a lane gives it back to its device"]
pub struct Lane(pub(crate) Far<Parts>);

impl Lane {
    /// Its CQ.
    #[inline]
    pub fn cq(&self) -> Cq {
        self.0.cq()
    }

    /// Its QPs.
    pub fn qps(&self) -> impl Iterator<Item = Qp> {
        self.0.qps()
    }

    /// As [`Device::post_send`](crate::Device::post_send).
    ///
    /// # Errors
    ///
    /// `InvalidHandle` for a QP or an address handle that is not this lane's, and those of
    /// [`Device::post_send`](crate::Device::post_send).
    #[inline]
    pub fn post_send<S: Source>(&mut self, qp: Qp, request: Request<S>) -> Result<(), Refused<S>> {
        match self.poster(qp, false) {
            Ok(mut poster) => poster.send(request, false),
            Err(error) => Err(error.giving_back(request.into_segments())),
        }
    }

    /// As [`Device::batch`](crate::Device::batch).
    ///
    /// # Errors
    ///
    /// `InvalidHandle` if the QP is not this lane's, and `InvalidParameterMix` if it is raw.
    #[inline]
    pub fn batch(&mut self, qp: Qp) -> Result<Batch<'_, dyn LanePath>> {
        Ok(self.poster(qp, false)?.into_batch())
    }

    /// As [`Device::post_recv`](crate::Device::post_recv).
    ///
    /// # Errors
    ///
    /// As for [`post_send`](Self::post_send).
    #[inline]
    pub fn post_recv<S: Sink>(&mut self, qp: Qp, into: S, context: u64) -> Result<(), Refused<S>> {
        match self.poster(qp, true) {
            Ok(mut poster) => poster.recv(into, context),
            Err(error) => Err(error.giving_back(into)),
        }
    }

    /// Takes the oldest completion, with its request's tokens.
    ///
    /// # Errors
    ///
    /// `Cancelled` if there is none, and the device has closed, failed or gone. Attach the lane, and
    /// the device gives the rest. `InvalidParameterMix` if the CQ is a raw one.
    #[inline]
    pub fn poll_cq(&mut self) -> Result<Option<Completion>> {
        self.poll_with(|parts, cq| {
            let Parts { queues, path } = parts;
            let completion = queues.take_completion(path.get(), cq)?;
            if let Some(failed) = completion.as_ref().filter(|it| it.status() != Status::Success) {
                queues.flush_if_stopped(path.get(), failed.qp());
            }
            Ok(completion)
        })
    }

    /// Calls `take`, after acting on what the device has said.
    #[inline]
    pub(super) fn poll_with<T>(
        &mut self,
        take: impl FnOnce(&mut Parts, Cq) -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        // The device reports failures before it recalls, so this order misses none of them.
        let (cq, is_recalled) = (self.cq(), self.0.is_recalled());
        while let Some(qp) = self.0.next_failure() {
            let Parts { queues, path } = self.0.parts();
            queues.flush_if_stopped(path.get(), qp);
        }
        let taken = take(self.0.parts(), cq)?;
        let subject = "the lane's device has closed or failed";
        ensure(taken.is_some() || !is_recalled, Status::Cancelled, subject).map(|()| taken)
    }

    #[inline]
    fn poster(&mut self, qp: Qp, is_recv: bool) -> Result<Poster<'_, dyn LanePath>> {
        let Parts { queues, path } = self.0.parts();
        queues.poster(path.get(), qp, is_recv)
    }
}

impl fmt::Debug for Lane {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_tuple("Lane").field(&self.cq()).finish()
    }
}

#[cfg(feature = "defmt")]
impl defmt::Format for Lane {
    fn format(&self, out: defmt::Formatter<'_>) {
        defmt::write!(out, "Lane({})", self.cq());
    }
}
