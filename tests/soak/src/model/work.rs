//! A request of a send queue.

use std::ops::Range;

use bareverbs::{Opcode, Rkey};

use super::Letter;

#[derive(Clone, Copy)]
pub(crate) enum Verb {
    Send { data: &'static [u8], immediate: Option<u32>, closes: Option<Rkey> },
    Write { data: &'static [u8], immediate: Option<u32> },
    Read { len: usize },
    FetchAdd { add: u64 },
    CompareSwap { expected: u64, new: u64 },
    AtomicWrite { value: u64 },
    Bind,
    Invalidate,
}

/// How a request reaches for the peer's memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Key {
    Region,
    Window,
    /// By the region's key, and past its end.
    OutOfBounds,
    /// By the key of a window that has been closed.
    Stale,
}

#[derive(Clone, Copy)]
pub(crate) struct Work {
    pub(crate) context: u64,
    pub(crate) verb: Verb,
    /// From the start of the peer's region.
    pub(crate) offset: usize,
    pub(crate) key: Key,
    pub(crate) is_inline: bool,
    pub(crate) is_fenced: bool,
    pub(crate) is_batched: bool,
}

impl Work {
    pub(crate) const fn new(verb: Verb) -> Self {
        let key = Key::Region;
        Self {
            context: 0,
            verb,
            offset: 0,
            key,
            is_inline: false,
            is_fenced: false,
            is_batched: false,
        }
    }

    pub(crate) const fn opcode(&self) -> Opcode {
        match self.verb {
            Verb::Send { .. } => Opcode::Send,
            Verb::Write { .. } => Opcode::Write,
            Verb::Read { .. } => Opcode::Read,
            Verb::FetchAdd { .. } => Opcode::FetchAdd,
            Verb::CompareSwap { .. } => Opcode::CompareSwap,
            Verb::AtomicWrite { .. } => Opcode::AtomicWrite,
            Verb::Bind => Opcode::BindWindow,
            Verb::Invalidate => Opcode::Invalidate,
        }
    }

    /// The bytes that it moves.
    pub(crate) const fn len(&self) -> usize {
        match self.verb {
            Verb::Send { data, .. } | Verb::Write { data, .. } => data.len(),
            Verb::Read { len } => len,
            Verb::FetchAdd { .. } | Verb::CompareSwap { .. } | Verb::AtomicWrite { .. } => 8,
            Verb::Bind | Verb::Invalidate => 0,
        }
    }

    pub(crate) const fn place(&self) -> Range<usize> {
        self.offset..self.offset + self.len()
    }

    pub(crate) const fn overlaps(&self, other: &Self) -> bool {
        self.offset < other.place().end && other.offset < self.place().end
    }

    /// Whether it changes the peer's memory.
    pub(crate) const fn stores(&self) -> bool {
        !matches!(self.verb, Verb::Send { .. } | Verb::Read { .. } | Verb::Bind | Verb::Invalidate)
    }

    /// Whether it brings bytes back.
    pub(crate) const fn fetches(&self) -> bool {
        matches!(self.verb, Verb::Read { .. } | Verb::FetchAdd { .. } | Verb::CompareSwap { .. })
    }

    /// Whether the peer must refuse it.
    pub(crate) const fn trespasses(&self) -> bool {
        matches!(self.key, Key::OutOfBounds | Key::Stale)
    }

    /// What it brings to a receive.
    pub(crate) const fn letter(&self) -> Option<Letter<'static>> {
        match self.verb {
            _ if self.trespasses() => None,
            Verb::Send { data, immediate, closes } => {
                Some(Letter { len: data.len(), immediate, closes, body: Some(data) })
            }
            Verb::Write { data, immediate: immediate @ Some(_) } => {
                Some(Letter { len: data.len(), immediate, closes: None, body: None })
            }
            _ => None,
        }
    }
}
