//! Core's side of shared receive queues.

#![allow(unsafe_code)]

use heapless::Vec;

use super::Completion;
use super::check::{check_recv, has_slots, list_segments, message_len};
use super::ledger::{FROM_SRQ, Ledger};
use crate::buffer::Spill;
use crate::error::ensure;
use crate::handle::Handle;
use crate::provider::DataPath;
use crate::request::{Payload, RecvRequest};
use crate::{Arena, Error, Opcode, Pd, Refused, Result, Sink, Srq, SrqAttr, Status};

pub(crate) struct SrqRecord {
    pub(crate) pd: Pd,
    pub(crate) attr: SrqAttr,
    /// A raw SRQ has none.
    pub(super) ledger: Option<Ledger>,
    pub(super) spill: Option<Spill>,
    /// How many QPs take their receives here.
    pub(crate) users: u32,
    pub(crate) context: u64,
    pub(crate) unacked_events: u32,
}

impl SrqRecord {
    pub(crate) const fn bytes(depth: u32, segments: u32) -> usize {
        Ledger::bytes(depth).saturating_add(Spill::bytes(Spill::slots(depth, segments)))
    }

    pub(crate) fn new(arena: Arena, pd: Pd, attr: SrqAttr, is_raw: bool) -> Result<Self> {
        let mut record =
            Self { pd, attr, ledger: None, spill: None, users: 0, context: 0, unacked_events: 0 };
        if !is_raw {
            record.ledger = Some(Ledger::new(arena, attr.depth())?);
            record.spill = Spill::new(arena, Spill::slots(attr.depth(), attr.segments()))?;
        }
        Ok(record)
    }

    pub(crate) const fn is_raw(&self) -> bool {
        self.ledger.is_none()
    }

    #[inline]
    pub(crate) fn check(&self, request: &RecvRequest<'_>) -> Result<u32> {
        check_recv(request, self.attr.segments())
    }

    #[inline]
    pub(crate) fn post<D: DataPath + ?Sized, S: Sink>(
        &mut self,
        device: &mut D,
        srq: Srq,
        into: S,
        context: u64,
    ) -> Result<(), Refused<S>> {
        let len = match self.submit(device, srq, &into) {
            Ok(len) => len,
            Err(error) => return Err(error.giving_back(into)),
        };
        let expected = Completion::expected(Handle::NONE, Opcode::Recv, context, len);
        match self.ledger.as_mut().and_then(|ledger| ledger.record(None, expected)) {
            Some(held) => into.surrender(&mut |segment| held.hold(segment, self.spill.as_ref())),
            None => core::mem::forget(into),
        }
        Ok(())
    }

    #[inline]
    fn submit<D: DataPath + ?Sized>(
        &self,
        device: &mut D,
        srq: Srq,
        into: &impl Sink,
    ) -> Result<u32> {
        let raw = Error::new(Status::InvalidParameterMix, "the SRQ is a raw one");
        let (ledger, mut list) = (self.ledger.as_ref().ok_or(raw)?, Vec::new());
        let count = list_segments(into, self.pd, &mut list)?;
        ensure(count <= self.attr.segments() as usize, Status::DataOverrun, "segments")?;
        let len = message_len(Payload::Segments(&list))?;
        let full = Error::new(Status::NoMoreEntries, "the SRQ's depth");
        let wr_id = ledger.next_wr_id().ok_or(full)? | FROM_SRQ;
        has_slots(self.spill.as_ref(), count)?;
        // SAFETY: the request was checked, and the ledger holds its tokens, which are a `Sink`, until
        // it completes or the SRQ is destroyed.
        unsafe { device.post_srq(srq, &[RecvRequest::new(wr_id, &list)]) }
            .map_err(|e| e.error())?;
        Ok(len)
    }

    /// The device has let go of the receives.
    pub(crate) fn into_unreceived(self) -> Unreceived {
        Unreceived { ledger: self.ledger, next: 0 }
    }
}

/// The receives that were left in an SRQ when it was destroyed, as `Flushed` completions in no
/// particular order. From [`Device::destroy_srq`](crate::Device::destroy_srq).
pub struct Unreceived {
    ledger: Option<Ledger>,
    next: usize,
}

impl Iterator for Unreceived {
    type Item = Completion;

    fn next(&mut self) -> Option<Completion> {
        let mut completion = self.ledger.as_mut()?.take_any(&mut self.next)?;
        completion.fail(Status::Flushed);
        Some(completion)
    }
}

impl core::fmt::Debug for Unreceived {
    fn fmt(&self, out: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        out.debug_struct("Unreceived").finish_non_exhaustive()
    }
}
