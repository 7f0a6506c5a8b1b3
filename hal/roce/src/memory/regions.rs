//! The registered regions. A region's key is its slot's number under random bits.

use bareverbs::provider::{Block, Location};
use bareverbs::raw::Keys;
use bareverbs::{Access, Arena, Capacity, Error, Lkey, Mr, Pd, RegionAttr, Result, Rkey, Status};
use bareverbs_hal::Random;

use super::layout::Layout;
use super::windows::{WINDOW, Windows};

const STALE: Error = Error::new(Status::InvalidHandle, "mr");

/// The regions and the windows.
pub(crate) struct Memory {
    pub(super) slots: Block<Slot>,
    slot_mask: u32,
    pub(super) windows: Windows,
}

pub(super) struct Slot {
    /// The region's key, or the last one if there is no region.
    key: u32,
    pub(super) region: Option<Region>,
}

pub(super) struct Region {
    pub(super) handle: Mr,
    pub(super) pd: Pd,
    pub(super) access: Access,
    address: u64,
    len: usize,
    pub(super) layout: Layout,
    /// How many windows are bound to it.
    pub(super) windows: u32,
}

impl Region {
    /// The offset of `len` bytes at `address`, if they are all within the region.
    #[inline]
    pub(super) fn offset(&self, address: u64, len: usize) -> Option<usize> {
        let offset = usize::try_from(address.checked_sub(self.address)?).ok()?;
        (offset.checked_add(len)? <= self.len).then_some(offset)
    }
}

impl Memory {
    pub(crate) const fn bytes(capacity: &Capacity) -> usize {
        Arena::bytes_for::<Slot>(capacity.regions() as usize)
            .saturating_add(Windows::bytes(capacity.windows()))
    }

    pub(crate) fn new(arena: Arena, capacity: &Capacity) -> Result<Self> {
        let count = capacity.regions();
        Ok(Self {
            slots: arena.block(count as usize, |_| Slot { key: 0, region: None })?,
            slot_mask: count.next_power_of_two().wrapping_sub(1),
            windows: Windows::new(arena, capacity.windows())?,
        })
    }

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
