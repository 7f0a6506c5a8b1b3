//! The memory that the card can reach. Every access of the model's goes through here.

use std::collections::BTreeMap;
use std::ops::Range;
use std::ptr::NonNull;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU32, AtomicU64, fence};

use bareverbs::provider::{read_shared, write_shared};
use bareverbs_hal::Direction;

use crate::violation::{Report, Rule};

struct Mapping {
    start: NonNull<u8>,
    len: usize,
    direction: Direction,
}

// SAFETY: mapped memory is promised to the card, not to a thread.
unsafe impl Send for Mapping {}

/// An access that fails gives `None`, has no effect, and is a violation.
pub(crate) struct Bus {
    mappings: BTreeMap<u64, Mapping>,
    report: Report,
}

impl Bus {
    pub(crate) fn new(report: Report) -> Self {
        Self { mappings: BTreeMap::new(), report }
    }

    /// # Safety
    ///
    /// `memory` stays valid for `direction` until it is unmapped.
    pub(crate) unsafe fn map(&mut self, address: u64, memory: NonNull<[u8]>, direction: Direction) {
        self.mappings
            .insert(address, Mapping { start: memory.cast(), len: memory.len(), direction });
    }

    /// Removes the mappings that start in `range`.
    pub(crate) fn unmap(&mut self, range: Range<u64>) {
        self.mappings.extract_if(range, |_, _| true).for_each(drop);
    }

    fn pieces(&self, address: u64, len: usize, writes: bool) -> Option<Vec<(NonNull<u8>, usize)>> {
        let (mut pieces, mut done) = (Vec::new(), 0);
        while done < len {
            let at = address.wrapping_add(done as u64);
            let found = self.mappings.range(..=at).next_back().and_then(|(base, mapping)| {
                Some((mapping, usize::try_from(at - base).ok().filter(|&at| at < mapping.len)?))
            });
            let why = match found {
                Some((mapping, offset)) if !writes || mapping.direction != Direction::ToDevice => {
                    let part = (mapping.len - offset).min(len - done);
                    // SAFETY: `offset` is inside the mapping.
                    pieces.push((unsafe { mapping.start.add(offset) }, part));
                    done += part;
                    continue;
                }
                Some(_) => "mapped only for reading",
                None => "not mapped",
            };
            let verb = if writes { "write" } else { "read" };
            self.report
                .note(Rule::Dma, format!("{verb} {len} bytes at {address:#x}: {at:#x} is {why}"));
            return None;
        }
        Some(pieces)
    }

    pub(crate) fn check(&self, address: u64, len: usize, writes: bool) -> Option<()> {
        self.pieces(address, len, writes).map(drop)
    }

    pub(crate) fn read(&self, address: u64, mut into: &mut [u8]) -> Option<()> {
        for (start, len) in self.pieces(address, into.len(), false)? {
            // SAFETY: these bytes are mapped, and `into` is the model's own.
            unsafe { read_shared(start, into.split_off_mut(..len)?) };
        }
        Some(())
    }

    pub(crate) fn read_vec(&self, address: u64, len: usize) -> Option<Vec<u8>> {
        let mut bytes = vec![0; len];
        self.read(address, &mut bytes).map(|()| bytes)
    }

    pub(crate) fn write(&self, address: u64, mut from: &[u8]) -> Option<()> {
        for (start, len) in self.pieces(address, from.len(), true)? {
            // SAFETY: these bytes are mapped for writing, and `from` is the model's own.
            unsafe { write_shared(from.split_off(..len)?, start) };
        }
        Some(())
    }

    /// Writes an entry whose last byte hands it over, so that byte goes last.
    pub(crate) fn publish(&self, address: u64, entry: &[u8; 64]) -> Option<()> {
        self.write(address, &entry[..63])?;
        fence(SeqCst);
        self.write(address + 63, &entry[63..])
    }

    fn word<T>(&self, address: u64, writes: bool) -> Option<NonNull<T>> {
        match self.pieces(address, size_of::<T>(), writes)?[..] {
            [(start, _)] => Some(start.cast()).filter(|word| word.is_aligned()),
            _ => None,
        }
    }

    /// Reads a word of a doorbell record, all at once and before whatever it announces.
    pub(crate) fn record(&self, address: u64) -> Option<u32> {
        // SAFETY: the word is mapped and aligned. It may be read-only, which allows only a relaxed load.
        let word = unsafe { self.word::<AtomicU32>(address, false)?.as_ref() }.load(Relaxed);
        fence(SeqCst);
        Some(u32::from_be(word))
    }

    /// Runs an atomic operation, and gives the old value.
    pub(crate) fn update(&self, address: u64, change: impl Fn(u64) -> Option<u64>) -> Option<u64> {
        // SAFETY: the word is mapped for writing, and aligned.
        let word = unsafe { self.word::<AtomicU64>(address, true)?.as_ref() };
        let (Ok(old) | Err(old)) = word.fetch_update(SeqCst, SeqCst, change);
        Some(old)
    }
}

pub(crate) fn overlaps(range: &Range<u64>, address: u64, len: u64) -> bool {
    address < range.end && range.start < address.saturating_add(len)
}
