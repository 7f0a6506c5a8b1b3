//! The raw layer: addresses, keys and the caller's own `wr_id`.

#![allow(unsafe_code)]

use core::ptr::NonNull;

use super::Device;
use super::state::RegionRecord;
use crate::error::ensure;
use crate::queues::QpRecord;
use crate::request::{Keys, PostError, RecvRequest, SendRequest};
use crate::{Access, Cq, Lkey, Mr, Pd, Provider, Qp, Result, Rkey, Status, WorkCompletion};

/// A device's raw verbs, from [`Device::raw`].
///
/// They work on memory that the library does not own, and keep no record of requests: one that is
/// not signalled has no completion, a reset discards them, and a CQ can overflow. QPs are created,
/// changed and connected as usual, and are raw if their CQs are.
#[derive(Debug)]
pub struct Raw<'a, P: Provider + ?Sized>(&'a mut Device<P>);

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

    /// Registers any memory.
    ///
    /// # Errors
    ///
    /// `InvalidParameter` if `access` has unknown bits or lets peers write without `LOCAL_WRITE`,
    /// and `InsufficientResources` if the device has as many regions as it can.
    ///
    /// # Safety
    ///
    /// Until it is deregistered or the device is dropped, `memory` stays valid for `access`, and no
    /// reference to it conflicts with what `access` lets peers do.
    pub unsafe fn register(
        &mut self,
        pd: Pd,
        memory: NonNull<[u8]>,
        access: Access,
    ) -> Result<(Mr, Keys)> {
        let device = &mut *self.0;
        let peers_write = access.intersects(Access::REMOTE_WRITE | Access::REMOTE_ATOMIC);
        let valid = Access::all().contains(access)
            && (!peers_write || access.contains(Access::LOCAL_WRITE));
        ensure(valid, Status::InvalidParameter, "access")?;
        device.make_room_for_region(pd)?;
        let mut keys = Keys::new(Lkey::new(0), Rkey::new(0));
        let mr = device.regions.insert(device.id, |mr| {
            // SAFETY: the caller's duties are the same.
            keys = unsafe { device.provider.register(mr, pd, memory, access) }?;
            Ok(RegionRecord { pd, region: None })
        })?;
        device.count_child(pd, 1);
        Ok((mr, keys))
    }

    /// Ends a registration from [`register`](Self::register). Requests that still use it fail.
    pub fn deregister(&mut self, mr: Mr) -> Result<()> {
        ensure(self.0.regions.get(self.0.own(mr)?)?.region.is_none(), Status::InvalidHandle, "mr")?;
        self.0.release_region(mr).map(drop)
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
    /// Each segment's key is from [`register`](Self::register), or opens nothing. Until a request or
    /// a later one completes, or the QP is reset or destroyed, nothing makes an access to its memory
    /// that conflicts with it.
    #[inline]
    pub unsafe fn post_send(
        &mut self,
        qp: Qp,
        requests: &[SendRequest<'_>],
    ) -> Result<(), PostError> {
        self.0.hasten();
        let (valid, outcome) = self.check(qp, requests, QpRecord::check_send);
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
        let (valid, outcome) = self.check(qp, requests, QpRecord::check_recv);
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
        let is_raw = self.0.cq(cq)?.ledger.is_none();
        ensure(is_raw, Status::InvalidParameterMix, "the CQ is not a raw one")?;
        self.0.provider.poll_cq(cq, into)
    }

    /// The requests before the first that is refused, and that refusal.
    #[inline]
    fn check<'r, R>(
        &self,
        qp: Qp,
        requests: &'r [R],
        check: impl Fn(&QpRecord, &R) -> Result<u32>,
    ) -> (&'r [R], Result<(), PostError>) {
        let record = self.0.qp(qp).and_then(|record| {
            ensure(record.is_raw, Status::InvalidParameterMix, "the QP is not a raw one")
                .map(|()| record)
        });
        let outcome = record.map_err(|error| PostError::new(0, error)).and_then(|record| {
            let mut numbered = requests.iter().enumerate();
            numbered.try_for_each(|(index, request)| {
                check(record, request).map(drop).map_err(|error| PostError::new(index, error))
            })
        });
        let valid = outcome.err().map_or(requests.len(), |refused| refused.index());
        (requests.get(..valid).unwrap_or_default(), outcome)
    }
}
