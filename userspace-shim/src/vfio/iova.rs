//! Choosing addresses on the card's side of the IOMMU.

use std::collections::BTreeMap;
use std::ops::{Range, RangeInclusive};

/// A mapping of at least this size has the same offset in such a page at both of its addresses, so that
/// the card and the IOMMU can translate it with few entries.
const LARGE_PAGE: u64 = 2 << 20;

/// The addresses that are free.
pub(super) struct Space {
    /// The end of each run, by its start. No two touch.
    free: BTreeMap<u64, u64>,
    page: u64,
}

impl Space {
    /// The whole pages within `ranges`, but for the first `LARGE_PAGE`: a stray null address should fault.
    pub(super) fn new(ranges: &[RangeInclusive<u64>], page: u64) -> Self {
        let mut space = Self { free: BTreeMap::new(), page };
        for range in ranges {
            let start = LARGE_PAGE.max(*range.start()).checked_next_multiple_of(page);
            let end = range.end().saturating_add(1) / page * page;
            space.put_back(start.unwrap_or(end)..end);
        }
        space
    }

    /// The lowest addresses that suit `len` bytes of whole pages at `virtual_address`.
    pub(super) fn take(&mut self, virtual_address: u64, len: u64) -> Option<Range<u64>> {
        let modulus = if len >= LARGE_PAGE { LARGE_PAGE.max(self.page) } else { self.page };
        let (run, taken) = self.free.iter().find_map(|(&start, &end)| {
            let first = start.checked_add(virtual_address.wrapping_sub(start) % modulus)?;
            Some((start..end, first..first.checked_add(len).filter(|&past| past <= end)?))
        })?;
        self.free.remove(&run.start);
        self.put_back(run.start..taken.start);
        self.put_back(taken.end..run.end);
        Some(taken)
    }

    pub(super) fn put_back(&mut self, run: Range<u64>) {
        if run.is_empty() {
            return;
        }
        let end = self.free.remove(&run.end).unwrap_or(run.end);
        let before = self.free.range(..run.start).next_back().filter(|&(_, &end)| end == run.start);
        self.free.insert(before.map_or(run.start, |(&start, _)| start), end);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PAGE: u64 = 4096;
    const MIB: u64 = 1 << 20;

    #[test]
    fn a_large_mapping_is_congruent_and_stays_out_of_a_hole() {
        let mut space = Space::new(&[0..=5 * MIB - 1, 6 * MIB..=u64::MAX], PAGE);
        let place = 0x7f00_0000_0000 + MIB + PAGE;
        assert_eq!(space.take(place, PAGE), Some(2 * MIB..2 * MIB + PAGE));
        assert_eq!(space.take(place, 2 * MIB), Some(7 * MIB + PAGE..9 * MIB + PAGE));
        assert_eq!(space.take(place, 2 * MIB), Some(9 * MIB + PAGE..11 * MIB + PAGE));
        assert_eq!(space.take(place, u64::MAX - PAGE + 1), None);
    }

    #[test]
    fn what_comes_back_in_any_order_is_whole_again() {
        for order in [[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]] {
            let mut space = Space::new(&[4 * MIB - 1..=4 * MIB + 3 * PAGE + 5], PAGE);
            let taken = [(); 3].map(|()| space.take(0, PAGE).unwrap());
            assert_eq!(space.take(0, PAGE), None);
            order.into_iter().for_each(|index| space.put_back(taken[index].clone()));
            assert_eq!(space.take(0, 3 * PAGE), Some(4 * MIB..4 * MIB + 3 * PAGE));
        }
    }
}
