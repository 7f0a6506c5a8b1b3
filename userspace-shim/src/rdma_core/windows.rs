//! Creating windows, and posting the requests that bind and invalidate them.

use std::mem::MaybeUninit;
use std::ptr::NonNull;

use bareverbs::raw::{Binding, SendFlags, SendRequest};
use bareverbs::{Error, Mr, Mw, Pd, Qp, Result, Rkey, Status, WindowAttr, WindowType};

use super::book::Posted;
use super::capabilities::is_soft_roce;
use super::errno::{FULL, created};
use super::ffi::*;
use super::objects::WindowRecord;
use super::state::RdmaCore;
use super::work::send_wr;

const LOST: Error =
    Error::new(Status::InsufficientResources, "the device could not make the window anew");

impl RdmaCore {
    pub(super) fn add_window(&mut self, mw: Mw, pd: Pd, window_type: WindowType) -> Result<Rkey> {
        let (allocate, free) = self.context.window_ops()?;
        let raw_pd = self.pds.get(pd.index())?.as_ptr();
        let (raw, key) = self.paths.windows.unclaimed(
            || {
                // SAFETY: the PD is alive.
                let raw = created(unsafe { allocate(raw_pd, window_type.code().into()) }, "mw")?;
                // SAFETY: the window has just been made.
                Ok((raw, Rkey::new(unsafe { raw.read() }.rkey)))
            },
            // SAFETY: nothing else has seen it.
            |raw| _ = unsafe { free(raw.as_ptr()) },
        )?;
        self.paths.windows.insert(mw, window_type, key);
        self.mws.insert(mw.index(), WindowRecord { raw: Some(raw), key, pd, window_type });
        Ok(key)
    }

    pub(super) fn window_attr(&self, mw: Mw) -> Result<WindowAttr> {
        let record = self.mws.get(mw.index())?;
        let closed = WindowAttr::ZERO.with_window_type(record.window_type).with_rkey(record.key);
        Ok(record.raw.and_then(|_| self.paths.windows.attr(record.key)).unwrap_or(closed))
    }

    pub(super) fn remove_window(&mut self, mw: Mw) -> Result<()> {
        self.free_window(mw)?;
        self.mws.remove(mw.index());
        Ok(())
    }

    /// Destroys the device's window, and keeps the record.
    fn free_window(&mut self, mw: Mw) -> Result<()> {
        let &WindowRecord { raw: Some(raw), key, .. } = self.mws.get(mw.index())? else {
            return Ok(());
        };
        // SAFETY: the window is alive, and is forgotten next.
        unsafe { self.destroy(self.context.window_ops()?.1, raw, "mw") }?;
        self.paths.windows.remove(key);
        self.mws.get_mut(mw.index())?.raw = None;
        Ok(())
    }

    /// Unbinds windows, which without a working QP takes replacing them.
    #[cold]
    fn renew_windows(&mut self, windows: Vec<Mw>) {
        for mw in windows {
            let renewed = self.free_window(mw).and_then(|()| {
                let &WindowRecord { pd, window_type, .. } = self.mws.get(mw.index())?;
                self.add_window(mw, pd, window_type)
            });
            if let Err(error) = renewed {
                log::warn!("{} cannot make a memory window anew: {error}", self.context.name);
            }
        }
    }

    /// Follows whatever takes completions from the device.
    #[inline]
    pub(super) fn resolve_doubts(&mut self) {
        if self.paths.windows.has_doubts() {
            let due = self.paths.windows.take_doubts();
            self.renew_windows(due);
        }
    }

    /// Reads what a QP's CQs have to say about windows.
    pub(super) fn catch_up_on_windows(&mut self, qp: Qp) -> Result<()> {
        if self.paths.windows.involve(qp) {
            let config = self.paths.qps.get(qp.index())?.config;
            self.collect(config.send_cq())?;
            self.collect(config.recv_cq())?;
        }
        Ok(())
    }

    /// Closes the windows of a QP that does no more work.
    pub(super) fn untie_windows(&mut self, qp: Qp) {
        // What cannot be read counts as flushed.
        let _ = self.catch_up_on_windows(qp);
        let due = self.paths.windows.untie(qp);
        self.renew_windows(due);
    }

    pub(super) fn ensure_no_window(&mut self, region: Mr) -> Result<()> {
        if self.paths.windows.uses(region) {
            // The word that it has been invalidated may be in any CQ.
            let cqs: Vec<_> =
                self.paths.cqs.iter_mut().filter(|it| !it.is_in_lane).map(|it| it.handle).collect();
            cqs.into_iter().try_for_each(|cq| self.collect(cq).map(drop))?;
        }
        match self.paths.windows.uses(region) {
            true => Err(Error::new(Status::Busy, "a window is bound to the region")),
            false => Ok(()),
        }
    }

    /// `ibv_bind_mw`, which is meant for type 1, only posts this same request with a key of its own
    /// choice.
    ///
    /// # Safety
    ///
    /// Nothing conflicts with what the bind lets peers do.
    pub(super) unsafe fn post_bind(
        &mut self,
        qp: Qp,
        request: &SendRequest<'_>,
        binding: Binding,
    ) -> Result<()> {
        let (record, key) = (self.mws.get(binding.window().index())?, binding.at().rkey());
        let mw: NonNull<ibv_mw> = record.raw.ok_or(LOST)?;
        let (_, last_key, _) = self.paths.windows.outlook(record.key).ok_or(LOST)?;
        // SAFETY: the window is alive. Drivers read the key that a bind replaces from here, and
        // leave it to the caller to keep it up to date.
        unsafe { (*mw.as_ptr()).rkey = last_key.get() };
        let bind_info = ibv_mw_bind_info {
            mr: self.regions.get(binding.region().index())?.as_ptr(),
            addr: binding.at().address(),
            length: binding.byte_len(),
            mw_access_flags: binding.access().bits(),
        };
        let bind_mw =
            MaybeUninit::new(ibv_wr_bind_mw { mw: mw.as_ptr(), rkey: key.get(), bind_info });
        let wr = ibv_send_wr { opcode: IBV_WR_BIND_MW, bind_mw, ..send_wr(request, &[]) };
        // SAFETY: the caller vouches for the bind.
        unsafe { self.post_followed(qp, request, wr, key, Some(binding)) }
    }

    pub(super) fn post_invalidate(
        &mut self,
        qp: Qp,
        request: &SendRequest<'_>,
        key: Rkey,
    ) -> Result<()> {
        let key = match self.paths.windows.outlook(key) {
            // The kernel would follow a null pointer.
            Some((WindowType::Two, its, false)) if its == key && is_soft_roce(&self.attr) => {
                let subject = "Soft-RoCE cannot invalidate a window that is not bound";
                return Err(Error::new(Status::InvalidState, subject));
            }
            Some((WindowType::Two, ..)) => key,
            // Some devices would invalidate a region. This key is nothing's, so the request fails.
            _ => Rkey::new(0),
        };
        let (opcode, imm_data) = (IBV_WR_LOCAL_INV, key.get());
        let wr = ibv_send_wr { opcode, imm_data, ..send_wr(request, &[]) };
        // SAFETY: it names no memory.
        unsafe { self.post_followed(qp, request, wr, key, None) }
    }

    /// # Safety
    ///
    /// As for [`post_bind`](Self::post_bind).
    unsafe fn post_followed(
        &mut self,
        qp: Qp,
        request: &SendRequest<'_>,
        mut wr: ibv_send_wr,
        key: Rkey,
        binding: Option<Binding>,
    ) -> Result<()> {
        let record = self.paths.qps.get(qp.index())?;
        let is_signaled =
            record.config.signal_all() || request.flags().contains(SendFlags::SIGNALED);
        wr.wr_id = self.paths.windows.next_wr_id().ok_or(FULL)?;
        wr.send_flags = wr.send_flags & !IBV_SEND_INLINE | IBV_SEND_SIGNALED;
        // SAFETY: the caller vouches for the request.
        unsafe { self.paths.post(self.paths.ops.post_send, qp, record.raw, &mut wr) }
            .map_err(|e| e.error())?;
        self.paths.windows.record(Posted { qp, wr_id: request.wr_id(), is_signaled, key, binding });
        Ok(())
    }
}
