//! Protection domains and memory regions.

#![allow(unsafe_code)]

use bareverbs::provider::Location;
use bareverbs::raw::Keys;
use bareverbs::{Access, Error, Lkey, Mr, Pd, RegionAttr, Result, Rkey, Status};
use bareverbs_hal::Direction;

use super::records::Region;
use super::state::Driver;
use crate::card::{Bus, Kind};
use crate::queues::{KeyTerms, create_key};

const fn exposes(attr: &RegionAttr) -> bool {
    attr.access().intersects(Access::REMOTE)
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
        let was_exposed = self.state.regions.get(mr.index()).is_ok_and(|old| old.is_exposed);
        self.card.ensure_alive()?;
        // SAFETY: the caller's duty is the same.
        let created = unsafe { self.create_region(location, attr) };
        match created.and_then(|(region, keys)| self.replace(mr, region).map(|()| keys)) {
            // A card that has fallen silent may have the key. So the memory must not go back to where
            // it lends slices: it stays in a region that has no usable key and can never be ended.
            Err(_) if self.card.ensure_heard().is_err() && exposes(attr) && !was_exposed => {
                Ok(Keys::new(Lkey::new(0), Rkey::new(0)))
            }
            // The same for new memory under a region that peers reach already, which this error keeps.
            Err(error) if self.card.ensure_heard().is_err() && was_exposed => {
                Err(Error::new(Status::Timeout, error.subject()))
            }
            outcome => outcome,
        }
    }

    fn replace(&mut self, mr: Mr, region: Region) -> Result<()> {
        if self.state.regions.get(mr.index()).is_ok()
            && let Err(error) = self.deregister(mr)
        {
            self.card.destroy(Kind::KEY, region.key).map_err(|error| self.card.abandon(error))?;
            // SAFETY: its key is gone.
            unsafe { self.card.bus.dma().unmap(region.mapped) };
            return Err(error);
        }
        self.state.regions.put(mr.index(), region);
        Ok(())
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

        // SAFETY: the caller keeps the memory valid for as long as the region has it.
        let mapped = unsafe { self.card.bus.dma().map(memory, direction) }?;
        match create_key(self.card, &terms, &|bus: &dyn Bus, offset| bus.run_at(&mapped, offset)) {
            Ok((key, lkey)) => Ok((
                Region { key, mapped, is_exposed: exposes(attr) },
                Keys::new(lkey, Rkey::new(lkey.get())),
            )),
            Err(error) if self.card.ensure_heard().is_err() => Err(error),
            Err(error) => {
                // SAFETY: the card has refused to make a key for it.
                unsafe { self.card.bus.dma().unmap(mapped) };
                Err(error)
            }
        }
    }

    pub(super) fn deregister(&mut self, mr: Mr) -> Result<()> {
        self.card.ensure_heard()?;
        self.card.destroy(Kind::KEY, self.state.regions.get(mr.index())?.key)?;
        let region = self.state.regions.take(mr.index())?;
        // SAFETY: its key is gone.
        unsafe { self.card.bus.dma().unmap(region.mapped) };
        Ok(())
    }
}
