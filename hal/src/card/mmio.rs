//! A card whose registers are in the CPU's address space.

use core::ptr::NonNull;

use safe_mmio::UniqueMmioPointer;
use safe_mmio::fields::ReadWrite;

use super::{Hca, barrier};

/// An [`Hca`] over a BAR that is mapped into memory.
#[derive(Clone, Debug)]
pub struct MmioHca {
    bar: NonNull<[u8]>,
}

// SAFETY: `new` was promised a mapping that every core can use.
unsafe impl Send for MmioHca {}

impl MmioHca {
    /// The card whose registers are at `bar`.
    ///
    /// # Safety
    ///
    /// `bar` is all of the card's BAR, mapped as uncached device memory on every core for as long as
    /// this or a clone of it is used. One driver gets it and its clones, and nothing else drives the card.
    pub const unsafe fn new(bar: NonNull<[u8]>) -> Self {
        Self { bar }
    }

    /// The register at `offset`, if it is aligned and inside the BAR.
    #[inline]
    fn register<T>(&self, offset: usize) -> Option<UniqueMmioPointer<'_, ReadWrite<T>>> {
        let is_inside = offset <= self.bar.len().checked_sub(size_of::<T>())?;
        // SAFETY: the offset is inside the mapping.
        let at = is_inside.then(|| unsafe { self.bar.cast::<u8>().add(offset) })?;
        // SAFETY: it is an aligned register of the device. Each pointer makes one access, and the
        // bus puts those of several cores in an order.
        offset.is_multiple_of(size_of::<T>()).then(|| unsafe { UniqueMmioPointer::new(at.cast()) })
    }
}

// SAFETY: each method makes its access to the BAR, between the barriers that it promises.
unsafe impl Hca for MmioHca {
    #[inline]
    fn byte_len(&self) -> usize {
        self.bar.len()
    }

    #[inline]
    fn read(&self, offset: usize) -> [u8; 4] {
        let value = self.register(offset).map_or(u32::MAX, |mut register| register.read());
        barrier::after_device_wrote();
        value.to_ne_bytes()
    }

    #[inline]
    unsafe fn write(&self, offset: usize, value: [u8; 4]) {
        barrier::before_device_reads();
        if let Some(mut register) = self.register(offset) {
            register.write(u32::from_ne_bytes(value));
        }
    }

    #[inline]
    unsafe fn ring(&self, offset: usize, value: [u8; 8]) {
        let Some(mut doorbell) = self.register::<u64>(offset) else { return };
        barrier::before_device_reads();
        if cfg!(target_pointer_width = "64") {
            doorbell.write(u64::from_ne_bytes(value));
        } else {
            let [a, b, c, d, e, f, g, h] = value;
            // SAFETY: the caller's duty is the same.
            unsafe {
                self.write(offset, [a, b, c, d]);
                self.write(offset.wrapping_add(4), [e, f, g, h]);
            }
        }
        barrier::flush_doorbell();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bytes_keep_their_order_and_a_bad_offset_reaches_nothing() {
        let mut bar = [0u64; 3];
        let hca =
            MmioHca { bar: NonNull::slice_from_raw_parts(NonNull::from(&mut bar).cast(), 16) };
        // SAFETY: the registers are plain memory.
        unsafe {
            hca.write(4, [1, 2, 3, 4]);
            hca.ring(8, [5, 6, 7, 8, 9, 10, 11, 12]);
            [1, 16, usize::MAX - 3].into_iter().for_each(|offset| hca.write(offset, [0xee; 4]));
            [4, 16].into_iter().for_each(|offset| hca.ring(offset, [0xee; 8]));
        }
        assert_eq!([4, 12].map(|offset| hca.read(offset)), [[1, 2, 3, 4], [9, 10, 11, 12]]);
        assert_eq!([2, 16].map(|offset| hca.read(offset)), [[0xff; 4]; 2]);
        let expected = [[0, 0, 0, 0, 1, 2, 3, 4], [5, 6, 7, 8, 9, 10, 11, 12], [0; 8]];
        assert_eq!(bar.map(u64::to_ne_bytes), expected);
    }
}
