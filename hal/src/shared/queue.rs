//! The frames that wait for the stack: a ring of bytes, in which no frame is split.

use bareverbs::provider::Block;
use bareverbs::{Arena, Result};

/// Each frame follows its length.
const PREFIX: usize = size_of::<u16>();

pub(crate) struct Queue {
    bytes: Block<u8>,
    /// Where the oldest frame starts, and where the newest ends.
    head: usize,
    tail: usize,
    /// Where the older frames end, while newer ones have started again from 0.
    wrap: Option<usize>,
}

impl Queue {
    pub(super) fn new(arena: Arena, len: usize) -> Result<Self> {
        Ok(Self { bytes: arena.block(len, |_| 0)?, head: 0, tail: 0, wrap: None })
    }

    /// How many frames of `len` bytes it holds.
    pub(crate) fn capacity(&self, len: usize) -> usize {
        self.bytes.len().checked_div(len.saturating_add(PREFIX)).unwrap_or(0)
    }

    pub(crate) const fn is_empty(&self) -> bool {
        self.head == self.tail && self.wrap.is_none()
    }

    /// Adds the frame that is `start` and then `rest`. Gives `None` if there is no room.
    pub(super) fn push(&mut self, start: &[u8], rest: &[u8]) -> Option<()> {
        let len = u16::try_from(start.len().saturating_add(rest.len())).ok()?;
        let size = usize::from(len).saturating_add(PREFIX);
        let (at, limit, wrap) = match self.wrap {
            Some(_) => (self.tail, self.head, self.wrap),
            None if self.tail.saturating_add(size) <= self.bytes.len() => {
                (self.tail, self.bytes.len(), None)
            }
            None => (0, self.head, Some(self.tail)),
        };
        let (prefix, frame) =
            self.bytes.get_mut(at..limit)?.get_mut(..size)?.split_first_chunk_mut()?;
        let (to_start, to_rest) = frame.split_at_mut_checked(start.len())?;
        *prefix = len.to_ne_bytes();
        to_start.copy_from_slice(start);
        to_rest.copy_from_slice(rest);
        (self.tail, self.wrap) = (at.saturating_add(size), wrap);
        Some(())
    }

    /// Removes the oldest frame, whose bytes last until the next `push`.
    pub(crate) fn pop(&mut self) -> Option<&[u8]> {
        let waiting = self.bytes.get(self.head..self.wrap.unwrap_or(self.tail))?;
        let (prefix, rest) = waiting.split_first_chunk()?;
        let (frame, later) = rest.split_at_checked(u16::from_ne_bytes(*prefix).into())?;
        if later.is_empty() {
            // Starting again from 0 leaves an empty queue all of its room in one piece.
            (self.head, self.tail) = (0, self.wrap.take().map_or(0, |_| self.tail));
        } else {
            self.head = self.head.saturating_add(PREFIX).saturating_add(frame.len());
        }
        Some(frame)
    }
}
