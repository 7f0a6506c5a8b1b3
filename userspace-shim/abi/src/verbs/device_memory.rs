//! Device memory. A software adapter's is on the heap.

use std::alloc::{Layout, alloc_zeroed, dealloc};
use std::ffi::c_uint;
use std::ptr::{self, NonNull};

use super::domain::{PdObject, Users};
use super::memory::{Extent, MrObject, register};
use crate::entry::{Errno, Pointer, entries, slot};
use crate::failure::{Failure, Result, given, valid};
use crate::ffi::*;
use crate::field::field;
use crate::object::Object;
use crate::process::lock;

/// For each allocation.
pub(super) const MAX_BYTES: usize = 1 << 18;

pub(super) type DmObject = Object<ibv_dm, Block>;

pub(super) struct Block {
    start: NonNull<u8>,
    layout: Layout,
    regions: Users,
}

impl Block {
    fn part(&self, offset: u64, length: usize) -> Result<*mut u8> {
        let is_inside =
            |at: &usize| at.checked_add(length).is_some_and(|end| end <= self.layout.size());
        let offset = usize::try_from(offset).ok().filter(is_inside);
        let offset =
            offset.ok_or_else(|| Failure::new(libc::EFAULT, "that is outside the memory"))?;
        Ok(self.start.as_ptr().wrapping_add(offset))
    }
}

/// Cards copy whole words, and a program that is tested here should find that out.
fn check_words(offset: u64, length: usize) -> Result<()> {
    valid(
        offset.is_multiple_of(4) && length.is_multiple_of(4),
        "dm_offset or length is not a multiple of 4",
    )
}

impl Drop for Block {
    fn drop(&mut self) {
        // SAFETY: it was allocated so.
        unsafe { dealloc(self.start.as_ptr(), self.layout) };
    }
}

/// # Safety
///
/// Each is null or has `length` bytes.
unsafe fn copy(from: *const u8, to: *mut u8, length: usize) -> Result<()> {
    valid(!from.is_null() && !to.is_null(), "host_addr is NULL")?;
    let _adapter_is_still = lock();
    // SAFETY: the caller vouches for both.
    unsafe { to.copy_from(from, length) };
    Ok(())
}

entries! {
    fn ibv_alloc_dm(context: *mut ibv_context, attr: Option<&ibv_alloc_dm_attr>) -> Pointer<ibv_dm> {
        let attr = given(attr, "attr")?;
        valid(attr.comp_mask == 0, "comp_mask has unknown bits")?;
        valid(attr.length > 0, "length is 0")?;
        valid(attr.log_align_req <= MAX_BYTES.ilog2(), "log_align_req is too large")?;
        let too_much = || Failure::new(libc::ENOMEM, "length is above max_dm_size, or memory is short");
        // Atomic operations need 8.
        let layout = Layout::from_size_align(attr.length, 1 << attr.log_align_req.max(3)).ok();
        let layout = layout.filter(|it| it.size() <= MAX_BYTES).ok_or_else(too_much)?;
        // SAFETY: the size is not 0.
        let start = NonNull::new(unsafe { alloc_zeroed(layout) }).ok_or_else(too_much)?;
        let c = ibv_dm {
            context,
            memcpy_to_dm: slot!(ibv_memcpy_to_dm),
            memcpy_from_dm: slot!(ibv_memcpy_from_dm),
            ..Default::default()
        };
        Ok(DmObject::leak(c, Block { start, layout, regions: Users::default() }))
    }

    fn ibv_free_dm(dm: *mut ibv_dm) -> Errno {
        // SAFETY: the contract.
        unsafe { DmObject::at(dm, "dm") }?.regions.ensure_none("a region has the memory")?;
        // SAFETY: the program has given it up.
        unsafe { DmObject::free(dm) };
        Ok(())
    }

    fn ibv_memcpy_to_dm(dm: Option<&DmObject>, offset: u64, from: *const u8, length: usize) -> Errno {
        check_words(offset, length)?;
        // SAFETY: the contract.
        unsafe { copy(from, given(dm, "dm")?.part(offset, length)?, length) }
    }

    fn ibv_memcpy_from_dm(to: *mut u8, dm: Option<&DmObject>, offset: u64, length: usize) -> Errno {
        check_words(offset, length)?;
        // SAFETY: the contract.
        unsafe { copy(given(dm, "dm")?.part(offset, length)?, to, length) }
    }

    fn ibv_reg_dm_mr(
        pd: Option<&PdObject>,
        dm: Option<&DmObject>,
        offset: u64,
        length: usize,
        flags: c_uint,
    ) -> Pointer<ibv_mr> {
        let dm = given(dm, "dm")?;
        valid(flags & IBV_ACCESS_ZERO_BASED != 0, "access lacks IBV_ACCESS_ZERO_BASED")?;
        let start = dm.part(offset, length).map_err(|_| Failure::invalid("that is outside the memory"))?;
        let extent = Extent { start: start.cast(), length, iova: 0, flags };
        // SAFETY: the memory is not freed while the region has the use of it.
        let mr = unsafe { register(pd, extent, Some(dm.regions.add())) }?;
        // SAFETY: it has just been made.
        let object = unsafe { MrObject::at(mr, "mr") }?;
        field!(object, addr).set(ptr::null_mut());
        Ok(mr)
    }
}
