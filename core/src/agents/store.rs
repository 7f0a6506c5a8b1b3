//! Room for an agent's messages, each a chain of datagrams as they are on the wire.

use crate::mad::{Datagram, MAD_LEN};
use crate::storage::Block;
use crate::{Arena, Result};

pub(super) struct Store {
    slots: Block<Slot>,
    first_free: Place,
    free: u32,
}

struct Slot {
    mad: Datagram,
    next: Place,
}

/// A datagram's slot.
#[derive(Clone, Copy)]
pub(super) struct Place(usize);

/// At least one datagram.
pub(super) struct Chain {
    pub(super) first: Place,
    last: Place,
    pub(super) len: u32,
}

impl Store {
    pub(super) const fn bytes(datagrams: u32) -> usize {
        Arena::bytes_for::<Slot>(datagrams as usize)
    }

    pub(super) fn new(arena: Arena, datagrams: u32) -> Result<Self> {
        let slot = |index: usize| Slot { mad: [0; MAD_LEN], next: Place(index.wrapping_add(1)) };
        Ok(Self {
            slots: arena.block(datagrams as usize, slot)?,
            first_free: Place(0),
            free: datagrams,
        })
    }

    pub(super) fn capacity(&self) -> usize {
        self.slots.len()
    }

    pub(super) const fn free(&self) -> u32 {
        self.free
    }

    /// A chain of one datagram, if there is room.
    pub(super) fn start(&mut self, mad: &Datagram) -> Option<Chain> {
        let (left, place) = (self.free.checked_sub(1)?, self.first_free);
        let slot = self.slots.get_mut(place.0)?;
        (slot.mad, self.first_free, self.free) = (*mad, slot.next, left);
        Some(Chain { first: place, last: place, len: 1 })
    }

    /// Adds a datagram to a chain, if there is room.
    pub(super) fn extend(&mut self, chain: &mut Chain, mad: &Datagram) -> Option<()> {
        let place = self.start(mad)?.first;
        self.slots.get_mut(chain.last.0)?.next = place;
        (chain.last, chain.len) = (place, chain.len.wrapping_add(1));
        Some(())
    }

    pub(super) fn release(&mut self, Chain { first, last, len }: Chain) {
        if let Some(slot) = self.slots.get_mut(last.0) {
            slot.next = core::mem::replace(&mut self.first_free, first);
            self.free = self.free.wrapping_add(len);
        }
    }

    /// The datagram at a place in a chain.
    pub(super) fn get(&self, place: Place) -> &Datagram {
        self.slots.get(place.0).map_or(&[0; MAD_LEN], |slot| &slot.mad)
    }

    /// The place that many further on in its chain.
    pub(super) fn after(&self, place: Place, steps: u32) -> Place {
        (0..steps).fold(place, |place, _| self.slots.get(place.0).map_or(place, |slot| slot.next))
    }

    pub(super) fn iter(&self, chain: &Chain) -> impl Iterator<Item = &Datagram> {
        let places = core::iter::successors(Some(chain.first), |&place| Some(self.after(place, 1)));
        places.take(chain.len as usize).map(|place| self.get(place))
    }
}
