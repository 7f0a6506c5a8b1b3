//! A completion queue's ring, and asking for an event when it gets an entry.

use bareverbs::{Arm, Result};
use bareverbs_hal::barrier;
use zerocopy::transmute;

use super::cqe::{Cqe, UNWRITTEN};
use crate::card::{Card, Doorbell, Kind, Number, Uar};
use crate::ifc::{Fields, cqc, create_cq_in};
use crate::memory::{Record, Ring, Span};

/// The words in an entry. The last ends with its kind and its owner bit.
const WORDS: usize = 8;
const LAST: usize = WORDS - 1;

pub(crate) struct CqRing {
    words: Ring<[u64; WORDS]>,
    record: Record,
    len: u32,
    taken: u32,
    pub(crate) has_overflowed: bool,
}

impl CqRing {
    /// The card counts a ring that is full as one that has overflowed.
    pub(crate) const fn len(depth: u32) -> u32 {
        depth.saturating_add(1).next_power_of_two()
    }

    const fn ring_bytes(depth: u32) -> usize {
        (Self::len(depth) as usize).saturating_mul(size_of::<[u64; WORDS]>())
    }

    pub(crate) const fn dma_bytes(depth: u32) -> usize {
        Self::ring_bytes(depth).saturating_add(Record::BYTES)
    }

    /// Its events go to the queue `events`.
    pub(crate) fn create(
        card: &mut Card,
        span: Span,
        depth: u32,
        events: Number,
    ) -> Result<(Alarm, Self)> {
        let ring = span.part(0, Self::ring_bytes(depth))?;
        let (record, len) = (span.part(ring.len(), Record::BYTES)?, Self::len(depth));
        let (words, taken) = (ring.ring()?, 0);
        let mut cq =
            Self { words, record: Record::new(record)?, len, taken, has_overflowed: false };
        (0..len).for_each(|at| cq.set_word(at, LAST, u64::from(UNWRITTEN << 4 | 1).to_be()));

        let mut input = create_cq_in::ZERO;
        input
            .part_mut(create_cq_in::CQ_CONTEXT)
            .set(cqc::LOG_CQ_SIZE, len.ilog2())
            .set(cqc::UAR_PAGE, card.uar.number())
            .set(cqc::C_EQN_OR_APU_ELEMENT, events)
            .set(cqc::DBR_ADDR, record.bus().get());
        let number = card.create_in(Kind::CQ, &mut input, ring)?;
        Ok((Alarm { number, uar: card.uar, sequence: 0, armed: None }, cq))
    }

    #[inline]
    fn word(&self, position: u32, word: usize) -> u64 {
        self.words.entry(position).word(word)
    }

    fn set_word(&mut self, position: u32, word: usize, value: u64) {
        self.words.entry(position).set(word, [value]);
    }

    /// The owner bit of an entry that the card has written is the parity of its lap.
    #[inline]
    const fn lap(&self, position: u32) -> u8 {
        (position & self.len != 0) as u8
    }

    #[inline]
    fn at(&self, position: u32) -> Option<Cqe> {
        let entry = self.words.entry(position);
        let [.., last] = entry.word(LAST).to_ne_bytes();
        if last & 1 != self.lap(position) || last >> 4 == UNWRITTEN {
            return None;
        }
        barrier::after_device_wrote();
        Some(transmute!([3, 4, 5, 6, LAST].map(|word| entry.word(word))))
    }

    /// Takes the oldest entry, and tells the card that it has that room again.
    #[inline]
    pub(crate) fn take(&mut self) -> Option<Cqe> {
        self.at(self.taken).inspect(|_| self.skip(1))
    }

    #[inline]
    fn skip(&mut self, entries: u32) {
        self.taken = self.taken.wrapping_add(entries);
        self.record.set_first(self.taken & 0xff_ffff);
    }

    /// The entries that have not been taken.
    pub(crate) fn pending(&self) -> impl Iterator<Item = Cqe> {
        (0..self.len).map_while(|ahead| self.at(self.taken.wrapping_add(ahead)))
    }

    pub(crate) fn count(&self) -> u32 {
        self.pending().fold(0, |count: u32, _| count.wrapping_add(1))
    }

    /// Whether the card may have had no room for something.
    pub(super) fn is_full(&self) -> bool {
        self.has_overflowed || self.count().wrapping_add(1) >= self.len
    }

    /// Removes the entries that `is_stale` picks, by moving older ones over them.
    pub(super) fn purge(&mut self, mut is_stale: impl FnMut(&Cqe) -> bool) {
        let (mut removed, taken) = (0u32, self.taken);
        for from in (0..self.count()).rev().map(|ahead| taken.wrapping_add(ahead)) {
            let to = from.wrapping_add(removed);
            if self.at(from).is_some_and(|entry| is_stale(&entry)) {
                removed = removed.wrapping_add(1);
            } else if to != from {
                (0..LAST).for_each(|word| self.set_word(to, word, self.word(from, word)));
                let last = u64::from_be(self.word(from, LAST)) & !1 | u64::from(self.lap(to));
                self.set_word(to, LAST, last.to_be());
            }
        }
        barrier::before_device_reads();
        self.skip(removed);
    }
}

/// The part of a CQ that its events change. It stays with the driver while a lane has the ring.
pub(crate) struct Alarm {
    pub(crate) number: Number,
    uar: Uar,
    /// The count of its events, by which the card tells a new request from one that it has met.
    sequence: u32,
    armed: Option<Arm>,
}

impl Alarm {
    pub(crate) const fn is_armed(&self) -> bool {
        self.armed.is_some()
    }

    /// Asks for an event when the ring gets an entry after those that it has. Says whether it has any.
    pub(crate) fn arm(&mut self, ring: &mut CqRing, card: &dyn Doorbell, arm: Arm) -> bool {
        let count = ring.count();
        if self.armed != Some(Arm::Next) && self.armed != Some(arm) {
            let seen = ring.taken.wrapping_add(count) & 0xff_ffff;
            let request = (self.sequence & 3) << 28 | u32::from(arm == Arm::Solicited) << 24 | seen;
            ring.record.set_second(request);
            let value = u64::from(request) << 32 | u64::from(self.number);
            card.ring(self.uar.arm_cq(), value.to_be_bytes());
            self.armed = Some(arm);
        }
        count > 0
    }

    pub(crate) const fn note_event(&mut self) {
        (self.sequence, self.armed) = (self.sequence.wrapping_add(1), None);
    }
}
