//! The local memory of requests: one region, split into slots.

use anyhow::{Context, Result, anyhow, ensure};
use bareverbs::{Buffer, Completion};

use crate::dice::Dice;
use crate::estate::{GUARD, Guards};

/// What memory holds before a receive or a read fills it.
pub(crate) static BLANK: [u8; 1 << 16] = [0xee; _];
pub(crate) const MAX_SEGMENTS: u32 = 3;
/// The guard bytes on either side of each segment.
const MARGIN: [u8; 7] = [GUARD; _];

pub(crate) struct Slab {
    free: Vec<Buffer>,
    guards: Guards,
}

impl Slab {
    /// The length of a region whose slots each hold `room` bytes.
    pub(crate) const fn region_len(slots: usize, room: usize) -> usize {
        slots * (room + 2 * MARGIN.len())
    }

    pub(crate) fn new((mut first, guards): (Buffer, Guards), slots: usize) -> Result<Self> {
        let stride = first.len() / slots;
        let rest = (1..slots).rev().map(|slot| first.split_off(slot * stride));
        let mut free = rest.collect::<Result<Vec<_>, _>>()?;
        free.push(first);
        Ok(Self { free, guards })
    }

    /// Whether it can lend the segments of so many requests.
    pub(crate) fn has_room_for(&self, requests: usize) -> bool {
        self.free.len() >= requests * MAX_SEGMENTS as usize
    }

    /// `bytes` in uneven segments, some of them empty.
    pub(crate) fn scatter(&mut self, mut bytes: &[u8], dice: &mut Dice) -> Result<Vec<Buffer>> {
        let segments = dice.of(&[1, 1, 2, MAX_SEGMENTS]);
        let segment = |left| {
            let (part, rest) =
                bytes.split_at(if left == 0 { bytes.len() } else { dice.usize(..=bytes.len()) });
            let (mut buffer, end) =
                (self.free.pop().context("no slot")?, MARGIN.len() + part.len());
            buffer[..MARGIN.len()].copy_from_slice(&MARGIN);
            buffer[end..][..MARGIN.len()].copy_from_slice(&MARGIN);
            buffer.set_range(MARGIN.len()..end)?;
            buffer.copy_from_slice(part);
            bytes = rest;
            Ok(buffer)
        };
        (0..segments).rev().map(segment).collect()
    }

    /// Takes a completion's buffers back, and gives their bytes.
    pub(crate) fn gather(&mut self, done: &mut Completion) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        while let Some(buffer) = done.take_buffer() {
            bytes.extend_from_slice(&buffer);
            self.take_back(buffer)?;
        }
        Ok(bytes)
    }

    pub(crate) fn take_back(&mut self, mut buffer: Buffer) -> Result<()> {
        let active = buffer.range();
        buffer.reset_range();
        let is_intact =
            buffer[..active.start] == MARGIN && buffer[active.end..].starts_with(&MARGIN);
        ensure!(is_intact, "a guard byte beside a segment changed");
        self.free.push(buffer);
        Ok(())
    }

    /// Puts the region together again, which takes every slot.
    pub(crate) fn into_region(mut self) -> Result<(Buffer, Guards)> {
        self.free.sort_by_key(|buffer| buffer.as_ptr());
        let mut slots = self.free.into_iter();
        let mut whole = slots.next().context("no buffer came back")?;
        let joined = slots.try_for_each(|slot| whole.join(slot));
        joined.map_err(|_| anyhow!("a buffer never came back"))?;
        Ok((whole, self.guards))
    }
}
