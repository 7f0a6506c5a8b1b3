//! Memory that a card can reach.

use core::fmt;
use core::ptr::NonNull;

use bareverbs::Result;

/// The unit of [`Dma::allocate`], whatever the CPU's own page size.
pub const PAGE_SIZE: usize = 4096;

/// An address as a card puts it on the bus: a physical one, or one that an IOMMU translates.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct BusAddr(u64);

impl BusAddr {
    /// The address with this value.
    #[inline]
    pub const fn new(value: u64) -> Self {
        Self(value)
    }

    /// Its value.
    #[inline]
    pub const fn get(self) -> u64 {
        self.0
    }

    /// The address `bytes` further on.
    #[inline]
    #[must_use]
    pub const fn offset(self, bytes: usize) -> Self {
        Self(self.0.wrapping_add(bytes as u64))
    }
}

impl fmt::Debug for BusAddr {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "BusAddr({:#x})", self.0)
    }
}

/// What a card may do to memory. One that a [`Dma`] does not know is to be taken as `Both`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Direction {
    /// Read it.
    ToDevice,
    /// Read and write it.
    Both,
}

/// Memory that a card can reach, until this goes back to the [`Dma`] that made it.
#[derive(Debug)]
#[must_use = "the memory stays mapped until this is given back"]
pub struct Mapped {
    memory: NonNull<[u8]>,
    bus: BusAddr,
}

// SAFETY: it only names memory. Using that is `unsafe`.
unsafe impl Send for Mapped {}
// SAFETY: as above.
unsafe impl Sync for Mapped {}

impl Mapped {
    /// `memory`, whose first byte a card finds at `bus`.
    pub const fn new(memory: NonNull<[u8]>, bus: BusAddr) -> Self {
        Self { memory, bus }
    }

    /// Where the CPU finds it.
    #[inline]
    pub const fn memory(&self) -> NonNull<[u8]> {
        self.memory
    }

    /// Where a card finds its first byte.
    #[inline]
    pub const fn bus(&self) -> BusAddr {
        self.bus
    }
}

/// Pages for a card's rings and firmware, and bus addresses for a program's own memory.
///
/// # Safety
///
/// - The card and every core see the same bytes with no cache maintenance: the memory is coherent or
///   uncached. Invalidating a cache line would destroy the writes to a neighbouring buffer.
/// - A bus address reaches the byte that it was given for, and has the same offset in its page. That
///   lasts until the [`Mapped`] is given back, or for ever if this is forgotten.
/// - Nothing else uses allocated pages.
/// - A driver takes this together with an [`Hca`](super::Hca), in a safe call. So safe code must not be
///   able to pair it with another card's, or to get a second one for a card that is in use.
pub unsafe trait Dma: Send + 'static {
    /// `pages` pages of any content, aligned to [`PAGE_SIZE`] and contiguous on the bus too.
    ///
    /// # Errors
    ///
    /// `NoMemory`.
    fn allocate(&mut self, pages: usize) -> Result<Mapped>;

    /// Takes pages back.
    ///
    /// # Safety
    ///
    /// They are from this one's [`allocate`](Self::allocate), and neither the card nor the CPU uses
    /// them again.
    unsafe fn free(&mut self, pages: Mapped);

    /// Lets the card reach `memory`, which is not empty. It may be mapped several times at once.
    ///
    /// # Errors
    ///
    /// `NoMemory` if it cannot be pinned or mapped, and `InvalidAddress` if the card cannot reach it.
    ///
    /// # Safety
    ///
    /// The memory stays valid until it is [unmapped](Self::unmap).
    unsafe fn map(&mut self, memory: NonNull<[u8]>, direction: Direction) -> Result<Mapped>;

    /// The bus address of the byte at `offset`, and how many bytes from there on are contiguous on
    /// the bus: at least the rest of its page. The default suits all but paging without an IOMMU.
    fn run_at(&self, mapped: &Mapped, offset: usize) -> (BusAddr, usize) {
        (mapped.bus.offset(offset), mapped.memory.len().saturating_sub(offset))
    }

    /// Undoes [`map`](Self::map).
    ///
    /// # Safety
    ///
    /// It is from this one's `map`, and the card does not use its addresses again.
    unsafe fn unmap(&mut self, mapped: Mapped);
}
