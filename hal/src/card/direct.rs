//! DMA with no IOMMU and no paging.

use core::alloc::Layout;
use core::fmt;
use core::ptr::NonNull;

use bareverbs::{Error, Result, Status};
use linked_list_allocator::Heap;

use super::{BusAddr, Direction, Dma, Mapped, PAGE_SIZE};

const FULL: Error = Error::new(Status::NoMemory, "the DMA pool is full");

/// [`Dma`] for a board whose bus addresses are the CPU's own plus a constant.
pub struct DirectDma {
    pool: Heap,
    offset: u64,
}

impl DirectDma {
    /// Takes its pages from `pool`. A byte's bus address is its own plus `offset`, modulo 2⁶⁴.
    ///
    /// # Safety
    ///
    /// That is so, coherently, for `pool` and for all memory that is ever registered. `offset` is a
    /// multiple of [`PAGE_SIZE`]. It goes to the only driver of a card that sees memory so.
    pub unsafe fn new(pool: &'static mut [u8], offset: u64) -> Self {
        let skip = pool.as_ptr().addr().wrapping_neg() % PAGE_SIZE;
        let pages = pool.get_mut(skip..).unwrap_or_default().as_chunks_mut::<PAGE_SIZE>().0;
        let pool = match pages.as_flattened_mut() {
            [] => Heap::empty(),
            // SAFETY: the bytes are ours for ever, and there is at least a page of them.
            bytes => unsafe { Heap::new(bytes.as_mut_ptr(), bytes.len()) },
        };
        Self { pool, offset }
    }

    fn mapped(&self, memory: NonNull<[u8]>) -> Mapped {
        Mapped::new(memory, BusAddr::new(self.offset).offset(memory.addr().get()))
    }
}

// SAFETY: `new` was promised all but the pool's bookkeeping, which the allocator does.
unsafe impl Dma for DirectDma {
    fn allocate(&mut self, pages: usize) -> Result<Mapped> {
        let len = pages.max(1).checked_mul(PAGE_SIZE).filter(|&len| len <= self.pool.free());
        let layout = Layout::from_size_align(len.ok_or(FULL)?, PAGE_SIZE).map_err(|_| FULL)?;
        let start = self.pool.allocate_first_fit(layout).map_err(|()| FULL)?;
        Ok(self.mapped(NonNull::slice_from_raw_parts(start, layout.size())))
    }

    unsafe fn free(&mut self, pages: Mapped) {
        if let Ok(layout) = Layout::from_size_align(pages.memory().len(), PAGE_SIZE) {
            // SAFETY: `allocate` took them with this layout.
            unsafe { self.pool.deallocate(pages.memory().cast(), layout) };
        }
    }

    unsafe fn map(&mut self, memory: NonNull<[u8]>, _: Direction) -> Result<Mapped> {
        Ok(self.mapped(memory))
    }

    unsafe fn unmap(&mut self, _: Mapped) {}
}

impl fmt::Debug for DirectDma {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("DirectDma").field("free_bytes", &self.pool.free()).finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use std::vec;

    use super::*;

    fn pool(bytes: usize) -> DirectDma {
        // SAFETY: no card uses it.
        unsafe { DirectDma::new(vec![0; bytes].leak(), 1 << 40) }
    }

    #[test]
    fn every_whole_page_can_be_had_and_comes_back() {
        let mut dma = pool(4 * PAGE_SIZE - 1);
        let [one, two] = [1, 2].map(|pages| dma.allocate(pages).unwrap());
        assert_eq!(two.memory().addr().get() % PAGE_SIZE, 0);
        assert_eq!(two.bus().get(), (1 << 40) + two.memory().addr().get() as u64);
        assert_eq!(dma.allocate(1).unwrap_err(), FULL);
        for pages in [one, two] {
            // SAFETY: they are this pool's, and unused.
            unsafe { dma.free(pages) };
        }
        assert_eq!(dma.allocate(3).unwrap().memory().len(), 3 * PAGE_SIZE);
    }

    #[test]
    fn too_much_is_refused() {
        assert_eq!(pool(100).allocate(1).unwrap_err(), FULL);
        assert_eq!(pool(2 * PAGE_SIZE).allocate(usize::MAX).unwrap_err(), FULL);
    }
}
