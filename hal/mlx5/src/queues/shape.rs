//! How a QP's rings lie in its memory: the receive ring, the send ring, and then their record.

use bareverbs::{Arena, Error, QpSizes, Result, Status};

use super::wqe::{BLOCK, UNIT, UNITS_PER_BLOCK};
use super::{RecvQueue, SendQueue, Service};
use crate::card::{Caps, Uar};
use crate::memory::{Record, Span};

/// A control segment has six bits for its entry's length.
const MOST_UNITS: u32 = 63;
/// Counters have 16 bits, and must tell a full ring from an empty one.
const MOST_ENTRIES: u32 = 1 << 15;
/// A datagram's control segment and address.
const LONGEST_HEADER: u32 = 4;
/// The card takes a read of no more than this many units.
const READ_UNITS: u32 = 32;
/// An inline segment's count of bytes.
const COUNT: u32 = 4;

#[derive(Clone, Copy)]
pub(crate) struct Shape {
    sizes: QpSizes,
    pub(super) send_blocks: u32,
    /// 0 if the QP has an SRQ.
    pub(super) recv_entries: u32,
    /// In units.
    pub(super) recv_stride: u32,
}

impl Shape {
    fn send_units(caps: &Caps) -> u32 {
        (caps.send_wqe_bytes / UNIT).min(MOST_UNITS).saturating_sub(LONGEST_HEADER)
    }

    fn max_blocks(caps: &Caps) -> u32 {
        caps.ring_len.min(MOST_ENTRIES)
    }

    /// The least of datagrams take two blocks, and an SRQ has a spare entry.
    pub(crate) fn max_depth(caps: &Caps) -> u32 {
        (Self::max_blocks(caps) / 2).min(caps.srq_len.saturating_sub(1))
    }

    /// For every kind of queue. An SRQ's entry has a link too, and a read's has two headers.
    pub(crate) fn max_segments(caps: &Caps) -> u32 {
        let receives = (caps.recv_wqe_bytes / UNIT).saturating_sub(1);
        Self::send_units(caps).min(receives).min(READ_UNITS - 2)
    }

    pub(crate) fn max_inline(caps: &Caps) -> u32 {
        Self::send_units(caps).saturating_mul(UNIT).saturating_sub(COUNT)
    }

    /// Each of `sizes` is within its own limit.
    pub(crate) fn new(
        service: Service,
        sizes: QpSizes,
        has_srq: bool,
        caps: &Caps,
    ) -> Result<Self> {
        let header: u32 = if service.is_datagram() { LONGEST_HEADER } else { 2 };
        let inline = sizes.max_inline().saturating_add(COUNT).div_ceil(UNIT);
        // An atomic operation fits in one block, like any request with one segment.
        let units = header.saturating_add(sizes.send_segments().max(inline));
        let blocks = sizes.send_depth().saturating_mul(units.div_ceil(UNITS_PER_BLOCK));
        if blocks > Self::max_blocks(caps) {
            let subject = "send_depth is too much for requests of that size";
            return Err(Error::new(Status::InvalidParameterMix, subject));
        }
        let recv_stride = sizes.recv_segments().next_power_of_two();
        // The send ring starts on a block.
        let entries = sizes.recv_depth().max(UNITS_PER_BLOCK.div_ceil(recv_stride));
        let recv_entries = if has_srq { 0 } else { entries.next_power_of_two() };
        Ok(Self { sizes, send_blocks: blocks.next_power_of_two(), recv_entries, recv_stride })
    }

    const fn recv_bytes(&self) -> usize {
        self.recv_entries.saturating_mul(self.recv_stride).saturating_mul(UNIT) as usize
    }

    const fn send_bytes(&self) -> usize {
        self.send_blocks.saturating_mul(BLOCK) as usize
    }

    const fn ring_bytes(&self) -> usize {
        self.recv_bytes().saturating_add(self.send_bytes())
    }

    pub(crate) const fn dma_bytes(&self) -> usize {
        self.ring_bytes().saturating_add(Record::BYTES)
    }

    /// Both rings, and their record.
    pub(crate) fn parts(&self, span: Span) -> Result<[Span; 2]> {
        Ok([span.part(0, self.ring_bytes())?, span.part(self.ring_bytes(), Record::BYTES)?])
    }

    /// The receive ring and the send ring.
    pub(crate) fn rings(&self, span: Span) -> Result<[Span; 2]> {
        Ok([span.part(0, self.recv_bytes())?, span.part(self.recv_bytes(), self.send_bytes())?])
    }

    pub(crate) fn queues(
        &self,
        arena: Arena,
        span: Span,
        uar: Uar,
    ) -> Result<(SendQueue, Option<RecvQueue>)> {
        let ([recv, send], [_, record]) = (self.rings(span)?, self.parts(span)?);
        let recv = (self.recv_entries > 0).then(|| {
            RecvQueue::new(arena, self.sizes.recv_depth(), self.recv_stride, [recv, record])
        });
        Ok((
            SendQueue::new(arena, self.sizes.send_depth(), [send, record], uar)?,
            recv.transpose()?,
        ))
    }
}
