//! Memory regions, ordinary and on demand.

use std::cell::{Cell, RefCell};
use std::ffi::{c_int, c_uint, c_void};
use std::ptr::{self, NonNull};

use bareverbs::raw::{Keys, Mapping};
use bareverbs::{Access, Mr};
use rustix::param::page_size;

use super::destroy::destroy;
use super::domain::{PdObject, Use};
use crate::entry::{Convention, Errno, Pointer, array, entries};
use crate::failure::{Failure, Result, fit, given, supported, valid};
use crate::ffi::*;
use crate::field::field;
use crate::object::Object;
use crate::process::lock;
use crate::records::verbs::Resource;
use crate::state::State;

/// No process has memory from here on. The adapter adds offsets to a region's start, which must not wrap.
const END_OF_MEMORY: usize = if usize::BITS == 64 { usize::MAX / 2 } else { usize::MAX };

pub(super) type MrObject = Object<ibv_mr, Region>;

pub(super) struct Region {
    pub(super) handle: Mr,
    extent: Cell<Extent>,
    domain: RefCell<Use>,
    device_memory: Option<Use>,
}

/// What a region is made from.
#[derive(Clone, Copy)]
pub(super) struct Extent {
    pub(super) start: *mut c_void,
    pub(super) length: usize,
    /// The address by which requests name the first byte.
    pub(super) iova: u64,
    pub(super) flags: c_uint,
}

impl Extent {
    const fn is_on_demand(&self) -> bool {
        self.flags & IBV_ACCESS_ON_DEMAND != 0
    }

    /// An implicit region has all of the process's memory.
    const fn is_implicit(&self) -> bool {
        self.is_on_demand() && self.start.is_null() && self.length == usize::MAX
    }

    fn access(&self) -> Result<Access> {
        let ours = IBV_ACCESS_ZERO_BASED | IBV_ACCESS_ON_DEMAND | IBV_ACCESS_HUGETLB;
        let access = Access::from_bits(self.flags & !(ours | IBV_ACCESS_OPTIONAL_RANGE));
        let is_huge = self.flags & IBV_ACCESS_HUGETLB != 0;
        valid(!is_huge || self.is_on_demand(), "IBV_ACCESS_HUGETLB needs IBV_ACCESS_ON_DEMAND")?;
        access.ok_or_else(|| Failure::invalid("access has unknown bits"))
    }

    fn mapping(&self) -> Result<(Mapping<'static>, Access)> {
        let access = self.access()?;
        let (mut start, mut length) = (self.start.cast::<u8>(), self.length);
        let mut iova = if self.flags & IBV_ACCESS_ZERO_BASED == 0 { self.iova } else { 0 };
        if self.is_implicit() {
            valid(iova == 0, "an implicit region's iova must be 0")?;
            let first = page_size();
            (start, length) = (ptr::with_exposed_provenance_mut(first), END_OF_MEMORY - first);
            iova = first as u64;
        } else if length == 0 {
            start = ptr::dangling_mut();
        } else if self.is_on_demand() {
            let fits = start.addr().checked_add(length).is_some_and(|end| end <= END_OF_MEMORY);
            valid(fits, "the region ends beyond the process's addresses")?;
        } else {
            populate(start.addr(), length, access.contains(Access::LOCAL_WRITE))?;
        }
        let start =
            NonNull::new(start).ok_or_else(|| Failure::new(libc::EFAULT, "addr is NULL"))?;
        Ok((Mapping::from(NonNull::slice_from_raw_parts(start, length)).at(iova), access))
    }

    fn show(&self, mr: &MrObject, pd: &PdObject, keys: Keys) {
        field!(mr, pd).set(pd.as_ptr());
        field!(mr, addr).set(self.start);
        field!(mr, length).set(self.length);
        field!(mr, lkey).set(keys.lkey().get());
        field!(mr, rkey).set(keys.rkey().get());
    }
}

/// Faults pages in, as pinning them would, and so finds those that are not there for that access.
/// Before Linux 5.14 it finds only those that are not mapped.
fn populate(start: usize, length: usize, is_written: bool) -> Result<()> {
    let fault = || Failure::new(libc::EFAULT, "the memory is not all mapped for that access");
    let offset = start % page_size();
    let (page, length) = (start - offset, length.checked_add(offset).ok_or_else(fault)?);
    let page = ptr::without_provenance_mut(page);
    let advice = if is_written { libc::MADV_POPULATE_WRITE } else { libc::MADV_POPULATE_READ };
    // SAFETY: none of these changes what the memory holds.
    let result = unsafe {
        match libc::madvise(page, 0, advice) {
            0 => libc::madvise(page, length, advice),
            _ => libc::msync(page, length, libc::MS_ASYNC),
        }
    };
    if result == 0 { Ok(()) } else { Err(fault()) }
}

/// # Safety
///
/// The bytes that requests and peers name are valid for that access. Others need not be mapped.
pub(super) unsafe fn register(
    pd: Option<&PdObject>,
    extent: Extent,
    device_memory: Option<Use>,
) -> Result<*mut ibv_mr> {
    let (pd, (mapping, access)) = (given(pd, "pd")?, extent.mapping()?);
    let mut state = lock();
    // SAFETY: the device is the software adapter, which needs only the bytes that are named to be valid.
    // The caller vouches for those, and C has no references.
    let (handle, keys) = unsafe { state.device()?.raw().register(pd.handle, mapping, access) }?;
    let c = ibv_mr {
        context: pd.context,
        handle: fit(handle.index(), "handle")?,
        ..Default::default()
    };
    let own =
        Region { handle, extent: extent.into(), domain: pd.users.add().into(), device_memory };
    let object = MrObject::leak(c, own);
    // SAFETY: it has just been made.
    extent.show(unsafe { MrObject::at(object, "mr") }?, pd, keys);
    Ok(state.verbs.add(Resource::Region(handle), pd.context, object))
}

/// A failure always leaves the old region as it was.
pub(crate) struct Reregistration;

impl Convention for Reregistration {
    type Value = ();
    type C = c_int;

    fn success((): ()) -> c_int {
        0
    }

    fn failure(_: c_int) -> c_int {
        IBV_REREG_MR_ERR_INPUT
    }
}

entries! {
    fn ibv_reg_mr(pd: Option<&PdObject>, start: *mut c_void, length: usize, flags: c_uint) -> Pointer<ibv_mr> {
        // SAFETY: the contract.
        unsafe { register(pd, Extent { start, length, iova: start.addr() as u64, flags }, None) }
    }

    fn ibv_reg_mr_iova2(
        pd: Option<&PdObject>,
        start: *mut c_void,
        length: usize,
        iova: u64,
        flags: c_uint,
    ) -> Pointer<ibv_mr> {
        // SAFETY: the contract.
        unsafe { register(pd, Extent { start, length, iova, flags }, None) }
    }

    fn ibv_rereg_mr(
        mr: Option<&MrObject>,
        changes: c_int,
        pd: *mut ibv_pd,
        start: *mut c_void,
        length: usize,
        flags: c_uint,
    ) -> Reregistration {
        let mr = given(mr, "mr")?;
        valid((1..=IBV_REREG_MR_FLAGS_SUPPORTED).contains(&changes), "flags names no known change")?;
        valid(mr.device_memory.is_none(), "the region is of device memory")?;
        let mut extent = mr.extent.get();
        if changes & IBV_REREG_MR_CHANGE_TRANSLATION != 0 {
            valid(!start.is_null() && length > 0, "addr or length is 0")?;
            extent = Extent { start, length, iova: start.addr() as u64, ..extent };
        }
        if changes & IBV_REREG_MR_CHANGE_ACCESS != 0 {
            extent.flags = flags;
        } else {
            valid(flags == 0, "access needs IBV_REREG_MR_CHANGE_ACCESS")?;
        }
        let pd = if changes & IBV_REREG_MR_CHANGE_PD == 0 { field!(mr, pd).get() } else { pd };
        // SAFETY: the contract.
        let (pd, (mapping, access)) = (unsafe { PdObject::at(pd, "pd") }?, extent.mapping()?);
        // A ConnectX keeps the keys, so programs do not tell their peers again.
        let (mut state, mapping) = (lock(), mapping.keeping_keys());
        // SAFETY: as in `register`, by the contract.
        let keys = unsafe { state.device()?.raw().reregister(mr.handle, pd.handle, mapping, access) }?;
        mr.extent.set(extent);
        mr.domain.replace(pd.users.add());
        extent.show(mr, pd, keys);
        Ok(())
    }

    fn ibv_dereg_mr(mr: *mut ibv_mr) -> Errno {
        // SAFETY: the contract.
        destroy(Resource::Region(unsafe { MrObject::at(mr, "mr") }?.handle))?;
        // SAFETY: the program has given it up.
        unsafe { MrObject::free(mr) };
        Ok(())
    }

    fn ibv_advise_mr(
        pd: Option<&PdObject>,
        advice: c_uint,
        flags: u32,
        list: *const ibv_sge,
        count: u32,
    ) -> Errno {
        supported(advice <= IBV_ADVISE_MR_ADVICE_PREFETCH_NO_FAULT, "that advice")?;
        valid(flags & !IBV_ADVISE_MR_FLAG_FLUSH == 0, "flags has unknown bits")?;
        let (pd, is_written) = (given(pd, "pd")?, advice == IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE);
        // SAFETY: the contract.
        for sge in unsafe { array(list, count as usize, "sg_list") }? {
            let start = locate(pd, sge, is_written)?;
            if advice != IBV_ADVISE_MR_ADVICE_PREFETCH_NO_FAULT {
                populate(start, sge.length as usize, is_written)?;
            }
        }
        Ok(())
    }
}

/// Where a segment of an on-demand region is in the process.
fn locate(pd: &PdObject, sge: &ibv_sge, is_written: bool) -> Result<usize> {
    let mut state = lock();
    let State { adapter, verbs, .. } = &mut *state;
    let raw = adapter.open()?.raw();
    let found = verbs.records.iter().find_map(|(what, record)| {
        let Resource::Region(mr) = *what else { return None };
        raw.query_region(mr).ok().filter(|it| it.lkey().get() == sge.lkey).zip(Some(record.object))
    });
    let (attr, object) =
        found.ok_or_else(|| Failure::new(libc::ENOENT, "no region has that lkey"))?;
    // SAFETY: an object has a record only while it lives.
    let extent = unsafe { MrObject::at(object, "mr") }?.extent.get();
    valid(extent.is_on_demand(), "the region is not on demand")?;
    if attr.pd() != pd.handle || is_written && !attr.access().contains(Access::LOCAL_WRITE) {
        return Err(Failure::new(libc::EPERM, "the region is of another PD, or cannot be written"));
    }
    let offset = sge.addr.checked_sub(attr.address());
    let offset = offset.filter(|it| it.saturating_add(sge.length.into()) <= attr.byte_len());
    let offset =
        offset.ok_or_else(|| Failure::new(libc::EFAULT, "a segment is outside its region"))?;
    let start = if extent.is_implicit() { attr.address() } else { extent.start.addr() as u64 };
    fit(start.wrapping_add(offset), "addr")
}
