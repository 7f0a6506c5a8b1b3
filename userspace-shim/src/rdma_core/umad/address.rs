//! Between our addresses and libibumad's, which name a source GID by its index.

use bareverbs::{AddressVector, Error, Gid, Grh, Lid, MadAddress, Port, Qpn, Result, Status};

use super::sysfs::Sysfs;
use crate::rdma_core::ffi::ib_mad_addr;

pub(super) fn to_c(address: &MadAddress, sysfs: &Sysfs) -> Result<ib_mad_addr> {
    let (path, grh) = (address.path(), address.path().grh());
    if path.service_level() >= 16 {
        return Err(Error::new(Status::InvalidParameter, "service_level"));
    }
    let local = ib_mad_addr {
        qpn: address.qpn().get().to_be(),
        qkey: address.qkey().get().to_be(),
        lid: path.destination_lid().get().to_be(),
        sl: path.service_level(),
        path_bits: path.source_path_bits(),
        pkey_index: address.pkey_index(),
        ..Default::default()
    };
    if !path.is_global() {
        return Ok(local);
    }
    let unknown = Error::new(Status::InvalidAddress, "the path's source is no GID of the port");
    Ok(ib_mad_addr {
        grh_present: 1,
        gid_index: sysfs.gid_index(path.port(), grh.source()).ok_or(unknown)?,
        hop_limit: grh.hop_limit(),
        traffic_class: grh.traffic_class(),
        gid: grh.destination().octets(),
        flow_label: grh.flow_label().to_be(),
        ..local
    })
}

/// Linux does not tell a sender's Q_Key, so it is that of QP 1.
pub(super) fn from_c(c: &ib_mad_addr, port: Port, sysfs: &Sysfs) -> MadAddress {
    let (lid, qpn) = (Lid::new(u16::from_be(c.lid)), Qpn::new(u32::from_be(c.qpn)));
    let address =
        if qpn == Qpn::SMI { MadAddress::subnet(port, lid) } else { MadAddress::by_lid(port, lid) };
    let mut path: AddressVector =
        address.path().with_service_level(c.sl).with_source_path_bits(c.path_bits);
    if c.grh_present != 0 {
        let source = sysfs.gid(port, c.gid_index.into()).unwrap_or(Gid::ZERO);
        let grh = Grh::new(source, Gid::new(c.gid)).with_hop_limit(c.hop_limit);
        let grh =
            grh.with_traffic_class(c.traffic_class).with_flow_label(u32::from_be(c.flow_label));
        path = path.with_global(true).with_grh(grh);
    }
    address.with_path(path).with_qpn(qpn).with_pkey_index(c.pkey_index)
}
