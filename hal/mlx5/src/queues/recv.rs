//! A receive queue: entries of one size, which the card takes in order.

use bareverbs::provider::Block;
use bareverbs::raw::{RecvRequest, Sge};
use bareverbs::{Arena, Error, Result, Status};
use bareverbs_hal::barrier;

use super::wqe::{self, Unit};
use crate::memory::{Record, Ring, Span};

pub(crate) struct RecvQueue {
    ring: Ring<Unit>,
    record: Record,
    /// The units in an entry.
    stride: u32,
    /// A power of two of them, at least `depth`.
    wr_ids: Block<u64>,
    depth: u32,
    head: u32,
    tail: u32,
}

/// Writes a receive's list into the `room` units from `start` on.
#[inline]
pub(super) fn write_list(ring: &mut Ring<Unit>, start: u32, room: u32, list: &[Sge]) {
    let units = wqe::segments(list).chain([wqe::END_OF_LIST]);
    (0..room).zip(units).for_each(|(at, unit)| ring.entry(start.wrapping_add(at)).set(0, unit));
}

impl RecvQueue {
    const fn slots(depth: u32) -> usize {
        (depth as usize).next_power_of_two()
    }

    pub(crate) const fn bytes(depth: u32) -> usize {
        Arena::bytes_for::<u64>(Self::slots(depth))
    }

    /// `ring` has room for `depth` entries of `stride` units.
    pub(crate) fn new(
        arena: Arena,
        depth: u32,
        stride: u32,
        [ring, record]: [Span; 2],
    ) -> Result<Self> {
        let (ring, record) = (ring.ring()?, Record::new(record)?);
        let wr_ids = arena.block(Self::slots(depth), |_| 0)?;
        Ok(Self { ring, record, stride, wr_ids, depth, head: 0, tail: 0 })
    }

    /// Follows the card's own reset of the queue.
    pub(crate) fn reset(&mut self) {
        (self.head, self.tail) = (0, 0);
        self.record.set_first(0);
    }

    #[inline]
    pub(super) const fn outstanding(&self) -> u32 {
        self.head.wrapping_sub(self.tail)
    }

    #[inline]
    fn wr_id(&mut self, count: u32) -> Option<&mut u64> {
        let mask = self.wr_ids.len().wrapping_sub(1);
        self.wr_ids.get_mut(count as usize & mask)
    }

    /// The card sees it at the next [`publish`](Self::publish).
    #[inline]
    pub(crate) fn push(&mut self, request: &RecvRequest<'_>) -> Result<()> {
        let has_room = self.outstanding() < self.depth;
        let full = Error::new(Status::NoMoreEntries, "recv_depth");
        *self.wr_id(self.head).filter(|_| has_room).ok_or(full)? = request.wr_id();
        let start = self.head.wrapping_mul(self.stride);
        write_list(&mut self.ring, start, self.stride, request.segments());
        self.head = self.head.wrapping_add(1);
        Ok(())
    }

    #[inline]
    pub(crate) fn publish(&mut self) {
        barrier::before_device_reads();
        self.record.set_first(self.head & 0xffff);
    }

    /// Finishes the oldest receive, and gives its `wr_id`.
    #[inline]
    pub(crate) fn retire(&mut self) -> Option<u64> {
        let is_outstanding = self.outstanding() > 0;
        let wr_id = *self.wr_id(self.tail).filter(|_| is_outstanding)?;
        self.tail = self.tail.wrapping_add(1);
        Some(wr_id)
    }
}
