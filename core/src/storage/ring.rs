//! A queue whose depth is chosen at run time.

use super::{Arena, Block};
use crate::Result;

/// A bounded queue. Each value stays in one slot, so other arrays can run beside it.
pub struct Ring<T> {
    slots: Block<T>,
    head: usize,
    len: usize,
}

impl<T: Copy> Ring<T> {
    /// The arena bytes for a ring of this depth.
    pub const fn bytes(depth: u32) -> usize {
        Arena::bytes_for::<T>(depth as usize)
    }

    /// An empty ring, whose slots start out as `filler`.
    ///
    /// # Errors
    ///
    /// `NoMemory` if the arena has no room.
    pub fn new(arena: Arena, depth: u32, filler: T) -> Result<Self> {
        Ok(Self { slots: arena.block(depth as usize, |_| filler)?, head: 0, len: 0 })
    }

    /// How many values it holds.
    #[inline]
    pub const fn len(&self) -> usize {
        self.len
    }

    /// Whether it holds none.
    #[inline]
    pub const fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Every slot, whether it holds a value or not.
    pub fn slots(&self) -> &[T] {
        &self.slots
    }

    /// The values, oldest first.
    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = &T> {
        (0..self.len).map_while(|position| self.slots.get(self.slot(position)))
    }

    /// Keeps only the values that are `wanted`, in their order.
    pub fn retain(&mut self, mut wanted: impl FnMut(&T) -> bool) {
        for _ in 0..self.len {
            if let Some(value) = self.pop().filter(&mut wanted) {
                self.push(value);
            }
        }
    }

    /// The slot of the value `position` places behind the oldest.
    #[inline]
    pub fn slot(&self, position: usize) -> usize {
        let slot = self.head.wrapping_add(position);
        slot.checked_sub(self.slots.len()).unwrap_or(slot)
    }

    /// The value `position` places behind the oldest.
    #[inline]
    pub fn get(&self, position: usize) -> Option<&T> {
        self.slots.get(self.slot(position)).filter(|_| position < self.len)
    }

    /// The same, to change.
    #[inline]
    pub fn get_mut(&mut self, position: usize) -> Option<&mut T> {
        let slot = self.slot(position);
        self.slots.get_mut(slot).filter(|_| position < self.len)
    }

    /// Adds `value` and gives its slot, unless the ring is full.
    #[inline]
    pub fn push(&mut self, value: T) -> Option<usize> {
        let (slot, has_room) = (self.slot(self.len), self.len < self.slots.len());
        *self.slots.get_mut(slot).filter(|_| has_room)? = value;
        self.len = self.len.wrapping_add(1);
        Some(slot)
    }

    /// Takes the oldest value.
    #[inline]
    pub fn pop(&mut self) -> Option<T> {
        let value = *self.get(0)?;
        self.len = self.len.wrapping_sub(1);
        self.head = self.slot(1);
        Some(value)
    }

    /// Forgets the oldest `count` values, or all if there are fewer.
    #[inline]
    pub fn discard(&mut self, count: usize) {
        let count = count.min(self.len);
        (self.head, self.len) = (self.slot(count), self.len.wrapping_sub(count));
    }

    /// Forgets every value.
    pub fn clear(&mut self) {
        self.len = 0;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ring(depth: u32) -> Ring<u32> {
        Ring::new(Arena::for_test(256), depth, 0).unwrap()
    }

    #[test]
    fn values_keep_their_order_round_the_end() {
        let mut ring = ring(3);
        ring.push(0).unwrap();
        for value in (1..20).step_by(2) {
            assert!(ring.push(value).and(ring.push(value + 1)).is_some());
            assert_eq!((ring.push(99), ring.get(2), ring.get(3)), (None, Some(&(value + 1)), None));
            assert_eq!([ring.pop(), ring.pop()], [Some(value - 1), Some(value)]);
        }
    }

    #[test]
    fn a_ring_of_no_depth_is_full_and_empty() {
        assert_eq!((ring(0).push(1), ring(0).pop()), (None, None));
    }
}
