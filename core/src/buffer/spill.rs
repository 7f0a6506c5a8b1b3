//! Slots for the second and later segments of a request.
//!
//! A completion owns its chain of slots and shares the pool, so it borrows nothing and may outlive
//! its QP. Requests with one segment never come here, and never take this lock.

use spin::Mutex;

use super::Segment;
use crate::storage::{Block, Counted};
use crate::{Arena, Refused, Result};

/// A pool of slots.
#[derive(Clone)]
pub(crate) struct Spill(Counted<Mutex<Pool>>);

struct Pool {
    slots: Block<Slot>,
    first_free: usize,
    free: usize,
}

struct Slot {
    segment: Option<Segment>,
    next: usize,
}

impl Spill {
    /// The slots for a queue of `depth` requests, each of that many segments.
    pub(crate) const fn slots(depth: u32, segments: u32) -> usize {
        (depth as usize).saturating_mul(segments.saturating_sub(1) as usize)
    }

    pub(crate) const fn bytes(slots: usize) -> usize {
        if slots == 0 {
            return 0;
        }
        Counted::<Mutex<Pool>>::BYTES.saturating_add(Arena::bytes_for::<Slot>(slots))
    }

    /// No slots need no pool.
    pub(crate) fn new(arena: Arena, len: usize) -> Result<Option<Self>> {
        if len == 0 {
            return Ok(None);
        }
        let slots =
            arena.block(len, |index| Slot { segment: None, next: index.wrapping_add(1) })?;
        let pool = Mutex::new(Pool { slots, first_free: 0, free: len });
        Counted::new(arena, pool).map(Self).map(Some).map_err(Refused::discard)
    }

    /// Only the QP takes slots, so this can grow behind its back but not shrink.
    pub(crate) fn free(&self) -> usize {
        self.0.lock().free
    }

    pub(crate) fn chain(&self) -> Chain {
        Chain { spill: self.clone(), ends: None }
    }
}

/// A queue of segments in a pool's slots.
pub(crate) struct Chain {
    spill: Spill,
    ends: Option<(usize, usize)>,
}

impl Chain {
    /// The caller has seen that the pool has a [free](Spill::free) slot.
    pub(crate) fn push(&mut self, segment: Segment) {
        let pool = &mut *self.spill.0.lock();
        let index = pool.first_free;
        let Some(slot) = pool.slots.get_mut(index) else { return core::mem::forget(segment) };
        slot.segment = Some(segment);
        pool.first_free = slot.next;
        pool.free = pool.free.saturating_sub(1);
        if let Some(last) = self.ends.and_then(|(_, last)| pool.slots.get_mut(last)) {
            last.next = index;
        }
        self.ends = Some((self.ends.map_or(index, |(first, _)| first), index));
    }

    pub(crate) fn pop(&mut self) -> Option<Segment> {
        let (first, last) = self.ends?;
        let pool = &mut *self.spill.0.lock();
        let slot = pool.slots.get_mut(first)?;
        self.ends = (first != last).then_some((slot.next, last));
        slot.next = pool.first_free;
        pool.first_free = first;
        pool.free = pool.free.saturating_add(1);
        slot.segment.take()
    }
}

impl Drop for Chain {
    #[inline(never)]
    fn drop(&mut self) {
        while self.pop().is_some() {}
    }
}
