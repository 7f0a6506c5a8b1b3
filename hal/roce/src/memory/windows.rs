//! Memory windows. From the top, a window's key has a marker bit, random bits, its slot's number,
//! and the 8-bit tag that each bind chooses.

use bareverbs::provider::Part;
use bareverbs::raw::Binding;
use bareverbs::{
    Access, Error, Mw, Pd, Qp, RemoteAddr, Result, Rkey, Status, WindowAttr, WindowType,
};
use bareverbs_hal::Random;

use super::records::{Bound, Region, WINDOW, Window};
use super::state::Memory;

const STALE: Error = Error::new(Status::InvalidHandle, "mw");

impl Memory {
    pub(crate) fn create_window(
        &mut self,
        handle: Mw,
        pd: Pd,
        window_type: WindowType,
        random: &mut Random,
    ) -> Result<Rkey> {
        let key = self.window_key(handle, random)?;
        let slot = self.windows.slots.get_mut(handle.index()).ok_or(STALE)?;
        *slot = Some(Window { handle, pd, window_type, key, bound: None });
        Ok(key)
    }

    /// A new key that leads to a window's slot.
    pub(crate) fn window_key(&self, handle: Mw, random: &mut Random) -> Result<Rkey> {
        let index = u32::try_from(handle.index()).map_err(|_| STALE)?;
        Ok(Rkey::new(WINDOW | random.next_u32() & !(self.windows.slot_mask << 8) | index << 8))
    }

    pub(crate) fn query_window(&self, handle: Mw) -> Result<WindowAttr> {
        let window = self.windows.get(handle).ok_or(STALE)?;
        let attr = WindowAttr::ZERO.with_window_type(window.window_type).with_rkey(window.key);
        Ok(window.bound.map_or(attr, |Bound { binding, .. }| {
            let attr = attr.with_bound(true).with_access(binding.access());
            attr.with_address(binding.at().address()).with_byte_len(binding.byte_len())
        }))
    }

    pub(crate) fn destroy_window(&mut self, handle: Mw) -> Result<()> {
        self.set_binding(handle.index(), None);
        self.windows.slots.get_mut(handle.index()).and_then(Option::take).map(drop).ok_or(STALE)
    }

    /// Carries out a bind for `qp`. The window and the region may have changed since it was posted.
    pub(crate) fn bind(&mut self, pd: Pd, qp: Qp, binding: Binding) -> Option<()> {
        let window = self.windows.get(binding.window()).filter(|window| window.pd == pd)?;
        let region =
            self.at(binding.region().index()).filter(|it| it.handle == binding.region())?;
        let writes = binding.access().intersects(Access::REMOTE_WRITE | Access::REMOTE_ATOMIC);
        let is_allowed = region.pd == pd
            && region.access.contains(Access::BIND_WINDOW)
            && (!writes || region.access.contains(Access::LOCAL_WRITE));
        let (len, is_tied) =
            (usize::try_from(binding.byte_len()).ok()?, window.window_type == WindowType::Two);
        let fits = len == 0 || region.offset(binding.at().address(), len).is_some();
        let is_free = !is_tied || window.bound.is_none() && len > 0;
        (is_allowed && fits && is_free).then_some(())?;
        let slot = binding.window().index();
        self.set_binding(slot, (len > 0).then_some(Bound { binding, qp: is_tied.then_some(qp) }));
        self.windows.slots.get_mut(slot)?.as_mut()?.key = binding.at().rkey();
        Some(())
    }

    /// Closes the type 2 window with this key. A peer's request comes `through` a QP, which must be
    /// the one that the window serves.
    pub(crate) fn invalidate(&mut self, pd: Pd, through: Option<Qp>, key: Rkey) -> Option<()> {
        let window = self.windows.keyed(key, pd).filter(|it| it.window_type == WindowType::Two)?;
        let may = through.is_none() || window.bound.is_none_or(|bound| bound.qp == through);
        let slot = may.then_some(window.handle.index())?;
        self.set_binding(slot, None);
        Some(())
    }

    /// Closes the windows that serve only `qp`.
    pub(crate) fn untie(&mut self, qp: Qp) {
        let slots = if self.windows.tied > 0 && Part::Windows.is_used() {
            self.windows.slots.len()
        } else {
            0
        };
        for slot in 0..slots {
            let bound = self.windows.slots.get(slot).and_then(|window| window.as_ref()?.bound);
            if bound.is_some_and(|bound| bound.qp == Some(qp)) {
                self.set_binding(slot, None);
            }
        }
    }

    fn set_binding(&mut self, slot: usize, new: Option<Bound>) {
        let Some(Some(window)) = self.windows.slots.get_mut(slot) else { return };
        let old = core::mem::replace(&mut window.bound, new);
        for (bound, change) in [(old, -1), (new, 1)] {
            let Some(Bound { binding, qp }) = bound else { continue };
            if qp.is_some() {
                self.windows.tied = self.windows.tied.saturating_add_signed(change);
            }
            let slot = self.slots.get_mut(binding.region().index());
            if let Some(region) = slot.and_then(|slot| slot.region.as_mut()) {
                region.windows = region.windows.saturating_add_signed(change);
            }
        }
    }

    /// The region behind the window that opens `len` bytes `at` to a peer of `qp` for `access`.
    pub(super) fn behind_window(
        &self,
        (pd, qp): (Pd, Qp),
        at: RemoteAddr,
        len: u32,
        access: Access,
    ) -> Option<&Region> {
        let Bound { binding, qp: only } = self.windows.keyed(at.rkey(), pd)?.bound?;
        let end = at.address().checked_sub(binding.at().address())?.checked_add(len.into())?;
        let is_open = only.is_none_or(|only| only == qp) && binding.access().contains(access);
        self.at(binding.region().index()).filter(|_| is_open && end <= binding.byte_len())
    }
}
