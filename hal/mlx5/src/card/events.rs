//! Event queues: how the card reports without being asked.

use bareverbs_hal::barrier;
use zerocopy::byteorder::big_endian::{I32, U32};
use zerocopy::{FromBytes, transmute};

use super::registers::Uar;
use super::{Bus, Number};
use crate::memory::Ring;

const COMPLETION: u8 = 0x00;
const ESTABLISHED: u8 = 0x02;
const CQ_ERROR: u8 = 0x04;
const QUEUE_FATAL: u8 = 0x05;
const PORT_CHANGE: u8 = 0x09;
pub(super) const PAGE_REQUEST: u8 = 0x0b;
const INVALID_REQUEST: u8 = 0x10;
const ACCESS_ERROR: u8 = 0x11;
const SRQ_FATAL: u8 = 0x12;
const LAST_WQE: u8 = 0x13;
const SRQ_LIMIT: u8 = 0x14;
/// The driver's own mark on an event that must not be read.
const FORGOTTEN: u8 = 0xff;

pub(super) const FOR_QUEUES: [u8; 9] = [
    ESTABLISHED,
    QUEUE_FATAL,
    INVALID_REQUEST,
    ACCESS_ERROR,
    LAST_WQE,
    CQ_ERROR,
    SRQ_FATAL,
    SRQ_LIMIT,
    PORT_CHANGE,
];

const PORT_DOWN: u8 = 1;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum CardEvent {
    Completion(Number),
    CqError(Number),
    Qp(Number, QpEvent),
    SrqError(Number),
    SrqLimit(Number),
    Port {
        went_down: bool,
    },
    /// The firmware wants this many more pages, or fewer.
    Pages(i32),
    /// One of the Ethernet queues has failed.
    Fatal,
    Forgotten,
    Unknown,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum QpEvent {
    Established,
    Fatal,
    InvalidRequest,
    AccessError,
    LastWqe,
}

/// Several types of event share each of the last four fields.
#[derive(FromBytes)]
#[repr(C)]
struct Entry {
    _reserved_1: u8,
    kind: u8,
    _reserved_2: u8,
    subtype: u8,
    _reserved_3: [u8; 28],
    failed_cq: U32,
    pages: I32,
    _reserved_4: [u8; 12],
    /// 0 for a QP.
    queue_type: u8,
    _reserved_5: [u8; 3],
    number: U32,
    _reserved_6: [u8; 3],
    owner: u8,
}

impl Entry {
    fn event(&self) -> CardEvent {
        let number = Number(self.number.get() & 0xff_ffff);
        let of_qp = |event| match self.queue_type {
            0 => CardEvent::Qp(number, event),
            _ => CardEvent::Fatal,
        };
        match self.kind {
            COMPLETION => CardEvent::Completion(number),
            CQ_ERROR => CardEvent::CqError(Number(self.failed_cq.get() & 0xff_ffff)),
            ESTABLISHED => of_qp(QpEvent::Established),
            QUEUE_FATAL => of_qp(QpEvent::Fatal),
            INVALID_REQUEST => of_qp(QpEvent::InvalidRequest),
            ACCESS_ERROR => of_qp(QpEvent::AccessError),
            LAST_WQE => of_qp(QpEvent::LastWqe),
            SRQ_FATAL => CardEvent::SrqError(number),
            SRQ_LIMIT => CardEvent::SrqLimit(number),
            PORT_CHANGE => CardEvent::Port { went_down: self.subtype == PORT_DOWN },
            PAGE_REQUEST => CardEvent::Pages(self.pages.get()),
            FORGOTTEN => CardEvent::Forgotten,
            _ => CardEvent::Unknown,
        }
    }
}

pub(crate) struct EventQueue {
    pub(crate) number: Number,
    ring: Ring<[u64; 8]>,
    len: u32,
    taken: u32,
    uar: Uar,
    /// The card has been asked for an interrupt, and no event has come since.
    is_armed: bool,
}

impl EventQueue {
    /// `ring` has `len` entries, which the card has yet to write.
    pub(super) const fn over(number: Number, ring: Ring<[u64; 8]>, len: u32, uar: Uar) -> Self {
        Self { number, ring, len, taken: 0, uar, is_armed: false }
    }

    #[inline]
    fn at(&self, position: u32) -> Option<CardEvent> {
        let read = || -> Entry { transmute!(self.ring.get(position)) };
        (read().owner & 1 == u8::from(position & self.len != 0)).then(|| {
            barrier::after_device_wrote();
            read().event()
        })
    }

    /// The events that have not been taken.
    pub(crate) fn pending(&self) -> impl Iterator<Item = CardEvent> {
        (0..self.len).map_while(|ahead| self.at(self.taken.wrapping_add(ahead)))
    }

    #[inline]
    pub(crate) fn take(&mut self, bus: &dyn Bus) -> Option<CardEvent> {
        let event = self.at(self.taken)?;
        self.taken = self.taken.wrapping_add(1);
        self.update(bus, false);
        Some(event)
    }

    /// Drops the unread events of an object that has been reset or destroyed. They would be taken for
    /// those of what now has its number.
    pub(crate) fn forget(&mut self, is_stale: impl Fn(CardEvent) -> bool) {
        for ahead in 0..self.len {
            let position = self.taken.wrapping_add(ahead);
            let Some(event) = self.at(position) else { break };
            if is_stale(event) {
                let mut words = self.ring.get(position);
                words[0] = u64::from_ne_bytes([0, FORGOTTEN, 0, 0, 0, 0, 0, 0]);
                self.ring.set(position, words);
            }
        }
    }

    /// Asks for an interrupt at the next event, or at once if one waits.
    pub(crate) fn arm(&mut self, bus: &dyn Bus) {
        if !self.is_armed {
            self.update(bus, true);
        }
    }

    fn update(&mut self, bus: &dyn Bus, and_arm: bool) {
        bus.write(self.uar.update_eq(and_arm), self.number.0 << 24 | self.taken & 0xff_ffff);
        self.is_armed = and_arm;
    }
}
