//! Attributes under the names, and in the forms, that `ibv_devinfo` gives them.

use std::fmt::Display;

use bareverbs::{Atomicity, DeviceAttr, LinkLayer, Mtu, PortAttr, PortState};
use serde_json::Value;

use crate::output::Printable;

const INVALID: &str = "invalid";

pub(super) struct Field {
    pub(super) name: &'static str,
    pub(super) text: String,
    pub(super) value: Value,
}

fn text(name: &'static str, text: impl ToString) -> Field {
    let text = Printable(&text.to_string()).to_string();
    Field { name, value: text.clone().into(), text }
}

fn number(name: &'static str, value: impl Into<u64>) -> Field {
    let value = value.into();
    Field { name, text: value.to_string(), value: value.into() }
}

fn hex(name: &'static str, value: impl Into<u64>, digits: usize) -> Field {
    let value = value.into();
    Field { name, text: format!("0x{value:0digits$x}"), value: value.into() }
}

/// A code with its meaning. JSON has only the meaning.
fn coded(name: &'static str, meaning: &str, code: impl Display) -> Field {
    Field { name, text: format!("{meaning} ({code})"), value: meaning.into() }
}

fn looked_up<T: Display + PartialEq>(name: &'static str, meanings: &[(T, &str)], code: T) -> Field {
    let meaning = meanings.iter().find(|(known, _)| *known == code);
    coded(name, meaning.map_or(INVALID, |(_, meaning)| meaning), code)
}

fn mtu(name: &'static str, mtu: Option<Mtu>) -> Field {
    let text = mtu.map_or(INVALID.into(), |mtu| format!("{} ({})", mtu.bytes(), mtu.code()));
    Field { name, text, value: mtu.map(Mtu::bytes).into() }
}

pub(super) fn device(attr: &DeviceAttr) -> Vec<Field> {
    let revision = attr.hardware_version();
    vec![
        text("fw_ver", attr.firmware_version()),
        text("node_guid", attr.node_guid()),
        text("sys_image_guid", attr.system_image_guid()),
        hex("vendor_id", attr.vendor_id(), 4),
        number("vendor_part_id", attr.vendor_part_id()),
        Field { name: "hw_ver", text: format!("0x{revision:X}"), value: revision.into() },
        number("phys_port_cnt", attr.port_count()),
    ]
}

pub(super) fn device_limits(attr: &DeviceAttr) -> Vec<Field> {
    let atomicity = match attr.atomicity() {
        Atomicity::None => "ATOMIC_NONE",
        Atomicity::Device => "ATOMIC_HCA",
        Atomicity::Global => "ATOMIC_GLOB",
        _ => INVALID,
    };
    vec![
        hex("max_mr_size", attr.max_region_size(), 1),
        hex("page_size_cap", attr.page_sizes(), 1),
        number("max_qp", attr.max_qps()),
        number("max_qp_wr", attr.max_queue_depth()),
        // The higher bits are ours, not libibverbs'.
        hex("device_cap_flags", attr.capabilities().bits() & u64::from(u32::MAX), 8),
        number("max_sge", attr.max_segments()),
        number("max_cq", attr.max_cqs()),
        number("max_cqe", attr.max_cq_depth()),
        number("max_mr", attr.max_regions()),
        number("max_pd", attr.max_pds()),
        number("max_qp_rd_atom", attr.max_responder_resources()),
        number("max_res_rd_atom", attr.max_total_responder_resources()),
        number("max_qp_init_rd_atom", attr.max_initiator_depth()),
        coded("atomic_cap", atomicity, attr.atomicity().code()),
        number("max_mw", attr.max_windows()),
        number("max_mcast_grp", attr.max_multicast_groups()),
        number("max_mcast_qp_attach", attr.max_qps_per_group()),
        number("max_total_mcast_qp_attach", attr.max_multicast_attachments()),
        number("max_ah", attr.max_address_handles()),
        number("max_fmr", attr.max_fmrs()),
        number("max_srq", attr.max_srqs()),
        number("max_srq_wr", attr.max_srq_depth()),
        number("max_srq_sge", attr.max_srq_segments()),
        number("max_pkeys", attr.max_pkeys()),
        number("local_ca_ack_delay", attr.ack_delay()),
    ]
}

pub(super) fn port(attr: &PortAttr) -> Vec<Field> {
    let state = match attr.state() {
        PortState::Down => "PORT_DOWN",
        PortState::Init => "PORT_INIT",
        PortState::Armed => "PORT_ARMED",
        PortState::Active => "PORT_ACTIVE",
        PortState::ActiveDefer => "PORT_ACTIVE_DEFER",
        _ => INVALID,
    };
    let link_layer = match attr.link_layer() {
        LinkLayer::Unspecified | LinkLayer::InfiniBand => "InfiniBand",
        LinkLayer::Ethernet => "Ethernet",
        _ => "Unknown",
    };
    vec![
        coded("state", state, attr.state().code()),
        mtu("max_mtu", attr.max_mtu()),
        mtu("active_mtu", attr.active_mtu()),
        number("sm_lid", attr.sm_lid().get()),
        number("port_lid", attr.lid().get()),
        hex("port_lmc", attr.lmc(), 2),
        text("link_layer", link_layer),
    ]
}

const LANES: [(u8, &str); 5] = [(1, "1"), (2, "2"), (3, "4"), (4, "8"), (5, "15")];
const WIDTHS: [(u8, &str); 5] = [(1, "1X"), (2, "4X"), (4, "8X"), (8, "12X"), (16, "2X")];
const SPEEDS: [(u16, &str); 9] = [
    (1, "2.5 Gbps"),
    (2, "5.0 Gbps"),
    (4, "10.0 Gbps"),
    (8, "10.0 Gbps"),
    (16, "14.0 Gbps"),
    (32, "25.0 Gbps"),
    (64, "50.0 Gbps"),
    (128, "100.0 Gbps"),
    (256, "200.0 Gbps"),
];
const PHYSICAL_STATES: [(u8, &str); 7] = [
    (1, "SLEEP"),
    (2, "POLLING"),
    (3, "DISABLED"),
    (4, "PORT_CONFIGURATION_TRAINING"),
    (5, "LINK_UP"),
    (6, "LINK_ERROR_RECOVERY"),
    (7, "PHY TEST"),
];

pub(super) fn port_details(attr: &PortAttr) -> Vec<Field> {
    vec![
        hex("max_msg_sz", attr.max_message_size(), 1),
        hex("port_cap_flags", attr.capabilities().bits(), 8),
        looked_up("max_vl_num", &LANES, attr.max_vls()),
        hex("bad_pkey_cntr", attr.bad_pkey_count(), 1),
        hex("qkey_viol_cntr", attr.bad_qkey_count(), 1),
        number("sm_sl", attr.sm_service_level()),
        number("pkey_tbl_len", attr.pkey_table_len()),
        number("gid_tbl_len", attr.gid_table_len()),
        number("subnet_timeout", attr.subnet_timeout()),
        number("init_type_reply", attr.init_type_reply()),
        looked_up("active_width", &WIDTHS, attr.active_width()),
        looked_up("active_speed", &SPEEDS, attr.active_speed()),
        looked_up("phys_state", &PHYSICAL_STATES, attr.physical_state()),
    ]
}
