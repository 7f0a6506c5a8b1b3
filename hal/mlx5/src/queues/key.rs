//! Memory keys: a table of pages, as large as the memory's layout on the bus allows.

use bareverbs::{Access, Error, Lkey, Result, Status};
use bareverbs_hal::{BusAddr, PAGE_SIZE};

use crate::card::{Bus, Card, Kind, List, Number};
use crate::ifc::{Fields, create_mkey_in, mkc};

const LOG_LARGEST_PAGE: u32 = 30;
const BY_PAGE_TABLE: u8 = 1;
const ANY_QP: u32 = 0xff_ffff;

/// The bus address of the byte at an offset, and how many bytes from there on are contiguous.
type Runs<'a> = &'a dyn Fn(&dyn Bus, usize) -> (BusAddr, usize);

pub(crate) struct KeyTerms {
    pub(crate) pd: Number,
    /// By which requests name the first byte.
    pub(crate) address: u64,
    /// Above 0.
    pub(crate) len: usize,
    pub(crate) access: Access,
    /// The key's low byte. The card chooses the others.
    pub(crate) tag: u8,
}

/// Each byte must have the same offset in its page under both of its addresses, and the memory may
/// jump on the bus only between pages.
fn log_page_size(address: u64, len: usize, run_at: impl Fn(usize) -> (BusAddr, usize)) -> u32 {
    let (mut unlike, mut offset, mut expected) = (1u64 << LOG_LARGEST_PAGE, 0, None);
    while offset < len {
        let ((bus, run), named) = (run_at(offset), address.wrapping_add(offset as u64));
        let jumps = expected.replace(bus.offset(run)).is_some_and(|expected| expected != bus);
        unlike |= (bus.get() ^ named) | if jumps { named } else { 0 };
        offset = offset.saturating_add(run.max(1));
    }
    unlike.trailing_zeros()
}

pub(crate) fn create_key(
    card: &mut Card,
    terms: &KeyTerms,
    runs: Runs<'_>,
) -> Result<(Number, Lkey)> {
    let &KeyTerms { pd, address, len, access, tag } = terms;
    let log_page = log_page_size(address, len, |offset| runs(&*card.bus, offset));
    if log_page < PAGE_SIZE.ilog2() {
        let subject = "the address has another offset in its page than the memory";
        return Err(Error::new(Status::InvalidParameter, subject));
    }
    let within_page = 1u64.wrapping_shl(log_page).wrapping_sub(1);
    let lead = address & within_page;
    let pages = lead.saturating_add(len as u64).saturating_add(within_page).wrapping_shr(log_page);
    // The table has an even number of entries, of which the last may be empty.
    let entry = |bus: &dyn Bus, page: usize| {
        let offset = usize::try_from((page as u64).wrapping_shl(log_page).saturating_sub(lead));
        offset.ok().filter(|&at| at < len).map_or(0, |at| runs(bus, at).0.get() & !within_page)
    };
    let pairs = pages.div_ceil(2);
    let list =
        List { len: usize::try_from(pairs.saturating_mul(2)).unwrap_or(usize::MAX), entry: &entry };

    let mut input = create_mkey_in::ZERO;
    input
        .set(create_mkey_in::TRANSLATIONS_OCTWORD_ACTUAL_SIZE, pairs)
        .part_mut(create_mkey_in::MEMORY_KEY_MKEY_ENTRY)
        .set(mkc::ACCESS_MODE_1_0, BY_PAGE_TABLE)
        .set(mkc::LR, true)
        .set(mkc::LW, access.contains(Access::LOCAL_WRITE))
        .set(mkc::RR, access.contains(Access::REMOTE_READ))
        .set(mkc::RW, access.contains(Access::REMOTE_WRITE))
        .set(mkc::A, access.contains(Access::REMOTE_ATOMIC))
        .set(mkc::QPN, ANY_QP)
        .set(mkc::MKEY_7_0, tag)
        .set(mkc::PD, pd)
        .set(mkc::START_ADDR, address)
        .set(mkc::LEN, len as u64)
        .set(mkc::TRANSLATIONS_OCTWORD_SIZE, pairs)
        .set(mkc::LOG_PAGE_SIZE, log_page);
    let number = card.create(Kind::KEY, &mut input, list)?;
    Ok((number, Lkey::new(number.0 << 8 | u32::from(tag))))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// For memory whose runs have `len` bytes each.
    fn log_page(address: u64, len: usize, runs: &[u64]) -> u32 {
        log_page_size(address, len * runs.len(), |offset| (BusAddr::new(runs[offset / len]), len))
    }

    #[test]
    fn pages_are_as_large_as_both_addresses_allow() {
        assert_eq!(log_page(0x8000_0123, 1 << 28, &[0x8000_0123]), 30);
        assert_eq!(log_page(0x20_0123, 1 << 28, &[0x60_0123]), 22);
        assert_eq!(log_page(0x1000, 8, &[0x1001]), 0);
    }

    #[test]
    fn memory_jumps_only_between_pages() {
        assert_eq!(log_page(0x1000, 0x1000, &[0x1000, 0x2000]), 30);
        assert_eq!(log_page(0x1000, 0x1000, &[0x1000, 0x4000_2000]), 13);
    }
}
