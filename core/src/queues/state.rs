//! The tables of a device's queues, or of a lane's.

use super::attachments::Attachments;
use super::ledger::Ledger;
use super::record::spill_slots;
use super::tether::{Loose, Near};
use super::{AhRecord, CqRecord, QpRecord, SrqRecord};
use crate::buffer::Spill;
use crate::error::ensure;
use crate::handle::{DeviceId, Handle};
use crate::provider::LaneBox;
use crate::storage::{Block, Table};
use crate::{Ah, Arena, Capacity, Cq, Instant, Qp, QpSizes, Result, Srq, Status};

pub(crate) struct Queues {
    pub(crate) cqs: Table<Cq, CqRecord>,
    pub(crate) qps: Table<Qp, QpRecord>,
    pub(crate) srqs: Table<Srq, SrqRecord>,
    pub(crate) ahs: Table<Ah, AhRecord>,
    pub(crate) attachments: Attachments,
    pub(crate) lanes: Lanes,
    /// Core has made completions ready by itself, and those who wait for them have not been told.
    pub(crate) has_flushed: bool,
    /// Some QP's [`LastWqe`](super::LastWqe) is due.
    pub(crate) has_last_wqes: bool,
    /// The time of the latest poll.
    pub(crate) now: Instant,
}

impl Queues {
    /// The arena bytes for the tables, and for every queue at its largest.
    pub(crate) const fn bytes(capacity: &Capacity) -> usize {
        const fn each(bytes: usize, count: u32) -> usize {
            bytes.saturating_mul(count as usize)
        }
        let (depth, segments) = (capacity.queue_depth(), capacity.segments());
        let spill = Spill::bytes(spill_slots(&QpSizes::new(depth, depth).with_segments(segments)));
        Table::<Cq, CqRecord>::bytes(capacity.cqs())
            .saturating_add(Table::<Qp, QpRecord>::bytes(capacity.qps()))
            .saturating_add(Table::<Srq, SrqRecord>::bytes(capacity.srqs()))
            .saturating_add(Table::<Ah, AhRecord>::bytes(capacity.address_handles()))
            .saturating_add(Attachments::bytes(capacity.attachments()))
            .saturating_add(Lanes::bytes(capacity))
            .saturating_add(each(Ledger::bytes(capacity.cq_depth()), capacity.cqs()))
            .saturating_add(each(spill, capacity.qps()))
            .saturating_add(each(SrqRecord::bytes(depth, segments), capacity.srqs()))
    }

    pub(crate) fn new(arena: Arena, capacity: &Capacity) -> Result<Self> {
        Ok(Self {
            cqs: Table::new(arena, capacity.cqs())?,
            qps: Table::new(arena, capacity.qps())?,
            srqs: Table::new(arena, capacity.srqs())?,
            ahs: Table::new(arena, capacity.address_handles())?,
            attachments: Attachments::new(arena, capacity.attachments())?,
            lanes: Lanes::new(arena, capacity.lanes())?,
            has_flushed: false,
            has_last_wqes: false,
            now: Instant::ZERO,
        })
    }

    /// A QP that takes raw requests.
    #[inline]
    pub(crate) fn raw_qp(&self, qp: Qp) -> Result<&QpRecord> {
        let record = self.qps.get(qp)?;
        ensure(record.is_raw, Status::InvalidParameterMix, "the QP is not a raw one")?;
        record.ensure_attached().map(|()| record)
    }
}

/// All that posting and polling need. The tables hold only the lane's objects, each in the slot that
/// it has in the device's.
pub(crate) struct Parts {
    pub(crate) queues: Queues,
    pub(crate) path: LaneBox,
}

/// The device's ends of its lanes.
pub(crate) struct Lanes {
    pub(super) ends: Block<Option<Near<Parts>>>,
    pub(super) count: u32,
}

impl Lanes {
    /// The arena bytes for every lane at its largest.
    const fn bytes(capacity: &Capacity) -> usize {
        let (lanes, qps) = (capacity.lanes() as usize, capacity.qps());
        let each = Loose::<Parts>::bytes(qps)
            .saturating_add(Arena::bytes_for::<Qp>(qps as usize))
            .saturating_add(Table::<Cq, CqRecord>::bytes(capacity.cqs()))
            .saturating_add(Table::<Qp, QpRecord>::bytes(qps))
            .saturating_add(Table::<Ah, AhRecord>::bytes(capacity.address_handles()));
        Arena::bytes_for::<Option<Near<Parts>>>(lanes).saturating_add(each.saturating_mul(lanes))
    }

    fn new(arena: Arena, count: u32) -> Result<Self> {
        Ok(Self { ends: arena.block(count as usize, |_| None)?, count: 0 })
    }

    #[inline]
    pub(crate) const fn is_empty(&self) -> bool {
        self.count == 0
    }

    /// Tells some clients' lanes that they cannot count on more completions.
    pub(crate) fn recall(&self, which: impl Fn(DeviceId) -> bool) {
        self.ends.iter().flatten().filter(|end| which(end.cq().owner())).for_each(Near::recall);
    }

    /// Tells the lane that has `cq`, if any does, that it has overflowed.
    pub(crate) fn report_overflow(&self, cq: Cq) {
        self.ends.iter().flatten().filter(|end| end.cq() == cq).for_each(Near::report_overflow);
    }
}
