//! Why a call failed: an `errno` for the program, and words for the log.

use std::borrow::Cow;
use std::ffi::c_int;
use std::{fmt, io};

use bareverbs::Status;

use crate::reasons::in_c_terms;

pub(crate) type Result<T, E = Failure> = std::result::Result<T, E>;

#[derive(Debug)]
pub(crate) struct Failure {
    pub(crate) errno: c_int,
    why: Cow<'static, str>,
}

impl Failure {
    pub(crate) fn new(errno: c_int, why: impl Into<Cow<'static, str>>) -> Self {
        Self { errno, why: why.into() }
    }

    pub(crate) fn invalid(why: impl Into<Cow<'static, str>>) -> Self {
        Self::new(libc::EINVAL, why)
    }

    /// For an object that is not in the tables.
    pub(crate) fn foreign(name: &str) -> Self {
        Self::invalid(format!("{name} has been destroyed, or is from before a fork"))
    }

    /// The same reason, for a call whose manual page has one `errno` for all of them.
    pub(crate) fn with_errno(self, errno: c_int) -> Self {
        Self { errno, ..self }
    }

    pub(crate) fn within(self, circumstances: fmt::Arguments<'_>) -> Self {
        Self::new(self.errno, format!("{circumstances}: {}", self.why))
    }

    pub(crate) fn unsupported(what: &str) -> Self {
        Self::new(libc::EOPNOTSUPP, format!("not supported: {what}"))
    }
}

/// `EINVAL` unless `condition` holds.
pub(crate) fn valid(condition: bool, why: &'static str) -> Result<()> {
    if condition { Ok(()) } else { Err(Failure::invalid(why)) }
}

/// `EOPNOTSUPP` unless `condition` holds.
pub(crate) fn supported(condition: bool, what: &str) -> Result<()> {
    if condition { Ok(()) } else { Err(Failure::unsupported(what)) }
}

/// `EINVAL` for a null argument.
pub(crate) fn given<T>(argument: Option<T>, name: &str) -> Result<T> {
    argument.ok_or_else(|| Failure::invalid(format!("{name} is NULL")))
}

/// `EINVAL` for a number that is negative, or too large for its field.
pub(crate) fn fit<T, N: TryInto<T> + Copy + fmt::Display>(number: N, name: &str) -> Result<T> {
    number.try_into().map_err(|_| Failure::invalid(format!("{name} is out of range: {number}")))
}

impl From<bareverbs::Error> for Failure {
    fn from(error: bareverbs::Error) -> Self {
        let errno = match error.status() {
            Status::InvalidHandle => return Self::foreign(error.subject()),
            Status::NoMoreEntries | Status::InsufficientResources => libc::ENOMEM,
            Status::DataOverrun | Status::BufferOverflow => libc::EINVAL,
            status => status.errno(),
        };
        Self::new(errno, in_c_terms(error).map_or_else(|| Cow::from(error.to_string()), Cow::from))
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        let errno = error.raw_os_error().unwrap_or(match error.kind() {
            io::ErrorKind::AddrInUse => libc::EADDRINUSE,
            io::ErrorKind::AddrNotAvailable => libc::EADDRNOTAVAIL,
            io::ErrorKind::PermissionDenied => libc::EACCES,
            io::ErrorKind::InvalidInput => libc::EINVAL,
            io::ErrorKind::OutOfMemory | io::ErrorKind::QuotaExceeded => libc::ENOMEM,
            _ => libc::ENODEV,
        });
        Self::new(errno, error.to_string())
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} (errno {})", self.why, self.errno)
    }
}
