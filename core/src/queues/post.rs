//! Posting on the safe data path: tokens go into the ledger, and addresses to the device.

#![allow(unsafe_code)]

use heapless::Vec;

use super::check::{has_slots, list_segments};
use super::ledger::Ledger;
use super::{AhRecord, Completion, QpRecord, Queues, Request};
use crate::error::ensure;
use crate::operation::{Binding, Operation};
use crate::provider::DataPath;
use crate::request::{Payload, RecvRequest, SendRequest, Sge};
use crate::storage::Table;
use crate::{Ah, Error, Exposed, Opcode, Qp, QpState, Refused, Result, Sink, Source, Status};

/// One queue of a safe QP, with all that posting to it needs.
pub(crate) struct Poster<'a, D: ?Sized> {
    device: &'a mut D,
    qp: Qp,
    record: &'a mut QpRecord,
    ledger: &'a mut Ledger,
    ahs: &'a Table<Ah, AhRecord>,
    has_flushed: &'a mut bool,
    is_recv: bool,
}

impl Queues {
    #[inline]
    pub(crate) fn poster<'a, D: ?Sized>(
        &'a mut self,
        device: &'a mut D,
        qp: Qp,
        is_recv: bool,
    ) -> Result<Poster<'a, D>> {
        let record = self.qps.get_mut(qp)?;
        let cq = if is_recv { record.config.recv_cq() } else { record.config.send_cq() };
        let (ledger, has_flushed) = (self.cqs.get_mut(cq)?.ledger()?, &mut self.has_flushed);
        Ok(Poster { device, qp, record, ledger, ahs: &self.ahs, has_flushed, is_recv })
    }
}

impl<'a, D: DataPath + ?Sized> Poster<'a, D> {
    #[inline]
    pub(crate) fn send<S: Source>(
        &mut self,
        request: Request<S>,
        staged: bool,
    ) -> Result<(), Refused<S>> {
        let Request { operation, segments, immediate, flags, context } = request;
        self.post(segments, operation.opcode(), context, |poster, wr_id, list, inline| {
            let payload = inline.map_or(Payload::Segments(list), Payload::Inline);
            let raw = SendRequest::new(wr_id, operation, payload)
                .with_flags(flags)
                .with_immediate(immediate);
            poster.submit(&raw, staged)
        })
    }

    /// The request holds `memory`, and so keeps its region as it is, but gives the device no segment.
    pub(crate) fn bind(
        &mut self,
        binding: Binding,
        memory: Exposed,
        context: u64,
    ) -> Result<(), Refused<Exposed>> {
        let submitted = self.reserve(0).and_then(|wr_id| {
            let raw = SendRequest::new(wr_id, Operation::Bind(binding), Payload::Segments(&[]));
            self.submit(&raw, false)
        });
        self.record(submitted, memory, Opcode::BindWindow, context)
    }

    #[inline]
    fn submit(&mut self, request: &SendRequest<'_>, staged: bool) -> Result<u32> {
        let len = self.record.check_send(request, self.ahs)?;
        if self.record.state != QpState::Error {
            // SAFETY: the request was checked, and the ledger holds its tokens until it completes.
            // `Request` lets an operation write only to a `Sink`, and only exposed memory is bound.
            unsafe {
                if staged {
                    self.device.stage_send(self.qp, request)
                } else {
                    self.device
                        .post_send(self.qp, core::slice::from_ref(request))
                        .map_err(|e| e.error())
                }
            }?;
        }
        Ok(len)
    }

    #[inline]
    pub(crate) fn recv<S: Sink>(&mut self, into: S, context: u64) -> Result<(), Refused<S>> {
        self.post(into, Opcode::Recv, context, |poster, wr_id, list, _| {
            let raw = RecvRequest::new(wr_id, list);
            let len = poster.record.check_recv(&raw)?;
            if poster.record.state != QpState::Error {
                // SAFETY: the request was checked, and the ledger holds its tokens, which are a
                // `Sink`, until it completes.
                unsafe { poster.device.post_recv(poster.qp, &[raw]) }.map_err(|e| e.error())?;
            }
            Ok(len)
        })
    }

    pub(crate) fn into_batch(self) -> Batch<'a, D> {
        Batch(self)
    }

    /// Makes sure of room, lets `submit` hand the request to the device, and then takes the tokens.
    /// A stopped QP's requests never reach the device: they are flushed here.
    #[inline]
    fn post<S: Source>(
        &mut self,
        segments: S,
        opcode: Opcode,
        context: u64,
        submit: impl FnOnce(&mut Self, u64, &[Sge], Option<&[u8]>) -> Result<u32>,
    ) -> Result<(), Refused<S>> {
        let mut list = Vec::new();
        let submitted = list_segments(&segments, self.record.config.pd(), &mut list)
            .and_then(|count| self.reserve(count))
            .and_then(|wr_id| submit(self, wr_id, &list, segments.inline()));
        self.record(submitted, segments, opcode, context)
    }

    /// Takes the tokens of a request that was submitted with this length, or gives them back.
    #[inline]
    fn record<S: Source>(
        &mut self,
        submitted: Result<u32>,
        segments: S,
        opcode: Opcode,
        context: u64,
    ) -> Result<(), Refused<S>> {
        let len = match submitted {
            Ok(len) => len,
            Err(error) => return Err(error.giving_back(segments)),
        };
        let QpRecord { sends, recvs, spill, state, .. } = &mut *self.record;
        let queue = if self.is_recv { recvs } else { sends };
        match self.ledger.record(Some(queue), Completion::expected(self.qp, opcode, context, len)) {
            Some(held) => segments.surrender(&mut |segment| held.hold(segment, spill.as_ref())),
            None => core::mem::forget(segments),
        }
        if *state == QpState::Error
            && let Some((_, flushed)) = self.ledger.finish(queue)
        {
            flushed.fail(Status::Flushed);
            *self.has_flushed = true;
        }
        Ok(())
    }

    /// Checks that a request of `count` segments has room, and gives its `wr_id`.
    #[inline]
    fn reserve(&self, count: usize) -> Result<u64> {
        let (record, sizes) = (&*self.record, self.record.config.sizes());
        if self.is_recv {
            record.ensure_own_receives()?;
            ensure(count <= sizes.recv_segments() as usize, Status::DataOverrun, "recv_segments")?;
            ensure(record.recvs.len() < sizes.recv_depth(), Status::NoMoreEntries, "recv_depth")?;
        } else {
            ensure(count <= sizes.send_segments() as usize, Status::DataOverrun, "send_segments")?;
            ensure(record.sends.len() < sizes.send_depth(), Status::NoMoreEntries, "send_depth")?;
        }
        has_slots(record.spill.as_ref(), count)?;
        self.ledger.next_wr_id().ok_or(Error::new(Status::NoMoreEntries, "the CQ's depth"))
    }
}

/// Several requests for one send queue, which ring one doorbell when this is dropped. From
/// [`Device::batch`](crate::Device::batch).
pub struct Batch<'a, P: DataPath + ?Sized>(Poster<'a, P>);

impl<P: DataPath + ?Sized> Batch<'_, P> {
    /// Adds a request.
    ///
    /// # Errors
    ///
    /// As for [`Device::post_send`](crate::Device::post_send). The earlier requests stay posted.
    #[inline]
    pub fn post_send<S: Source>(&mut self, request: Request<S>) -> Result<(), Refused<S>> {
        self.0.send(request, true)
    }
}

impl<P: DataPath + ?Sized> Drop for Batch<'_, P> {
    #[inline]
    fn drop(&mut self) {
        self.0.device.ring(self.0.qp);
    }
}

impl<P: DataPath + ?Sized> core::fmt::Debug for Batch<'_, P> {
    fn fmt(&self, out: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        out.debug_tuple("Batch").field(&self.0.qp).finish()
    }
}
