//! A safe CQ's record of its requests, from posting until the caller takes their completions.
//!
//! A ledger has one entry for each entry of the device's CQ, and a request holds one throughout,
//! which is why the CQ cannot overflow. An entry is always on one list: the free entries, a QP's
//! outstanding requests, or those that are ready.

use super::Completion;
use crate::storage::Block;
use crate::{Arena, Result};

pub(crate) struct Ledger {
    entries: Block<Entry>,
    /// A stack, so that a program with few requests in flight keeps using the same cache lines.
    first_free: u32,
    ready: List,
}

struct Entry {
    completion: Option<Completion>,
    next: u32,
    /// Rises when a request finishes, so that a late or repeated report of it matches nothing.
    serial: u32,
}

/// A queue of a ledger's entries.
#[derive(Default)]
pub(crate) struct List {
    first: u32,
    last: u32,
    len: u32,
}

impl List {
    #[inline]
    pub(super) const fn len(&self) -> u32 {
        self.len
    }

    #[inline]
    fn push(&mut self, entries: &mut [Entry], index: u32) {
        match entries.get_mut(self.last as usize) {
            Some(last) if self.len > 0 => last.next = index,
            _ => self.first = index,
        }
        self.last = index;
        self.len = self.len.wrapping_add(1);
    }

    #[inline]
    fn pop<'a>(&mut self, entries: &'a mut [Entry]) -> Option<(u32, &'a mut Entry)> {
        self.len = self.len.checked_sub(1)?;
        let entry = entries.get_mut(self.first as usize)?;
        Some((core::mem::replace(&mut self.first, entry.next), entry))
    }
}

impl Entry {
    #[inline]
    const fn wr_id(&self, index: u32) -> u64 {
        (self.serial as u64) << 32 | index as u64
    }
}

impl Ledger {
    pub(crate) const fn bytes(depth: u32) -> usize {
        Arena::bytes_for::<Entry>(depth as usize)
    }

    pub(crate) fn new(arena: Arena, depth: u32) -> Result<Self> {
        let mut next = 0u32;
        let entries = arena.block(depth as usize, |_| {
            next = next.wrapping_add(1);
            Entry { completion: None, next, serial: 0 }
        })?;
        Ok(Self { entries, first_free: 0, ready: List::default() })
    }

    /// The `wr_id` of the request that is recorded next, if there is room for one.
    #[inline]
    pub(super) fn next_wr_id(&self) -> Option<u64> {
        self.entries.get(self.first_free as usize).map(|entry| entry.wr_id(self.first_free))
    }

    /// Records a request at the end of `queue`.
    #[inline]
    pub(super) fn record(
        &mut self,
        queue: &mut List,
        expected: Completion,
    ) -> Option<&mut Completion> {
        let index = self.first_free;
        self.first_free = self.entries.get(index as usize)?.next;
        queue.push(&mut self.entries, index);
        Some(self.entries.get_mut(index as usize)?.completion.insert(expected))
    }

    /// The outstanding request with this `wr_id`.
    #[inline]
    pub(super) fn outstanding(&self, wr_id: u64) -> Option<&Completion> {
        let index = (wr_id & 0xffff_ffff) as u32;
        let entry = self.entries.get(index as usize).filter(|entry| entry.wr_id(index) == wr_id)?;
        entry.completion.as_ref()
    }

    /// Makes the oldest request of `queue` ready, and gives its `wr_id` and its completion to amend.
    #[inline]
    pub(super) fn finish(&mut self, queue: &mut List) -> Option<(u64, &mut Completion)> {
        let (index, _) = queue.pop(&mut self.entries)?;
        self.ready.push(&mut self.entries, index);
        let entry = self.entries.get_mut(index as usize)?;
        let wr_id = entry.wr_id(index);
        entry.serial = entry.serial.wrapping_add(1);
        Some((wr_id, entry.completion.as_mut()?))
    }

    #[inline]
    pub(crate) const fn has_ready(&self) -> bool {
        self.ready.len > 0
    }

    /// Takes the oldest completion that is ready, and frees its entry.
    #[inline]
    pub(super) fn take(&mut self) -> Option<Completion> {
        let (index, entry) = self.ready.pop(&mut self.entries)?;
        entry.next = core::mem::replace(&mut self.first_free, index);
        entry.completion.take()
    }
}
