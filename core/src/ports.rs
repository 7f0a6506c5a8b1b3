//! Questions about a provider's ports that several verbs ask.

use crate::error::ensure;
use crate::{AddressVector, Gid, LinkLayer, Port, PortAttr, PortState, Provider, Result, Status};

/// Every port of the device.
pub(crate) fn ports<P: Provider + ?Sized>(provider: &P) -> impl Iterator<Item = Port> + use<P> {
    (1..=provider.query_device().map_or(0, |attr| attr.port_count())).map(Port::new)
}

pub(crate) fn check_port<P: Provider + ?Sized>(provider: &P, port: Port) -> Result<()> {
    ensure(ports(provider).any(|known| known == port), Status::InvalidParameter, "port")
}

/// Checks that a path can start where it says, and gives that port's attributes.
pub(crate) fn check_path<P: Provider + ?Sized>(
    provider: &P,
    path: &AddressVector,
) -> Result<PortAttr> {
    check_port(provider, path.port())?;
    let attr = provider.query_port(path.port())?;
    ensure(path.service_level() < 16, Status::InvalidParameter, "service_level")?;
    let is_routable = path.is_global() || attr.link_layer() != LinkLayer::Ethernet;
    ensure(is_routable, Status::InvalidParameter, "a RoCE path must be global")?;
    let known =
        !path.is_global() || gids(provider, path.port()).any(|gid| gid == path.grh().source());
    ensure(known, Status::InvalidAddress, "the path's source is no GID of the port")?;
    Ok(attr)
}

/// A port that cannot be queried is not active.
pub(crate) fn is_active<P: Provider + ?Sized>(provider: &P, port: Port) -> bool {
    provider.query_port(port).is_ok_and(|attr| attr.state() == PortState::Active)
}

/// The entries of a port's GID table that are not empty.
pub(crate) fn gids<P: Provider + ?Sized>(provider: &P, port: Port) -> impl Iterator<Item = Gid> {
    let len = provider.query_port(port).map_or(0, |attr| attr.gid_table_len());
    (0..len)
        .filter_map(move |index| provider.query_gid(port, index).ok())
        .filter(|&gid| gid != Gid::ZERO)
}

/// Every GID of the device, with its port.
pub(crate) fn addresses<P: Provider + ?Sized>(provider: &P) -> impl Iterator<Item = (Port, Gid)> {
    ports(provider).flat_map(|port| gids(provider, port).map(move |gid| (port, gid)))
}
