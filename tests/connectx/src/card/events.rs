//! Event queues, and the interrupts that they raise.

use super::capabilities::LOG_MAX_CQ;
use super::commands::{Outcome, check};
use super::objects::{Id, Kind};
use super::ring::{Buffer, Paging};
use super::state::Card;
use crate::ifc::*;
use crate::violation::Rule;

/// How many MSI-X vectors a card has.
pub const VECTORS: u32 = 8;

/// Consumer indices have 24 bits.
pub(super) const INDEX_MASK: u32 = 0xff_ffff;

#[derive(Clone, Copy)]
pub(super) enum QpEvent {
    Established = 0x02,
    Catastrophe = 0x05,
    InvalidRequest = 0x10,
    AccessError = 0x11,
    LastWqe = 0x13,
}

pub(super) enum Event {
    Completion {
        cq: u32,
    },
    Overrun {
        cq: u32,
    },
    Qp(QpEvent, u32),
    SrqLimit {
        rmp: u32,
    },
    Port {
        is_up: bool,
    },
    /// The entries that have ended, as bits.
    Commands(u32),
    Pages(i32),
}

impl Event {
    fn entry(&self) -> [u8; 64] {
        let (kind, subtype, offset, word) = match *self {
            Self::Completion { cq } => (0x00, 0, 24, cq),
            Self::Overrun { cq } => (0x04, 0, 0, cq),
            Self::Qp(kind, qp) => (kind as u8, 0, 24, qp),
            Self::SrqLimit { rmp } => (0x14, 0, 24, rmp),
            Self::Port { is_up } => (0x09, if is_up { 4 } else { 1 }, 8, 1 << 28),
            Self::Commands(slots) => (0x0a, 0, 0, slots),
            Self::Pages(count) => (0x0b, 0, 4, count.cast_unsigned()),
        };
        let mut entry = [0; 64];
        (entry[1], entry[3]) = (kind, subtype);
        put(&mut entry, 32 + offset, word.to_be_bytes());
        if let Self::Overrun { .. } = self {
            entry[32 + 11] = 1;
        }
        entry
    }
}

pub(super) struct Eq {
    buffer: Buffer,
    log_len: u32,
    uar: u32,
    vector: u32,
    /// The types of event that it takes, as bits.
    mask: u64,
    ignores_overrun: bool,
    produced: u32,
    consumed: u32,
    is_armed: bool,
}

impl Eq {
    fn unread(&self) -> u32 {
        self.produced.wrapping_sub(self.consumed) & INDEX_MASK
    }

    /// The bit of its vector, if it is time for that.
    fn fire(&mut self) -> u32 {
        let fires = self.is_armed && self.unread() > 0;
        self.is_armed &= !fires;
        u32::from(fires) << self.vector
    }
}

impl Card {
    pub(super) fn create_eq(&mut self, input: &[u8], output: &mut [u8]) -> Outcome {
        let context = create_eq_in::EQ_CONTEXT_ENTRY.within(input);
        let (log_len, uar) = (eqc::LOG_EQ_SIZE.of(context), eqc::UAR_PAGE.of(context));
        check(log_len <= LOG_MAX_CQ, "log_eq_size")?;
        check(eqc::INTR.of(context) < VECTORS, "intr")?;
        let paging = Paging {
            pages: create_eq_in::PAS.entries(input),
            log_page_size: eqc::LOG_PAGE_SIZE.of(context),
            page_offset: eqc::PAGE_OFFSET.of(context),
        };
        let buffer = Buffer::new(self.bus(), paging, 64 << log_len, true)?;
        let number = self.create(Kind::Eq, &[Id(Kind::Uar, uar)], buffer.ranges())?;
        let eq = Eq {
            buffer,
            log_len,
            uar,
            vector: eqc::INTR.of(context),
            mask: be64(create_eq_in::EVENT_BITMASK.within(input), 0),
            ignores_overrun: eqc::OI.is_set(context),
            produced: 0,
            consumed: 0,
            is_armed: false,
        };
        self.own.eqs.insert(number, eq);
        create_eq_out::EQ_NUMBER.set(output, number);
        Ok(())
    }

    pub(super) fn ring_eq(&mut self, uar: u32, doorbell: u32, arms: bool) {
        let (number, consumed) = (doorbell >> 24, doorbell & INDEX_MASK);
        let Some(eq) = self.own.eqs.get_mut(&number).filter(|eq| eq.uar == uar) else {
            return self.report.note(Rule::Doorbell, format!("UAR {uar:#x} has no EQ {number:#x}"));
        };
        if consumed.wrapping_sub(eq.consumed) & INDEX_MASK > eq.unread() {
            let why = format!("EQ {number:#x} cannot go from {} to {consumed}", eq.consumed);
            return self.report.note(Rule::Doorbell, why);
        }
        (eq.consumed, eq.is_armed) = (consumed, eq.is_armed || arms);
        self.interrupts |= eq.fire();
    }

    /// The EQs that take an event of this type.
    pub(super) fn listeners(&self, event: &Event) -> Vec<u32> {
        let kind = event.entry()[1];
        self.own
            .eqs
            .iter()
            .filter(|(_, eq)| eq.mask >> kind & 1 != 0)
            .map(|(&number, _)| number)
            .collect()
    }

    pub(super) fn raise(&mut self, event: Event) {
        self.listeners(&event).into_iter().for_each(|eq| self.raise_on(eq, &event));
    }

    pub(super) fn raise_on(&mut self, number: u32, event: &Event) {
        match self.faults.eqes.pop_front() {
            Some(forge) => {
                forge(event.entry()).into_iter().for_each(|it| self.write_eqe(number, it))
            }
            None => self.write_eqe(number, event.entry()),
        }
    }

    fn write_eqe(&mut self, number: u32, mut entry: [u8; 64]) {
        let Some(eq) = self.own.eqs.get_mut(&number) else { return };
        if eq.unread() >= 1 << eq.log_len && !eq.ignores_overrun {
            return self.report.note(Rule::Overrun, format!("EQ {number:#x} is full"));
        }
        entry[63] ^= u8::from(eq.produced >> eq.log_len & 1 != 0);
        let slot = eq.produced % (1 << eq.log_len);
        self.env.memory.bus.publish(eq.buffer.address(64 * u64::from(slot)), &entry);
        eq.produced = eq.produced.wrapping_add(1);
        self.interrupts |= eq.fire();
    }
}
