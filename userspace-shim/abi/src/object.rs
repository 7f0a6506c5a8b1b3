//! A struct of the headers, with our own fields behind it.

use std::cell::UnsafeCell;
use std::ops::Deref;

use crate::failure::{Result, given};
use crate::field::Shown;

/// C holds a pointer to the first field, and may write to it.
#[repr(C)]
pub(crate) struct Object<C, T> {
    c: UnsafeCell<C>,
    own: T,
}

impl<C, T> Object<C, T> {
    /// Moves a new object to the heap, where it stays until [`free`](Self::free).
    pub(crate) fn leak(c: C, own: T) -> *mut C {
        Box::into_raw(Box::new(Self { c: UnsafeCell::new(c), own })).cast()
    }

    /// # Safety
    ///
    /// `pointer` is null, or starts such an object that lives for `'a`.
    #[inline]
    pub(crate) unsafe fn at<'a, P>(pointer: *mut P, name: &str) -> Result<&'a Self> {
        // SAFETY: the caller vouches for it.
        given(unsafe { pointer.cast::<Self>().as_ref() }, name)
    }

    /// # Safety
    ///
    /// `pointer` is from [`leak`](Self::leak), and nothing uses the object any more.
    pub(crate) unsafe fn free<P>(pointer: *mut P) {
        // SAFETY: the caller vouches for it.
        drop(unsafe { Box::from_raw(pointer.cast::<Self>()) });
    }

    /// The pointer that C has, as the struct or as one that it starts with.
    pub(crate) fn as_ptr<P>(&self) -> *mut P {
        std::ptr::from_ref(self).cast_mut().cast()
    }
}

// SAFETY: it is a field of `self`, in a cell.
unsafe impl<C, T> Shown for Object<C, T> {
    type C = C;

    #[inline]
    fn shown(&self) -> *mut C {
        self.c.get()
    }
}

impl<C, T> Deref for Object<C, T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        &self.own
    }
}
