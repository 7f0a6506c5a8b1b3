//! The border with C: how each function reports a failure, and that nothing unwinds through it.

use std::ffi::{c_char, c_int};
use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::failure::{Failure, Result};
use crate::logging;

/// A place for a result, which may be null and need not be initialised.
pub(crate) type Out<'a, T> = Option<&'a mut MaybeUninit<T>>;

/// A way to return. Each also sets `errno` on a failure.
pub(crate) trait Convention {
    type Value;
    type C;

    fn success(value: Self::Value) -> Self::C;
    fn failure(errno: c_int) -> Self::C;
}

macro_rules! conventions {
    ($($(#[$doc:meta])* $name:ident: $value:ty => $c:ty, $success:expr, $failure:expr;)*) => {$(
        $(#[$doc])*
        pub(crate) struct $name;

        impl Convention for $name {
            type Value = $value;
            type C = $c;

            fn success(value: $value) -> $c {
                $success(value)
            }

            fn failure(errno: c_int) -> $c {
                $failure(errno)
            }
        }
    )*};
}

conventions! {
    /// 0, or the `errno`.
    Errno: () => c_int, |()| 0, |errno| errno;
    /// A code that is not worth a line in the log, or the `errno`.
    Code: c_int => c_int, |code| code, |errno| errno;
    /// 0, or -1.
    Minus: () => c_int, |()| 0, |_| -1;
    /// The same, as an `ssize_t`.
    MinusSize: () => isize, |()| 0, |_| -1;
    /// A number, or -1.
    Number: c_int => c_int, |number| number, |_| -1;
    /// A number, or the `errno` negated.
    Negated: c_int => c_int, |number| number, |errno: c_int| -errno;
    /// The same, as an `ssize_t`.
    NegatedSize: isize => isize, |number| number, |errno: c_int| -errno as isize;
    /// Text that is never freed.
    Name: &'static std::ffi::CStr => *const c_char, std::ffi::CStr::as_ptr, |_| std::ptr::null();
}

/// A value, or zero: that is, null for a pointer.
pub(crate) struct Plain<T>(PhantomData<T>);
pub(crate) type Pointer<T> = Plain<*mut T>;
pub(crate) type Void = Plain<()>;

impl<T: Default> Convention for Plain<T> {
    type Value = T;
    type C = T;

    fn success(value: T) -> T {
        value
    }

    fn failure(_: c_int) -> T {
        T::default()
    }
}

unsafe extern "C" {
    fn pthread_setcancelstate(state: c_int, before: *mut c_int) -> c_int;
}

const PTHREAD_CANCEL_DISABLE: c_int = 1;

/// Runs the body of a C function.
///
/// Cancelling a thread unwinds it from calls such as `write` and `close`, and Rust ends the process if that
/// meets a guard against panics. So a request to cancel waits until the body is done.
#[inline]
pub(crate) fn run<K: Convention>(name: &str, body: impl FnOnce() -> Result<K::Value>) -> K::C {
    let mut before = 0;
    // SAFETY: there is room for the state.
    unsafe { pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &mut before) };
    let result = run_in_memory::<K>(name, body);
    // SAFETY: as above, and the state is the one that the thread had.
    unsafe { pthread_setcancelstate(before, &mut before) };
    result
}

/// [`run`] for a body that makes no system call, and so cannot be cancelled anyway.
#[inline]
pub(crate) fn run_in_memory<K: Convention>(
    name: &str,
    body: impl FnOnce() -> Result<K::Value>,
) -> K::C {
    let outcome = catch_unwind(AssertUnwindSafe(body));
    match outcome.unwrap_or_else(|_| Err(Failure::new(libc::EIO, "a bug in bareverbs"))) {
        Ok(value) => K::success(value),
        Err(failure) => K::failure(report(name, &failure)),
    }
}

#[cold]
fn report(name: &str, failure: &Failure) -> c_int {
    logging::start();
    log::debug!("{name}: {failure}");
    set_errno(failure.errno);
    failure.errno
}

pub(crate) fn set_errno(errno: c_int) {
    // SAFETY: this is the thread's own variable.
    unsafe { *libc::__errno_location() = errno };
}

/// Defines C functions. A body gives a [`Result`], and the type after the arrow is a [`Convention`].
///
/// The bodies go through [`run`], unless `via run_in_memory;` comes first.
macro_rules! entries {
    (via $run:ident; $(
        $(#[$doc:meta])*
        fn $name:ident($($argument:tt: $ty:ty),* $(,)?) -> $convention:ty $body:block
    )*) => {$(
        $(#[$doc])*
        #[unsafe(export_name = concat!("bareverbs_", stringify!($name)))]
        pub(crate) unsafe extern "C" fn $name(
            $($argument: $ty),*
        ) -> <$convention as $crate::entry::Convention>::C {
            $crate::entry::$run::<$convention>(stringify!($name), || $body)
        }
    )*};
    ($($functions:tt)*) => {
        $crate::entry::entries! { via run; $($functions)* }
    };
}

/// A function of [`entries`] as a field of one of the headers' tables.
macro_rules! slot {
    ($function:path) => {{
        let address = $function as *const ();
        // SAFETY: only C calls it. The signatures differ only in references in place of pointers.
        #[allow(clippy::missing_transmute_annotations, reason = "it is the field's type")]
        Some(unsafe { std::mem::transmute(address) })
    }};
}

pub(crate) use {entries, slot};

/// As much of `text` as fits before a NUL.
pub(crate) fn c_text<const N: usize>(text: &str) -> [c_char; N] {
    let mut bytes = text.bytes().take(N - 1);
    std::array::from_fn(|_| c_char::from_ne_bytes([bytes.next().unwrap_or(0)]))
}

/// An array from C, whose pointer may be null if it is empty.
///
/// # Safety
///
/// Unless it is null, `start` has `len` elements, which stay as they are for `'a`.
#[inline]
pub(crate) unsafe fn array<'a, T>(start: *const T, len: usize, name: &str) -> Result<&'a [T]> {
    if len == 0 {
        return Ok(&[]);
    }
    crate::failure::given((!start.is_null()).then_some(()), name)?;
    // SAFETY: the caller vouches for it.
    Ok(unsafe { std::slice::from_raw_parts(start, len) })
}

/// Stores a struct in one of `size` bytes from another version of the headers.
///
/// # Safety
///
/// Unless it is null, `to` has room for `size` bytes.
pub(crate) unsafe fn write_sized<T>(to: *mut T, size: usize, value: &T) -> Result<()> {
    crate::failure::valid(!to.is_null(), "the place for the result is NULL")?;
    // SAFETY: the caller vouches for the room, and `value` has the bytes that are read.
    unsafe {
        to.cast::<u8>().write_bytes(0, size);
        to.cast::<u8>().copy_from(std::ptr::from_ref(value).cast(), size.min(size_of::<T>()));
    }
    Ok(())
}

/// A string from C, or `None` for null.
///
/// # Safety
///
/// Unless it is null, it ends with a NUL and stays as it is for `'a`.
pub(crate) unsafe fn text<'a>(start: *const c_char) -> Option<std::borrow::Cow<'a, str>> {
    // SAFETY: the caller vouches for it.
    (!start.is_null()).then(|| unsafe { std::ffi::CStr::from_ptr(start) }.to_string_lossy())
}
