//! Where the symbols lead that have nothing behind them, by how each reports a failure.

use std::ffi::c_void;

use crate::entry::{Errno, Plain, Pointer, entries};
use crate::failure::{Failure, Result};

fn lack<T>() -> Result<T> {
    Err(Failure::unsupported("this function"))
}

entries! {
    fn lacking_errno() -> Errno {
        lack()
    }

    /// Also for functions that return nothing.
    fn lacking_null() -> Pointer<c_void> {
        lack()
    }

    /// For `int` and `ssize_t` alike.
    fn lacking_minus() -> Plain<isize> {
        // SAFETY: it has no arguments.
        unsafe { lacking_errno() };
        Ok(-1)
    }

    /// For what providers call as they are loaded, which must not look like a failure in the log.
    fn ignored() -> Plain<isize> {
        Ok(0)
    }
}
