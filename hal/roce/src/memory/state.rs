//! What the keys of an adapter lead to.

use bareverbs::provider::Block;
use bareverbs::{Arena, Capacity, Result};

use super::records::{Slot, Windows};

/// The regions and the windows.
pub(crate) struct Memory {
    pub(super) slots: Block<Slot>,
    pub(super) slot_mask: u32,
    pub(super) windows: Windows,
}

impl Memory {
    pub(crate) const fn bytes(capacity: &Capacity) -> usize {
        Arena::bytes_for::<Slot>(capacity.regions() as usize)
            .saturating_add(Windows::bytes(capacity.windows()))
    }

    pub(crate) fn new(arena: Arena, capacity: &Capacity) -> Result<Self> {
        let count = capacity.regions();
        Ok(Self {
            slots: arena.block(count as usize, |_| Slot::default())?,
            slot_mask: count.next_power_of_two().wrapping_sub(1),
            windows: Windows::new(arena, capacity.windows())?,
        })
    }
}
