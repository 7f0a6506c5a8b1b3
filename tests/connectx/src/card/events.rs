//! Event queues, and the interrupts that they raise.

use super::state::Card;
use crate::ifc::*;
use crate::parts::eq::{Eq, Event, INDEX_MASK};
use crate::parts::limits::LOG_MAX_CQ;
use crate::parts::objects::{Id, Kind};
use crate::parts::refusal::{Outcome, check};
use crate::parts::ring::{Buffer, Paging};
use crate::violation::Rule;

/// How many MSI-X vectors a card has.
pub const VECTORS: u32 = 8;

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
