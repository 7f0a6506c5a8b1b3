//! The head of the report: what ran, and on what.

use std::env::consts::ARCH;

use bareverbs::{DeviceAttr, Mtu, Port};
use bareverbs_examples::loopback;
use bareverbs_shim::AnyDevice;
use serde_json::{Map, Value, json};

use crate::output::Printable;

/// A line of the text, and a key of the JSON.
pub(super) struct Fact {
    pub(super) name: &'static str,
    pub(super) text: String,
    pub(super) value: Value,
}

fn printable(text: impl ToString) -> String {
    Printable(&text.to_string()).to_string()
}

fn plain(name: &'static str, text: impl ToString) -> Fact {
    let text = printable(text);
    Fact { name, value: text.clone().into(), text }
}

/// A fact with named parts, which the text has as `name=value`.
fn compound<const N: usize>(name: &'static str, parts: [(&str, Value); N]) -> Fact {
    let words = parts.each_ref().map(|(name, value)| match value {
        Value::String(text) => format!("{name}={text}"),
        other => format!("{name}={other}"),
    });
    let object = Map::from_iter(parts.map(|(name, value)| (name.to_owned(), value)));
    Fact { name, text: words.join(" "), value: object.into() }
}

pub(super) fn of_machine() -> Vec<Fact> {
    let release = std::fs::read_to_string("/etc/os-release").unwrap_or_default();
    let name = release.lines().find_map(|line| line.strip_prefix("PRETTY_NAME="));
    let kernel = rustix::system::uname();
    let [system, release] = [kernel.sysname(), kernel.release()].map(|it| it.to_string_lossy());
    vec![
        plain("version", env!("CARGO_PKG_VERSION")),
        plain("os", name.map_or("unknown", |name| name.trim_matches('"'))),
        plain("kernel", format!("{system} {release} {ARCH}")),
    ]
}

/// As much as the device will tell. The checks report the queries that fail.
pub(super) fn of_device(device: &AnyDevice, port: Port) -> Vec<Fact> {
    let Ok(attr) = device.query_device() else { return Vec::new() };
    let identity = [
        ("name", printable(attr.name()).into()),
        ("guid", attr.node_guid().to_string().into()),
        ("vendor", format!("{:#x}", attr.vendor_id()).into()),
        ("part", attr.vendor_part_id().into()),
        ("revision", attr.hardware_version().into()),
    ];
    let port = device.query_port(port).ok().map(|attr| {
        let address = loopback::path(device, port).ok().map(|path| path.grh().source().ip());
        let parts = [
            ("number", port.get().into()),
            ("state", format!("{:?}", attr.state()).into()),
            ("link_layer", format!("{:?}", attr.link_layer()).into()),
            ("mtu", attr.active_mtu().map(Mtu::bytes).into()),
            ("address", json!(address)),
        ];
        compound("port", parts)
    });
    let flags = Vec::from_iter(attr.capabilities().iter_names().map(|(name, _)| name));
    let flags = Fact { name: "flags", text: flags.join(" "), value: flags.into() };
    let head = [compound("device", identity), plain("firmware", attr.firmware_version())];
    head.into_iter().chain(port).chain([limits(&attr), flags]).collect()
}

fn limits(attr: &DeviceAttr) -> Fact {
    let parts = [
        ("qps", attr.max_qps().into()),
        ("queue_depth", attr.max_queue_depth().into()),
        ("cqs", attr.max_cqs().into()),
        ("cq_depth", attr.max_cq_depth().into()),
        ("regions", attr.max_regions().into()),
        ("segments", attr.max_segments().into()),
        ("inline", attr.max_inline().into()),
        ("reads", attr.max_initiator_depth().into()),
        ("srqs", attr.max_srqs().into()),
        ("atomicity", format!("{:?}", attr.atomicity()).into()),
    ];
    compound("limits", parts)
}
