//! The table of regions, under both the safe and the raw verbs.

#![allow(unsafe_code)]

use core::mem::ManuallyDrop;

use super::Device;
use super::state::RegionRecord;
use crate::buffer::{Backing, Region, Span};
use crate::error::ensure;
use crate::mapping::{Location, Mapping};
use crate::request::Keys;
use crate::storage::Counted;
use crate::{Access, Capabilities, Error, Mr, Pd, Provider, RegionAttr, Result, Status};

impl RegionRecord {
    /// Whether every token has been dropped.
    pub(super) fn is_orphan(&self) -> bool {
        self.region.as_ref().is_some_and(|region| region.owners() == 1)
    }

    /// Whether neither a token nor a peer can reach it.
    pub(super) fn is_unreachable(&self) -> bool {
        self.is_orphan() && !self.attr.access().intersects(Access::EXPOSING)
    }
}

const fn keyed(attr: RegionAttr, keys: Keys) -> RegionAttr {
    attr.with_lkey(keys.lkey()).with_rkey(keys.rkey())
}

impl<P: Provider + ?Sized> Device<P> {
    /// Checks a registration, and gives all of its attributes but the keys.
    pub(super) fn describe(
        &self,
        pd: Pd,
        mapping: &Mapping<'_>,
        access: Access,
    ) -> Result<RegionAttr> {
        self.pd(pd)?;
        let peers_write = access.intersects(Access::REMOTE_WRITE | Access::REMOTE_ATOMIC);
        let valid = Access::all().contains(access)
            && (!peers_write || access.contains(Access::LOCAL_WRITE));
        ensure(valid, Status::InvalidParameter, "access")?;
        let mut page_sizes = 0;
        if let Location::Physical(_) = mapping.location() {
            self.require(Capabilities::PHYSICAL_MEMORY, "physical memory")?;
            page_sizes = self.provider.query_device()?.page_sizes();
        }
        let (address, byte_len) = mapping.extent(page_sizes, |mr| {
            let other = &self.regions.get(self.own(mr)?)?.attr;
            Ok((other.address(), other.byte_len()))
        })?;
        let attr = RegionAttr::ZERO.with_pd(pd).with_access(access);
        Ok(attr.with_address(address).with_byte_len(byte_len))
    }

    /// Registers memory. A safe region takes its `backing`, and leaves it there on failure.
    ///
    /// # Safety
    ///
    /// As for [`Provider::register`].
    pub(super) unsafe fn add_region(
        &mut self,
        pd: Pd,
        mapping: &Mapping<'_>,
        access: Access,
        backing: &mut Option<Backing>,
    ) -> Result<Mr> {
        self.ensure_open()?;
        let attr = self.describe(pd, mapping, access)?;
        if self.regions.is_full() {
            self.release_regions(RegionRecord::is_unreachable)?;
        }
        let mr = self.regions.insert(self.id, |mr| {
            let mut region = None;
            if let Some(taken) = backing.take() {
                region =
                    Some(Counted::new(self.arena, Region::new(mr, taken)).map_err(|refused| {
                        let error = refused.error();
                        *backing = Some(refused.into_inner().into_backing());
                        error
                    })?);
            }
            // If the provider unwinds, the device may have the memory by then.
            let region = ManuallyDrop::new(region);
            // SAFETY: the caller's duties are the same.
            let keys = unsafe { self.provider.register(mr, mapping.location(), &attr) };
            let region = ManuallyDrop::into_inner(region);
            match keys {
                Ok(keys) => Ok(RegionRecord { attr: keyed(attr, keys), region }),
                Err(error) => {
                    *backing = region.and_then(Counted::into_inner).map(Region::into_backing);
                    Err(error)
                }
            }
        })?;
        self.count_child(pd, 1);
        Ok(mr)
    }

    /// Registers `backing` for tokens, and leaves it there on failure.
    ///
    /// # Safety
    ///
    /// The span becomes a token of the kind that suits the memory and `access`.
    pub(super) unsafe fn add_span(
        &mut self,
        pd: Pd,
        backing: &mut Option<Backing>,
        address: Option<u64>,
        access: Access,
    ) -> Result<Span> {
        let empty = Error::new(Status::InvalidParameter, "the memory is empty");
        let bytes = backing.as_ref().map(Backing::bytes).filter(|bytes| !bytes.is_empty());
        let mapping = Mapping::from(bytes.ok_or(empty)?);
        let mapping = address.map_or(mapping, |address| mapping.at(address));
        // SAFETY: the table's share keeps the memory until it is deregistered, and the caller vouches
        // for `access`.
        let mr = unsafe { self.add_region(pd, &mapping, access, backing) }?;
        let RegionRecord { attr, region } = self.regions.get(mr)?;
        let region = region.clone().ok_or(empty)?;
        // SAFETY: it has no token yet.
        unsafe { region.set_attr(attr) };
        Ok(Span::whole(region))
    }

    /// Registers a region anew. If that fails, it is as it was.
    ///
    /// # Safety
    ///
    /// As for [`Provider::reregister`]. If the region has a token, the caller has that to itself.
    pub(super) unsafe fn change_region(
        &mut self,
        mr: Mr,
        pd: Pd,
        mapping: &Mapping<'_>,
        access: Access,
    ) -> Result<Keys> {
        let attr = self.describe(pd, mapping, access)?;
        let record = self.regions.get_mut(mr)?;
        let present = Keys::new(record.attr.lkey(), record.attr.rkey());
        let attr = if mapping.keeps_keys { keyed(attr, present) } else { attr };
        // SAFETY: the caller's duties are the same.
        let keys = unsafe { self.provider.reregister(mr, mapping.location(), &attr) }?;
        let old = core::mem::replace(&mut record.attr, keyed(attr, keys));
        if let Some(region) = &record.region {
            // SAFETY: the caller vouches for the token.
            unsafe { region.set_attr(&record.attr) };
        }
        self.count_child(old.pd(), -1);
        self.count_child(pd, 1);
        Ok(keys)
    }

    /// The region of `span` and its attributes, if it is this device's and has no other token.
    pub(super) fn sole_token(&self, span: &Span) -> Result<(Mr, RegionAttr)> {
        let mr = self.own(span.region().mr)?;
        let attr = self.regions.get(mr)?.attr;
        // The table holds one share and `span` the other.
        ensure(span.region().owners() == 2, Status::Busy, "the region has other tokens")?;
        Ok((mr, attr))
    }

    /// Deregisters a region that no request uses, and gives the table's share in it.
    pub(super) fn release_region(&mut self, mr: Mr) -> Result<Option<Counted<Region>>> {
        self.regions.get(mr)?;
        // SAFETY: a token that is left is posted nowhere, or only to a QP that has been failed. Whoever
        // posts a raw request answers for its keys.
        unsafe { self.provider.deregister(mr) }?;
        let RegionRecord { attr, region } = self.regions.remove(mr)?;
        self.count_child(attr.pd(), -1);
        Ok(region)
    }

    /// A region that goes may hold the last token of another, so this goes round until none does.
    pub(super) fn release_regions(&mut self, which: impl Fn(&RegionRecord) -> bool) -> Result<()> {
        let mut has_released = true;
        while core::mem::take(&mut has_released) {
            let mut slot = 0;
            while let Some(mr) = self.regions.next_from(&mut slot, |_| true) {
                if self.regions.get(mr).is_ok_and(&which) {
                    self.release_region(mr)?;
                    has_released = true;
                }
            }
        }
        Ok(())
    }
}
