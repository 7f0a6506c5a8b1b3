//! One timer for each slot of a table.

use super::{Arena, Block};
use crate::{Instant, Result};

/// A deadline for each of a fixed number of slots, earliest first.
///
/// It is a binary heap that knows where each slot is, so every operation costs the logarithm of
/// the number of timers that are running, however many slots there are.
#[derive(Debug)]
pub struct Timers {
    heap: Block<(Instant, u32)>,
    len: usize,
    /// Each slot's place in the heap, or `IDLE`.
    places: Block<u32>,
}

const IDLE: u32 = u32::MAX;

impl Timers {
    /// The arena bytes for `slots` timers.
    pub const fn bytes(slots: u32) -> usize {
        let slots = slots as usize;
        Arena::bytes_for::<(Instant, u32)>(slots).saturating_add(Arena::bytes_for::<u32>(slots))
    }

    /// Timers for `slots` slots, none of them running.
    ///
    /// # Errors
    ///
    /// `NoMemory` if the arena has no room.
    pub fn new(arena: Arena, slots: u32) -> Result<Self> {
        let heap = arena.block(slots as usize, |_| (Instant::ZERO, 0))?;
        Ok(Self { heap, len: 0, places: arena.block(slots as usize, |_| IDLE)? })
    }

    /// The earliest deadline.
    #[inline]
    pub fn next(&self) -> Option<Instant> {
        self.entry(0).map(|(deadline, _)| deadline)
    }

    /// A slot's deadline, if its timer runs.
    #[inline]
    pub fn get(&self, slot: usize) -> Option<Instant> {
        self.entry(*self.places.get(slot)? as usize).map(|(deadline, _)| deadline)
    }

    /// Starts or moves a slot's timer, or stops it if `deadline` is `None`.
    pub fn set(&mut self, slot: usize, deadline: Option<Instant>) {
        let (Some(place), Ok(slot)) = (self.places.get_mut(slot), u32::try_from(slot)) else {
            return;
        };
        match (core::mem::replace(place, IDLE), deadline) {
            (IDLE, None) => {}
            (IDLE, Some(deadline)) => {
                let end = self.len;
                self.len = end.saturating_add(1);
                self.settle(end, (deadline, slot));
            }
            (place, Some(deadline)) => self.settle(place as usize, (deadline, slot)),
            (place, None) => {
                self.len = self.len.saturating_sub(1);
                if let Some(&last) = self.heap.get(self.len).filter(|last| last.1 != slot) {
                    self.settle(place as usize, last);
                }
            }
        }
    }

    /// Stops the earliest timer that is due at `now`, and gives its slot.
    #[inline]
    pub fn pop_due(&mut self, now: Instant) -> Option<usize> {
        let (_, slot) = self.entry(0).filter(|&(deadline, _)| deadline <= now)?;
        self.set(slot as usize, None);
        Some(slot as usize)
    }

    #[inline]
    fn entry(&self, place: usize) -> Option<(Instant, u32)> {
        self.heap.get(..self.len)?.get(place).copied()
    }

    /// Puts `entry` into the hole at `place`, moving the hole up or down until the heap is in order.
    fn settle(&mut self, mut place: usize, entry: (Instant, u32)) {
        loop {
            let at = |place| Some((self.entry(place)?, place));
            let parent = place.checked_sub(1).and_then(|left| at(left / 2));
            let left = place.saturating_mul(2).saturating_add(1);
            let child = [left, left.saturating_add(1)].into_iter().filter_map(at).min();
            let out_of_order =
                parent.filter(|up| up.0 > entry).or(child.filter(|down| down.0 < entry));
            let Some((other, hole)) = out_of_order else { break };
            self.put(place, other);
            place = hole;
        }
        self.put(place, entry);
    }

    fn put(&mut self, place: usize, entry: (Instant, u32)) {
        if let (Some(cell), Some(record)) =
            (self.heap.get_mut(place), self.places.get_mut(entry.1 as usize))
        {
            *cell = entry;
            *record = u32::try_from(place).unwrap_or(IDLE);
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn timers_agree_with_a_plain_array(
            changes in prop::collection::vec((0..12usize, prop::option::of(0..20u64)), 0..80),
        ) {
            let mut timers = Timers::new(Arena::for_test(Timers::bytes(12)), 12).unwrap();
            let mut model = [None; 12];
            for (slot, deadline) in changes {
                model[slot] = deadline.map(Instant::from_nanos);
                timers.set(slot, model[slot]);
                prop_assert_eq!(timers.next(), model.iter().flatten().min().copied());
                prop_assert_eq!(core::array::from_fn(|slot| timers.get(slot)), model);
            }
            let now = Instant::from_nanos(10);
            while let Some(slot) = timers.pop_due(now) {
                let earliest = model.iter().flatten().min().copied();
                prop_assert_eq!(model[slot].take(), earliest.filter(|&due| due <= now));
            }
            prop_assert!(model.iter().flatten().all(|&due| due > now));
        }
    }
}
