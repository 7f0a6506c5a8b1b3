//! Memory windows.

use super::Device;
use super::state::WindowRecord;
use crate::error::ensure;
use crate::operation::Binding;
use crate::provider::Part;
use crate::{
    Access, Capabilities, Error, Exposed, Mw, Pd, Provider, Qp, Refused, RemoteAddr, Result, Rkey,
    Status, WindowAttr, WindowType,
};

impl<P: Provider + ?Sized> Device<P> {
    /// Creates a memory window, bound to nothing.
    ///
    /// # Errors
    ///
    /// `NotSupported` without [`Capabilities::WINDOWS_1`] or [`WINDOWS_2`](Capabilities::WINDOWS_2),
    /// and `InsufficientResources` if the device has as many as it can.
    pub fn create_window(&mut self, pd: Pd, window_type: WindowType) -> Result<Mw> {
        self.ensure_open()?;
        self.pd(pd)?;
        match window_type {
            WindowType::One => self.require(Capabilities::WINDOWS_1, "type 1 windows"),
            WindowType::Two => self.require(Capabilities::WINDOWS_2, "type 2 windows"),
            WindowType::Unknown => Err(Error::new(Status::InvalidParameter, "window_type")),
        }?;
        Part::Windows.note_use();
        let mw = self.windows.insert(self.id, |mw| {
            self.provider.create_window(mw, pd, window_type).map(|rkey| WindowRecord { pd, rkey })
        })?;
        self.count_child(pd, 1);
        Ok(mw)
    }

    /// Posts a request to a connected QP that opens the active bytes of `memory` to peers, for
    /// `access`, and ends the window's old key. Gives where peers will find them; a send that follows
    /// on the same QP can tell them.
    ///
    /// `memory` comes back in the completion, which carries `context`. Its region is `Busy` for as
    /// long as the window is bound. None of a window's keys repeats within 256 binds.
    ///
    /// # Errors
    ///
    /// `AccessViolation` unless the memory was exposed with `BIND_WINDOW`, `InvalidParameterMix` if it,
    /// the window and the QP are not of one PD, and those of [`post_send`](Self::post_send). Binding a
    /// type 2 window that is bound completes as `WindowBindError`.
    pub fn bind_window(
        &mut self,
        qp: Qp,
        window: Mw,
        memory: Exposed,
        access: Access,
        context: u64,
    ) -> Result<RemoteAddr, Refused<Exposed>> {
        let checked = self.window(window).map(|record| record.rkey.next_tag()).and_then(|tag| {
            let stem = self.provider.next_window_key(window)?;
            let key = Rkey::new(stem.get() & !0xff | tag.get() & 0xff);
            let at = RemoteAddr::new(memory.remote().address(), key);
            let binding =
                Binding::new(window, memory.0.region().mr, at, memory.len() as u64, access);
            self.check_reach(qp, &binding).map(|()| binding)
        });
        self.hasten();
        let binding = match checked.and_then(|binding| Ok((binding, self.poster(qp, false)?))) {
            Ok((binding, mut poster)) => poster.bind(binding, memory, context).map(|()| binding)?,
            Err(error) => return Err(error.giving_back(memory)),
        };
        if let Ok(record) = self.windows.get_mut(window) {
            record.rkey = binding.at().rkey();
        }
        Ok(binding.at())
    }

    /// Checks a bind whose key is the caller's choice.
    pub(super) fn check_binding(&self, qp: Qp, binding: &Binding) -> Result<()> {
        self.check_reach(qp, binding)?;
        let key = self.provider.query_window(binding.window())?.rkey();
        let is_its_key = (binding.at().rkey().get() ^ key.get()) >> 8 == 0;
        ensure(is_its_key, Status::InvalidParameter, "the key is not one of the window's")
    }

    /// Checks that a bind opens only what its region allows.
    fn check_reach(&self, qp: Qp, binding: &Binding) -> Result<()> {
        let window = self.window(binding.window())?;
        let region = self.regions.get(self.own(binding.region())?)?.attr;
        let is_one_pd = [region.pd(), self.qp(qp)?.config.pd()] == [window.pd; 2];
        let subject = "the window, the region and the QP are not of one PD";
        ensure(is_one_pd, Status::InvalidParameterMix, subject)?;
        let writes = binding.access().intersects(Access::REMOTE_WRITE | Access::REMOTE_ATOMIC);
        let needed =
            if writes { Access::BIND_WINDOW | Access::LOCAL_WRITE } else { Access::BIND_WINDOW };
        ensure(region.access().contains(needed), Status::AccessViolation, "the region's access")?;
        let offset = binding.at().address().checked_sub(region.address());
        let end = offset.and_then(|offset| offset.checked_add(binding.byte_len()));
        let is_inside = binding.byte_len() == 0 || end.is_some_and(|end| end <= region.byte_len());
        ensure(is_inside, Status::InvalidParameter, "the window is not within the region")
    }

    /// A memory window, as the binds and invalidations that have finished leave it.
    pub fn query_window(&self, window: Mw) -> Result<WindowAttr> {
        let pd = self.window(window)?.pd;
        self.provider.query_window(window).map(|attr| attr.with_pd(pd))
    }

    /// Destroys a memory window, and so ends its key.
    pub fn destroy_window(&mut self, window: Mw) -> Result<()> {
        self.window(window)?;
        self.release_window(window)
    }

    pub(super) fn release_window(&mut self, window: Mw) -> Result<()> {
        self.provider.destroy_window(window)?;
        self.windows.remove(window).map(|record| self.count_child(record.pd, -1))
    }

    fn window(&self, window: Mw) -> Result<&WindowRecord> {
        self.windows.get(self.own(window)?)
    }
}
