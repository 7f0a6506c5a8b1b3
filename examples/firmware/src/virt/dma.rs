//! Memory for virtio rings. The machines translate no address and their DMA is coherent, so a bus
//! address is just a pointer.

use core::ptr::NonNull;
use core::sync::atomic::{AtomicUsize, Ordering};

use virtio_drivers::{BufferDirection, Hal, PAGE_SIZE, PhysAddr};

/// Two for each queue: the NIC has two queues, and the entropy source has one.
const PAGES: usize = 6;

#[repr(C, align(4096))]
struct Page([u8; PAGE_SIZE]);

static mut POOL: [Page; PAGES] = [const { Page([0; PAGE_SIZE]) }; PAGES];
static PAGES_USED: AtomicUsize = AtomicUsize::new(0);

/// Hands out each page of a static pool once. Devices start only once, so none is ever reused.
pub(crate) struct StaticDma;

// SAFETY: `dma_alloc` gives aligned pages that are still zero and that nobody else was given, and
// devices see memory at the addresses that the CPU uses.
unsafe impl Hal for StaticDma {
    fn dma_alloc(pages: usize, _: BufferDirection) -> (PhysAddr, NonNull<u8>) {
        let grow = |used: usize| used.checked_add(pages).filter(|&total| total <= PAGES);
        PAGES_USED
            .fetch_update(Ordering::Relaxed, Ordering::Relaxed, grow)
            .ok()
            .and_then(|first| NonNull::new((&raw mut POOL).cast::<Page>().wrapping_add(first)))
            // The driver takes a bus address of zero to mean that memory ran out.
            .map_or((0, NonNull::dangling()), |page| (bus_address(page.cast()), page.cast()))
    }

    unsafe fn dma_dealloc(_: PhysAddr, _: NonNull<u8>, _: usize) -> i32 {
        0
    }

    unsafe fn mmio_phys_to_virt(_: PhysAddr, _: usize) -> NonNull<u8> {
        unreachable!("only the PCI transport maps registers")
    }

    unsafe fn share(buffer: NonNull<[u8]>, _: BufferDirection) -> PhysAddr {
        bus_address(buffer.cast())
    }

    unsafe fn unshare(_: PhysAddr, _: NonNull<[u8]>, _: BufferDirection) {}
}

fn bus_address(pointer: NonNull<u8>) -> PhysAddr {
    // Exposed, because the device reaches the memory by address alone.
    pointer.as_ptr().expose_provenance() as PhysAddr
}
