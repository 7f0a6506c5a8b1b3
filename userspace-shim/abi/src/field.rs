//! One field of a struct that the program has too.
//!
//! Other threads may use such a struct's other fields at any time, so nothing makes a reference to all
//! of it. The manual pages leave it to the program not to use a field while a call changes that one.

use std::cell::Cell;

/// What has a struct of the headers.
///
/// # Safety
///
/// The struct can be read and written for as long as `self` is borrowed, and no reference to it exists
/// but through cells.
pub(crate) unsafe trait Shown {
    type C;

    fn shown(&self) -> *mut Self::C;

    /// # Safety
    ///
    /// `place` gives the address of a field of the struct that it is given.
    #[inline]
    unsafe fn cell<T>(&self, place: impl FnOnce(*mut Self::C) -> *mut T) -> &Cell<T> {
        // SAFETY: the field lives as long as the struct, and a cell has the layout of its value.
        unsafe { &*place(self.shown()).cast() }
    }
}

/// A field of a [`Shown`] struct, as a `&Cell`.
macro_rules! field {
    ($owner:expr, $($name:ident).+) => {{
        use $crate::field::Shown as _;
        let owner = &$owner;
        #[allow(unused_unsafe, reason = "the caller may be in such a block")]
        // SAFETY: that is a field's address.
        let cell = unsafe { owner.cell(|c| &raw mut (*c).$($name).+) };
        cell
    }};
}

pub(crate) use field;
