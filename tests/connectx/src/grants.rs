//! The memory that an in-process driver has let the card reach.

use std::alloc::Layout;
use std::collections::BTreeMap;

/// Beyond 32 bits, and far from any address of the CPU's.
const FIRST_ADDRESS: u64 = 0x4b_0000_0000;

/// What an [`Iommu`](crate::Iommu) has given out and not got back, or may give out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Usage {
    /// Pages from `allocate`.
    pub pages: usize,
    /// Mappings from `map`.
    pub mappings: usize,
}

pub(crate) struct Grant {
    /// Where its bus addresses end.
    pub(crate) end: u64,
    /// Of the pages, if they are the IOMMU's own.
    pub(crate) allocation: Option<Layout>,
    pub(crate) is_scattered: bool,
}

pub(crate) struct Grants {
    pub(crate) by_address: BTreeMap<u64, Grant>,
    pub(crate) next_address: u64,
    pub(crate) usage: Usage,
    pub(crate) limit: Usage,
    pub(crate) scatters: bool,
}

impl Grants {
    pub(crate) fn new(scatters: bool) -> Self {
        Self {
            by_address: BTreeMap::new(),
            next_address: FIRST_ADDRESS,
            usage: Usage::default(),
            limit: Usage { pages: usize::MAX, mappings: usize::MAX },
            scatters,
        }
    }
}
