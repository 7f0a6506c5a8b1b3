//! What `query` shows of each attribute.

use std::fmt::Display;
use std::net::Ipv6Addr;

use bareverbs::mad::perf::{ExtendedCounters, PortCounters};
use bareverbs::mad::sa::PathRecord;
use bareverbs::mad::smp::{NodeDescription, NodeInfo, PortInfo};
use bareverbs::{Mtu, Pkey};
use serde_json::Value;

use crate::commands::names;

pub(super) struct Field {
    pub(super) name: &'static str,
    pub(super) text: String,
    pub(super) value: Value,
}

fn text(name: &'static str, text: impl Display) -> Field {
    Field { name, text: text.to_string(), value: text.to_string().into() }
}

fn number(name: &'static str, number: impl Into<u64>) -> Field {
    let number = number.into();
    Field { name, text: number.to_string(), value: number.into() }
}

fn hex<T: Into<u64>>(name: &'static str, bits: T) -> Field {
    let (bits, width) = (bits.into(), 2 + 2 * size_of::<T>());
    Field { text: format!("{bits:#0width$x}"), ..number(name, bits) }
}

fn mtu(name: &'static str, mtu: Option<Mtu>) -> Field {
    number(name, mtu.map_or(0, Mtu::bytes))
}

/// Fields that are numbers, and are named for their methods.
macro_rules! numbers {
    ($of:ident: $($name:ident),*) => {
        [$(number(stringify!($name), $of.$name())),*]
    };
}

pub(super) fn node(info: &NodeInfo, description: &NodeDescription) -> Vec<Field> {
    let identity = [
        text("description", description),
        text("node_type", names::node_type(info.node_type())),
        text("node_guid", info.node_guid()),
        text("port_guid", info.port_guid()),
        text("system_image_guid", info.system_image_guid()),
        number("local_port", info.local_port().get()),
        hex("vendor", info.vendor().get()),
        hex("device_id", info.device_id()),
        hex("revision", info.revision()),
    ];
    let sizes = numbers!(info: port_count, pkey_table_len, base_version, class_version);
    identity.into_iter().chain(sizes).collect()
}

pub(super) fn port(info: &PortInfo) -> Vec<Field> {
    let main = [
        text("state", names::state(info.state())),
        text("physical_state", names::physical_state(info.physical_state())),
        text("width", names::width(info)),
        text("speed", names::speed(info)),
        number("lid", info.lid().get()),
        number("sm_lid", info.sm_lid().get()),
        hex("gid_prefix", info.gid_prefix()),
        hex("capabilities", info.capabilities().bits()),
        number("local_port", info.local_port().get()),
        mtu("active_mtu", info.active_mtu()),
        mtu("max_mtu", info.max_mtu()),
    ];
    let details = numbers!(
        info: lmc, sm_service_level, guid_table_len, subnet_timeout, response_time, bad_m_key_count,
        bad_pkey_count, bad_qkey_count
    );
    main.into_iter().chain(details).collect()
}

/// The text has the entries that are not empty, each after its index.
pub(super) fn pkeys(pkeys: &[Pkey]) -> Vec<Field> {
    let used = pkeys.iter().enumerate().filter(|(_, pkey)| pkey.get() != 0);
    let text = Vec::from_iter(used.map(|(index, pkey)| format!("{index}={pkey}"))).join(" ");
    let value = pkeys.iter().map(|pkey| pkey.get()).collect();
    vec![number("pkey_table_len", pkeys.len() as u64), Field { name: "pkeys", text, value }]
}

pub(super) fn counters(counters: &PortCounters) -> Vec<Field> {
    let counts = numbers!(
        counters: sent_packets, received_packets, sent_words, received_words, send_waits,
        symbol_errors, link_recoveries, link_downs, receive_errors, remote_errors, relay_errors,
        send_discards, send_constraint_errors, receive_constraint_errors, link_integrity_errors,
        buffer_overruns, dropped_mads, dropped_smps
    );
    [number("port", counters.port().get())].into_iter().chain(counts).collect()
}

pub(super) fn extended_counters(counters: &ExtendedCounters) -> Vec<Field> {
    let counts = numbers!(
        counters: sent_packets, received_packets, sent_words, received_words, sent_unicast,
        received_unicast, sent_multicast, received_multicast
    );
    [number("port", counters.port().get())].into_iter().chain(counts).collect()
}

pub(super) fn path(path: &PathRecord) -> Vec<Field> {
    let ends = [
        text("source", Ipv6Addr::from(path.source().octets())),
        text("destination", Ipv6Addr::from(path.destination().octets())),
        number("source_lid", path.source_lid().get()),
        number("destination_lid", path.destination_lid().get()),
        hex("pkey", path.pkey().get()),
        mtu("mtu", path.mtu()),
        Field { value: path.is_reversible().into(), ..text("is_reversible", path.is_reversible()) },
    ];
    let codes = numbers!(path: rate, lifetime, service_level, qos_class, traffic_class, flow_label, hop_limit);
    ends.into_iter().chain(codes).collect()
}
