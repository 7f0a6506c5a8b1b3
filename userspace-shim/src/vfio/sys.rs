//! VFIO's ioctls, and `mmap`.

#![allow(unsafe_code)]

use std::ffi::{CStr, c_int, c_void};
use std::fs::File;
use std::io;
use std::mem::offset_of;
use std::ops::RangeInclusive;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd};
use std::ptr::{self, NonNull};

use rustix::ioctl::opcode;
use rustix::mm::{Advice, MapFlags, ProtFlags, madvise, mmap, mmap_anonymous, munmap};
use vfio_bindings::bindings::vfio::*;
use zerocopy::FromBytes;

/// Declares each request by its distance from `VFIO_BASE`. The bindings have only the structs.
macro_rules! requests {
    ($($name:ident = $index:literal;)*) => {
        $(const $name: u32 = VFIO_BASE + $index;)*

        #[cfg(test)]
        pub(crate) const REQUESTS: &[(&str, u32)] = &[$((stringify!($name), $name),)*];
    };
}

requests! {
    VFIO_SET_IOMMU = 2;
    VFIO_GROUP_GET_STATUS = 3;
    VFIO_GROUP_SET_CONTAINER = 4;
    VFIO_GROUP_GET_DEVICE_FD = 6;
    VFIO_DEVICE_GET_REGION_INFO = 8;
    VFIO_DEVICE_SET_IRQS = 10;
    VFIO_DEVICE_RESET = 11;
    VFIO_IOMMU_GET_INFO = 12;
    VFIO_IOMMU_MAP_DMA = 13;
    VFIO_IOMMU_UNMAP_DMA = 14;
}

/// The number for `ioctl`. VFIO's carry neither a size nor a direction.
pub(crate) fn code(request: u32) -> rustix::ioctl::Opcode {
    opcode::none(VFIO_TYPE, request.to_le_bytes()[0])
}

/// # Safety
///
/// `file` is of the kind that takes `request`, and `argument` is what that expects.
unsafe fn ioctl<T>(file: &File, request: u32, argument: *mut T) -> io::Result<c_int> {
    #[allow(clippy::cast_lossless, reason = "its type is signed in some C libraries")]
    let code = code(request) as libc::Ioctl;
    // SAFETY: the caller has promised it.
    match unsafe { libc::ioctl(file.as_raw_fd(), code, argument) } {
        ..0 => Err(io::Error::last_os_error()),
        result => Ok(result),
    }
}

#[expect(clippy::cast_possible_truncation, reason = "no argument has more than a page")]
const fn argsz<T>() -> u32 {
    size_of::<T>() as u32
}

/// `/dev/vfio/vfio`: one address space of an IOMMU.
pub(super) struct Container(pub(super) File);

/// `/dev/vfio/NUMBER`: the devices that the IOMMU cannot tell apart.
pub(super) struct Group(pub(super) File);

/// One device of a group.
pub(super) struct Device(pub(super) File);

/// What an IOMMU can map.
pub(super) struct Aperture {
    /// A bit for each size of page.
    pub(super) page_sizes: u64,
    /// Empty before Linux 5.4.
    pub(super) ranges: Vec<RangeInclusive<u64>>,
}

impl Container {
    /// Call this once a group has joined.
    pub(super) fn choose_type_1(&self) -> io::Result<()> {
        let kind = ptr::without_provenance_mut::<c_void>(VFIO_TYPE1v2_IOMMU as usize);
        // SAFETY: the argument is a plain number.
        unsafe { ioctl(&self.0, VFIO_SET_IOMMU, kind) }.map(drop)
    }

    pub(super) fn aperture(&self) -> io::Result<Aperture> {
        // This has room for some 250 ranges, and machines have a handful.
        let mut reply = [0u8; 4096];
        reply[..4].copy_from_slice(&argsz::<[u8; 4096]>().to_ne_bytes());
        // SAFETY: the kernel writes no more than the first word allows.
        unsafe { ioctl(&self.0, VFIO_IOMMU_GET_INFO, &raw mut reply) }?;
        let page_sizes =
            field(&reply, offset_of!(vfio_iommu_type1_info, iova_pgsizes)).unwrap_or(0);
        Ok(Aperture { page_sizes, ranges: ranges(&reply).unwrap_or_default() })
    }

    /// # Safety
    ///
    /// Whatever the group's devices do to `pages` before [`unmap`](Self::unmap) is sound.
    pub(super) unsafe fn map(
        &self,
        pages: *const [u8],
        iova: u64,
        is_writable: bool,
    ) -> io::Result<()> {
        let mut map = vfio_iommu_type1_dma_map {
            argsz: argsz::<vfio_iommu_type1_dma_map>(),
            flags: VFIO_DMA_MAP_FLAG_READ | if is_writable { VFIO_DMA_MAP_FLAG_WRITE } else { 0 },
            vaddr: pages.cast::<u8>().expose_provenance() as u64,
            iova,
            size: pages.len() as u64,
        };
        // SAFETY: this is the request's struct, and the caller answers for the memory.
        unsafe { ioctl(&self.0, VFIO_IOMMU_MAP_DMA, &raw mut map) }.map(drop)
    }

    pub(super) fn unmap(&self, iova: u64, size: u64) -> io::Result<()> {
        let argsz = argsz::<vfio_iommu_type1_dma_unmap>();
        let mut unmap = vfio_iommu_type1_dma_unmap { argsz, iova, size, ..Default::default() };
        // SAFETY: this is the request's struct, and no flag asks for data after it.
        unsafe { ioctl(&self.0, VFIO_IOMMU_UNMAP_DMA, &raw mut unmap) }.map(drop)
    }
}

fn field<T: FromBytes>(bytes: &[u8], offset: usize) -> Option<T> {
    Some(T::read_from_prefix(bytes.get(offset..)?).ok()?.0)
}

/// Follows the chain of capabilities after a `vfio_iommu_type1_info`.
fn ranges(reply: &[u8]) -> Option<Vec<RangeInclusive<u64>>> {
    type Ranges = vfio_iommu_type1_info_cap_iova_range;
    let link = |at| Some(field::<u32>(reply, at)? as usize).filter(|&next| next > at);
    let next = |&at: &usize| link(at + offset_of!(vfio_info_cap_header, next));
    let id = |at| field::<u16>(reply, at + offset_of!(vfio_info_cap_header, id)).map(u32::from);
    let mut chain =
        std::iter::successors(link(offset_of!(vfio_iommu_type1_info, cap_offset)), next);
    let at = chain.find(|&at| id(at) == Some(VFIO_IOMMU_TYPE1_INFO_CAP_IOVA_RANGE))?;

    let count: u32 = field(reply, at + offset_of!(Ranges, nr_iovas))?;
    let starts = (at + offset_of!(Ranges, iova_ranges)..).step_by(size_of::<vfio_iova_range>());
    starts
        .take(count as usize)
        .map(|at| field(reply, at).map(|[first, last]: [u64; 2]| first..=last))
        .collect()
}

impl Group {
    /// Whether no device in it has a driver that makes DMA.
    pub(super) fn is_viable(&self) -> io::Result<bool> {
        let mut status = vfio_group_status { argsz: argsz::<vfio_group_status>(), flags: 0 };
        // SAFETY: this is the request's struct.
        unsafe { ioctl(&self.0, VFIO_GROUP_GET_STATUS, &raw mut status) }?;
        Ok(status.flags & VFIO_GROUP_FLAGS_VIABLE != 0)
    }

    pub(super) fn join(&self, container: &Container) -> io::Result<()> {
        let mut container = container.0.as_raw_fd();
        // SAFETY: the request reads one descriptor.
        unsafe { ioctl(&self.0, VFIO_GROUP_SET_CONTAINER, &raw mut container) }.map(drop)
    }

    pub(super) fn device(&self, name: &CStr) -> io::Result<Device> {
        // SAFETY: the request reads a string, and gives a new descriptor that nobody else owns.
        Ok(Device(unsafe {
            File::from_raw_fd(ioctl(&self.0, VFIO_GROUP_GET_DEVICE_FD, name.as_ptr().cast_mut())?)
        }))
    }
}

impl Device {
    pub(super) fn region(&self, index: u32) -> io::Result<vfio_region_info> {
        let mut info =
            vfio_region_info { argsz: argsz::<vfio_region_info>(), index, ..Default::default() };
        // SAFETY: this is the request's struct, and `argsz` leaves no room for capabilities.
        unsafe { ioctl(&self.0, VFIO_DEVICE_GET_REGION_INFO, &raw mut info) }?;
        Ok(info)
    }

    pub(super) fn reset(&self) -> io::Result<()> {
        // SAFETY: the request has no argument.
        unsafe { ioctl(&self.0, VFIO_DEVICE_RESET, ptr::null_mut::<c_void>()) }.map(drop)
    }

    /// Turns MSI-X on, with vector 0 alone.
    pub(super) fn signal_on_interrupt(&self, eventfd: BorrowedFd<'_>) -> io::Result<()> {
        #[repr(C)]
        struct OneVector(vfio_irq_set, c_int);

        let set = vfio_irq_set {
            argsz: argsz::<OneVector>(),
            flags: VFIO_IRQ_SET_DATA_EVENTFD | VFIO_IRQ_SET_ACTION_TRIGGER,
            index: VFIO_PCI_MSIX_IRQ_INDEX,
            count: 1,
            ..Default::default()
        };
        let mut set = OneVector(set, eventfd.as_raw_fd());
        // SAFETY: this is the request's struct, followed by as many descriptors as it counts.
        unsafe { ioctl(&self.0, VFIO_DEVICE_SET_IRQS, &raw mut set) }.map(drop)
    }
}

/// Whole pages of the address space, until this is dropped.
pub(super) struct Pages(NonNull<[u8]>);

// SAFETY: a mapping belongs to the process, and this type never accesses it.
unsafe impl Send for Pages {}
// SAFETY: as above.
unsafe impl Sync for Pages {}

impl Pages {
    const ACCESS: ProtFlags = ProtFlags::READ.union(ProtFlags::WRITE);

    pub(super) fn anonymous(len: usize) -> io::Result<Self> {
        // SAFETY: the kernel chooses the place, so no other memory is touched.
        Self::own(
            unsafe { mmap_anonymous(ptr::null_mut(), len, Self::ACCESS, MapFlags::PRIVATE) }?,
            len,
        )
    }

    pub(super) fn of(device: &Device, region: &vfio_region_info) -> io::Result<Self> {
        let len = usize::try_from(region.size).map_err(io::Error::other)?;
        // SAFETY: as in `anonymous`.
        let start = unsafe {
            mmap(ptr::null_mut(), len, Self::ACCESS, MapFlags::SHARED, &device.0, region.offset)
        };
        Self::own(start?, len)
    }

    fn own(start: *mut c_void, len: usize) -> io::Result<Self> {
        let first = NonNull::new(start.cast()).ok_or(io::ErrorKind::OutOfMemory)?;
        Ok(Self(NonNull::slice_from_raw_parts(first, len)))
    }

    pub(super) fn memory(&self) -> NonNull<[u8]> {
        self.0
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        // SAFETY: `mmap` gave them, and whoever accesses them keeps this alive. So it cannot fail.
        _ = unsafe { munmap(self.0.as_ptr().cast(), self.0.len()) };
    }
}

/// Gives each of these pages that is writable a frame of its own, as a first write would.
///
/// Asked for read access, Linux before 6.2 pins the frame that a page shares until it is written, and
/// the card would go on reading that one.
pub(super) fn unshare(pages: *const [u8]) {
    // SAFETY: no byte changes. It fails for constants, which never leave their frames.
    _ = unsafe { madvise(pages.cast_mut().cast(), pages.len(), Advice::LinuxPopulateWrite) };
}
