//! Memory regions.

use std::ptr::{self, NonNull};

use bareverbs::provider::Location;
use bareverbs::raw::Keys;
use bareverbs::{Error, Lkey, Mr, RegionAttr, Result, Rkey, Status};

use super::errno;
use super::ffi::*;
use super::state::RdmaCore;

impl RdmaCore {
    /// # Safety
    ///
    /// The memory is as [`Provider::register`](bareverbs::Provider::register) needs it.
    pub(super) unsafe fn add_region(
        &mut self,
        mr: Mr,
        location: Location<'_>,
        attr: &RegionAttr,
    ) -> Result<Keys> {
        // SAFETY: the caller vouches for the memory.
        let (raw, keys) = unsafe { self.pin(location, attr) }?;
        self.regions.insert(mr.index(), raw);
        Ok(keys)
    }

    /// `ibv_rereg_mr` is not in every driver, keeps the keys in some, and ruins the region if it fails.
    ///
    /// # Safety
    ///
    /// As for [`add_region`](Self::add_region).
    pub(super) unsafe fn replace_region(
        &mut self,
        mr: Mr,
        location: Location<'_>,
        attr: &RegionAttr,
    ) -> Result<Keys> {
        self.ensure_no_window(mr)?;
        // SAFETY: the caller vouches for the memory.
        let (new, keys) = unsafe { self.pin(location, attr) }?;
        if let Err(error) = self.remove_region(mr) {
            // SAFETY: nothing else has seen it.
            unsafe { (self.context.verbs.ibv_dereg_mr)(new.as_ptr()) };
            return Err(error);
        }
        self.regions.insert(mr.index(), new);
        Ok(keys)
    }

    pub(super) fn remove_region(&mut self, mr: Mr) -> Result<()> {
        let raw = *self.regions.get(mr.index())?;
        self.ensure_no_window(mr)?;
        // SAFETY: the region is alive, and is forgotten next.
        unsafe { self.destroy(self.context.verbs.ibv_dereg_mr, raw, "mr") }?;
        self.regions.remove(mr.index());
        Ok(())
    }

    /// # Safety
    ///
    /// As for [`add_region`](Self::add_region).
    unsafe fn pin(
        &self,
        location: Location<'_>,
        attr: &RegionAttr,
    ) -> Result<(NonNull<ibv_mr>, Keys)> {
        let (pd, access) = (self.pds.get(attr.pd().index())?.as_ptr(), attr.access().bits());
        let memory = match location {
            Location::Virtual(memory) => memory.as_ptr(),
            Location::Region(other) => {
                // SAFETY: the region is alive.
                let ibv_mr { addr, length, .. } =
                    unsafe { self.regions.get(other.index())?.read() };
                ptr::slice_from_raw_parts_mut(addr.cast(), length)
            }
            _ => return Err(Error::new(Status::NotSupported, "that kind of memory")),
        };
        let (address, page) = (attr.address(), rustix::param::page_size() as u64);
        // The drivers of some cards, mlx5 and hns among them, take a segment's address for a pointer: they
        // copy a short message there as its completion is polled, and a frame's headers from there.
        if address != memory.addr() as u64 && !self.paths.is_soft_roce {
            let subject = "an address other than the memory's own, on a card that Linux drives";
            return Err(Error::new(Status::NotSupported, subject));
        }
        if address % page != memory.addr() as u64 % page {
            let subject = "the address has another offset in its page than the memory";
            return Err(Error::new(Status::InvalidParameter, subject));
        }
        let Verbs { ibv_reg_mr_iova2: register, ibv_dereg_mr: deregister, .. } = self.context.verbs;
        let (raw, _) = self.paths.windows.unclaimed(
            || {
                // SAFETY: the PD is alive, and the caller vouches for the memory.
                let raw = unsafe { register(pd, memory.cast(), memory.len(), address, access) };
                let raw = NonNull::new(raw).ok_or_else(refusal)?;
                // SAFETY: the region has just been made.
                Ok((raw, Rkey::new(unsafe { raw.read() }.rkey)))
            },
            // SAFETY: nothing else has seen it.
            |raw| _ = unsafe { deregister(raw.as_ptr()) },
        )?;
        // SAFETY: the region is alive.
        let ibv_mr { lkey, rkey, .. } = unsafe { raw.read() };
        Ok((raw, Keys::new(Lkey::new(lkey), Rkey::new(rkey))))
    }
}

fn refusal() -> Error {
    match errno::last() {
        errno @ (libc::ENOMEM | libc::EPERM) => {
            errno::error(errno, "Linux cannot lock the memory: see `ulimit -l`")
        }
        errno => errno::error(errno, "memory"),
    }
}
