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
pub(crate) fn station(address: IpAddr) -> io::Result<IpAddr> {
    if address.is_unspecified() || address.is_multicast() || address == Ipv4Addr::BROADCAST {
        let message = format!("{address} is no single host: give the address that peers will use");
        return Err(invalid(message));
    }
    Ok(address)
}

/// The same, for a link that asks the host about its addresses.
pub(super) fn ipv4_station(address: IpAddr) -> io::Result<Ipv4Addr> {
    let IpAddr::V4(ip) = station(address)? else {
        let message = format!("{address} is IPv6, which only the shm, tap and qemu links carry");
        return Err(io::Error::new(ErrorKind::Unsupported, message));
    };
    Ok(ip)
}
