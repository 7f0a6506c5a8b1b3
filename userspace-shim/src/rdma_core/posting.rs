//! Posting and polling, for the provider and for lanes.

use std::ffi::c_int;
use std::ptr::{self, NonNull};
use std::rc::Rc;

use bareverbs::provider::{DataPath, Gate};
use bareverbs::raw::{Operation, PostError, RecvRequest, SendFlags, SendRequest};
use bareverbs::{Cq, Error, Qkey, Qp, QpAttr, QpState, RemoteAddr, Result, Status, WorkCompletion};

use super::chain::link;
use super::errno::{self, FULL};
use super::ffi::*;
use super::paths::Paths;
use super::work::{completion, datagram, recv_wr};

// SAFETY: these duties are those of a libibverbs driver, which does the work. Where one refuses a
// staged request, or takes requests and then cannot ring its doorbell, the QP is failed.
unsafe impl DataPath for Paths {
    #[inline]
    unsafe fn post_send(&mut self, qp: Qp, requests: &[SendRequest<'_>]) -> Result<(), PostError> {
        // SAFETY: the caller's duties are the same.
        unsafe { self.post_direct(qp, requests).unwrap_or_else(|| self.post_sends(qp, requests)) }
    }

    #[inline(always)]
    unsafe fn post_plain(
        &mut self,
        qp: Qp,
        requests: &[SendRequest<'_>],
        gate: Gate<'_>,
    ) -> Option<Result<(), PostError>> {
        let raw = self.qps.get(qp.index()).ok().filter(|_| self.staged.is_none())?.raw;
        let first = self.prelinked.fill_plain(requests, gate)?.as_ptr();
        // SAFETY: the QP is alive, and the caller vouches for the requests' memory.
        Some(unsafe { self.post(self.ops.post_send, qp, raw, first) })
    }

    #[inline]
    unsafe fn stage_send(&mut self, qp: Qp, request: &SendRequest<'_>) -> Result<()> {
        if route(request) == Route::Alone {
            self.ring_staged();
            return self.post_alone(qp, &request.with_flags(request.flags() | SendFlags::SIGNALED));
        }
        if self.staged != Some(qp) {
            self.ring_staged();
            self.qps.get(qp.index())?;
        }
        self.chain_send(qp, request)?.send_flags &= !IBV_SEND_SIGNALED;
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

    #[inline(always)]
    fn poll_cq(&mut self, cq: Cq, into: &mut [WorkCompletion]) -> Result<usize> {
        self.next_completions(cq, into)
    }
}

/// How a request reaches the driver.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Route {
    Direct,
    /// Through the chain, which holds its address handle.
    Datagram,
    /// In a call of its own. A driver reads a window's key as each bind is posted, and takes an
    /// atomic write only through `ibv_wr_*`.
    Alone,
}

#[inline]
const fn route(request: &SendRequest<'_>) -> Route {
    match request.operation() {
        Operation::SendTo(_) => Route::Datagram,
        Operation::Bind(_) | Operation::Invalidate(_) | Operation::AtomicWrite { .. } => {
            Route::Alone
        }
        _ => Route::Direct,
    }
}

/// Posts each request that `is_alone` by itself, and those between them together.
pub(super) fn in_runs<R>(
    requests: &[R],
    is_alone: impl Fn(&R) -> bool,
    mut post: impl FnMut(&[R]) -> Result<(), PostError>,
) -> Result<(), PostError> {
    let mut start = 0;
    for run in requests.chunk_by(|a, b| !is_alone(a) && !is_alone(b)) {
        post(run).map_err(|refused| PostError::new(start + refused.index(), refused.error()))?;
        start += run.len();
    }
    Ok(())
}

/// Refuses the first of `len` requests that the chain had no room for.
#[inline]
pub(super) const fn all_of(len: usize, count: usize) -> Result<(), PostError> {
    if count < len { Err(PostError::new(count, FULL)) } else { Ok(()) }
}

/// Hands a list to the driver. A failure says which request was refused, if one was.
///
/// # Safety
///
/// The queue is alive, and `first` starts a linked array of requests whose memory the device may use.
#[inline]
pub(super) unsafe fn hand_over<W, Q>(
    post: Post<W, Q>,
    queue: NonNull<Q>,
    first: *mut W,
) -> Result<(), (Option<usize>, Error)> {
    let mut refused = ptr::null_mut();
    // SAFETY: the caller vouches for both.
    match unsafe { post(queue.as_ptr(), first, &mut refused) } {
        0 => Ok(()),
        result => {
            let offset = NonNull::new(refused).map(|wr| wr.addr().get() - first.addr());
            Err((offset.map(|offset| offset / size_of::<W>()), refusal(result)))
        }
    }
}

#[cold]
fn refusal(result: c_int) -> Error {
    match errno::behind(result) {
        libc::ENOMEM | libc::ENOSPC => FULL,
        errno => errno::error(errno, "the driver refused the request"),
    }
}

impl Paths {
    /// Hands a list to a QP's driver.
    ///
    /// # Safety
    ///
    /// As for [`hand_over`].
    #[inline]
    pub(super) unsafe fn post<W>(
        &mut self,
        post: Post<W>,
        qp: Qp,
        raw: NonNull<ibv_qp>,
        first: *mut W,
    ) -> Result<(), PostError> {
        // SAFETY: the caller's duties are the same.
        match unsafe { hand_over(post, raw, first) } {
            Ok(()) => {}
            Err((Some(index), error)) => return Err(PostError::new(index, error)),
            Err((None, _)) => self.on_failed_doorbell(qp),
        }
        Ok(())
    }

    /// The requests are in the queue, and may never start.
    #[cold]
    fn on_failed_doorbell(&mut self, qp: Qp) {
        self.alarm.raise(qp);
    }

    /// Posts what is staged, and then the list, unless that needs the chain.
    ///
    /// # Safety
    ///
    /// As for [`DataPath::post_send`].
    #[inline]
    pub(super) unsafe fn post_direct(
        &mut self,
        qp: Qp,
        requests: &[SendRequest<'_>],
    ) -> Option<Result<(), PostError>> {
        self.ring_staged();
        let raw = self.qps.get(qp.index()).ok()?.raw;
        let first = self.prelinked.fill(requests, |request| route(request) == Route::Direct)?;
        // SAFETY: the QP is alive, and the caller vouches for the requests' memory.
        Some(unsafe { self.post(self.ops.post_send, qp, raw, first.as_ptr()) })
    }

    /// # Safety
    ///
    /// As for [`DataPath::post_send`].
    unsafe fn post_sends(&mut self, qp: Qp, requests: &[SendRequest<'_>]) -> Result<(), PostError> {
        let is_alone = |request: &SendRequest<'_>| route(request) == Route::Alone;
        in_runs(requests, is_alone, |run| match run {
            [request] if is_alone(request) => {
                self.post_alone(qp, request).map_err(|error| PostError::new(0, error))
            }
            // SAFETY: the caller's duties are the same.
            _ => unsafe { self.post_run(qp, run) },
        })
    }

    /// # Safety
    ///
    /// As for [`DataPath::post_send`].
    unsafe fn post_run(&mut self, qp: Qp, requests: &[SendRequest<'_>]) -> Result<(), PostError> {
        let chained = requests.iter().enumerate().try_for_each(|(index, request)| {
            self.chain_send(qp, request).map(drop).map_err(|error| PostError::new(index, error))
        });
        // SAFETY: the caller vouches for the requests' memory.
        let posted = unsafe { self.post_chain(qp) };
        self.chain.clear();
        posted.and(chained)
    }

    #[inline]
    fn chain_send(&mut self, qp: Qp, request: &SendRequest<'_>) -> Result<&mut ibv_send_wr> {
        let Operation::SendTo(to) = request.operation() else {
            return self.chain.push(request).ok_or(FULL);
        };
        let (ah, own) = (self.ahs.get(to.ah().index())?, self.qps.get(qp.index())?.attr.qkey());
        // Soft-RoCE would send the mark itself.
        let qkey = if to.qkey().get() & Qkey::OWN.get() == 0 { to.qkey() } else { own };
        self.chain.push(request).ok_or(FULL)?.wr = datagram(ah, to.qpn(), qkey);
        self.chain.handles.push(Rc::clone(ah));
        self.chain.sends.last_mut().ok_or(FULL)
    }

    /// # Safety
    ///
    /// The device may use the memory of the chain's sends.
    unsafe fn post_chain(&mut self, qp: Qp) -> Result<(), PostError> {
        let raw = self.qps.get(qp.index()).map_err(|error| PostError::new(0, error))?.raw;
        let (count, first) = (self.chain.sends.len(), link(&mut self.chain.sends));
        if count == 0 {
            return Ok(());
        }
        // SAFETY: the QP is alive, and the caller vouches for the memory.
        let posted = unsafe { self.post(self.ops.post_send, qp, raw, first) };
        if let Ok(record) = self.qps.get_mut(qp.index()) {
            let taken = posted.err().map_or(count, |refused| refused.index());
            self.chain.handles.drain(..).take(taken).for_each(|ah| record.recent.push(ah));
        }
        posted
    }

    /// Binds and invalidations come here only in a lane, which knows nothing of windows.
    fn post_alone(&mut self, qp: Qp, request: &SendRequest<'_>) -> Result<()> {
        match request.operation() {
            Operation::AtomicWrite { at, value } => self.post_atomic_write(qp, request, at, value),
            _ => Err(Error::new(Status::NotSupported, "a request for a window in a lane")),
        }
    }

    fn post_atomic_write(
        &mut self,
        qp: Qp,
        request: &SendRequest<'_>,
        at: RemoteAddr,
        value: u64,
    ) -> Result<()> {
        let lacking = Error::new(Status::NotSupported, "atomic writes");
        let record = self.qps.get(qp.index())?;
        let raw =
            record.is_extended.then(|| record.raw.cast::<ibv_qp_ex>().as_ptr()).ok_or(lacking)?;
        // SAFETY: the QP is alive and was created for this. The driver copies the value.
        let result = unsafe {
            let (Some(start), Some(write), Some(complete)) =
                ((*raw).wr_start, (*raw).wr_atomic_write, (*raw).wr_complete)
            else {
                return Err(lacking);
            };
            start(raw);
            ((*raw).wr_id, (*raw).wr_flags) = (request.wr_id(), request.flags().bits().into());
            write(raw, at.rkey().get(), at.address(), (&raw const value).cast());
            complete(raw)
        };
        // The driver does not say whether any other failure has left the request in the queue.
        match (result != 0).then(|| refusal(result)) {
            Some(error) if error == FULL => return Err(FULL),
            Some(_) => self.on_failed_doorbell(qp),
            None => {}
        }
        Ok(())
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
        let (first, count) = self.chain.link_recvs(requests);
        if count > 0 {
            // SAFETY: the caller vouches for the requests' memory.
            unsafe { self.post(self.ops.post_recv, qp, raw, first) }?;
        }
        all_of(requests.len(), count)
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
        if let Some(last) = self.chain.sends.last_mut() {
            last.send_flags |= IBV_SEND_SIGNALED;
            // SAFETY: those who staged the requests vouched for their memory.
            if let Err(refused) = unsafe { self.post_chain(qp) } {
                self.fail_staged(qp, refused.index());
            }
        }
        self.chain.clear();
    }

    /// The driver refused a staged request, and it is too late to say so. It fails instead, after
    /// those before it have finished, and flushes those after it.
    #[cold]
    fn fail_staged(&mut self, qp: Qp, index: usize) {
        if self.fail(qp).and_then(|()| self.drain(qp, true)).is_err() {
            return self.alarm.raise(qp);
        }
        let Ok(record) = self.qps.get(qp.index()) else { return };
        let Ok(cq) = self.cqs.get_mut(record.config.send_cq().index()) else { return };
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
