//! Status codes, and their translation to and from Linux's.

use core::fmt;

macro_rules! statuses {
    ($($name:ident = $code:literal, $errno:ident, $text:literal;)*) => {
        /// The outcome of a verb or of a work request.
        ///
        /// Each status has a fixed 32-bit [code](Self::code) in the `HRESULT` format. The codes are
        /// those of WinVerbs, except that bareverbs' own have the customer bit (29) set.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[cfg_attr(feature = "defmt", derive(defmt::Format))]
        #[non_exhaustive]
        #[repr(u8)]
        pub enum Status {
            $(#[doc = concat!("`", stringify!($code), "`: ", $text, ".")] $name,)*
        }

        impl Status {
            /// The 32-bit code.
            #[inline]
            pub const fn code(self) -> u32 {
                match self { $(Self::$name => $code,)* }
            }

            /// The status with this code, if there is one.
            #[inline]
            pub const fn from_code(code: u32) -> Option<Self> {
                match code {
                    $($code => Some(Self::$name),)*
                    _ => None,
                }
            }

            /// The nearest Linux `errno` value; 0 for success.
            pub const fn errno(self) -> i32 {
                match self { $(Self::$name => errno::$errno,)* }
            }

            const fn text(self) -> &'static str {
                match self { $(Self::$name => $text,)* }
            }
        }

        #[cfg(test)]
        const ALL: &[Status] = &[$(Status::$name),*];
    };
}

statuses! {
    Success = 0x0000_0000, NONE, "success";
    Timeout = 0x0000_0102, ETIMEDOUT, "timed out";
    Pending = 0x0000_0103, EINPROGRESS, "still in progress";
    BufferOverflow = 0x8000_0005, EMSGSIZE, "too many bytes";
    Busy = 0x8000_0011, EBUSY, "in use";
    NoMoreEntries = 0x8000_001A, EAGAIN, "full for now";
    Unsuccessful = 0xC000_0001, EIO, "failed";
    AccessViolation = 0xC000_0005, EACCES, "not permitted";
    InvalidHandle = 0xC000_0008, EBADF, "stale or foreign handle";
    InvalidParameter = 0xC000_000D, EINVAL, "invalid argument";
    NoMemory = 0xC000_0017, ENOMEM, "out of memory";
    InvalidParameterMix = 0xC000_0030, EINVAL, "arguments do not fit together";
    DataOverrun = 0xC000_003C, E2BIG, "too many segments";
    InsufficientResources = 0xC000_009A, ENOSPC, "limit reached";
    NotInitialized = 0xC000_00A3, ENXIO, "not ready";
    NotSupported = 0xC000_00BB, EOPNOTSUPP, "not supported";
    InternalError = 0xC000_00E5, EIO, "device failure";
    InvalidParameter1 = 0xC000_00EF, EINVAL, "invalid first argument";
    InvalidParameter2 = 0xC000_00F0, EINVAL, "invalid second argument";
    InvalidParameter3 = 0xC000_00F1, EINVAL, "invalid third argument";
    InvalidParameter4 = 0xC000_00F2, EINVAL, "invalid fourth argument";
    InvalidParameter5 = 0xC000_00F3, EINVAL, "invalid fifth argument";
    InvalidParameter6 = 0xC000_00F4, EINVAL, "invalid sixth argument";
    InvalidParameter7 = 0xC000_00F5, EINVAL, "invalid seventh argument";
    InvalidParameter8 = 0xC000_00F6, EINVAL, "invalid eighth argument";
    InvalidParameter9 = 0xC000_00F7, EINVAL, "invalid ninth argument";
    InvalidParameter10 = 0xC000_00F8, EINVAL, "invalid tenth argument";
    Cancelled = 0xC000_0120, ECANCELED, "cancelled";
    RemoteError = 0xC000_013D, EREMOTEIO, "the peer failed";
    InvalidAddress = 0xC000_0141, EADDRNOTAVAIL, "address not available";
    AddressInUse = 0xC000_020A, EADDRINUSE, "address in use";
    ConnectionRefused = 0xC000_0236, ECONNREFUSED, "connection refused";
    ConnectionInvalid = 0xC000_023A, ENOTCONN, "not connected";
    ConnectionActive = 0xC000_023B, EISCONN, "already connected";
    HostUnreachable = 0xC000_023D, EHOSTUNREACH, "host unreachable";
    ConnectionAborted = 0xC000_0241, ECONNABORTED, "connection aborted";
    DeviceRemoved = 0xC000_02B6, ENODEV, "no such device";
    LocalLengthError = 0xC038_0001, EMSGSIZE, "local length error";
    InvalidationError = 0xC038_0002, EIO, "invalidation error";
    LocalOperationError = 0xC038_0003, EIO, "local QP operation error";
    LocalProtectionError = 0xC038_0004, EFAULT, "local protection error";
    Flushed = 0xC038_0005, ECANCELED, "flushed";
    WindowBindError = 0xC038_0006, EIO, "memory window bind error";
    RemoteAccessError = 0xC038_0007, EACCES, "remote access error";
    RemoteOperationError = 0xC038_0008, EREMOTEIO, "remote operation error";
    RnrRetryExceeded = 0xC038_0009, ENOBUFS, "the peer posted no receive in time";
    RetryExceeded = 0xC038_000A, ETIMEDOUT, "the peer did not acknowledge";
    RemoteInvalidRequest = 0xC038_000B, EREMOTEIO, "the peer found the request invalid";
    BadResponse = 0xC038_000C, EPROTO, "bad response";
    LocalAccessError = 0xC038_000D, EACCES, "local access error";
    UnknownError = 0xC038_000E, EIO, "unknown error";
    InvalidState = 0xE038_0001, EINVAL, "wrong state";
}

/// The top two bits of a status code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Severity {
    /// Nothing went wrong, though a wait may have ended early.
    Success,
    /// Success, with something to tell.
    Informational,
    /// The call did nothing, and may work later or with less.
    Warning,
    /// The call failed.
    Error,
}

/// `ibv_wc_status`, in order. The reliable datagram codes have no status of their own.
const WC_STATUS: [Status; 22] = [
    Status::Success,
    Status::LocalLengthError,
    Status::LocalOperationError,
    Status::LocalOperationError,
    Status::LocalProtectionError,
    Status::Flushed,
    Status::WindowBindError,
    Status::BadResponse,
    Status::LocalAccessError,
    Status::RemoteInvalidRequest,
    Status::RemoteAccessError,
    Status::RemoteOperationError,
    Status::RetryExceeded,
    Status::RnrRetryExceeded,
    Status::LocalOperationError,
    Status::RemoteInvalidRequest,
    Status::ConnectionAborted,
    Status::LocalOperationError,
    Status::LocalOperationError,
    Status::InternalError,
    Status::Timeout,
    Status::UnknownError,
];
const WC_GENERAL_ERROR: u32 = 21;

impl Status {
    /// How bad it is.
    pub const fn severity(self) -> Severity {
        match self.code() >> 30 {
            0 => Severity::Success,
            1 => Severity::Informational,
            2 => Severity::Warning,
            _ => Severity::Error,
        }
    }

    /// The 12-bit facility: 0 for general codes, 0x38 for those of RDMA.
    pub const fn facility(self) -> u16 {
        (self.code() >> 16) as u16 & 0xfff
    }

    /// The status nearest to a Linux `errno` value.
    pub const fn from_errno(value: i32) -> Self {
        match value {
            errno::NONE => Self::Success,
            errno::EPERM | errno::EACCES => Self::AccessViolation,
            errno::ENOENT | errno::ENODEV => Self::DeviceRemoved,
            errno::ENXIO => Self::NotInitialized,
            errno::E2BIG => Self::DataOverrun,
            errno::EBADF => Self::InvalidHandle,
            errno::EAGAIN => Self::NoMoreEntries,
            errno::ENOMEM => Self::NoMemory,
            errno::EFAULT => Self::LocalProtectionError,
            errno::EBUSY => Self::Busy,
            errno::EINVAL => Self::InvalidParameter,
            errno::ENOSPC | errno::ENOBUFS => Self::InsufficientResources,
            errno::ENOSYS | errno::EOPNOTSUPP => Self::NotSupported,
            errno::EPROTO => Self::BadResponse,
            errno::EMSGSIZE => Self::BufferOverflow,
            errno::EADDRINUSE => Self::AddressInUse,
            errno::EADDRNOTAVAIL => Self::InvalidAddress,
            errno::ENETUNREACH | errno::EHOSTUNREACH => Self::HostUnreachable,
            errno::ECONNABORTED | errno::ECONNRESET => Self::ConnectionAborted,
            errno::EISCONN => Self::ConnectionActive,
            errno::ENOTCONN => Self::ConnectionInvalid,
            errno::ETIMEDOUT => Self::Timeout,
            errno::ECONNREFUSED => Self::ConnectionRefused,
            errno::EINPROGRESS => Self::Pending,
            errno::EREMOTEIO => Self::RemoteError,
            errno::ECANCELED => Self::Cancelled,
            _ => Self::Unsuccessful,
        }
    }

    /// The `ibv_wc_status` value; `IBV_WC_GENERAL_ERR` if libibverbs has no such status.
    pub fn wc_status(self) -> u32 {
        (0..)
            .zip(WC_STATUS)
            .find(|(_, status)| *status == self)
            .map_or(WC_GENERAL_ERROR, |(n, _)| n)
    }

    /// The status for an `ibv_wc_status` value.
    #[inline]
    pub fn from_wc_status(value: u32) -> Self {
        WC_STATUS.get(value as usize).copied().unwrap_or(Self::UnknownError)
    }
}

impl fmt::Display for Status {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(self.text())
    }
}

/// Linux's generic numbering, which x86, Arm and RISC-V share.
mod errno {
    macro_rules! numbers {
        ($($name:ident = $value:literal),*) => { $(pub(super) const $name: i32 = $value;)* };
    }
    numbers! {
        NONE = 0, EPERM = 1, ENOENT = 2, EIO = 5, ENXIO = 6, E2BIG = 7, EBADF = 9, EAGAIN = 11,
        ENOMEM = 12, EACCES = 13, EFAULT = 14, EBUSY = 16, ENODEV = 19, EINVAL = 22, ENOSPC = 28,
        ENOSYS = 38, EPROTO = 71, EMSGSIZE = 90, EOPNOTSUPP = 95, EADDRINUSE = 98,
        EADDRNOTAVAIL = 99, ENETUNREACH = 101, ECONNABORTED = 103, ECONNRESET = 104, ENOBUFS = 105,
        EISCONN = 106, ENOTCONN = 107, ETIMEDOUT = 110, ECONNREFUSED = 111, EHOSTUNREACH = 113,
        EINPROGRESS = 115, EREMOTEIO = 121, ECANCELED = 125
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_code_leads_back_to_its_status() {
        for &status in ALL {
            assert_eq!(Status::from_code(status.code()), Some(status));
        }
        assert_eq!(Status::from_code(0xC038_00FF), None);
    }

    #[test]
    fn severity_and_facility_come_from_the_code() {
        assert_eq!(Status::Timeout.severity(), Severity::Success);
        assert_eq!(Status::Busy.severity(), Severity::Warning);
        assert_eq!(Status::InvalidState.severity(), Severity::Error);
        assert_eq!(Status::InvalidHandle.facility(), 0);
        assert_eq!(Status::Flushed.facility(), 0x38);
        assert_eq!(Status::InvalidState.facility(), 0x38);
    }

    #[test]
    fn only_success_has_errno_zero() {
        for &status in ALL {
            assert_eq!(status.errno() == 0, status == Status::Success, "{status:?}");
        }
        assert_eq!(Status::from_errno(-1), Status::Unsuccessful);
    }

    #[test]
    #[cfg(target_os = "linux")]
    fn errno_values_are_the_hosts() {
        use std::io::{Error, ErrorKind};
        for (status, kind) in [
            (Status::Timeout, ErrorKind::TimedOut),
            (Status::Busy, ErrorKind::ResourceBusy),
            (Status::NoMoreEntries, ErrorKind::WouldBlock),
            (Status::AccessViolation, ErrorKind::PermissionDenied),
            (Status::InvalidParameter, ErrorKind::InvalidInput),
            (Status::NoMemory, ErrorKind::OutOfMemory),
            (Status::AddressInUse, ErrorKind::AddrInUse),
            (Status::InvalidAddress, ErrorKind::AddrNotAvailable),
            (Status::ConnectionRefused, ErrorKind::ConnectionRefused),
            (Status::ConnectionInvalid, ErrorKind::NotConnected),
            (Status::HostUnreachable, ErrorKind::HostUnreachable),
        ] {
            assert_eq!(Error::from_raw_os_error(status.errno()).kind(), kind);
            assert_eq!(Status::from_errno(status.errno()), status);
        }
    }

    #[test]
    fn completion_statuses_have_the_libibverbs_numbers() {
        for (status, number) in [
            (Status::Success, 0),
            (Status::LocalOperationError, 2),
            (Status::Flushed, 5),
            (Status::RemoteInvalidRequest, 9),
            (Status::RemoteAccessError, 10),
            (Status::RnrRetryExceeded, 13),
        ] {
            assert_eq!(status.wc_status(), number);
            assert_eq!(Status::from_wc_status(number), status);
        }
        assert_eq!(Status::Busy.wc_status(), 21);
        assert_eq!(Status::from_wc_status(1000), Status::UnknownError);
    }
}
