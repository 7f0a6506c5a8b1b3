//! A set of slots.

use super::{Arena, Block};
use crate::Result;

/// Slots that need attention. Finding that there is none costs one comparison.
pub(crate) struct Marks {
    words: Block<u32>,
    len: u32,
}

impl Marks {
    pub(crate) const fn bytes(slots: u32) -> usize {
        Arena::bytes_for::<u32>(slots.div_ceil(u32::BITS) as usize)
    }

    pub(crate) fn new(arena: Arena, slots: u32) -> Result<Self> {
        Ok(Self { words: arena.block(slots.div_ceil(u32::BITS) as usize, |_| 0)?, len: 0 })
    }

    pub(crate) fn insert(&mut self, slot: usize) {
        let bit = 1 << (slot % 32);
        if let Some(word) = self.words.get_mut(slot / 32).filter(|word| **word & bit == 0) {
            *word |= bit;
            self.len = self.len.wrapping_add(1);
        }
    }

    /// Takes the lowest slot.
    #[inline]
    pub(crate) fn pop(&mut self) -> Option<usize> {
        self.len = self.len.checked_sub(1)?;
        let (index, word) = self.words.iter_mut().enumerate().find(|(_, word)| **word != 0)?;
        let bit = word.trailing_zeros();
        *word &= word.wrapping_sub(1);
        Some(index << 5 | bit as usize)
    }
}

#[cfg(test)]
mod tests {
    use std::vec::Vec;

    use super::*;

    #[test]
    fn each_marked_slot_comes_out_once() {
        let mut marks = Marks::new(Arena::for_test(64), 70).unwrap();
        [69, 0, 32, 31, 32, 96].into_iter().for_each(|slot| marks.insert(slot));
        assert_eq!(core::iter::from_fn(|| marks.pop()).collect::<Vec<_>>(), [0, 31, 32, 69]);
    }
}
