//! The memory of a queue: a list of pages, and a doorbell record.

use std::ops::Range;

use bareverbs_hal::PAGE_SIZE;

use super::refusal::{Outcome, Refusal, check};
use crate::bus::Bus;

#[derive(Clone)]
pub(crate) struct Buffer {
    pages: Vec<u64>,
    page_size: u64,
    /// Where in the first page it starts.
    start: u64,
    len: u64,
}

/// How a context describes its buffer.
pub(crate) struct Paging {
    pub(crate) pages: Vec<u64>,
    /// Counted from 4 KiB.
    pub(crate) log_page_size: u32,
    /// In 64ths of a page.
    pub(crate) page_offset: u32,
}

impl Buffer {
    pub(crate) fn new(bus: &Bus, paging: Paging, len: u64, is_written: bool) -> Outcome<Self> {
        let Paging { mut pages, log_page_size, page_offset } = paging;
        let page_size = (PAGE_SIZE as u64) << log_page_size;
        let start = page_size / 64 * u64::from(page_offset);
        let needed = usize::try_from((start + len).div_ceil(page_size)).unwrap_or(usize::MAX);
        check(pages.len() >= needed, "pas: too few pages for the queue")?;
        pages.truncate(needed);
        check(
            pages.iter().all(|page| page.is_multiple_of(page_size)),
            "pas: not aligned to log_page_size",
        )?;
        let buffer = Self { pages, page_size, start, len };
        let is_mapped = |range: Range<u64>| bus.check(range.start, range.count(), is_written);
        buffer.ranges().into_iter().try_for_each(is_mapped).ok_or_else(Refusal::unmapped)?;
        Ok(buffer)
    }

    pub(crate) fn ranges(&self) -> Vec<Range<u64>> {
        let part = |(number, &page): (u64, &u64)| {
            let first = number * self.page_size;
            let end = (self.start + self.len - first).min(self.page_size);
            page + self.start.saturating_sub(first)..page.saturating_add(end)
        };
        (0..).zip(&self.pages).map(part).collect()
    }

    /// As [`ranges`](Self::ranges), with the doorbell record at `record`, once that is checked.
    pub(crate) fn ranges_with(
        &self,
        bus: &Bus,
        record: u64,
        len: usize,
    ) -> Outcome<Vec<Range<u64>>> {
        check(record.is_multiple_of(4), "dbr_addr")?;
        bus.check(record, len, false).ok_or_else(Refusal::unmapped)?;
        Ok([self.ranges(), Vec::from_iter(Some(record..record + len as u64))].concat())
    }

    /// The bus address of the byte at `offset`.
    pub(crate) fn address(&self, offset: u64) -> u64 {
        let at = self.start + offset;
        let page = usize::try_from(at / self.page_size).ok().and_then(|page| self.pages.get(page));
        page.map_or(0, |page| page + at % self.page_size)
    }

    /// Reads whole units of 16 bytes, none of which crosses a page.
    pub(crate) fn read(&self, bus: &Bus, offset: u64, len: usize) -> Option<Vec<u8>> {
        let mut bytes = vec![0; len];
        let mut units = (offset..).step_by(16).zip(bytes.chunks_mut(16));
        units.try_for_each(|(at, unit)| bus.read(self.address(at), unit))?;
        Some(bytes)
    }
}
