//! Errors, and refusals that give the caller's input back.

#![allow(unsafe_code)]

use core::fmt;
use core::ptr::NonNull;

use crate::Status;

/// The result of a verb.
pub type Result<T, E = Error> = core::result::Result<T, E>;

/// Why a verb failed: a status to match on, and the argument or limit at fault.
#[derive(Clone, Copy)]
pub struct Error {
    // Two words, so that a `Result` of a word or less comes back in registers.
    subject: NonNull<u8>,
    /// The subject's length, above the byte of a `Status`.
    packed: usize,
}

// SAFETY: it stands for a `Status` and a `&'static str`.
unsafe impl Send for Error {}
// SAFETY: likewise.
unsafe impl Sync for Error {}

impl Error {
    /// An error about `subject`.
    #[inline(always)]
    pub const fn new(status: Status, subject: &'static str) -> Self {
        let len = if subject.len() <= usize::MAX >> 8 { subject.len() } else { 0 };
        Self { subject: NonNull::from_ref(subject).cast(), packed: len << 8 | status as usize }
    }

    /// What went wrong.
    #[inline]
    pub const fn status(&self) -> Status {
        // SAFETY: `new` took this byte from a `Status`, which is `repr(u8)`.
        unsafe { core::mem::transmute::<u8, Status>(self.packed.to_le_bytes()[0]) }
    }

    /// The argument or limit at fault. This is for people: its wording may change.
    pub const fn subject(&self) -> &'static str {
        let bytes = NonNull::slice_from_raw_parts(self.subject, self.packed >> 8);
        // SAFETY: these are all the bytes of the `&'static str` that `new` was given, or none.
        unsafe { str::from_utf8_unchecked(bytes.as_ref()) }
    }

    /// Whether the same call may work after some completions have been taken.
    pub const fn is_retryable(&self) -> bool {
        matches!(self.status(), Status::NoMoreEntries)
    }

    pub(crate) const fn giving_back<T>(self, input: T) -> Refused<T> {
        Refused { error: self, input }
    }
}

/// `Ok` if `condition` holds.
#[inline(always)]
pub(crate) const fn ensure(condition: bool, status: Status, subject: &'static str) -> Result<()> {
    if condition { Ok(()) } else { Err(Error::new(status, subject)) }
}

impl PartialEq for Error {
    fn eq(&self, other: &Self) -> bool {
        (self.status(), self.subject()) == (other.status(), other.subject())
    }
}

impl Eq for Error {}

impl fmt::Debug for Error {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = out.debug_struct("Error");
        fields.field("status", &self.status()).field("subject", &self.subject()).finish()
    }
}

#[cfg(feature = "defmt")]
impl defmt::Format for Error {
    fn format(&self, out: defmt::Formatter<'_>) {
        defmt::write!(
            out,
            "Error {{ status: {}, subject: {=str:?} }}",
            self.status(),
            self.subject()
        );
    }
}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}: {}", self.status(), self.subject())
    }
}

impl core::error::Error for Error {}

#[cfg(feature = "std")]
impl From<Error> for std::io::Error {
    fn from(error: Error) -> Self {
        use std::io::ErrorKind;
        let kind = match error.status() {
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

/// What an optional verb gives unless its provider has it.
pub(crate) const fn unsupported<T>(subject: &'static str) -> Result<T> {
    Err(Error::new(Status::NotSupported, subject))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_keeps_its_parts_in_two_words_and_compares_by_them() {
        let long = "é".repeat(200).leak();
        for (status, subject) in [(Status::Success, ""), (Status::InvalidState, &*long)] {
            let error = Error::new(status, subject);
            assert_eq!((error.status(), error.subject()), (status, subject));
            assert_eq!(error, Error::new(status, std::string::String::from(subject).leak()));
            assert_ne!(error, Error::new(Status::Busy, subject));
            assert_ne!(error, Error::new(status, "another"));
        }
        assert_eq!(size_of::<Result<usize>>(), 2 * size_of::<usize>());
    }
}
