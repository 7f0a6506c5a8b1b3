//! Memory for the card, pinned and mapped through a type 1 IOMMU.
//!
//! Each mapping has addresses of its own, so that mappings of the same page never meet.

#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::ptr::{self, NonNull};
use std::sync::Arc;

use bareverbs::{Error, Result, Status};
use bareverbs_hal::{BusAddr, Direction, Dma, Mapped, PAGE_SIZE};

use super::cannot;
use super::function::Function;
use super::iova::Space;
use super::sys::{self, Pages};

const NO_PAGES: Error = Error::new(Status::NoMemory, "pages for the card");
const NO_ADDRESSES: Error = Error::new(Status::NoMemory, "the IOMMU has no free range that large");

pub(crate) struct IommuDma {
    function: Arc<Function>,
    space: Space,
    page: usize,
    /// By the bus address that was handed out.
    mappings: BTreeMap<BusAddr, Mapping>,
}

struct Mapping {
    addresses: Range<u64>,
    /// If they were allocated here.
    pages: Option<Pages>,
}

impl IommuDma {
    pub(super) fn new(function: Arc<Function>) -> io::Result<Self> {
        let aperture =
            function.container.aperture().map_err(|error| cannot("query the IOMMU", error))?;
        let page = rustix::param::page_size();
        let unfit = |why| Err(io::Error::new(ErrorKind::Unsupported, why));
        if aperture.ranges.is_empty() {
            return unfit(
                "the kernel does not say which addresses the IOMMU has: use Linux 5.4 or later",
            );
        } else if aperture.page_sizes.trailing_zeros() > page.trailing_zeros() {
            return unfit(
                "the IOMMU's pages are larger than the kernel's: use a kernel with larger ones",
            );
        }
        Ok(Self {
            function,
            space: Space::new(&aperture.ranges, page as u64),
            page,
            mappings: BTreeMap::new(),
        })
    }

    /// Maps the pages that hold `memory`.
    ///
    /// # Safety
    ///
    /// The memory stays valid until it is released.
    unsafe fn pin(
        &mut self,
        memory: NonNull<[u8]>,
        direction: Direction,
        owned: Option<Pages>,
    ) -> Result<Mapped> {
        let lead = memory.addr().get() % self.page;
        let len =
            memory.len().checked_add(lead).and_then(|len| len.checked_next_multiple_of(self.page));
        let first = memory.as_ptr().cast::<u8>().wrapping_sub(lead);
        let pages = ptr::slice_from_raw_parts(first, len.ok_or(NO_ADDRESSES)?);
        let addresses =
            self.space.take(first.addr() as u64, pages.len() as u64).ok_or(NO_ADDRESSES)?;
        if direction == Direction::ToDevice {
            sys::unshare(pages);
        }
        // SAFETY: the caller keeps the memory valid, and the card's keys keep it from the rest of the
        // first and last pages.
        match unsafe {
            self.function.container.map(pages, addresses.start, direction != Direction::ToDevice)
        } {
            Ok(()) => {
                let bus = BusAddr::new(addresses.start).offset(lead);
                self.mappings.insert(bus, Mapping { addresses, pages: owned });
                Ok(Mapped::new(memory, bus))
            }
            Err(error) => {
                self.space.put_back(addresses);
                Err(explain(&error))
            }
        }
    }

    fn release(&mut self, bus: BusAddr) {
        let Some(Mapping { addresses, pages }) = self.mappings.remove(&bus) else { return };
        match self.function.container.unmap(addresses.start, addresses.end - addresses.start) {
            Ok(()) => self.space.put_back(addresses),
            Err(error) => {
                log::error!("cannot unmap {bus:?} from {}: {error}", self.function.address)
            }
        }
        // The kernel reuses no frame that is still pinned, so this is sound either way.
        drop(pages);
    }
}

fn explain(error: &io::Error) -> Error {
    match error.raw_os_error() {
        Some(libc::ENOMEM) => {
            Error::new(Status::NoMemory, "cannot lock more memory: raise `ulimit -l`")
        }
        Some(libc::ENOSPC) => Error::new(
            Status::NoMemory,
            "too many mappings: raise vfio_iommu_type1.dma_entry_limit",
        ),
        _ => {
            Error::new(Status::InvalidAddress, "the kernel cannot pin that memory for that access")
        }
    }
}

// SAFETY: DMA is coherent on x86, and from Linux 5.19 on VFIO takes no device whose DMA is not.
// A mapping pins its pages, keeps each byte's offset in them, and lasts until it is released.
// Allocated pages are a private `mmap`.
unsafe impl Dma for IommuDma {
    fn allocate(&mut self, pages: usize) -> Result<Mapped> {
        let len = pages.max(1).checked_mul(PAGE_SIZE).ok_or(NO_PAGES)?;
        let pages = Pages::anonymous(len).map_err(|_| NO_PAGES)?;
        // SAFETY: the mapping owns the pages.
        unsafe { self.pin(pages.memory(), Direction::Both, Some(pages)) }
    }

    unsafe fn free(&mut self, pages: Mapped) {
        self.release(pages.bus());
    }

    unsafe fn map(&mut self, memory: NonNull<[u8]>, direction: Direction) -> Result<Mapped> {
        // SAFETY: the caller's duty is the same.
        unsafe { self.pin(memory, direction, None) }
    }

    unsafe fn unmap(&mut self, mapped: Mapped) {
        self.release(mapped.bus());
    }
}

/// A card that has failed still has its memory, and may still use it.
impl Drop for IommuDma {
    fn drop(&mut self) {
        // If this fails, unmapping stops the card all the same, with faults in the kernel's log.
        _ = self.function.set_bus_master(false);
        while let Some((&bus, _)) = self.mappings.first_key_value() {
            self.release(bus);
        }
    }
}
