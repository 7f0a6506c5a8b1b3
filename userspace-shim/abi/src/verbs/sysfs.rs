//! Reading sysfs, which has nothing of this device.

use std::ffi::c_char;

use crate::entry::{Name, Number, entries, text};
use crate::failure::{Failure, fit, given, valid};

entries! {
    fn ibv_get_sysfs_path() -> Name {
        Ok(c"/sys")
    }

    fn ibv_read_sysfs_file(
        directory: *const c_char,
        file: *const c_char,
        into: *mut u8,
        size: usize,
    ) -> Number {
        // SAFETY: the contract.
        let [directory, file] = [directory, file].map(|it| unsafe { text(it) });
        let directory = given(directory, "dir")?;
        if directory.is_empty() {
            return Err(Failure::new(libc::ENOENT, "the device has no directory in sysfs"));
        }
        let mut bytes = std::fs::read(format!("{directory}/{}", given(file, "file")?))?;
        bytes.pop_if(|last| *last == b'\n');
        valid(!into.is_null() && bytes.len() < size, "buf is too small")?;
        bytes.push(0);
        // SAFETY: the contract, and they fit.
        unsafe { into.copy_from(bytes.as_ptr(), bytes.len()) };
        fit(bytes.len() - 1, "the file's length")
    }
}
