//! The memory under a region, and the addresses by which requests name it.

use core::ptr::NonNull;

use crate::error::ensure;
use crate::{Error, Mr, Result, Status};

/// Bytes that are contiguous in physical memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Run {
    address: u64,
    byte_len: u64,
}

impl Run {
    /// `byte_len` bytes at the physical address `address`.
    pub const fn new(address: u64, byte_len: u64) -> Self {
        Self { address, byte_len }
    }

    /// The physical address of the first byte.
    pub const fn address(&self) -> u64 {
        self.address
    }

    /// How many bytes there are.
    pub const fn byte_len(&self) -> u64 {
        self.byte_len
    }
}

/// A list of physical memory, of which a region covers a part.
#[derive(Clone, Copy, Debug)]
pub struct Physical<'a> {
    pages: &'a [u64],
    page_size: u64,
    runs: &'a [Run],
    offset: u64,
    byte_len: u64,
}

impl Physical<'_> {
    /// The region's bytes, in order. The first and last runs are cut to fit.
    pub fn runs(&self) -> impl Iterator<Item = Run> {
        let (mut skip, mut left) = (self.offset, self.byte_len);
        self.listed().filter_map(move |run| {
            let skipped = skip.min(run.byte_len);
            let byte_len = run.byte_len.wrapping_sub(skipped).min(left);
            (skip, left) = (skip.wrapping_sub(skipped), left.wrapping_sub(byte_len));
            (byte_len > 0).then(|| Run::new(run.address.wrapping_add(skipped), byte_len))
        })
    }

    fn listed(&self) -> impl Iterator<Item = Run> {
        let pages = self.pages.iter().map(|&page| Run::new(page, self.page_size));
        pages.chain(self.runs.iter().copied())
    }

    fn check(&self, page_sizes: u64) -> Result<()> {
        let holds = |valid, subject| ensure(valid, Status::InvalidParameter, subject);
        if !self.pages.is_empty() {
            holds(
                self.page_size.is_power_of_two() && page_sizes & self.page_size != 0,
                "page_size",
            )?;
            let is_aligned = self.pages.iter().all(|page| page.is_multiple_of(self.page_size));
            holds(is_aligned, "a page is not aligned")?;
        }
        let total = self.listed().try_fold(0u64, |total, run| {
            run.address.checked_add(run.byte_len.checked_sub(1)?)?;
            total.checked_add(run.byte_len)
        });
        holds(total.is_some(), "a run is empty or wraps round")?;
        let end = self.offset.checked_add(self.byte_len);
        holds(
            self.byte_len > 0 && end.is_some() && end <= total,
            "the list does not cover the region",
        )
    }
}

/// Where a region's bytes are.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Location<'a> {
    /// At these addresses of the CPU's.
    Virtual(NonNull<[u8]>),
    /// At these physical addresses.
    Physical(Physical<'a>),
    /// Where another region's are.
    Region(Mr),
}

/// The memory of a raw region, and the address by which requests and peers name its first byte.
///
/// A `NonNull<[u8]>` converts to one. Unless [`at`](Self::at) says otherwise, the address is that
/// of the first byte, or the other region's.
#[derive(Clone, Copy, Debug)]
pub struct Mapping<'a> {
    location: Location<'a>,
    address: Option<u64>,
    pub(crate) keeps_keys: bool,
}

impl<'a> Mapping<'a> {
    /// `byte_len` bytes that start `offset` bytes into a list of physical pages. It needs
    /// [`PHYSICAL_MEMORY`](crate::Capabilities::PHYSICAL_MEMORY), and one of the device's
    /// [`page_sizes`](crate::DeviceAttr::page_sizes).
    pub const fn pages(pages: &'a [u64], page_size: u64, offset: u64, byte_len: u64) -> Self {
        Self::new(Location::Physical(Physical { pages, page_size, runs: &[], offset, byte_len }))
    }

    /// `byte_len` bytes that start `offset` bytes into a list of physical runs. It needs
    /// [`PHYSICAL_MEMORY`](crate::Capabilities::PHYSICAL_MEMORY).
    pub const fn runs(runs: &'a [Run], offset: u64, byte_len: u64) -> Self {
        Self::new(Location::Physical(Physical { pages: &[], page_size: 0, runs, offset, byte_len }))
    }

    /// The memory that a raw region has now. Either region may be deregistered first.
    pub const fn region(mr: Mr) -> Self {
        Self::new(Location::Region(mr))
    }

    const fn new(location: Location<'a>) -> Self {
        Self { location, address: None, keeps_keys: false }
    }

    /// Has requests and peers name the first byte `address`. The limits are those of
    /// [`Device::register_at`](crate::Device::register_at).
    #[must_use]
    pub const fn at(mut self, address: u64) -> Self {
        self.address = Some(address);
        self
    }

    /// Asks that a region which is registered anew keep its keys. The software adapter does so, and
    /// other providers may give new ones all the same.
    #[must_use]
    pub const fn keeping_keys(mut self) -> Self {
        self.keeps_keys = true;
        self
    }

    /// Where the bytes are.
    pub const fn location(&self) -> Location<'a> {
        self.location
    }

    /// Checks it, and gives its address and length. `other` gives those of another region.
    pub(crate) fn extent(
        &self,
        page_sizes: u64,
        other: impl FnOnce(Mr) -> Result<(u64, u64)>,
    ) -> Result<(u64, u64)> {
        let (address, byte_len) = match self.location {
            Location::Virtual(memory) => (memory.addr().get() as u64, memory.len() as u64),
            Location::Physical(list) => {
                list.check(page_sizes)?;
                (list.runs().next().map_or(0, |run| run.address), list.byte_len)
            }
            Location::Region(mr) => other(mr)?,
        };
        let address = self.address.unwrap_or(address);
        let wraps = Error::new(Status::InvalidParameter, "the region's addresses wrap round");
        address.checked_add(byte_len).map(|_| (address, byte_len)).ok_or(wraps)
    }
}

impl From<NonNull<[u8]>> for Mapping<'_> {
    fn from(memory: NonNull<[u8]>) -> Self {
        Self::new(Location::Virtual(memory))
    }
}
