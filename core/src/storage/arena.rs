//! The arena, and the blocks that are cut from it.

#![allow(unsafe_code)]

use core::alloc::Layout;
use core::marker::PhantomData;
use core::mem::{self, MaybeUninit};
use core::ops::{Deref, DerefMut};
use core::ptr::NonNull;
use core::{fmt, slice};

use linked_list_allocator::Heap;
use spin::Mutex;

use crate::{Error, Result, Status};

/// Every block's size and address are multiples of this. It is no smaller than the allocator's
/// record of a hole, so no remainder is ever too small to use and [`Arena::bytes_for`] is exact.
const GRANULE: usize = 16;

#[repr(align(16))]
struct Aligned;

const FULL: Error = Error::new(Status::NoMemory, "the arena is full");

const fn rounded(size: usize, len: usize) -> usize {
    size.saturating_mul(len).saturating_add(GRANULE - 1) & !(GRANULE - 1)
}

/// Where a device keeps its tables, rings and allocated buffers.
///
/// Only creating an object takes from the arena: posting and polling never do. Copies of an arena
/// share its memory, so a provider and its device can use the same one.
#[derive(Clone, Copy)]
pub struct Arena(Source);

#[derive(Clone, Copy)]
enum Source {
    Fixed(&'static Mutex<Heap>),
    #[cfg(feature = "alloc")]
    Global,
}

impl Arena {
    /// The bytes that [`new`](Self::new) keeps for itself, at most.
    pub const OVERHEAD: usize = Self::bytes_for::<Mutex<Heap>>(1) + 2 * GRANULE;

    /// An arena over `memory`, which it keeps for good.
    ///
    /// # Errors
    ///
    /// `NoMemory` if `memory` is shorter than [`OVERHEAD`](Self::OVERHEAD).
    pub fn new(memory: &'static mut [u8]) -> Result<Self> {
        const { assert!(align_of::<Mutex<Heap>>() <= GRANULE) };
        let skip = memory.as_ptr().addr().wrapping_neg() % GRANULE;
        let (control, rest) = memory
            .get_mut(skip..)
            .and_then(|aligned| aligned.split_at_mut_checked(Self::bytes_for::<Mutex<Heap>>(1)))
            .filter(|(_, rest)| rest.len() >= GRANULE)
            .ok_or(Error::new(Status::NoMemory, "the arena is too small"))?;
        // SAFETY: `rest` is ours for ever, and holds the allocator's first record.
        let heap = unsafe { Heap::new(rest.as_mut_ptr(), rest.len() & !(GRANULE - 1)) };
        // SAFETY: `control` is ours for ever, and is large and aligned enough. It is never read as
        // bytes again, so the padding that this writes is harmless.
        let slot = unsafe { &mut *control.as_mut_ptr().cast::<MaybeUninit<Mutex<Heap>>>() };
        Ok(Self(Source::Fixed(slot.write(Mutex::new(heap)))))
    }

    /// An arena on the global allocator, which needs no sizing.
    #[cfg(feature = "alloc")]
    pub const fn heap() -> Self {
        Self(Source::Global)
    }

    /// The bytes that are free, or `None` on the heap.
    pub fn free_bytes(self) -> Option<usize> {
        match self.0 {
            Source::Fixed(heap) => Some(heap.lock().free()),
            #[cfg(feature = "alloc")]
            Source::Global => None,
        }
    }

    /// The bytes that a block of `len` values takes.
    pub const fn bytes_for<T>(len: usize) -> usize {
        rounded(size_of::<T>(), len)
    }

    /// A block of `len` values, each made by `value` from its index.
    ///
    /// # Errors
    ///
    /// `NoMemory` if the arena has no room.
    pub fn block<T>(self, len: usize, mut value: impl FnMut(usize) -> T) -> Result<Block<T>> {
        const { assert!(align_of::<T>() <= GRANULE) };
        let start = self.take_array(size_of::<T>(), len).ok_or(FULL)?.cast::<T>();
        for index in 0..len {
            // SAFETY: the allocation holds `len` values and is aligned for them.
            unsafe { start.add(index).write(value(index)) };
        }
        Ok(Block { start, len, home: Home::Arena(self), values: PhantomData })
    }

    /// Room for one value.
    pub(crate) fn take_for<T>(self) -> Result<NonNull<T>> {
        const { assert!(align_of::<T>() <= GRANULE) };
        self.take(Self::bytes_for::<T>(1)).map(NonNull::cast)
    }

    /// Moves a value out, and frees its room.
    ///
    /// # Safety
    ///
    /// `place` came from [`take_for`](Self::take_for) on this arena, holds a value, and is not used
    /// again.
    pub(crate) unsafe fn unbox<T>(self, place: NonNull<T>) -> T {
        // SAFETY: the caller vouches for the value, and `take_for` took this size.
        unsafe {
            let value = place.read();
            self.give_back(place.cast(), Self::bytes_for::<T>(1));
            value
        }
    }

    /// Apart from [`block`](Self::block), so that there is one copy for every type.
    #[inline(never)]
    fn take_array(self, size: usize, len: usize) -> Option<NonNull<u8>> {
        self.take(rounded(size, len)).ok()
    }

    /// # Safety
    ///
    /// `start` came from `take_array(size, len)` on this arena, and is not used again.
    #[inline(never)]
    unsafe fn give_back_array(self, start: NonNull<u8>, size: usize, len: usize) {
        // SAFETY: that is the size that was taken.
        unsafe { self.give_back(start, rounded(size, len)) }
    }

    /// `size` is from [`bytes_for`](Self::bytes_for).
    pub(super) fn take(self, size: usize) -> Result<NonNull<u8>> {
        if size == 0 {
            return Ok(NonNull::<Aligned>::dangling().cast());
        }
        let layout = Layout::from_size_align(size, GRANULE).map_err(|_| FULL)?;
        match self.0 {
            Source::Fixed(heap) => heap.lock().allocate_first_fit(layout).map_err(|()| FULL),
            #[cfg(feature = "alloc")]
            // SAFETY: the size is not zero.
            Source::Global => NonNull::new(unsafe { alloc::alloc::alloc(layout) }).ok_or(FULL),
        }
    }

    /// # Safety
    ///
    /// `start` came from `take(size)` on this arena, and is not used again.
    pub(super) unsafe fn give_back(self, start: NonNull<u8>, size: usize) {
        let Ok(layout) = Layout::from_size_align(size, GRANULE) else { return };
        match self.0 {
            _ if size == 0 => {}
            // SAFETY: `take` allocated it here with this layout.
            Source::Fixed(heap) => unsafe { heap.lock().deallocate(start, layout) },
            #[cfg(feature = "alloc")]
            // SAFETY: `take` allocated it here with this layout.
            Source::Global => unsafe { alloc::alloc::dealloc(start.as_ptr(), layout) },
        }
    }
}

impl fmt::Debug for Arena {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Arena").field("free_bytes", &self.free_bytes()).finish()
    }
}

/// An owned slice, which goes back to its [`Arena`] when dropped. Its values never move.
pub struct Block<T> {
    start: NonNull<T>,
    len: usize,
    home: Home,
    values: PhantomData<T>,
}

#[derive(Clone, Copy)]
enum Home {
    Arena(Arena),
    /// Made from a `&'static mut`, so there is nothing to free.
    Static,
    #[cfg(feature = "alloc")]
    Boxed,
}

// SAFETY: a block owns its values, as a `Box` does, and an arena can be used from any thread.
unsafe impl<T: Send> Send for Block<T> {}
// SAFETY: a shared block lends only shared values.
unsafe impl<T: Sync> Sync for Block<T> {}

impl Block<u8> {
    pub(crate) fn from_static(bytes: &'static mut [u8]) -> Self {
        let len = bytes.len();
        Self { start: NonNull::from(bytes).cast(), len, home: Home::Static, values: PhantomData }
    }

    #[cfg(feature = "alloc")]
    pub(crate) fn from_box(bytes: alloc::boxed::Box<[u8]>) -> Self {
        let mut block = Self::from_static(alloc::boxed::Box::leak(bytes));
        block.home = Home::Boxed;
        block
    }

    /// Gives up the right to free the bytes.
    pub(crate) fn leak(self) -> &'static mut [u8] {
        let (start, len) = self.raw_parts();
        mem::forget(self);
        // SAFETY: the block owned the bytes, and nothing will free them now.
        unsafe { slice::from_raw_parts_mut(start.as_ptr(), len) }
    }

    /// The bytes, without making a reference to them.
    pub(crate) fn raw_parts(&self) -> (NonNull<u8>, usize) {
        (self.start, self.len)
    }
}

impl<T> Deref for Block<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        // SAFETY: the block owns `len` initialised values.
        unsafe { slice::from_raw_parts(self.start.as_ptr(), self.len) }
    }
}

impl<T> DerefMut for Block<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: the block owns `len` initialised values, and is borrowed mutably.
        unsafe { slice::from_raw_parts_mut(self.start.as_ptr(), self.len) }
    }
}

impl<T> Drop for Block<T> {
    fn drop(&mut self) {
        let values = NonNull::slice_from_raw_parts(self.start, self.len);
        match self.home {
            // SAFETY: the block owns the values, and `Arena::block` took this size for them.
            Home::Arena(arena) => unsafe {
                values.drop_in_place();
                arena.give_back_array(self.start.cast(), size_of::<T>(), self.len);
            },
            Home::Static => {}
            #[cfg(feature = "alloc")]
            // SAFETY: `from_box` leaked this box.
            Home::Boxed => drop(unsafe { alloc::boxed::Box::from_raw(values.as_ptr()) }),
        }
    }
}

impl<T> fmt::Debug for Block<T> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Block").field("len", &self.len).finish_non_exhaustive()
    }
}

#[cfg(test)]
impl Arena {
    /// An arena with at least `free` bytes to give.
    pub(crate) fn for_test(free: usize) -> Self {
        Self::new(std::vec![0; free.saturating_add(Self::OVERHEAD)].leak()).unwrap()
    }
}

#[cfg(test)]
mod tests {
    use std::rc::Rc;
    use std::vec;

    use super::*;

    #[test]
    fn the_stated_size_is_enough_at_any_alignment() {
        let needed = Arena::OVERHEAD + Arena::bytes_for::<u8>(17) + Arena::bytes_for::<u64>(5);
        for skew in 0..GRANULE {
            let arena = Arena::new(&mut vec![0; needed + skew].leak()[skew..]).unwrap();
            let blocks = (arena.block(17, |_| 1u8).unwrap(), arena.block(5, |i| i as u64).unwrap());
            assert_eq!((&*blocks.0, &*blocks.1), (&[1; 17][..], &[0, 1, 2, 3, 4][..]));
        }
    }

    #[test]
    fn a_dropped_block_drops_its_values_and_frees_its_room() {
        let arena = Arena::for_test(64);
        let (free, value) = (arena.free_bytes(), Rc::new(()));
        let block = arena.block(3, |_| value.clone()).unwrap();
        assert!(arena.free_bytes() < free);
        drop(block);
        assert_eq!((arena.free_bytes(), Rc::strong_count(&value)), (free, 1));
    }

    #[test]
    fn too_much_is_refused() {
        assert_eq!(Arena::new(&mut []).unwrap_err().status(), Status::NoMemory);
        let arena = Arena::for_test(64);
        for len in [100, usize::MAX / 8, usize::MAX] {
            assert_eq!(arena.block(len, |_| 0u64).unwrap_err().status(), Status::NoMemory);
        }
    }
}
