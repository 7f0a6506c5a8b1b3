//! Protection domains and memory regions.

#![allow(unsafe_code)]

use bareverbs::provider::Location;
use bareverbs::raw::Keys;
use bareverbs::{Access, Error, Mr, Pd, RegionAttr, Result, Rkey, Status};
use bareverbs_hal::{Direction, Mapped};

use super::state::Driver;
use crate::card::{Bus, Kind, Number};
use crate::queues::{KeyTerms, create_key};

pub(super) struct Region {
    key: Number,
    mapped: Mapped,
}

impl Driver<'_> {
    pub(super) fn create_pd(self, pd: Pd) -> Result<()> {
        self.card.create_plain(Kind::PD).map(|number| self.state.pds.put(pd.index(), number))
    }

    pub(super) fn destroy_pd(self, pd: Pd) -> Result<()> {
        self.card.destroy(Kind::PD, *self.state.pds.get(pd.index())?)?;
        self.state.pds.take(pd.index()).map(drop)
    }

    /// Registers a region, in place of any that its slot has.
    ///
    /// # Safety
    ///
    /// The memory stays valid until the region is deregistered or replaced.
    pub(super) unsafe fn register(
        mut self,
        mr: Mr,
        location: Location<'_>,
        attr: &RegionAttr,
    ) -> Result<Keys> {
        // SAFETY: the caller's duty is the same.
        let (region, keys) = unsafe { self.create_region(location, attr) }?;
        if self.state.regions.get(mr.index()).is_ok()
            && let Err(error) = self.deregister(mr)
        {
            // The caller may free the memory, which is sound only if the new key is gone or useless.
            if let Err(error) = self.card.destroy(Kind::KEY, region.key) {
                return Err(self.card.fail(error));
            }
            // SAFETY: its key is gone.
            unsafe { self.card.bus.dma().unmap(region.mapped) };
            return Err(error);
        }
        self.state.regions.put(mr.index(), region);
        Ok(keys)
    }

    /// # Safety
    ///
    /// As for [`register`](Self::register).
    unsafe fn create_region(
        &mut self,
        location: Location<'_>,
        attr: &RegionAttr,
    ) -> Result<(Region, Keys)> {
        let memory = match location {
            Location::Virtual(memory) => memory,
            Location::Region(other) => self.state.regions.get(other.index())?.mapped.memory(),
            _ => return Err(Error::new(Status::NotSupported, "physical memory")),
        };
        if memory.is_empty() {
            return Err(Error::new(Status::InvalidParameter, "the memory is empty"));
        }
        let (access, [tag, ..]) = (attr.access(), self.state.random.next_u32().to_le_bytes());
        let pd = *self.state.pds.get(attr.pd().index())?;
        let terms = KeyTerms { pd, address: attr.address(), len: memory.len(), access, tag };
        let is_written =
            access.intersects(Access::LOCAL_WRITE | Access::REMOTE_WRITE | Access::REMOTE_ATOMIC);
        let direction = if is_written { Direction::Both } else { Direction::ToDevice };

        self.card.ensure_alive()?;
        // SAFETY: the caller keeps the memory valid for as long as the region has it.
        let mapped = unsafe { self.card.bus.dma().map(memory, direction) }?;
        match create_key(self.card, &terms, &|bus: &dyn Bus, offset| bus.run_at(&mapped, offset)) {
            Ok((key, lkey)) => Ok((Region { key, mapped }, Keys::new(lkey, Rkey::new(lkey.get())))),
            Err(error) => {
                // SAFETY: the card has no key for it, or else one that nobody knows.
                unsafe { self.card.bus.dma().unmap(mapped) };
                Err(error)
            }
        }
    }

    pub(super) fn deregister(&mut self, mr: Mr) -> Result<()> {
        self.card.destroy(Kind::KEY, self.state.regions.get(mr.index())?.key)?;
        let region = self.state.regions.take(mr.index())?;
        // SAFETY: its key is gone.
        unsafe { self.card.bus.dma().unmap(region.mapped) };
        Ok(())
    }
}
