//! Errors, and refusals that give the caller's input back.

use core::fmt;

use crate::Status;

/// The result of a verb.
pub type Result<T, E = Error> = core::result::Result<T, E>;

/// Why a verb failed: a status to match on, and the argument or limit at fault.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Error {
    status: Status,
    subject: &'static str,
}

impl Error {
    /// An error about `subject`.
    pub const fn new(status: Status, subject: &'static str) -> Self {
        Self { status, subject }
    }

    /// What went wrong.
    pub const fn status(&self) -> Status {
        self.status
    }

    /// The argument or limit at fault. This is for people: its wording may change.
    pub const fn subject(&self) -> &'static str {
        self.subject
    }

    /// Whether the same call may work after some completions have been taken.
    pub const fn is_retryable(&self) -> bool {
        matches!(self.status, Status::NoMoreEntries)
    }

    pub(crate) const fn giving_back<T>(self, input: T) -> Refused<T> {
        Refused { error: self, input }
    }
}

/// `Ok` if `condition` holds.
#[inline]
pub(crate) const fn ensure(condition: bool, status: Status, subject: &'static str) -> Result<()> {
    if condition { Ok(()) } else { Err(Error::new(status, subject)) }
}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}: {}", self.status, self.subject)
    }
}

impl core::error::Error for Error {}

#[cfg(feature = "std")]
impl From<Error> for std::io::Error {
    fn from(error: Error) -> Self {
        use std::io::ErrorKind;
        let kind = match error.status {
            Status::Timeout | Status::RetryExceeded => ErrorKind::TimedOut,
            Status::Busy => ErrorKind::ResourceBusy,
            Status::NoMoreEntries | Status::Pending => ErrorKind::WouldBlock,
            Status::AccessViolation | Status::RemoteAccessError => ErrorKind::PermissionDenied,
            Status::InvalidHandle
            | Status::InvalidParameter
            | Status::InvalidParameterMix
            | Status::InvalidState
            | Status::BufferOverflow
            | Status::DataOverrun => ErrorKind::InvalidInput,
            Status::NoMemory => ErrorKind::OutOfMemory,
            Status::InsufficientResources => ErrorKind::QuotaExceeded,
            Status::NotSupported => ErrorKind::Unsupported,
            Status::InvalidAddress => ErrorKind::AddrNotAvailable,
            Status::AddressInUse => ErrorKind::AddrInUse,
            Status::ConnectionRefused => ErrorKind::ConnectionRefused,
            Status::ConnectionInvalid => ErrorKind::NotConnected,
            Status::ConnectionAborted => ErrorKind::ConnectionAborted,
            Status::HostUnreachable => ErrorKind::HostUnreachable,
            Status::DeviceRemoved => ErrorKind::NotFound,
            _ => ErrorKind::Other,
        };
        Self::new(kind, error)
    }
}

/// A call that did nothing, with the input that it would have taken.
///
/// It converts into no other error, so `?` cannot drop a buffer unnoticed. Take the input back
/// with [`into_inner`](Self::into_inner), or let go of it with [`discard`](Self::discard).
#[must_use = "this holds the input of the refused call"]
pub struct Refused<T> {
    error: Error,
    input: T,
}

impl<T> Refused<T> {
    /// Why the call was refused.
    pub const fn error(&self) -> Error {
        self.error
    }

    /// The input, as it was passed.
    pub fn into_inner(self) -> T {
        self.input
    }

    /// Drops the input and keeps the error: `.map_err(Refused::discard)?`.
    pub fn discard(self) -> Error {
        self.error
    }
}

impl<T> fmt::Debug for Refused<T> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Refused").field("error", &self.error).finish_non_exhaustive()
    }
}

#[cfg(feature = "defmt")]
impl<T> defmt::Format for Refused<T> {
    fn format(&self, out: defmt::Formatter<'_>) {
        defmt::write!(out, "Refused({})", self.error);
    }
}
