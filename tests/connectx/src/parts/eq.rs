//! An event queue, and its events.

use super::ring::Buffer;
use crate::ifc::*;

/// Consumer indices have 24 bits.
pub(crate) const INDEX_MASK: u32 = 0xff_ffff;

#[derive(Clone, Copy)]
pub(crate) enum QpEvent {
    Established = 0x02,
    Catastrophe = 0x05,
    InvalidRequest = 0x10,
    AccessError = 0x11,
    LastWqe = 0x13,
}

pub(crate) enum Event {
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
    pub(crate) fn entry(&self) -> [u8; 64] {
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

pub(crate) struct Eq {
    pub(crate) buffer: Buffer,
    pub(crate) log_len: u32,
    pub(crate) uar: u32,
    pub(crate) vector: u32,
    /// The types of event that it takes, as bits.
    pub(crate) mask: u64,
    pub(crate) ignores_overrun: bool,
    pub(crate) produced: u32,
    pub(crate) consumed: u32,
    pub(crate) is_armed: bool,
}

impl Eq {
    pub(crate) fn unread(&self) -> u32 {
        self.produced.wrapping_sub(self.consumed) & INDEX_MASK
    }

    /// The bit of its vector, if it is time for that.
    pub(crate) fn fire(&mut self) -> u32 {
        let fires = self.is_armed && self.unread() > 0;
        self.is_armed &= !fires;
        u32::from(fires) << self.vector
    }
}
