//! The commands that are under way, and those that have ended.

use std::collections::BTreeMap;
use std::ops::Range;

use bareverbs::Instant;

use crate::bus::overlaps;
use crate::ifc::opcode;

pub(crate) const ENTRY_LEN: usize = 64;

pub(crate) struct Pending {
    /// The bus address of its entry.
    pub(crate) address: u64,
    pub(crate) entry: [u8; ENTRY_LEN],
    pub(crate) input: Vec<u8>,
    /// The mailboxes for its output.
    pub(crate) blocks: Vec<u64>,
    /// `None` while it is stalled.
    pub(crate) due: Option<Instant>,
    pub(crate) failure: Option<u8>,
    pub(crate) awaits_pages: bool,
}

#[derive(Default)]
pub(crate) struct CommandQueue {
    pub(crate) high: u32,
    pub(crate) address: Option<u64>,
    pub(crate) pending: BTreeMap<u32, Pending>,
}

impl CommandQueue {
    pub(crate) fn is_idle(&self) -> bool {
        self.pending.is_empty()
    }

    pub(crate) fn next_due(&self) -> Option<Instant> {
        self.pending.values().filter(|it| !it.awaits_pages).filter_map(|it| it.due).min()
    }

    pub(crate) fn reaches(&self, range: &Range<u64>) -> bool {
        let mut written =
            self.pending.values().flat_map(|it| it.blocks.iter().chain([&it.address]));
        written.any(|&address| overlaps(range, address, 1))
    }
}

/// A command that has ended. It prints as one line: its name, then its [fields](Self::fields) as
/// `field=value`, then `status=` if it failed.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct LoggedCommand {
    /// Its [opcode].
    pub opcode: u16,
    /// All of its input.
    pub input: Vec<u8>,
    /// Its [status](crate::ifc::status).
    pub status: u8,
}

pub(crate) fn name_of(code: u16) -> String {
    let known = opcode::NAMES.iter().find(|(known, _)| *known == code);
    known.map_or_else(|| format!("{code:#x}"), |(_, name)| (*name).to_owned())
}
