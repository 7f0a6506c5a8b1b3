//! Connecting two QPs of one port to each other.

use core::net::IpAddr;

use bareverbs::{
    AckTimeout, AddressVector, Device, Error, Gid, Mtu, Port, Provider, Qp, QpAttr, Result, Status,
};

/// About a second, which an emulated or busy machine may need.
const ACK_TIMEOUT: AckTimeout = AckTimeout::new(18);

/// The path from a port to itself. It prefers an IPv4 address, and then one that is not link-local.
///
/// # Errors
///
/// `InvalidAddress` if the port has no GID.
pub fn path<P: Provider + ?Sized>(device: &Device<P>, port: Port) -> Result<AddressVector> {
    let attr = device.query_port(port)?;
    let gids = (0..attr.gid_table_len()).map_while(|index| device.query_gid(port, index).ok());
    let best = gids.filter(|&gid| gid != Gid::ZERO).min_by_key(|gid| match gid.ip() {
        IpAddr::V4(_) => 0,
        IpAddr::V6(ip) => 1 + u8::from(ip.is_unicast_link_local()),
    });
    let gid = best.ok_or(Error::new(Status::InvalidAddress, "the port has no address"))?;
    Ok(AddressVector::new(port, gid, gid).with_destination_lid(attr.lid()))
}

/// Takes two RC or two UC QPs from `Reset` to `Rts`, each with the other as its peer.
///
/// # Errors
///
/// Those of [`Device::modify_qp`].
pub fn connect<P: Provider + ?Sized>(
    device: &mut Device<P>,
    [a, b]: [Qp; 2],
    path: &AddressVector,
) -> Result<()> {
    let mtu = device.query_port(path.port())?.active_mtu().unwrap_or(Mtu::B256);
    let (qp_type, psn) = (device.qp_config(a)?.qp_type(), device.random_psn());
    for (qp, peer) in [(a, b), (b, a)] {
        let rtr = QpAttr::ready_to_receive(*path, mtu, device.qpn(peer)?, psn);
        let rts = QpAttr::ready_to_send(psn).with_ack_timeout(ACK_TIMEOUT);
        for change in [QpAttr::init(path.port()), rtr, rts] {
            device.modify_qp(qp, &change.only_for(qp_type))?;
        }
    }
    Ok(())
}
