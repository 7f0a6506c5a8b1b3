//! Asking the card for its events.

use bareverbs::Result;

use super::events::{FOR_QUEUES, PAGE_REQUEST};
use super::{Card, EventQueue, Kind};
use crate::ifc::{Fields, create_eq_in, eqc};

/// The card may write this many events before it sees that there is room for them.
const SPARE: u32 = 128;

impl EventQueue {
    pub(super) fn for_pages(card: &mut Card) -> Result<Self> {
        Self::new(card, 1, &[PAGE_REQUEST])
    }

    /// A queue for everything else, with room for `events`.
    pub(crate) fn for_queues(card: &mut Card, events: u32) -> Result<Self> {
        Self::new(card, events, &FOR_QUEUES)
    }

    fn new(card: &mut Card, events: u32, kinds: &[u8]) -> Result<Self> {
        let len = events.saturating_add(SPARE).min(card.caps.event_queue_len).next_power_of_two();
        let span = card.allocate_for_good((len as usize).saturating_mul(size_of::<[u64; 8]>()))?;
        let mut ring = span.ring()?;
        // The card's first lap has an owner bit of 0.
        (0..len).for_each(|index| ring.set(index, [0, 0, 0, 0, 0, 0, 0, 1u64.to_be()]));

        let mask = kinds.iter().fold(0u64, |mask, &kind| mask | 1u64.wrapping_shl(kind.into()));
        let mut input = create_eq_in::ZERO;
        input.set_bytes(create_eq_in::EVENT_BITMASK, &mask.to_be_bytes());
        input
            .part_mut(create_eq_in::EQ_CONTEXT_ENTRY)
            .set(eqc::LOG_EQ_SIZE, len.ilog2())
            .set(eqc::UAR_PAGE, card.uar.number())
            .set(eqc::INTR, card.vector);
        let number = card.create_in(Kind::EQ, &mut input, span)?;
        let number = card.keep(Kind::EQ, number)?;
        Ok(Self::over(number, ring, len, card.uar))
    }
}
