//! What the board has supplied, behind one type, so that only the data path is generic.

#![allow(unsafe_code)]

use bareverbs_hal::{BusAddr, Dma, Hca, Mapped};
use embedded_hal::delay::DelayNs;

pub(crate) struct Board<H, M, D> {
    pub(crate) hca: H,
    pub(crate) dma: M,
    pub(crate) delay: D,
}

/// Registers, as the driver uses them. It gives the card only memory that it keeps mapped for as long
/// as the card has it, and on a 32-bit CPU it has no lanes, which is why these are safe.
pub(crate) trait Doorbell {
    fn ring(&self, offset: usize, value: [u8; 8]);
}

impl<H: Hca> Doorbell for H {
    #[inline]
    fn ring(&self, offset: usize, value: [u8; 8]) {
        // SAFETY: see the trait.
        unsafe { Hca::ring(self, offset, value) }
    }
}

pub(crate) trait Bus {
    fn doorbell(&self) -> &dyn Doorbell;
    fn register_bytes(&self) -> usize;
    fn read(&self, offset: usize) -> u32;
    fn write(&self, offset: usize, value: u32);
    fn pause(&mut self, microseconds: u32);
    fn dma(&mut self) -> &mut dyn Dma;
    fn run_at(&self, mapped: &Mapped, offset: usize) -> (BusAddr, usize);
}

impl<H: Hca, M: Dma, D: DelayNs> Bus for Board<H, M, D> {
    fn doorbell(&self) -> &dyn Doorbell {
        &self.hca
    }

    fn register_bytes(&self) -> usize {
        self.hca.byte_len()
    }

    fn read(&self, offset: usize) -> u32 {
        u32::from_be_bytes(self.hca.read(offset))
    }

    fn write(&self, offset: usize, value: u32) {
        // SAFETY: as for `Doorbell`.
        unsafe { self.hca.write(offset, value.to_be_bytes()) }
    }

    fn pause(&mut self, microseconds: u32) {
        self.delay.delay_us(microseconds);
    }

    fn dma(&mut self) -> &mut dyn Dma {
        &mut self.dma
    }

    fn run_at(&self, mapped: &Mapped, offset: usize) -> (BusAddr, usize) {
        self.dma.run_at(mapped, offset)
    }
}
