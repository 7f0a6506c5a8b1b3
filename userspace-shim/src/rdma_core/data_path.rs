//! Posting and polling.

use std::ffi::c_int;
use std::ptr::{self, NonNull};

use bareverbs::provider::{DataPath, Notice};
use bareverbs::raw::{Payload, PostError, RecvRequest, SendRequest};
use bareverbs::{Arm, Cq, Error, EventKind, Qp, QpAttr, QpState, Result, Status, WorkCompletion};

use super::chain::link;
use super::errno;
use super::ffi::*;
use super::state::{POLL_BURST, RdmaCore};
use super::work::{completion, inline_segment, recv_wr, send_wr};

// SAFETY: these duties are those of a libibverbs driver, which does the work. Where one refuses a
// staged request, or takes requests and then cannot ring its doorbell, the QP is failed.
unsafe impl DataPath for RdmaCore {
    #[inline]
    unsafe fn post_send(&mut self, qp: Qp, requests: &[SendRequest<'_>]) -> Result<(), PostError> {
        self.ring_staged();
        let raw = self.qps.get(qp.index()).map_err(|error| PostError::new(0, error))?.raw;
        let [request] = requests else {
            // SAFETY: the caller's duties are the same.
            return unsafe { self.post_sends(qp, raw, requests) };
        };
        let inline;
        let list = match request.payload() {
            Payload::Segments(list) => list,
            Payload::Inline(bytes) => {
                inline = [inline_segment(bytes)];
                &inline
            }
        };
        // SAFETY: the caller vouches for the request's memory.
        unsafe { self.post(self.ops.post_send, qp, raw, &mut send_wr(request, list)) }
    }

    #[inline]
    unsafe fn stage_send(&mut self, qp: Qp, request: &SendRequest<'_>) -> Result<()> {
        if self.staged != Some(qp) {
            self.ring_staged();
            self.qps.get(qp.index())?;
        }
        let wr = self.chain.push(request).ok_or(FULL)?;
        wr.send_flags &= !IBV_SEND_SIGNALED;
        self.staged = Some(qp);
        Ok(())
    }

    #[inline]
    fn ring(&mut self, _: Qp) {
        self.ring_staged();
    }

    #[inline]
    unsafe fn post_recv(&mut self, qp: Qp, requests: &[RecvRequest<'_>]) -> Result<(), PostError> {
        let record = self.qps.get(qp.index()).map_err(|error| PostError::new(0, error))?;
        let (raw, has_failed) = (record.raw, record.attr.state() == QpState::Error);
        // SAFETY: the caller vouches for the requests' memory.
        let posted = unsafe {
            match requests {
                [request] => self.post(self.ops.post_recv, qp, raw, &mut recv_wr(request)),
                _ => self.post_recvs(qp, raw, requests),
            }
        };
        if has_failed {
            self.prompt_flush(raw);
        }
        posted
    }

    #[inline]
    fn poll_cq(&mut self, cq: Cq, into: &mut [WorkCompletion]) -> Result<usize> {
        let record = self.cqs.get_mut(cq.index())?;
        let mut count = 0;
        if !record.taken.is_empty() {
            count = record.taken.len().min(into.len());
            into.iter_mut().zip(record.taken.drain(..count)).for_each(|(slot, done)| *slot = done);
        }
        let (raw, has_overflowed) = (record.raw, record.has_overflowed);
        while count < into.len() {
            let room = &mut into[count..];
            match self.take_completions(raw, room) {
                Ok(0) if count == 0 && has_overflowed => {
                    return Err(Error::new(Status::BufferOverflow, "the CQ has overflowed"));
                }
                Ok(taken) if taken < POLL_BURST => return Ok(count + taken),
                Ok(taken) => count += taken,
                Err(error) if count == 0 => return Err(error),
                Err(_) => break,
            }
        }
        Ok(count)
    }

    fn arm_cq(&mut self, cq: Cq, arm: Arm) -> Result<()> {
        self.arm(cq, arm)
    }
}

const FULL: Error = Error::new(Status::NoMoreEntries, "the queue is full");

impl RdmaCore {
    /// Takes one burst at most from the device.
    #[inline]
    pub(super) fn take_completions(
        &mut self,
        cq: NonNull<ibv_cq>,
        into: &mut [WorkCompletion],
    ) -> Result<usize> {
        let room = c_int::try_from(into.len().min(POLL_BURST)).unwrap_or(0);
        // SAFETY: the CQ is alive, and `polled` holds a whole burst.
        let count = unsafe { (self.ops.poll_cq)(cq.as_ptr(), room, self.polled.as_mut_ptr()) };
        let count = usize::try_from(count)
            .map_err(|_| Error::new(Status::InternalError, "the driver cannot read the CQ"))?;
        for (slot, c) in into.iter_mut().zip(&self.polled).take(count) {
            *slot = completion(c, self.qp_contexts.get(c.qp_num));
        }
        Ok(count)
    }

    /// Hands a list to the driver.
    ///
    /// # Safety
    ///
    /// `first` starts a linked array of requests whose memory the device may use.
    #[inline]
    unsafe fn post<W>(
        &mut self,
        post: Post<W>,
        qp: Qp,
        raw: NonNull<ibv_qp>,
        first: *mut W,
    ) -> Result<(), PostError> {
        let mut refused = ptr::null_mut();
        // SAFETY: the QP is alive, and the caller vouches for the list.
        match unsafe { post(raw.as_ptr(), first, &mut refused) } {
            0 => Ok(()),
            result => {
                let offset = NonNull::new(refused).map(|wr| wr.addr().get() - first.addr());
                self.refusal(qp, result, offset.map(|offset| offset / size_of::<W>()))
            }
        }
    }

    #[cold]
    fn refusal(&mut self, qp: Qp, result: c_int, index: Option<usize>) -> Result<(), PostError> {
        let error = match errno::behind(result) {
            libc::ENOMEM => FULL,
            errno => errno::error(errno, "the driver refused the request"),
        };
        match index {
            Some(index) => Err(PostError::new(index, error)),
            // The requests are in the queue, and only the doorbell failed.
            None => {
                self.events.defer(Notice::Object(EventKind::QpFatal(qp)));
                Ok(())
            }
        }
    }

    /// # Safety
    ///
    /// As for [`DataPath::post_send`].
    unsafe fn post_sends(
        &mut self,
        qp: Qp,
        raw: NonNull<ibv_qp>,
        requests: &[SendRequest<'_>],
    ) -> Result<(), PostError> {
        let count =
            requests.iter().take_while(|request| self.chain.push(request).is_some()).count();
        let first = link(&mut self.chain.sends);
        let posted = match count {
            0 => Ok(()),
            // SAFETY: the caller vouches for the requests' memory.
            _ => unsafe { self.post(self.ops.post_send, qp, raw, first) },
        };
        self.chain.clear();
        posted.and(if count < requests.len() { Err(PostError::new(count, FULL)) } else { Ok(()) })
    }

    /// # Safety
    ///
    /// As for [`DataPath::post_recv`].
    unsafe fn post_recvs(
        &mut self,
        qp: Qp,
        raw: NonNull<ibv_qp>,
        requests: &[RecvRequest<'_>],
    ) -> Result<(), PostError> {
        let recvs = &mut self.chain.recvs;
        recvs.clear();
        recvs.extend(requests.iter().take(recvs.capacity()).map(recv_wr));
        let (count, first) = (recvs.len(), link(recvs));
        if count > 0 {
            // SAFETY: the caller vouches for the requests' memory.
            unsafe { self.post(self.ops.post_recv, qp, raw, first) }?;
        }
        if count < requests.len() { Err(PostError::new(count, FULL)) } else { Ok(()) }
    }

    /// Posts the staged requests, if there are any. A batch can be forgotten, so whatever depends
    /// on a send queue's order or on an empty chain starts with this.
    #[inline]
    pub(super) fn ring_staged(&mut self) {
        if let Some(qp) = self.staged {
            self.post_staged(qp);
        }
    }

    fn post_staged(&mut self, qp: Qp) {
        self.staged = None;
        if let (Ok(record), Some(last)) = (self.qps.get(qp.index()), self.chain.sends.last_mut()) {
            last.send_flags |= IBV_SEND_SIGNALED;
            let first = link(&mut self.chain.sends);
            // SAFETY: those who staged the requests vouched for their memory.
            let posted = unsafe { self.post(self.ops.post_send, qp, record.raw, first) };
            if let Err(refused) = posted {
                self.fail_staged(qp, refused.index());
            }
        }
        self.chain.clear();
    }

    /// The driver refused a staged request, and it is too late to say so. It fails instead, after
    /// those before it have finished, and flushes those after it.
    #[cold]
    fn fail_staged(&mut self, qp: Qp, index: usize) {
        if self.stop(qp).is_err() {
            return self.events.defer(Notice::Object(EventKind::QpFatal(qp)));
        }
        let Ok(record) = self.qps.get(qp.index()) else { return };
        let Ok(cq) = self.cqs.get_mut(record.send_cq.index()) else { return };
        let mut status = Status::LocalOperationError;
        for wr in self.chain.sends.iter().skip(index) {
            let status = std::mem::replace(&mut status, Status::Flushed).wc_status();
            let c = ibv_wc { wr_id: wr.wr_id, status, qp_num: record.qpn(), ..Default::default() };
            cq.taken.push_back(completion(&c, self.qp_contexts.get(c.qp_num)));
        }
    }

    /// Soft-RoCE has no doorbell for receives, and looks for some to flush only when it is told to
    /// fail the QP.
    #[cold]
    pub(super) fn prompt_flush(&self, qp: NonNull<ibv_qp>) {
        // SAFETY: the QP is alive.
        let _ = unsafe { self.context.modify_qp(qp, &QpAttr::to(QpState::Error)) };
    }
}
