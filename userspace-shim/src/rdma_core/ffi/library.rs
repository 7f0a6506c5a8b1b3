//! Loading a shared library at run time.

use std::ffi::{CString, c_void};
use std::io;

use libloading::os::unix::{self, RTLD_LOCAL, RTLD_NOW};

/// A library that is never unloaded: its drivers register themselves with it for good.
pub(super) struct Library {
    handle: *mut c_void,
    soname: &'static str,
    package: &'static str,
}

impl Library {
    /// `package` is the Debian package that has the library.
    pub(super) fn open(soname: &'static str, package: &'static str) -> io::Result<Self> {
        // SAFETY: rdma-core's libraries ask nothing of the program that loads them.
        match unsafe { unix::Library::open(Some(soname), RTLD_NOW | RTLD_LOCAL) } {
            Ok(library) => Ok(Self { handle: library.into_raw(), soname, package }),
            Err(error) => {
                let cause = std::error::Error::source(&error).unwrap_or(&error);
                let text = format!("cannot load {soname}: install Debian's {package} ({cause})");
                Err(io::Error::new(io::ErrorKind::NotFound, text))
            }
        }
    }

    /// # Safety
    ///
    /// `F` is a pointer to a function of the symbol's type.
    pub(super) unsafe fn function<F: Copy>(&self, name: &str, version: &str) -> io::Result<F> {
        const { assert!(size_of::<F>() == size_of::<*mut c_void>()) };
        let address = self.address(&CString::new(name)?, &CString::new(version)?);
        if address.is_null() {
            let Self { soname, package, .. } = self;
            let text = format!("{soname} lacks {name}@{version}: install a newer {package}");
            return Err(io::Error::new(io::ErrorKind::Unsupported, text));
        }
        // SAFETY: the caller knows the type.
        Ok(unsafe { std::mem::transmute_copy(&address) })
    }

    #[cfg(target_env = "gnu")]
    fn address(&self, name: &CString, version: &CString) -> *mut c_void {
        // SAFETY: the library is open, and both are C strings.
        unsafe { libc::dlvsym(self.handle, name.as_ptr(), version.as_ptr()) }
    }

    /// Other C libraries know only a symbol's default version.
    #[cfg(not(target_env = "gnu"))]
    fn address(&self, name: &CString, _: &CString) -> *mut c_void {
        // SAFETY: the library is open, and the name is a C string.
        unsafe { libc::dlsym(self.handle, name.as_ptr()) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_missing_library_names_its_package() {
        let error = Library::open("libbareverbs-absent.so.1", "libabsent1").err().unwrap();
        assert_eq!(error.kind(), io::ErrorKind::NotFound);
        assert!(error.to_string().contains("install Debian's libabsent1"), "{error}");
    }

    #[test]
    #[cfg(target_env = "gnu")]
    fn a_function_is_found_only_at_its_version() {
        let library = Library::open("libc.so.6", "libc6").unwrap();
        // SAFETY: that is the type of `getpid`.
        let error = unsafe { library.function::<extern "C" fn() -> i32>("getpid", "GLIBC_0.1") };
        let expected = "libc.so.6 lacks getpid@GLIBC_0.1: install a newer libc6";
        assert_eq!(error.unwrap_err().to_string(), expected);
    }
}
