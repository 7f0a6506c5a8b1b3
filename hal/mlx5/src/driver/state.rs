//! What the driver keeps of a device's objects, besides their rings.

use bareverbs::{Arena, Capacity, Cq, Instant, PortEvents, Qp, Result, Srq, Text};
use bareverbs_hal::Random;

use super::records::{CqRecord, QpRecord, Region, SrqRecord};
use crate::Config;
use crate::card::{Card, EventQueue, Number};
use crate::port::{Groups, Port};
use crate::queues::{Directory, RecvQueue, Rings, SendQueue, SrqRing, Table};

pub(super) struct State {
    pub(super) name: Text,
    pub(super) capacity: Capacity,
    pub(super) arena: Arena,
    pub(super) random: Random,
    pub(super) events: EventQueue,
    pub(super) port: Port,
    pub(super) groups: Groups,
    pub(super) pds: Table<Number>,
    pub(super) regions: Table<Region>,
    pub(super) cqs: Table<CqRecord>,
    pub(super) qps: Table<QpRecord>,
    pub(super) srqs: Table<SrqRecord>,
    pub(super) cq_numbers: Directory<Cq>,
    pub(super) qp_numbers: Directory<Qp>,
    pub(super) srq_numbers: Directory<Srq>,
    /// The interface's, when paths were last given their MAC addresses.
    pub(super) epoch: u32,
    /// When the address handles that are in use next ask for their neighbours.
    pub(super) next_review: Instant,
    /// What the next poll has to report.
    pub(super) changes: PortEvents,
    pub(super) has_reported_failure: bool,
    pub(super) lanes: u32,
}

/// All that a verb works with.
pub(super) struct Driver<'a> {
    pub(super) card: &'a mut Card,
    pub(super) rings: &'a mut Rings,
    pub(super) state: &'a mut State,
}

pub(super) const fn ring_counts(capacity: &Capacity) -> [u32; 4] {
    [capacity.cqs(), capacity.qps(), capacity.srqs(), capacity.address_handles()]
}

impl State {
    /// Builds the driver's own queues on a card that has started.
    pub(super) fn new(
        card: &mut Card,
        config: &Config,
        random: Random,
        arena: Arena,
    ) -> Result<Self> {
        let capacity = config.capacity;
        // A QP may be established, fail and reach its last receive before any of that is read.
        let events =
            capacity.qps().saturating_mul(3).saturating_add(capacity.cqs().saturating_mul(2));
        let events = EventQueue::for_queues(card, events.saturating_add(capacity.srqs()))?;
        Ok(Self {
            name: config.name.unwrap_or_default(),
            capacity,
            arena,
            random,
            port: Port::new(card, arena, config, events.number)?,
            events,
            groups: Groups::new(arena, capacity.attachments())?,
            pds: Table::new(arena, capacity.pds() as usize)?,
            regions: Table::new(arena, capacity.regions() as usize)?,
            cqs: Table::new(arena, capacity.cqs() as usize)?,
            qps: Table::new(arena, capacity.qps() as usize)?,
            srqs: Table::new(arena, capacity.srqs() as usize)?,
            cq_numbers: Directory::new(arena, capacity.cqs())?,
            qp_numbers: Directory::new(arena, capacity.qps())?,
            srq_numbers: Directory::new(arena, capacity.srqs())?,
            epoch: 0,
            next_review: Instant::ZERO,
            changes: PortEvents::empty(),
            has_reported_failure: false,
            lanes: 0,
        })
    }
}

impl Config {
    /// The arena bytes that are enough for everything in the capacity at its largest, if an `Hca`
    /// has no more than 64. The rings are not in the arena but in DMA memory.
    pub const fn arena_bytes(&self) -> usize {
        const fn each(bytes: usize, count: u32) -> usize {
            bytes.saturating_mul(count as usize)
        }
        let capacity = &self.capacity;
        let (depth, rings) = (capacity.queue_depth(), Rings::bytes(ring_counts(capacity)));
        let lane = rings.saturating_add(Arena::bytes_for::<(Rings, [u8; 64])>(1));
        capacity
            .device_bytes()
            .saturating_add(Card::bytes(self))
            .saturating_add(Port::bytes(self))
            .saturating_add(Groups::bytes(capacity.attachments()))
            .saturating_add(Table::<Number>::bytes(capacity.pds()))
            .saturating_add(Table::<Region>::bytes(capacity.regions()))
            .saturating_add(Table::<CqRecord>::bytes(capacity.cqs()))
            .saturating_add(Table::<QpRecord>::bytes(capacity.qps()))
            .saturating_add(Table::<SrqRecord>::bytes(capacity.srqs()))
            .saturating_add(Directory::<Cq>::bytes(capacity.cqs()))
            .saturating_add(Directory::<Qp>::bytes(capacity.qps()))
            .saturating_add(Directory::<Srq>::bytes(capacity.srqs()))
            .saturating_add(rings)
            .saturating_add(each(SendQueue::bytes(depth), capacity.qps()))
            .saturating_add(each(RecvQueue::bytes(depth), capacity.qps()))
            .saturating_add(each(SrqRing::bytes(depth), capacity.srqs()))
            .saturating_add(each(lane, capacity.lanes()))
    }
}
