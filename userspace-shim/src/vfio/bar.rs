//! The card's first BAR, in this process.

#![allow(unsafe_code)]

use std::io;
use std::sync::Arc;

use bareverbs_hal::{Hca, MmioHca};
use vfio_bindings::bindings::vfio::VFIO_PCI_BAR0_REGION_INDEX;

use super::cannot;
use super::function::Function;
use super::sys::Pages;

#[derive(Clone)]
pub(crate) struct Bar {
    registers: MmioHca,
    _owner: Arc<(Pages, Arc<Function>)>,
}

impl Bar {
    pub(super) fn map(function: Arc<Function>) -> io::Result<Self> {
        let Function { device, address, .. } = &*function;
        let pages =
            device.region(VFIO_PCI_BAR0_REGION_INDEX).and_then(|region| Pages::of(device, &region));
        let pages =
            pages.map_err(|error| cannot(format_args!("map the registers of {address}"), error))?;
        // SAFETY: vfio-pci maps a BAR uncached and gives a device to one owner. Every clone keeps the
        // mapping and the device.
        let registers = unsafe { MmioHca::new(pages.memory()) };
        Ok(Self { registers, _owner: Arc::new((pages, function)) })
    }
}

// SAFETY: `MmioHca` makes every access.
unsafe impl Hca for Bar {
    #[inline]
    fn byte_len(&self) -> usize {
        self.registers.byte_len()
    }

    #[inline]
    fn read(&self, offset: usize) -> [u8; 4] {
        self.registers.read(offset)
    }

    #[inline]
    unsafe fn write(&self, offset: usize, value: [u8; 4]) {
        // SAFETY: the caller's duty is the same.
        unsafe { self.registers.write(offset, value) }
    }

    #[inline]
    unsafe fn ring(&self, offset: usize, value: [u8; 8]) {
        // SAFETY: the caller's duty is the same.
        unsafe { self.registers.ring(offset, value) }
    }
}
