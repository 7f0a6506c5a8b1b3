//! The multicast addresses that each side wants, so that neither closes the filter on the other.

use bareverbs::provider::Block;
use bareverbs::{Arena, Result};

use crate::MacAddr;

#[derive(Clone, Copy)]
pub(super) enum Side {
    Adapter,
    Stack,
}

struct Wanted {
    addresses: Block<Option<MacAddr>>,
    /// Whether the side has ever wanted one that found no room.
    is_incomplete: bool,
}

pub(super) struct Filters([Wanted; 2]);

impl Filters {
    pub(super) const fn bytes(len: usize) -> usize {
        Arena::bytes_for::<Option<MacAddr>>(len).saturating_mul(2)
    }

    pub(super) fn new(arena: Arena, len: usize) -> Result<Self> {
        let side = || {
            arena.block(len, |_| None).map(|addresses| Wanted { addresses, is_incomplete: false })
        };
        Ok(Self([side()?, side()?]))
    }

    /// Records a side's wish, and says whether the link must be told of it.
    pub(super) fn set(&mut self, side: Side, group: MacAddr, accept: bool) -> bool {
        let (own, other) = match (side, &mut self.0) {
            (Side::Adapter, [own, other]) | (Side::Stack, [other, own]) => (own, other),
        };
        let is_shared = other.addresses.contains(&Some(group));
        let had =
            own.addresses.iter_mut().any(|entry| entry.take_if(|old| *old == group).is_some());
        if !accept {
            return !is_shared && !other.is_incomplete;
        }
        match own.addresses.iter_mut().find(|entry| entry.is_none()) {
            Some(entry) => *entry = Some(group),
            None => own.is_incomplete = true,
        }
        !had && !is_shared
    }
}
