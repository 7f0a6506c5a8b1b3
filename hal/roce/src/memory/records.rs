//! What is kept of each region and each window.

use bareverbs::provider::{Block, Part};
use bareverbs::raw::Binding;
use bareverbs::{Access, Arena, Mr, Mw, Pd, Qp, Result, Rkey, WindowType};

use super::layout::Layout;

/// The bit that only windows' keys have.
pub(super) const WINDOW: u32 = 1 << 31;

#[derive(Default)]
pub(super) struct Slot {
    /// The region's key, or the last one if there is no region.
    pub(super) key: u32,
    pub(super) region: Option<Region>,
}

pub(super) struct Region {
    pub(super) handle: Mr,
    pub(super) pd: Pd,
    pub(super) access: Access,
    pub(super) address: u64,
    pub(super) len: usize,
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

pub(super) struct Windows {
    pub(super) slots: Block<Option<Window>>,
    pub(super) slot_mask: u32,
    /// How many type 2 windows are bound, so that most QPs can end with no search.
    pub(super) tied: u32,
}

pub(super) struct Window {
    pub(super) handle: Mw,
    pub(super) pd: Pd,
    pub(super) window_type: WindowType,
    pub(super) key: Rkey,
    pub(super) bound: Option<Bound>,
}

#[derive(Clone, Copy)]
pub(super) struct Bound {
    pub(super) binding: Binding,
    /// The only QP that a type 2 window serves.
    pub(super) qp: Option<Qp>,
}

impl Windows {
    pub(super) const fn bytes(count: u32) -> usize {
        Arena::bytes_for::<Option<Window>>(count as usize)
    }

    pub(super) fn new(arena: Arena, count: u32) -> Result<Self> {
        let slot_mask = count.next_power_of_two().wrapping_sub(1);
        Ok(Self { slots: arena.block(count as usize, |_| None)?, slot_mask, tied: 0 })
    }

    pub(super) fn keyed(&self, key: Rkey, pd: Pd) -> Option<&Window> {
        Part::Windows.is_used().then_some(())?;
        let window = self.slots.get((key.get() >> 8 & self.slot_mask) as usize)?.as_ref()?;
        (window.key == key && window.pd == pd).then_some(window)
    }

    pub(super) fn get(&self, handle: Mw) -> Option<&Window> {
        Part::Windows.is_used().then_some(())?;
        self.slots.get(handle.index())?.as_ref().filter(|window| window.handle == handle)
    }
}
