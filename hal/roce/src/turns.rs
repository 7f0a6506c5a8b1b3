//! A queue of slots that holds each at most once.

use bareverbs::provider::{Block, Ring};
use bareverbs::{Arena, Result};

/// Slots that wait for their turn, each at most once.
pub(crate) struct Turns {
    order: Ring<usize>,
    waiting: Block<bool>,
}

impl Turns {
    pub(crate) const fn bytes(qps: u32) -> usize {
        Ring::<usize>::bytes(qps).saturating_add(Arena::bytes_for::<bool>(qps as usize))
    }

    pub(crate) fn new(arena: Arena, qps: u32) -> Result<Self> {
        Ok(Self {
            order: Ring::new(arena, qps, 0)?,
            waiting: arena.block(qps as usize, |_| false)?,
        })
    }

    #[inline]
    pub(crate) fn push(&mut self, slot: usize) {
        if let Some(waiting @ false) = self.waiting.get_mut(slot) {
            *waiting = self.order.push(slot).is_some();
        }
    }

    #[inline]
    pub(crate) fn pop(&mut self) -> Option<usize> {
        let slot = self.order.pop()?;
        *self.waiting.get_mut(slot)? = false;
        Some(slot)
    }

    /// The slot that waits, if no other does.
    #[inline]
    pub(crate) fn only(&self) -> Option<usize> {
        self.order.get(0).copied().filter(|_| self.order.len() == 1)
    }

    #[inline]
    pub(crate) const fn is_empty(&self) -> bool {
        self.order.is_empty()
    }
}
