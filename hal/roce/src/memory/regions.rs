//! The registered regions. A region's key is its slot's number under random bits.

use bareverbs::provider::Location;
use bareverbs::raw::Keys;
use bareverbs::{Access, Arena, Error, Lkey, Mr, Pd, RegionAttr, Result, Rkey, Status};
use bareverbs_hal::Random;

use super::layout::Layout;
use super::records::{Region, WINDOW};
use super::state::Memory;

const STALE: Error = Error::new(Status::InvalidHandle, "mr");

impl Memory {
    /// Registers a region, in place of any that `mr` has.
    ///
    /// # Safety
    ///
    /// As for [`Provider::register`](bareverbs::Provider::register).
    pub(crate) unsafe fn register(
        &mut self,
        arena: Arena,
        mr: Mr,
        location: Location<'_>,
        attr: &RegionAttr,
        random: &mut Random,
    ) -> Result<Keys> {
        self.ensure_unbound(mr)?;
        let index = u32::try_from(mr.index()).map_err(|_| STALE)?;
        let len = usize::try_from(attr.byte_len())
            .map_err(|_| Error::new(Status::InvalidParameter, "max_region_size"))?;
        let layout = match location {
            Location::Virtual(memory) => Layout::Flat(memory.cast()),
            Location::Physical(list) => Layout::physical(arena, &list)?,
            Location::Region(other) => self.at(other.index()).ok_or(STALE)?.layout.copy(arena)?,
            _ => return Err(Error::new(Status::NotSupported, "that kind of memory")),
        };
        let (pd, access, address) = (attr.pd(), attr.access(), attr.address());
        let slot = self.slots.get_mut(mr.index()).ok_or(STALE)?;
        slot.region = Some(Region { handle: mr, pd, access, address, len, layout, windows: 0 });
        let (old, is_kept) = (slot.key, attr.lkey().get() == slot.key);
        // Programs use 0 for "no key".
        while slot.key == old && !is_kept || slot.key == 0 {
            slot.key = random.next_u32() & !(WINDOW | self.slot_mask) | index;
        }
        Ok(Keys::new(Lkey::new(slot.key), Rkey::new(slot.key)))
    }

    pub(crate) fn deregister(&mut self, mr: Mr) -> Result<()> {
        self.ensure_unbound(mr)?;
        self.slots.get_mut(mr.index()).and_then(|slot| slot.region.take()).map(drop).ok_or(STALE)
    }

    fn ensure_unbound(&self, mr: Mr) -> Result<()> {
        match self.at(mr.index()) {
            Some(Region { windows: 1.., .. }) => {
                Err(Error::new(Status::Busy, "a window is bound to the region"))
            }
            _ => Ok(()),
        }
    }

    #[inline]
    pub(super) fn at(&self, slot: usize) -> Option<&Region> {
        self.slots.get(slot)?.region.as_ref()
    }

    /// The region that `key` opens to `pd` for `access`.
    #[inline]
    pub(super) fn opened_by(&self, key: u32, pd: Pd, access: Access) -> Option<&Region> {
        let slot =
            self.slots.get((key & self.slot_mask) as usize).filter(|slot| slot.key == key)?;
        slot.region.as_ref().filter(|region| region.pd == pd && region.access.contains(access))
    }
}
