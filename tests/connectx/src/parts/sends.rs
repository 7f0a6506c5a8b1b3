//! A ring of sends.

use super::ring::Buffer;
use super::wqe::{Flaw, UNIT, Wqe};
use crate::bus::Bus;
use crate::ifc::{be16, be32};

const BLOCK_LEN: usize = 64;

/// Its counters are in blocks of 64 bytes.
pub(crate) struct SendRing {
    buffer: Buffer,
    /// Where in the buffer it starts.
    offset: u64,
    pub(crate) blocks: u16,
    record: u64,
    uar: u32,
    /// Up to where the last doorbell went.
    announced: u16,
    /// The next WQE to read.
    pub(crate) next: u16,
    /// The oldest WQE that has not ended.
    pub(crate) oldest: u16,
}

pub(crate) struct Fetched {
    pub(crate) index: u16,
    /// The index of the WQE after it.
    pub(crate) end: u16,
    pub(crate) wqe: Wqe,
    pub(crate) flaw: Option<Flaw>,
}

impl SendRing {
    pub(crate) fn new(buffer: Buffer, offset: u64, blocks: u16, record: u64, uar: u32) -> Self {
        Self { buffer, offset, blocks, record, uar, announced: 0, next: 0, oldest: 0 }
    }

    pub(crate) fn reset(&mut self) {
        (self.announced, self.next, self.oldest) = (0, 0, 0);
    }

    pub(crate) fn has_work(&self) -> bool {
        self.next != self.announced
    }

    /// Takes the doorbell record's word for how far the ring is filled.
    pub(crate) fn catch_up(&mut self, bus: &Bus) -> Result<(), String> {
        let word = bus.record(self.record + 4).ok_or("its doorbell record is not mapped")?;
        let (filled, Self { oldest, announced, blocks, .. }) =
            (be16(&word.to_be_bytes(), 2), &self);
        if !(announced.wrapping_sub(*oldest)..=*blocks).contains(&filled.wrapping_sub(*oldest)) {
            return Err(format!(
                "its record says {filled}, with {oldest}..{announced} of {blocks} in use"
            ));
        }
        self.announced = filled;
        Ok(())
    }

    pub(crate) fn ring(&mut self, bus: &Bus, uar: u32, index: u16) -> Result<(), String> {
        if uar != self.uar {
            return Err(format!("its UAR is {:#x}, not {uar:#x}", self.uar));
        }
        self.catch_up(bus)?;
        // The record may be ahead of a doorbell that was on its way for a while, but never behind.
        match self.announced.wrapping_sub(index).cast_signed() {
            1.. => Ok(()),
            _ if self.announced.wrapping_sub(index) == self.blocks => Ok(()),
            _ => Err(format!("WQE {index} is rung, but its record says {}", self.announced)),
        }
    }

    fn block(&self, bus: &Bus, index: u16) -> Option<Vec<u8>> {
        self.buffer.read(
            bus,
            self.offset + u64::from(index % self.blocks) * BLOCK_LEN as u64,
            BLOCK_LEN,
        )
    }

    /// Reads the next WQE of queue `number`, and leaves it the next.
    pub(crate) fn peek(&self, bus: &Bus, number: u32) -> Option<Fetched> {
        let (index, left) = (self.next, self.announced.wrapping_sub(self.next));
        if left == 0 {
            return None;
        }
        let mut bytes = self.block(bus, index).unwrap_or_else(|| vec![0; BLOCK_LEN]);
        let units = u16::from(bytes[7] & 0x3f);
        let blocks = units.div_ceil(4).clamp(1, left);
        (1..blocks).for_each(|at| {
            bytes.extend(self.block(bus, index.wrapping_add(at)).unwrap_or_default())
        });
        let flaws = [
            (be16(&bytes, 1) != index, "its index is wrong"),
            (be32(&bytes, 4) >> 8 != number, "its queue's number is wrong"),
            (units == 0, "its size is 0"),
            (usize::from(units) * UNIT > bytes.len(), "it ends after what was announced"),
            (bytes[0] != 0, "it has an opcode modifier"),
        ];
        bytes.truncate(usize::from(units.max(1)) * UNIT);
        let flaw = flaws.into_iter().find_map(|(is_so, flaw)| is_so.then_some(flaw));
        Some(Fetched { index, end: index.wrapping_add(blocks), wqe: Wqe(bytes), flaw })
    }
}
