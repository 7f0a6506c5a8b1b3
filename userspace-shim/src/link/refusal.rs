//! The errors of opening a link: each is one line that says what to do.

use std::fmt::Display;
use std::io::{self, ErrorKind};
use std::net::{IpAddr, Ipv4Addr};

pub(super) fn invalid(message: impl Into<String>) -> io::Error {
    io::Error::new(ErrorKind::InvalidInput, message.into())
}

/// For an error that no advice fits.
pub(super) fn cannot(action: impl Display, error: impl Into<io::Error>) -> io::Error {
    let error = error.into();
    io::Error::new(error.kind(), format!("cannot {action}: {error}"))
}

/// `address`, if a link can have it.
pub(crate) fn station(address: IpAddr) -> io::Result<Ipv4Addr> {
    match address {
        IpAddr::V6(_) => Err(io::Error::new(
            ErrorKind::Unsupported,
            format!("{address} is IPv6, which is not supported: give an IPv4 address"),
        )),
        IpAddr::V4(ip) if ip.is_unspecified() || ip.is_multicast() || ip.is_broadcast() => {
            Err(invalid(format!("{ip} is no single host: give the address that peers will use")))
        }
        IpAddr::V4(ip) => Ok(ip),
    }
}
