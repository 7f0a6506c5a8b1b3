//! The ring of a receive queue, which may be shared. A receive is read when a message needs it.

use std::ops::Range;

use bareverbs::raw::Sge;

use super::limits::{LOG_MAX_QUEUE, MAX_RECEIVE_WQE};
use super::refusal::{Outcome, check};
use super::ring::{Buffer, Paging};
use super::wqe::{UNIT, receive_list};
use crate::bus::Bus;
use crate::ifc::*;
use crate::violation::{Report, Rule};

const LINKED_LIST: u32 = 0;
pub(crate) const CYCLIC: u32 = 1;

pub(crate) struct Receive {
    /// What its CQE calls it.
    pub(crate) index: u16,
    pub(crate) segments: Vec<Sge>,
}

pub(crate) struct ReceiveRing {
    buffer: Buffer,
    pub(crate) len: u16,
    stride: usize,
    record: u64,
    pub(crate) taken: u16,
    /// The next WQE, if each starts with a link to the one after it.
    head: Option<u16>,
}

/// The buffer of the work queue context `wq`, and all the memory that the queue uses.
pub(crate) fn work_queue(bus: &Bus, wq: &[u8]) -> Outcome<(Buffer, Vec<Range<u64>>)> {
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
    pub(crate) fn cyclic(buffer: Buffer, len: u16, stride: usize, record: u64) -> Self {
        Self { buffer, len, stride, record, taken: 0, head: None }
    }

    pub(crate) fn of_work_queue(buffer: Buffer, wq: &[u8]) -> Outcome<Self> {
        let (len, stride) = (1 << wq::LOG_WQ_SZ.of(wq), 1 << wq::LOG_WQ_STRIDE.of(wq));
        let is_linked = wq::WQ_TYPE.of(wq) == LINKED_LIST;
        check(is_linked || wq::WQ_TYPE.of(wq) == CYCLIC, "wq_type")?;
        Ok(Self {
            head: is_linked.then_some(0),
            ..Self::cyclic(buffer, len, stride, wq::DBR_ADDR.get(wq))
        })
    }

    pub(crate) fn reset(&mut self) {
        (self.taken, self.head) = (0, self.head.map(|_| 0));
    }

    pub(crate) fn waiting(&self, bus: &Bus) -> u16 {
        bus.record(self.record)
            .map_or(0, |word| be16(&word.to_be_bytes(), 2).wrapping_sub(self.taken))
    }

    pub(crate) fn take(&mut self, bus: &Bus, report: &Report) -> Option<Receive> {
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
pub(crate) struct Rmp {
    pub(crate) context: Vec<u8>,
    pub(crate) ring: ReceiveRing,
    pub(crate) pd: u32,
    pub(crate) limit: u16,
}
