//! The host memory that is set aside for the firmware, and which of its pages the firmware has.

#![allow(unsafe_code)]

use bareverbs::provider::Block;
use bareverbs::{Arena, Error, Result, Status};
use bareverbs_hal::{BusAddr, Dma, Mapped, PAGE_SIZE};

const CHUNK_PAGES: usize = u64::BITS as usize;

pub(super) const SPENT: Error = Error::new(Status::NoMemory, "firmware_bytes");

struct Chunk {
    memory: Mapped,
    /// A bit for each page that the firmware has.
    given: u64,
    /// The same for those in the command that is running.
    offered: u64,
}

pub(super) struct FirmwarePages {
    chunks: Block<Option<Chunk>>,
}

const fn chunks(bytes: usize) -> usize {
    bytes / (CHUNK_PAGES * PAGE_SIZE)
}

impl FirmwarePages {
    pub(super) const fn bytes(firmware_bytes: usize) -> usize {
        Arena::bytes_for::<Option<Chunk>>(chunks(firmware_bytes))
    }

    pub(super) fn new(arena: Arena, firmware_bytes: usize) -> Result<Self> {
        Ok(Self { chunks: arena.block(chunks(firmware_bytes), |_| None)? })
    }

    /// Makes sure that `pages` are at hand.
    pub(super) fn reserve(&mut self, dma: &mut dyn Dma, pages: usize) -> Result<()> {
        let spare = self.chunks.iter().flatten().map(|chunk| chunk.given.count_zeros() as usize);
        let needed = pages.saturating_sub(spare.sum()).div_ceil(CHUNK_PAGES);
        if needed > self.chunks.iter().filter(|slot| slot.is_none()).count() {
            return Err(SPENT);
        }
        for slot in self.chunks.iter_mut().filter(|slot| slot.is_none()).take(needed) {
            *slot = Some(Chunk { memory: dma.allocate(CHUNK_PAGES)?, given: 0, offered: 0 });
        }
        Ok(())
    }

    /// Picks `pages` of those at hand.
    pub(super) fn offer(&mut self, pages: usize) {
        let mut left = 0..pages;
        for chunk in self.chunks.iter_mut().flatten() {
            let free = (0..u64::BITS)
                .map(|page| 1u64.wrapping_shl(page))
                .filter(|bit| chunk.given & bit == 0);
            chunk.offered = free.zip(&mut left).fold(0, |offered, (bit, _)| offered | bit);
        }
    }

    pub(super) fn offered(&self) -> impl Iterator<Item = BusAddr> {
        self.chunks.iter().flatten().flat_map(|chunk| {
            let pages = (0..u64::BITS).filter(|&page| chunk.offered.wrapping_shr(page) & 1 == 1);
            pages.map(|page| chunk.memory.bus().offset((page as usize).wrapping_mul(PAGE_SIZE)))
        })
    }

    pub(super) fn end_offer(&mut self, is_taken: bool) {
        for chunk in self.chunks.iter_mut().flatten() {
            let offered = core::mem::take(&mut chunk.offered);
            chunk.given |= if is_taken { offered } else { 0 };
        }
    }

    /// Says whether the firmware had that page.
    pub(super) fn put_back(&mut self, address: BusAddr) -> bool {
        self.chunks.iter_mut().flatten().any(|chunk| {
            let offset = address.get().wrapping_sub(chunk.memory.bus().get());
            let page = u32::try_from(offset >> PAGE_SIZE.ilog2()).unwrap_or(u32::MAX);
            let bit = 1u64.unbounded_shl(page) & chunk.given;
            let is_it = bit != 0 && offset.is_multiple_of(PAGE_SIZE as u64);
            chunk.given ^= if is_it { bit } else { 0 };
            is_it
        })
    }

    pub(super) fn free_unused(&mut self, dma: &mut dyn Dma) {
        for chunk in self.chunks.iter_mut().filter_map(|slot| slot.take_if(|it| it.given == 0)) {
            // SAFETY: it came from `reserve`, and the firmware has none of its pages.
            unsafe { dma.free(chunk.memory) };
        }
    }

    pub(super) fn given(&self) -> usize {
        self.chunks.iter().flatten().map(|chunk| chunk.given.count_ones() as usize).sum()
    }
}
