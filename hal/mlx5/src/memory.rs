//! Memory that the card reads and writes. The CPU makes only volatile accesses to it.

#![allow(unsafe_code)]

use core::ptr::NonNull;

use bareverbs::{Error, Result, Status};
use bareverbs_hal::{BusAddr, Mapped, PAGE_SIZE};
use volatile::VolatilePtr;
use zerocopy::{FromBytes, IntoBytes};

const OUTSIDE: Error = Error::new(Status::InternalError, "a ring does not fit its DMA memory");

/// Bytes of DMA memory.
#[derive(Clone, Copy)]
pub(crate) struct Span {
    start: NonNull<u8>,
    len: usize,
    bus: BusAddr,
}

// SAFETY: all accesses are volatile, and one owner makes them to each ring.
unsafe impl Send for Span {}

impl Span {
    /// # Safety
    ///
    /// The pages are contiguous, and neither this nor anything made from it is used once they have
    /// been freed.
    pub(crate) const unsafe fn of(pages: &Mapped) -> Self {
        Self { start: pages.memory().cast(), len: pages.memory().len(), bus: pages.bus() }
    }

    pub(crate) const fn bus(self) -> BusAddr {
        self.bus
    }

    pub(crate) const fn len(self) -> usize {
        self.len
    }

    /// The address by which a program finds it.
    pub(crate) fn address(self) -> u64 {
        self.start.as_ptr().expose_provenance() as u64
    }

    pub(crate) const fn pages(self) -> usize {
        self.len.div_ceil(PAGE_SIZE)
    }

    /// The `len` bytes from `offset` on.
    pub(crate) fn part(self, offset: usize, len: usize) -> Result<Self> {
        offset.checked_add(len).filter(|&end| end <= self.len).ok_or(OUTSIDE)?;
        // SAFETY: the offset is inside the span, or at its end.
        Ok(Self { start: unsafe { self.start.add(offset) }, len, bus: self.bus.offset(offset) })
    }

    fn bytes(self, offset: usize) -> impl Iterator<Item = VolatilePtr<'static, u8>> {
        // SAFETY: each byte is inside the span.
        (offset..self.len).map(move |at| unsafe { VolatilePtr::new(self.start.add(at)) })
    }

    /// Copies in as much of `bytes` as fits.
    pub(crate) fn write(self, offset: usize, bytes: impl IntoIterator<Item = u8>) {
        self.bytes(offset).zip(bytes).for_each(|(at, byte)| at.write(byte));
    }

    /// Fills as much of `into` as there are bytes for.
    pub(crate) fn read(self, offset: usize, into: &mut [u8]) {
        self.bytes(offset).zip(into).for_each(|(at, byte)| *byte = at.read());
    }

    /// All of it as a ring, if its length is a power of two.
    pub(crate) fn ring<T>(self) -> Result<Ring<T>> {
        let (start, slots) = (self.start.cast::<T>(), self.len.checked_div(size_of::<T>()));
        let slots = slots.filter(|slots| slots.is_power_of_two() && start.is_aligned());
        Ok(Ring { start, mask: slots.ok_or(OUTSIDE)?.wrapping_sub(1) })
    }
}

/// A power of two of values in DMA memory. Indices wrap round.
pub(crate) struct Ring<T> {
    start: NonNull<T>,
    mask: usize,
}

// SAFETY: as for the span that it was made from.
unsafe impl<T> Send for Ring<T> {}

impl<T: FromBytes + IntoBytes + Copy> Ring<T> {
    #[inline]
    fn slot(&self, index: u32) -> VolatilePtr<'_, T> {
        // SAFETY: the mask keeps it inside the span, which is aligned. Any bytes make a `T`.
        unsafe { VolatilePtr::new(self.start.add(index as usize & self.mask)) }
    }

    #[inline]
    pub(crate) fn get(&self, index: u32) -> T {
        self.slot(index).read()
    }

    #[inline]
    pub(crate) fn set(&mut self, index: u32, value: T) {
        self.slot(index).write(value);
    }
}

impl<const LEN: usize> Ring<[u64; LEN]> {
    #[inline]
    pub(crate) fn entry(&self, index: u32) -> Words<'_, LEN> {
        Words(self.slot(index))
    }
}

/// An entry of a ring, word by word: a whole array that is volatile gets copied through the stack.
/// Indices wrap round.
#[derive(Clone, Copy)]
pub(crate) struct Words<'a, const LEN: usize>(VolatilePtr<'a, [u64; LEN]>);

impl<'a, const LEN: usize> Words<'a, LEN> {
    #[inline]
    fn place(self, index: usize) -> VolatilePtr<'a, u64> {
        const { assert!(LEN.is_power_of_two()) };
        let first = self.0.as_raw_ptr().cast::<u64>();
        // SAFETY: the mask keeps it inside the entry.
        unsafe { VolatilePtr::new(first.add(index & LEN.wrapping_sub(1))) }
    }

    #[inline]
    pub(crate) fn word(self, index: usize) -> u64 {
        self.place(index).read()
    }

    /// Sets the words from `first` on.
    #[inline]
    pub(crate) fn set<const COUNT: usize>(self, first: usize, words: [u64; COUNT]) {
        for (at, &word) in words.iter().enumerate() {
            self.place(first.wrapping_add(at)).write(word);
        }
    }
}

/// Where the driver tells the card how far it has got with a queue: two big-endian counters.
pub(crate) struct Record(Ring<u32>);

impl Record {
    /// It has a cache line to itself.
    pub(crate) const BYTES: usize = 64;

    pub(crate) fn new(span: Span) -> Result<Self> {
        span.ring().map(Self)
    }

    #[inline]
    pub(crate) fn set_first(&mut self, value: u32) {
        self.0.set(0, value.to_be());
    }

    #[inline]
    pub(crate) fn set_second(&mut self, value: u32) {
        self.0.set(1, value.to_be());
    }
}
