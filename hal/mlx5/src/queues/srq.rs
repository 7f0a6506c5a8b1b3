//! A shared receive queue: a linked list of entries, which finish in any order.

use bareverbs::provider::Block;
use bareverbs::raw::RecvRequest;
use bareverbs::{Arena, Error, Result, SrqAttr, Status};
use bareverbs_hal::barrier;

use super::recv::write_list;
use super::wqe::{UNIT, Unit};
use crate::card::{Card, Kind, Number};
use crate::ifc::*;
use crate::memory::{Record, Ring, Span};

const READY: u8 = 1;

#[derive(Clone, Copy)]
struct Slot {
    /// Set while it is posted.
    wr_id: Option<u64>,
    next: u16,
}

pub(crate) struct SrqRing {
    pub(crate) number: Number,
    ring: Ring<Unit>,
    record: Record,
    stride: u32,
    slots: Block<Slot>,
    /// The ends of the free list. The last is never posted, so that it can be linked to another.
    first_free: u16,
    last_free: u16,
    room: u32,
    posted: u32,
}

impl SrqRing {
    const fn len(depth: u32) -> u32 {
        depth.saturating_add(1).next_power_of_two()
    }

    /// An entry starts with its link.
    const fn stride(attr: &SrqAttr) -> u32 {
        if attr.segments() == 0 { 2 } else { attr.segments().saturating_add(1).next_power_of_two() }
    }

    const fn ring_bytes(attr: &SrqAttr) -> usize {
        let units = (Self::len(attr.depth()) as usize).saturating_mul(Self::stride(attr) as usize);
        units.saturating_mul(UNIT as usize)
    }

    pub(crate) const fn bytes(depth: u32) -> usize {
        Arena::bytes_for::<Slot>(Self::len(depth) as usize)
    }

    pub(crate) const fn dma_bytes(attr: &SrqAttr) -> usize {
        Self::ring_bytes(attr).saturating_add(Record::BYTES)
    }

    pub(crate) fn create(
        card: &mut Card,
        arena: Arena,
        span: Span,
        pd: Number,
        attr: &SrqAttr,
    ) -> Result<Self> {
        let (len, stride) = (Self::len(attr.depth()), Self::stride(attr));
        let ring = span.part(0, Self::ring_bytes(attr))?;
        let record = span.part(ring.len(), Record::BYTES)?;
        let mut srq = Self {
            number: Number(0),
            ring: ring.ring()?,
            record: Record::new(record)?,
            stride,
            slots: arena.block(len as usize, |_| Slot { wr_id: None, next: 0 })?,
            first_free: 0,
            last_free: 0,
            room: attr.depth(),
            posted: 0,
        };
        (1..=u16::MAX)
            .take_while(|&index| u32::from(index) < len)
            .for_each(|index| srq.link(index));

        let mut input = create_rmp_in::ZERO;
        let context = input.part_mut(create_rmp_in::CTX).set(rmpc::STATE, READY);
        context
            .part_mut(rmpc::WQ)
            .set(wq::PD, pd)
            .set(wq::DBR_ADDR, record.bus().get())
            .set(wq::LOG_WQ_STRIDE, stride.saturating_mul(UNIT).ilog2())
            .set(wq::LOG_WQ_SZ, len.ilog2());
        card.create_in(Kind::RMP, &mut input, ring).map(|number| Self { number, ..srq })
    }

    /// Asks for one event when fewer than `limit` receives are left.
    pub(crate) fn arm(&self, card: &mut Card, limit: u32) -> Result<()> {
        let mut input = modify_rmp_in::ZERO;
        input.set(modify_rmp_in::RMP_STATE, READY).set(modify_rmp_in::RMPN, self.number);
        input.part_mut(modify_rmp_in::BITMASK).set(rmp_bitmask::LWM, true);
        let context = input.part_mut(modify_rmp_in::CTX).set(rmpc::STATE, READY);
        context.part_mut(rmpc::WQ).set(wq::LWM, limit);
        card.tell(op::MODIFY_RMP, &mut input)
    }

    /// Adds an entry to the end of the free list.
    #[inline]
    fn link(&mut self, index: u16) {
        let last = core::mem::replace(&mut self.last_free, index);
        if let Some(slot) = self.slots.get_mut(usize::from(last)) {
            slot.next = index;
        }
        self.ring
            .set(u32::from(last).wrapping_mul(self.stride), [(u64::from(index) << 32).to_be(), 0]);
    }

    /// The card sees it at the next [`publish`](Self::publish).
    #[inline]
    pub(super) fn push(&mut self, request: &RecvRequest<'_>) -> Result<()> {
        let full = Error::new(Status::NoMoreEntries, "the SRQ's depth");
        let index = self.first_free;
        let slot = self.slots.get_mut(usize::from(index)).ok_or(full)?;
        self.room = self.room.checked_sub(1).ok_or(full)?;
        (slot.wr_id, self.first_free) = (Some(request.wr_id()), slot.next);
        let start = u32::from(index).wrapping_mul(self.stride) | 1;
        write_list(&mut self.ring, start, self.stride.wrapping_sub(1), request.segments());
        self.posted = self.posted.wrapping_add(1);
        Ok(())
    }

    #[inline]
    pub(super) fn publish(&mut self) {
        barrier::before_device_reads();
        self.record.set_first(self.posted & 0xffff);
    }

    /// Finishes the receive in an entry, and gives its `wr_id`.
    #[inline]
    pub(super) fn retire(&mut self, index: u16) -> Option<u64> {
        let wr_id = self.slots.get_mut(usize::from(index))?.wr_id.take()?;
        self.room = self.room.wrapping_add(1);
        self.link(index);
        Some(wr_id)
    }
}
