//! A device's attributes as its driver gives them.

use std::ffi::c_int;

use bareverbs::{Atomicity, Capabilities, DeviceAttr, Guid, Result};

use super::context::{Context, code};
use super::list::text;

pub(super) fn attr(context: &Context) -> Result<DeviceAttr> {
    let c = context.query_device()?;
    let count = |value: c_int| u32::try_from(value).unwrap_or(0);
    Ok(DeviceAttr::ZERO
        .with_name(context.name)
        .with_firmware_version(text(&c.fw_ver))
        .with_node_guid(Guid::new(u64::from_be(c.node_guid)))
        .with_system_image_guid(Guid::new(u64::from_be(c.sys_image_guid)))
        .with_capabilities(Capabilities::from_bits_retain(c.device_cap_flags.into()))
        .with_page_sizes(c.page_size_cap)
        .with_max_region_size(c.max_mr_size)
        .with_vendor_id(c.vendor_id)
        .with_vendor_part_id(c.vendor_part_id)
        .with_hardware_version(c.hw_ver)
        .with_max_pds(count(c.max_pd))
        .with_max_regions(count(c.max_mr))
        .with_max_cqs(count(c.max_cq))
        .with_max_cq_depth(count(c.max_cqe))
        .with_max_qps(count(c.max_qp))
        .with_max_queue_depth(count(c.max_qp_wr))
        .with_max_segments(count(c.max_sge))
        .with_max_initiator_depth(count(c.max_qp_init_rd_atom))
        .with_max_responder_resources(count(c.max_qp_rd_atom))
        .with_max_total_responder_resources(count(c.max_res_rd_atom))
        .with_max_windows(count(c.max_mw))
        .with_max_multicast_groups(count(c.max_mcast_grp))
        .with_max_qps_per_group(count(c.max_mcast_qp_attach))
        .with_max_multicast_attachments(count(c.max_total_mcast_qp_attach))
        .with_max_address_handles(count(c.max_ah))
        .with_max_fmrs(count(c.max_fmr))
        .with_max_maps_per_fmr(count(c.max_map_per_fmr))
        .with_max_srqs(count(c.max_srq))
        .with_max_srq_depth(count(c.max_srq_wr))
        .with_max_srq_segments(count(c.max_srq_sge))
        .with_max_pkeys(c.max_pkeys)
        .with_atomicity(Atomicity::from_code(code(c.atomic_cap)))
        .with_ack_delay(c.local_ca_ack_delay)
        .with_port_count(c.phys_port_cnt))
}
