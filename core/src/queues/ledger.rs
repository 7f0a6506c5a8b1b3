//! A record of requests, from posting until the caller takes their completions.
//!
//! A safe CQ's ledger has one entry for each entry of the device's CQ, and a request holds one
//! throughout, which is why the CQ cannot overflow. An entry is always on one list: the free entries,
//! a QP's outstanding requests, or those that are ready.
//!
//! A safe SRQ has a ledger too, whose requests are on no list. Each moves to a CQ's ledger when it
//! finishes, into room that the SRQ has reserved there.

use super::Completion;
use crate::error::ensure;
use crate::storage::Block;
use crate::{Arena, Result, Status};

/// The bit of a `wr_id` that says that its request is an SRQ's.
pub(super) const FROM_SRQ: u64 = 1 << 31;

pub(crate) struct Ledger {
    /// At least `depth` of them: a ledger that shrinks keeps its entries, since requests are in them.
    entries: Block<Entry>,
    depth: u32,
    /// What is left of `depth` after the requests and the reservations.
    room: u32,
    /// A stack, so that a program with few requests in flight keeps using the same cache lines.
    first_free: u32,
    ready: List,
}

struct Entry {
    completion: Option<Completion>,
    next: u32,
    /// Rises when a request finishes, so that a late or repeated report of it matches nothing.
    serial: u32,
    /// The slot of the SRQ whose reservation it is in.
    srq: Option<u32>,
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

/// Entries that are all free, each pointing to the one after it.
fn free_entries(arena: Arena, depth: u32) -> Result<Block<Entry>> {
    ensure(u64::from(depth) < FROM_SRQ, Status::InvalidParameter, "depth")?;
    let mut next = 0u32;
    arena.block(depth as usize, |_| {
        next = next.wrapping_add(1);
        Entry { completion: None, next, serial: 0, srq: None }
    })
}

impl Ledger {
    pub(crate) const fn bytes(depth: u32) -> usize {
        Arena::bytes_for::<Entry>(depth as usize)
    }

    pub(crate) fn new(arena: Arena, depth: u32) -> Result<Self> {
        let entries = free_entries(arena, depth)?;
        Ok(Self { entries, depth, room: depth, first_free: 0, ready: List::default() })
    }

    /// Does the part of a resize that can fail, and changes nothing that a caller sees.
    pub(super) fn prepare_depth(&mut self, arena: Arena, depth: u32) -> Result<()> {
        let used = self.depth.wrapping_sub(self.room);
        ensure(used <= depth, Status::BufferOverflow, "more requests than that are outstanding")?;
        if self.entries.len() < depth as usize {
            // The last free entry points just past the old ones, where the new ones start.
            let mut entries = free_entries(arena, depth)?;
            entries
                .iter_mut()
                .zip(self.entries.iter_mut())
                .for_each(|(new, old)| core::mem::swap(new, old));
            self.entries = entries;
        }
        Ok(())
    }

    /// Follows [`prepare_depth`](Self::prepare_depth).
    pub(super) const fn set_depth(&mut self, depth: u32) {
        self.room = self.room.wrapping_add(depth).wrapping_sub(self.depth);
        self.depth = depth;
    }

    pub(super) const fn room(&self) -> u32 {
        self.room
    }

    /// Changes the room that is set aside for an SRQ from `old` to `new`, for which there is enough.
    pub(super) const fn reserve(&mut self, old: u32, new: u32) {
        self.room = self.room.wrapping_add(old).wrapping_sub(new);
    }

    /// Ends an SRQ's reservation of `depth`. Its unread completions become ordinary ones; gives how
    /// many there are.
    pub(super) fn release(&mut self, srq: u32, depth: u32) -> u32 {
        let marks = self.entries.iter_mut().filter_map(|entry| entry.srq.take_if(|of| *of == srq));
        let unread = marks.fold(0u32, |count, _| count.wrapping_add(1));
        self.reserve(depth, unread);
        unread
    }

    /// The `wr_id` of the request that is recorded next, if there is room for one.
    #[inline]
    pub(super) fn next_wr_id(&self) -> Option<u64> {
        let entry = self.entries.get(self.first_free as usize).filter(|_| self.room > 0)?;
        Some(entry.wr_id(self.first_free))
    }

    /// Records a request, at the end of `queue` if it is on one.
    #[inline]
    pub(super) fn record(
        &mut self,
        queue: Option<&mut List>,
        expected: Completion,
    ) -> Option<&mut Completion> {
        let index = self.first_free;
        self.first_free = self.entries.get(index as usize)?.next;
        self.room = self.room.wrapping_sub(1);
        if let Some(queue) = queue {
            queue.push(&mut self.entries, index);
        }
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

    /// Takes a request out of an SRQ's ledger. Its room stays taken until it is
    /// [given back](Self::give_back), once the caller has its completion.
    #[inline]
    pub(super) fn hand_over(&mut self, wr_id: u64) -> Option<Completion> {
        let index = (wr_id & 0xffff_ffff) as u32;
        let entry =
            self.entries.get_mut(index as usize).filter(|entry| entry.wr_id(index) == wr_id)?;
        let completion = entry.completion.take()?;
        entry.serial = entry.serial.wrapping_add(1);
        entry.next = core::mem::replace(&mut self.first_free, index);
        Some(completion)
    }

    #[inline]
    pub(super) const fn give_back(&mut self, room: u32) {
        self.room = self.room.wrapping_add(room);
    }

    /// Makes a request ready that the SRQ in slot `srq` has handed over.
    #[inline]
    pub(super) fn adopt(&mut self, srq: u32, completion: Completion) {
        let index = self.first_free;
        let Some(entry) = self.entries.get_mut(index as usize) else { return };
        (entry.completion, entry.srq, self.first_free) = (Some(completion), Some(srq), entry.next);
        self.ready.push(&mut self.entries, index);
    }

    /// How many completions are ready.
    #[inline]
    pub(crate) const fn ready(&self) -> usize {
        self.ready.len as usize
    }

    /// Takes the oldest completion that is ready, and frees its entry. If it was an SRQ's, gives the
    /// slot of that SRQ too, which the room goes back to.
    #[inline]
    pub(super) fn take(&mut self) -> Option<(Completion, Option<u32>)> {
        let (index, entry) = self.ready.pop(&mut self.entries)?;
        entry.next = core::mem::replace(&mut self.first_free, index);
        let srq = entry.srq.take();
        self.room = self.room.wrapping_add(srq.is_none().into());
        Some((entry.completion.take()?, srq))
    }

    /// Takes the first request from entry `from` on, and moves `from` past it.
    pub(super) fn take_any(&mut self, from: &mut usize) -> Option<Completion> {
        self.entries.get_mut(*from..)?.iter_mut().find_map(|entry| {
            *from = from.wrapping_add(1);
            entry.completion.take()
        })
    }
}
