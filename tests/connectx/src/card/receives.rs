//! The rings of receive queues, and the shared ones. A receive is read when a message needs it.

use std::ops::Range;

use bareverbs::raw::Sge;

use super::capabilities::{LOG_MAX_QUEUE, MAX_RECEIVE_WQE};
use super::commands::{Outcome, check};
use super::events::Event;
use super::objects::{Id, Kind, named};
use super::ring::{Buffer, Paging};
use super::state::Card;
use super::wqe::{UNIT, receive_list};
use crate::bus::Bus;
use crate::ifc::*;
use crate::violation::{Report, Rule};

const LINKED_LIST: u32 = 0;
pub(super) const CYCLIC: u32 = 1;
const READY: u32 = 1;

pub(super) struct Receive {
    /// What its CQE calls it.
    pub(super) index: u16,
    pub(super) segments: Vec<Sge>,
}

pub(super) struct ReceiveRing {
    buffer: Buffer,
    len: u16,
    stride: usize,
    record: u64,
    pub(super) taken: u16,
    /// The next WQE, if each starts with a link to the one after it.
    head: Option<u16>,
}

/// The buffer of the work queue context `wq`, and all the memory that the queue uses.
pub(super) fn work_queue(bus: &Bus, wq: &[u8]) -> Outcome<(Buffer, Vec<Range<u64>>)> {
    let (log_len, log_stride) = (wq::LOG_WQ_SZ.of(wq), wq::LOG_WQ_STRIDE.of(wq));
    check(log_len <= LOG_MAX_QUEUE, "log_wq_sz")?;
    check((4..=MAX_RECEIVE_WQE.ilog2()).contains(&log_stride), "log_wq_stride")?;
    check(!wq::WQ_SIGNATURE.is_set(wq), "wq_signature")?;
    let paging = Paging {
        pages: wq::PAS.entries(wq),
        log_page_size: wq::LOG_WQ_PG_SZ.of(wq),
        page_offset: wq::PAGE_OFFSET.of(wq),
    };
    let buffer = Buffer::new(bus, paging, 1 << (log_len + log_stride), false)?;
    buffer.ranges_with(bus, wq::DBR_ADDR.get(wq), 4).map(|memory| (buffer, memory))
}

impl ReceiveRing {
    pub(super) fn cyclic(buffer: Buffer, len: u16, stride: usize, record: u64) -> Self {
        Self { buffer, len, stride, record, taken: 0, head: None }
    }

    pub(super) fn of_work_queue(buffer: Buffer, wq: &[u8]) -> Outcome<Self> {
        let (len, stride) = (1 << wq::LOG_WQ_SZ.of(wq), 1 << wq::LOG_WQ_STRIDE.of(wq));
        let is_linked = wq::WQ_TYPE.of(wq) == LINKED_LIST;
        check(is_linked || wq::WQ_TYPE.of(wq) == CYCLIC, "wq_type")?;
        Ok(Self {
            head: is_linked.then_some(0),
            ..Self::cyclic(buffer, len, stride, wq::DBR_ADDR.get(wq))
        })
    }

    pub(super) fn reset(&mut self) {
        (self.taken, self.head) = (0, self.head.map(|_| 0));
    }

    fn waiting(&self, bus: &Bus) -> u16 {
        bus.record(self.record)
            .map_or(0, |word| be16(&word.to_be_bytes(), 2).wrapping_sub(self.taken))
    }

    pub(super) fn take(&mut self, bus: &Bus, report: &Report) -> Option<Receive> {
        let (waiting, index) = (self.waiting(bus), self.head.unwrap_or(self.taken));
        if waiting == 0 {
            return None;
        } else if waiting > self.len {
            report
                .note(Rule::Doorbell, format!("{waiting} receives wait in a ring of {}", self.len));
            return None;
        } else if self.head.is_some_and(|head| head >= self.len) {
            report
                .note(Rule::Wqe, format!("a receive links to {index}, in a ring of {}", self.len));
            return None;
        }
        let wqe =
            self.buffer.read(bus, u64::from(index % self.len) * self.stride as u64, self.stride)?;
        (self.taken, self.head) = (self.taken.wrapping_add(1), self.head.map(|_| be16(&wqe, 2)));
        Some(Receive {
            index,
            segments: receive_list(&wqe[if self.head.is_some() { UNIT } else { 0 }..]),
        })
    }
}

/// A shared receive queue.
pub(super) struct Rmp {
    context: Vec<u8>,
    ring: ReceiveRing,
    pub(super) pd: u32,
    limit: u16,
}

impl Card {
    pub(super) fn create_rmp(&mut self, input: &[u8], output: &mut [u8]) -> Outcome {
        let context = create_rmp_in::CTX.within(input);
        let wq = rmpc::WQ.within(context);
        check(rmpc::STATE.of(context) == READY, "state")?;
        let (buffer, memory) = work_queue(self.bus(), wq)?;
        let (ring, pd) = (ReceiveRing::of_work_queue(buffer, wq)?, wq::PD.of(wq));
        let number = self.create(Kind::Rmp, &[Id(Kind::Pd, pd)], memory)?;
        let context = context[..rmpc::LAYOUT.len].to_vec();
        self.own.rmps.insert(number, Rmp { context, ring, pd, limit: wq::LWM.get(wq) });
        create_rmp_out::RMPN.set(output, number);
        Ok(())
    }

    pub(super) fn modify_rmp(&mut self, input: &[u8], _: &mut [u8]) -> Outcome {
        let rmp = named(&mut self.own.rmps, Kind::Rmp, modify_rmp_in::RMPN.of(input))?;
        let context = modify_rmp_in::CTX.within(input);
        check(modify_rmp_in::RMP_STATE.of(input) == READY, "rmp_state")?;
        check(rmpc::STATE.of(context) == READY, "state")?;
        if rmp_bitmask::LWM.is_set(modify_rmp_in::BITMASK.within(input)) {
            let limit = wq::LWM.get(rmpc::WQ.within(context));
            check(limit <= rmp.ring.len, "lwm")?;
            rmp.limit = limit;
        }
        Ok(())
    }

    pub(super) fn query_rmp(&mut self, input: &[u8], output: &mut [u8]) -> Outcome {
        let rmp = named(&mut self.own.rmps, Kind::Rmp, query_rmp_in::RMPN.of(input))?;
        let context = query_rmp_out::RMP_CONTEXT.within_mut(output);
        put(context, 0, &rmp.context);
        wq::LWM.set(rmpc::WQ.within_mut(context), rmp.limit);
        Ok(())
    }

    pub(super) fn take_shared(&mut self, number: u32) -> Option<Receive> {
        let (rmp, bus) = (self.own.rmps.get_mut(&number)?, &self.env.memory.bus);
        let receive = rmp.ring.take(bus, &self.report)?;
        if rmp.ring.waiting(bus) < rmp.limit {
            rmp.limit = 0;
            self.raise(Event::SrqLimit { rmp: number });
        }
        Some(receive)
    }

    /// Linux needs one to exist. The model has no XRC QP that could use it.
    pub(super) fn create_xrc_srq(&mut self, input: &[u8], output: &mut [u8]) -> Outcome {
        let context = create_xrc_srq_in::XRC_SRQ_CONTEXT_ENTRY.within(input);
        let uses =
            [(Kind::Pd, xrc_srqc::PD), (Kind::Cq, xrc_srqc::CQN), (Kind::Xrcd, xrc_srqc::XRCD)];
        let number = self.create(
            Kind::XrcSrq,
            &uses.map(|(kind, it)| Id(kind, it.of(context))),
            Vec::new(),
        )?;
        create_xrc_srq_out::XRC_SRQN.set(output, number);
        Ok(())
    }
}
