//! `bareverbs info`

mod fields;

use anyhow::Result;
use bareverbs::{DeviceAttr, Gid, LinkLayer, Port, PortAttr};
use serde_json::{Map, Value, json};

use self::fields::Field;
use crate::output::{Printable, say};
use crate::target::Target;

const TAB: usize = 8;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// Show the limits and the GIDs too.
    #[arg(short, long)]
    verbose: bool,
    /// Print JSON, which always has everything.
    #[arg(long)]
    json: bool,
}

struct Report {
    attr: DeviceAttr,
    ports: Vec<PortReport>,
}

struct PortReport {
    port: Port,
    attr: PortAttr,
    /// The entries that are not empty, by index.
    gids: Vec<(u32, Gid)>,
}

pub(super) fn run(target: &Target, arguments: &Arguments) -> Result<()> {
    let reports = target.inspect_each(|device| {
        let attr = device.driver_attr()?;
        let ports = (1..=attr.port_count()).map(|port| query_port(device, Port::new(port)));
        Ok(Report { attr, ports: ports.collect::<Result<_>>()? })
    })?;
    if arguments.json {
        return say!("{:#}", Value::from_iter(reports.iter().map(Report::to_json)));
    }
    reports.iter().try_for_each(|report| say!("{}", report.to_text(arguments.verbose)))
}

fn query_port(device: &bareverbs_shim::AnyDevice, port: Port) -> Result<PortReport> {
    let (attr, mut gids) = (device.query_port(port)?, Vec::new());
    for index in 0..attr.gid_table_len() {
        let gid = device.query_gid(port, index)?;
        gids.extend((gid != Gid::ZERO).then_some((index, gid)));
    }
    Ok(PortReport { port, attr, gids })
}

impl Report {
    fn to_text(&self, verbose: bool) -> String {
        let mut text = format!("hca_id:\t{}\n", Printable(self.attr.name().as_str()));
        let limits = verbose.then(|| fields::device_limits(&self.attr)).into_iter().flatten();
        for field in fields::device(&self.attr).into_iter().chain(limits) {
            text += &row((1, 5), field.name, &field.text);
        }
        for PortReport { port, attr, gids } in &self.ports {
            text += &format!("\t\tport:\t{}\n", port.get());
            let details = verbose.then(|| fields::port_details(attr)).into_iter().flatten();
            for field in fields::port(attr).into_iter().chain(details) {
                text += &row((3, 6), field.name, &field.text);
            }
            for &(index, gid) in gids.iter().filter(|_| verbose) {
                text += &row((3, 6), &format!("GID[{index:3}]"), &gid_text(attr, gid));
            }
            text.push('\n');
        }
        text.pop();
        text
    }

    fn to_json(&self) -> Value {
        let ports = self.ports.iter().map(|PortReport { port, attr, gids }| {
            let mut object = object([fields::port(attr), fields::port_details(attr)]);
            let gid = |&(index, gid)| json!({ "index": index, "gid": gid_text(attr, gid) });
            object.insert("port".into(), port.get().into());
            object.insert("gids".into(), gids.iter().map(gid).collect());
            object
        });
        let mut object = object([fields::device(&self.attr), fields::device_limits(&self.attr)]);
        object.insert("name".into(), Printable(self.attr.name().as_str()).to_string().into());
        object.insert("ports".into(), ports.collect());
        object.into()
    }
}

fn object(lists: [Vec<Field>; 2]) -> Map<String, Value> {
    lists.into_iter().flatten().map(|field| (field.name.to_owned(), field.value)).collect()
}

/// A line with its name at one tab stop and its value at another.
fn row((name_stop, value_stop): (usize, usize), name: &str, value: &str) -> String {
    let gap = (value_stop - name_stop).saturating_sub((name.len() + 1) / TAB).max(1);
    format!("{}{name}:{}{value}\n", "\t".repeat(name_stop), "\t".repeat(gap))
}

/// On Ethernet a GID is an IP address, and is written as one.
fn gid_text(port: &PortAttr, gid: Gid) -> String {
    match port.link_layer() {
        LinkLayer::Ethernet => std::net::Ipv6Addr::from(gid.octets()).to_string(),
        _ => gid.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use bareverbs::Text;

    use super::*;

    #[test]
    fn a_device_cannot_put_control_characters_in_the_output() {
        let hostile = Text::new("a\x1b[2J\u{9b}\r\x07").unwrap();
        let attr = DeviceAttr::ZERO.with_name(hostile).with_firmware_version(hostile);
        let report = Report { attr, ports: Vec::new() };
        for text in [report.to_text(true), report.to_json().to_string()] {
            assert_eq!(text.matches("[2J").count(), 2, "{text}");
            assert!(text.chars().all(|c| !c.is_control() || "\t\n".contains(c)), "{text:?}");
        }
    }
}
