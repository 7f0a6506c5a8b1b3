//! The raw layer's memory regions.

#![allow(unsafe_code)]

use super::Raw;
use crate::error::ensure;
use crate::mapping::{Location, Mapping};
use crate::request::Keys;
use crate::{Access, Mr, Pd, Provider, RegionAttr, Result, Status};

impl<P: Provider + ?Sized> Raw<'_, P> {
    /// Registers any memory: a `NonNull<[u8]>`, or another [`Mapping`].
    ///
    /// # Errors
    ///
    /// `InvalidParameter` if `access` has unknown bits or lets peers write without `LOCAL_WRITE`, or
    /// for a mapping that does not add up. `InsufficientResources` if the device has as many regions
    /// as it can.
    ///
    /// # Safety
    ///
    /// Until it is deregistered, the memory stays valid for `access`, and no reference to it conflicts
    /// with what `access` lets peers do. Dropping the device deregisters it, unless the device has
    /// failed or a handler panics: only [`deregister`](Self::deregister) tells.
    pub unsafe fn register<'m>(
        &mut self,
        pd: Pd,
        memory: impl Into<Mapping<'m>>,
        access: Access,
    ) -> Result<(Mr, Keys)> {
        let mapping = self.check_mapping(memory.into())?;
        // SAFETY: the caller's duties are the same.
        let mr = unsafe { self.0.add_region(pd, &mapping, access, &mut None) }?;
        self.query_region(mr).map(|attr| (mr, Keys::new(attr.lkey(), attr.rkey())))
    }

    /// Registers a region anew, under new keys unless it is [`Mapping::keeping_keys`]. To keep its
    /// memory, pass [`Mapping::region`] of itself. If that fails, the region has survived as it was,
    /// keys and all.
    ///
    /// # Errors
    ///
    /// `Busy` while a window is bound to it, and those of [`register`](Self::register). After a
    /// `Timeout` the device may have both the old and the new memory.
    ///
    /// # Safety
    ///
    /// As for [`register`](Self::register), and no request uses the region.
    pub unsafe fn reregister<'m>(
        &mut self,
        mr: Mr,
        pd: Pd,
        memory: impl Into<Mapping<'m>>,
        access: Access,
    ) -> Result<Keys> {
        self.0.ensure_open()?;
        self.query_region(mr)?;
        let mapping = self.check_mapping(memory.into())?;
        // SAFETY: the caller's duties are the same, and a raw region has no token.
        unsafe { self.0.change_region(mr, pd, &mapping, access) }
    }

    /// How a raw region is registered.
    pub fn query_region(&self, mr: Mr) -> Result<RegionAttr> {
        let record = self.0.regions.get(self.0.own(mr)?)?;
        ensure(record.region.is_none(), Status::InvalidHandle, "mr").map(|()| record.attr)
    }

    /// Ends a registration from [`register`](Self::register). Requests that still use it fail.
    ///
    /// # Errors
    ///
    /// `Busy` while a window is bound to it.
    pub fn deregister(&mut self, mr: Mr) -> Result<()> {
        self.query_region(mr)?;
        self.0.release_region(mr).map(drop)
    }

    fn check_mapping<'m>(&self, mapping: Mapping<'m>) -> Result<Mapping<'m>> {
        if let Location::Region(other) = mapping.location() {
            self.query_region(other)?;
        }
        Ok(mapping)
    }
}
