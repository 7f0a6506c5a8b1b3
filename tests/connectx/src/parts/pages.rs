//! The host memory that the firmware holds.

use std::collections::BTreeSet;
use std::ops::Range;

use bareverbs_hal::PAGE_SIZE;

pub(crate) const BOOT_PAGES: usize = 6;
/// More than one mailbox can list.
pub(crate) const INIT_PAGES: usize = 70;

#[derive(Default)]
pub(crate) struct Pages {
    pub(crate) held: BTreeSet<u64>,
    /// What a test has it want besides.
    pub(crate) extra: usize,
    /// Its last event has not been answered.
    pub(crate) has_asked: bool,
    /// It was refused, and asks again only when a command needs room.
    pub(crate) was_refused: bool,
    /// The page that it looked at last.
    pub(crate) cursor: u64,
}

impl Pages {
    pub(crate) fn len(&self) -> usize {
        self.held.len()
    }

    pub(crate) fn suffice_for_init(&self) -> bool {
        self.len() >= BOOT_PAGES + INIT_PAGES
    }

    pub(crate) fn reaches(&self, range: &Range<u64>) -> bool {
        self.held.range(range.start & !(PAGE_SIZE as u64 - 1)..range.end).next().is_some()
    }
}
