//! The model's side of the vfio-user protocol.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::Path;
use std::ptr::{self, NonNull};
use std::sync::Arc;

use anyhow::Result;
use bareverbs_connectx_model::{BAR_LEN, VECTORS};
use bareverbs_hal::{BusAddr, Direction};
use rustix::mm::{MapFlags, ProtFlags, mmap, munmap};
use vfio_bindings::bindings::vfio::*;
use vfio_user::{DmaMapFlags, DmaUnmapFlags, IrqInfo, Server, ServerBackend, ServerRegion};

use crate::config_space::{self, ConfigSpace};
use crate::runner::Runner;

/// Some of the guest's memory, in this process until it is dropped.
struct Window(NonNull<[u8]>);

impl Drop for Window {
    fn drop(&mut self) {
        // SAFETY: `dma_map` mapped it, and it is dropped only once the model has forgotten it.
        _ = unsafe { munmap(self.0.as_ptr().cast(), self.0.len()) };
    }
}

pub(crate) struct Device {
    runner: Arc<Runner>,
    config: ConfigSpace,
    /// By their bus addresses.
    windows: BTreeMap<u64, Window>,
}

fn index(offset: u64) -> io::Result<usize> {
    offset.try_into().map_err(|_| ErrorKind::InvalidInput.into())
}

impl Device {
    pub(crate) fn new(runner: Arc<Runner>) -> Self {
        runner.model.set_bus_master(false);
        Self { runner, config: ConfigSpace::new(), windows: BTreeMap::new() }
    }

    pub(crate) fn listen(socket: &Path) -> Result<Server> {
        let argsz = u32::try_from(size_of::<vfio_region_info>())?;
        let region = |index| {
            let size = match index {
                VFIO_PCI_BAR0_REGION_INDEX => BAR_LEN as u64,
                VFIO_PCI_CONFIG_REGION_INDEX => config_space::LEN as u64,
                _ => 0,
            };
            let flags =
                if size > 0 { VFIO_REGION_INFO_FLAG_READ | VFIO_REGION_INFO_FLAG_WRITE } else { 0 };
            let region_info = vfio_region_info { argsz, flags, index, size, ..Default::default() };
            ServerRegion { region_info, sparse_areas: Vec::new(), mmap_fd: None }
        };
        let irq = |index| {
            let count = match index {
                VFIO_PCI_MSIX_IRQ_INDEX => VECTORS,
                // It never fires, but QEMU warns without it.
                VFIO_PCI_ERR_IRQ_INDEX => 1,
                _ => 0,
            };
            IrqInfo { index, flags: VFIO_IRQ_INFO_EVENTFD, count }
        };
        let (irqs, regions) =
            ((0..VFIO_PCI_NUM_IRQS).map(irq), (0..VFIO_PCI_NUM_REGIONS).map(region));
        Ok(Server::new(socket, true, irqs.collect(), regions.collect())?)
    }

    fn unmap(&mut self, start: u64, end: u64) {
        self.runner.model.unmap(BusAddr::new(start)..BusAddr::new(end));
        self.windows.extract_if(start..end, |_, _| true).for_each(drop);
    }
}

impl Drop for Device {
    fn drop(&mut self) {
        self.unmap(0, u64::MAX);
    }
}

impl ServerBackend for Device {
    fn region_read(&mut self, region: u32, offset: u64, data: &mut [u8]) -> io::Result<()> {
        if region == VFIO_PCI_CONFIG_REGION_INDEX {
            let bytes =
                self.config.bytes.get(index(offset)?..).and_then(|rest| rest.get(..data.len()));
            data.copy_from_slice(bytes.ok_or(ErrorKind::InvalidInput)?);
        } else {
            self.runner.poll();
            self.runner.model.read_bar(index(offset)?, data);
            self.runner.report();
        }
        Ok(())
    }

    fn region_write(&mut self, region: u32, offset: u64, data: &[u8]) -> io::Result<()> {
        if region != VFIO_PCI_CONFIG_REGION_INDEX {
            self.runner.poll();
            self.runner.model.write_bar(index(offset)?, data);
            self.runner.report();
        } else if self.config.write(index(offset)?, data) {
            self.reset()?;
        } else {
            self.runner.model.set_bus_master(self.config.is_bus_master());
        }
        Ok(())
    }

    fn dma_map(
        &mut self,
        flags: DmaMapFlags,
        offset: u64,
        address: u64,
        size: u64,
        file: Option<File>,
    ) -> io::Result<()> {
        // What QEMU does not share, such as its ROMs, stays out of the card's reach.
        let Some(file) = file else { return Ok(()) };
        let (protection, direction) = match flags.contains(DmaMapFlags::WRITE) {
            true => (ProtFlags::READ | ProtFlags::WRITE, Direction::Both),
            false => (ProtFlags::READ, Direction::ToDevice),
        };
        let len = index(size)?;
        // SAFETY: the kernel chooses the place, so no other memory is touched.
        let start =
            unsafe { mmap(ptr::null_mut(), len, protection, MapFlags::SHARED, file, offset) }?;
        let start = NonNull::new(start.cast()).ok_or(ErrorKind::OutOfMemory)?;
        let window = Window(NonNull::slice_from_raw_parts(start, len));
        self.unmap(address, address.saturating_add(size));
        // SAFETY: the window stays in `windows` until `unmap` has told the model.
        unsafe { self.runner.model.map(BusAddr::new(address), window.0, direction) };
        self.windows.insert(address, window);
        Ok(())
    }

    fn dma_unmap(&mut self, flags: DmaUnmapFlags, address: u64, size: u64) -> io::Result<()> {
        // QEMU's flag for all of them is 2, which the crate has under another name.
        match flags.is_empty() {
            true => self.unmap(address, address.saturating_add(size)),
            false => self.unmap(0, u64::MAX),
        }
        Ok(())
    }

    fn reset(&mut self) -> io::Result<()> {
        self.runner.model.reset();
        Ok(())
    }

    fn set_irqs(
        &mut self,
        index: u32,
        _: u32,
        start: u32,
        count: u32,
        files: Vec<File>,
    ) -> io::Result<()> {
        if index == VFIO_PCI_MSIX_IRQ_INDEX {
            let vectors = &mut self.runner.outputs().vectors;
            vectors.retain(|vector, _| {
                count > 0 && !(start..start.saturating_add(count)).contains(vector)
            });
            vectors.extend((start..VECTORS).zip(files));
        }
        Ok(())
    }
}
