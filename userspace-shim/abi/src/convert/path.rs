//! Paths. C names a path's source by its index in the GID table.

use bareverbs::{AddressVector, Gid, Grh, Lid, Port};
use bareverbs_shim::AnyDevice;

use crate::failure::{Result, valid};
use crate::ffi::*;

pub(crate) fn path_from_c(device: &AnyDevice, c: &ibv_ah_attr) -> Result<AddressVector> {
    valid(c.is_global != 0, "is_global is 0, but RoCE needs a GID: give a GID index, such as 1")?;
    let port = Port::new(c.port_num);
    let source = device.query_gid(port, c.grh.sgid_index.into())?;
    // SAFETY: both members are 16 plain bytes.
    let grh = Grh::new(source, Gid::new(unsafe { c.grh.dgid.raw }))
        .with_flow_label(c.grh.flow_label)
        .with_hop_limit(c.grh.hop_limit)
        .with_traffic_class(c.grh.traffic_class);
    Ok(AddressVector::new(port, source, grh.destination())
        .with_grh(grh)
        .with_destination_lid(Lid::new(c.dlid))
        .with_service_level(c.sl)
        .with_source_path_bits(c.src_path_bits)
        .with_static_rate(c.static_rate))
}

pub(crate) fn gid_index(device: &AnyDevice, port: Port, gid: Gid) -> u8 {
    let gids =
        (0..=u8::MAX).map_while(|index| Some((index, device.query_gid(port, index.into()).ok()?)));
    gids.filter(|(_, it)| *it == gid).map(|(index, _)| index).next().unwrap_or(0)
}

pub(crate) fn path_to_c(device: &AnyDevice, path: &AddressVector) -> ibv_ah_attr {
    ibv_ah_attr::new(path, gid_index(device, path.port(), path.grh().source()))
}
