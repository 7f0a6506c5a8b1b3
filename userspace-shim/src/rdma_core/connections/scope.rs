//! Socket addresses within the scope of one device.

use std::net::{IpAddr, SocketAddr};

use bareverbs::{Error, Result, Status};

pub(super) const NOT_OURS: Error =
    Error::new(Status::InvalidAddress, "the device does not have that address");

pub(super) fn is_link_local(ip: IpAddr) -> bool {
    matches!(ip, IpAddr::V6(ip) if ip.is_unicast_link_local())
}

pub(super) fn in_scope(mut address: SocketAddr, interface: u32) -> SocketAddr {
    if let SocketAddr::V6(address) = &mut address {
        address.set_scope_id(interface);
    }
    address
}

/// `peer`, on the interface that `local` is on.
pub(super) fn beside(peer: SocketAddr, local: SocketAddr) -> SocketAddr {
    match local {
        SocketAddr::V6(local) => in_scope(peer, local.scope_id()),
        SocketAddr::V4(_) => peer,
    }
}

/// An address as programs see it on every provider: the device is its scope.
pub(super) fn plain(address: Option<SocketAddr>) -> Result<SocketAddr> {
    let address = address.ok_or(Error::new(Status::NotSupported, "the address is not IP"))?;
    Ok(SocketAddr::new(address.ip(), address.port()))
}
