//! Completion queues: their entries, their arming, and their overrun.

use super::state::Card;
use crate::ifc::*;
use crate::parts::cq::{Armed, Cq, Cqe};
use crate::parts::eq::{Event, INDEX_MASK};
use crate::parts::limits::LOG_MAX_CQ;
use crate::parts::objects::{Id, Kind, named};
use crate::parts::refusal::{Outcome, check};
use crate::parts::ring::{Buffer, Paging};
use crate::violation::Rule;

impl Card {
    pub(super) fn create_cq(&mut self, input: &[u8], output: &mut [u8]) -> Outcome {
        let context = &input[create_cq_in::CQ_CONTEXT.range()];
        let (log_len, record) = (cqc::LOG_CQ_SIZE.of(context), cqc::DBR_ADDR.get(context));
        check(log_len <= LOG_MAX_CQ, "log_cq_size")?;
        check(cqc::CQE_SZ.of(context) <= 1, "cqe_sz")?;
        check(!cqc::CC.is_set(context) && !cqc::CQE_COMP_EN.is_set(context), "cc or cqe_comp_en")?;
        let paging = Paging {
            pages: create_cq_in::PAS.entries(input),
            log_page_size: cqc::LOG_PAGE_SIZE.of(context),
            page_offset: cqc::PAGE_OFFSET.of(context),
        };
        let stride = 64 << cqc::CQE_SZ.of(context);
        let buffer = Buffer::new(self.bus(), paging, stride << log_len, true)?;
        let uses = [
            Id(Kind::Uar, cqc::UAR_PAGE.of(context)),
            Id(Kind::Eq, cqc::C_EQN_OR_APU_ELEMENT.of(context)),
        ];
        let number = self.create(Kind::Cq, &uses, buffer.ranges_with(self.bus(), record, 8)?)?;
        let cq = Cq {
            context: context.to_vec(),
            buffer,
            log_len,
            stride,
            record,
            produced: 0,
            solicited: None,
            armed: Armed::No,
            events: 0,
            has_overrun: false,
        };
        self.own.cqs.insert(number, cq);
        create_cq_out::CQN.set(output, number);
        Ok(())
    }

    pub(super) fn query_cq(&mut self, input: &[u8], output: &mut [u8]) -> Outcome {
        let cq = named(&mut self.own.cqs, Kind::Cq, query_cq_in::CQN.of(input))?;
        let context = query_cq_out::CQ_CONTEXT.within_mut(output);
        put(context, 0, &cq.context);
        cqc::PRODUCER_COUNTER.set(context, cq.produced);
        Ok(())
    }

    /// Moderation is accepted, and has no effect. Resizing is not offered.
    pub(super) fn modify_cq(&mut self, input: &[u8], _: &mut [u8]) -> Outcome {
        self.own.objects.find(Kind::Cq, modify_cq_in::CQN.of(input))?;
        check(!nop_in::OP_MOD.is_set(input), "op_mod")
    }

    pub(super) fn arm_cq(&mut self, uar: u32, doorbell: [u8; 8]) {
        let (word, number) = (be32(&doorbell, 0), be32(&doorbell, 4) & INDEX_MASK);
        let note =
            |why: &str| self.report.note(Rule::Doorbell, format!("arming CQ {number:#x}: {why}"));
        let Some(cq) =
            self.own.cqs.get_mut(&number).filter(|cq| cqc::UAR_PAGE.of(&cq.context) == uar)
        else {
            return note(&format!("UAR {uar:#x} has no such CQ"));
        };
        let (sequence, consumed) = (word >> 28 & 3, word & INDEX_MASK);
        let unread = cq.produced.wrapping_sub(consumed) & INDEX_MASK;
        if cq.events > 0 && sequence == cq.events.wrapping_sub(1) & 3 {
            // The driver has yet to see the last event, which stands for this arming too.
            return;
        } else if sequence != cq.events & 3 {
            return note(&format!("cmd_sn is {sequence} after {} events", cq.events));
        } else if unread > INDEX_MASK / 2 {
            return note(&format!("{consumed} CQEs are consumed, of {}", cq.produced));
        } else if self
            .env
            .memory
            .bus
            .record(cq.record + 4)
            .is_some_and(|it| it >> 28 & 3 != sequence)
        {
            return note("the doorbell record does not say so");
        }
        let is_for_solicited = word >> 24 & 1 != 0;
        cq.armed = cq.armed.max(if is_for_solicited { Armed::ForSolicited } else { Armed::ForAny });
        let has_solicited = cq.solicited.is_some_and(|at| cq.produced.wrapping_sub(at) < unread);
        if has_solicited || unread > 0 && !is_for_solicited {
            self.notify(number);
        }
    }

    fn notify(&mut self, number: u32) {
        let Some(cq) = self.own.cqs.get_mut(&number) else { return };
        (cq.armed, cq.events) = (Armed::No, cq.events.wrapping_add(1));
        let eq = cqc::C_EQN_OR_APU_ELEMENT.of(&cq.context);
        self.raise_on(eq, &Event::Completion { cq: number });
    }

    pub(super) fn complete(&mut self, number: u32, cqe: &Cqe) {
        let (entry, is_solicited) = (cqe.entry(), cqe.is_solicited || cqe.is_error());
        match self.faults.cqes.pop_front() {
            Some(forge) => {
                forge(entry).into_iter().for_each(|it| self.write_cqe(number, it, is_solicited))
            }
            None => self.write_cqe(number, entry, is_solicited),
        }
    }

    fn write_cqe(&mut self, number: u32, mut entry: [u8; 64], is_solicited: bool) {
        let Some(cq) = self.own.cqs.get_mut(&number).filter(|cq| !cq.has_overrun) else { return };
        let bus = &self.env.memory.bus;
        let unread = cq.produced.wrapping_sub(bus.record(cq.record).unwrap_or(0)) & INDEX_MASK;
        if unread >= 1 << cq.log_len && !cqc::OI.is_set(&cq.context) {
            cq.has_overrun = true;
            self.report.note(Rule::Overrun, format!("CQ {number:#x} has {unread} unread CQEs"));
            return self.raise(Event::Overrun { cq: number });
        }
        let slot = u64::from(cq.produced % (1 << cq.log_len));
        entry[63] ^= u8::from(cq.produced >> cq.log_len & 1 != 0);
        bus.publish(cq.buffer.address((slot + 1) * cq.stride - 64), &entry);
        cq.produced = cq.produced.wrapping_add(1);
        cq.solicited = is_solicited.then_some(cq.produced).or(cq.solicited);
        if cq.armed == Armed::ForAny || cq.armed == Armed::ForSolicited && is_solicited {
            self.notify(number);
        }
    }
}
