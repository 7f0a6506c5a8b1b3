//! A fabric as a table, as JSON and for Graphviz.
//!
//! A description is the only text that comes from the fabric. It always goes through its `Display`,
//! which leaves nothing invisible, and then through the quoting of the format.

use bareverbs::fabric::Peer;
use bareverbs::mad::smp::{NodeDescription, PortInfo};
use bareverbs::{Guid, Lid, Port};
use serde_json::{Value, json};

use crate::commands::names;
use crate::output::counted;

/// Nodes, in the order of the indices that peers have.
pub(super) struct Found(pub(super) Vec<FoundNode>);

pub(super) struct FoundNode {
    pub(super) guid: Guid,
    pub(super) kind: &'static str,
    pub(super) is_switch: bool,
    pub(super) port_count: u8,
    pub(super) description: Option<NodeDescription>,
    pub(super) route: String,
    pub(super) ports: Vec<FoundPort>,
}

pub(super) struct FoundPort {
    pub(super) number: Port,
    pub(super) guid: Option<Guid>,
    pub(super) lid: Option<Lid>,
    pub(super) info: Option<PortInfo>,
    pub(super) peer: Peer,
}

impl FoundPort {
    /// Why the walk stopped here, if it stopped short.
    pub(super) fn gap(&self) -> Option<String> {
        Some(match self.peer {
            Peer::None | Peer::Port { .. } => return None,
            Peer::Silent => "no answer".into(),
            Peer::TooFar => "more than 63 hops away".into(),
            Peer::NoRoom => "too many nodes".into(),
            Peer::Duplicate(guid) => format!("a second node with GUID {guid}"),
            other => format!("{other:?}"),
        })
    }

    fn rate(&self) -> String {
        self.info
            .map_or("-".into(), |info| format!("{} {}", names::width(&info), names::speed(&info)))
    }
}

impl FoundNode {
    fn name(&self) -> String {
        self.description.map(|description| description.to_string()).unwrap_or_default()
    }

    /// A switch's LID, or those of an adapter's ports.
    fn lids(&self) -> String {
        let own = self.ports.iter().filter(|port| !self.is_switch || port.number.get() == 0);
        let lids = Vec::from_iter(own.filter_map(|port| Some(port.lid?.to_string())));
        if lids.is_empty() { "-".into() } else { lids.join(",") }
    }
}

impl Found {
    /// Every port, with its node and that node's index.
    pub(super) fn ports(&self) -> impl Iterator<Item = (usize, &FoundNode, &FoundPort)> {
        let nodes = self.0.iter().enumerate();
        nodes.flat_map(|(index, node)| node.ports.iter().map(move |port| (index, node, port)))
    }

    /// Each link once: a node and its port, and the same for the other end.
    fn links(&self) -> impl Iterator<Item = (&FoundNode, &FoundPort, &FoundNode, Port)> {
        self.ports().filter_map(|(index, near, own)| match own.peer {
            Peer::Port { node, port } if (index, own.number) <= (node, port) => {
                Some((near, own, self.0.get(node)?, port))
            }
            _ => None,
        })
    }

    /// A description ends its line, so it cannot pass for another column.
    pub(super) fn table(&self) -> Vec<String> {
        let node = |node: &FoundNode| {
            let FoundNode { guid, kind, port_count, route, .. } = node;
            [
                guid.to_string(),
                (*kind).into(),
                port_count.to_string(),
                node.lids(),
                route.clone(),
                node.name(),
            ]
        };
        let link = |near: &FoundNode, own: &FoundPort, far: String| {
            let state = own.info.map_or("-", |info| names::state(info.state()));
            [near.guid.to_string(), own.number.to_string(), state.into(), own.rate(), far]
        };
        let links = self
            .links()
            .map(|(near, own, far, port)| link(near, own, format!("{} port {port}", far.guid)));
        let gaps = self.ports().filter_map(|(_, near, own)| Some(link(near, own, own.gap()?)));
        let totals = [(self.0.len(), "node"), (self.links().count(), "link")];
        [
            columns(
                ["node", "type", "ports", "LID", "route", "description"],
                self.0.iter().map(node),
            ),
            columns(["node", "port", "state", "rate", "leads to"], links.chain(gaps)),
            vec![totals.map(|(count, thing)| counted(count as u64, thing)).join(", ")],
        ]
        .concat()
    }

    pub(super) fn json(&self) -> Value {
        let port = |own: &FoundPort| {
            let peer = match own.peer {
                Peer::Port { node, port } => self
                    .0
                    .get(node)
                    .map(|far| json!({ "node_guid": far.guid.to_string(), "port": port.get() })),
                _ => None,
            };
            json!({
                "port": own.number.get(),
                "port_guid": own.guid.map(|guid| guid.to_string()),
                "lid": own.lid.map(Lid::get),
                "state": own.info.map(|info| names::state(info.state())),
                "width": own.info.as_ref().map(names::width),
                "speed": own.info.as_ref().map(names::speed),
                "peer": peer,
                "gap": own.gap(),
            })
        };
        let node = |node: &FoundNode| {
            json!({
                "node_guid": node.guid.to_string(),
                "node_type": node.kind,
                "description": node.description.map(|_| node.name()),
                "route": node.route,
                "ports": Value::from_iter(node.ports.iter().map(port)),
            })
        };
        self.0.iter().map(node).collect()
    }

    pub(super) fn graphviz(&self) -> Vec<String> {
        let nodes = self.0.iter().map(|node| {
            let (guid, shape) = (node.guid, if node.is_switch { "box" } else { "ellipse" });
            let label = format!("{}\\n{guid}\\nLID {}", label(&node.name()), node.lids());
            format!("  \"{guid}\" [shape={shape}, label=\"{label}\"];")
        });
        let links = self.links().map(|(near, own, far, port)| {
            let ends = format!("taillabel=\"{}\", headlabel=\"{port}\"", own.number);
            format!("  \"{}\" -- \"{}\" [{ends}, tooltip=\"{}\"];", near.guid, far.guid, own.rate())
        });
        let gaps = self.ports().filter_map(|(_, FoundNode { guid, .. }, own)| {
            let (why, port) = (own.gap()?, own.number);
            Some([
                format!("  \"{guid}/{port}\" [shape=plain, label=\"{why}\"];"),
                format!("  \"{guid}\" -- \"{guid}/{port}\" [taillabel=\"{port}\", style=dashed];"),
            ])
        });
        let body = nodes.chain(links).chain(gaps.flatten());
        ["graph fabric {".into()].into_iter().chain(body).chain(["}".into()]).collect()
    }
}

/// Text for a quoted label, in which Graphviz would act on backslashes and on HTML's entities.
fn label(text: &str) -> String {
    text.replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;")
}

/// A heading, the rows, and an empty line. The last column is not padded.
fn columns<const N: usize>(
    heading: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) -> Vec<String> {
    let rows = Vec::from_iter([heading.map(String::from)].into_iter().chain(rows));
    let widths: [usize; N] = std::array::from_fn(|column| {
        rows.iter().map(|row| row[column].len() + 2).max().filter(|_| column + 1 < N).unwrap_or(0)
    });
    let line = |row: &[String; N]| {
        row.iter().zip(widths).map(|(cell, width)| format!("{cell:<width$}")).collect()
    };
    rows.iter().map(line).chain([String::new()]).collect()
}

#[cfg(test)]
mod tests {
    use zerocopy::FromBytes;

    use super::*;

    const HOSTILE: &[u8] = b"a\"];x[\\N&lt;\x1b[2J\n\xff\xe2\x80\xae\\";
    const SHOWN: &str = r#"a"];x[\\N&lt;\u{1b}[2J\n\xff\u{202e}\\"#;

    /// A switch with a hostile name, whose ports 1 and 2 are joined and whose port 3 gets no answer.
    fn found() -> Found {
        let mut bytes = [0; 64];
        bytes[..HOSTILE.len()].copy_from_slice(HOSTILE);
        let to = |port| Peer::Port { node: 0, port: Port::new(port) };
        let port = |(peer, number)| FoundPort {
            number: Port::new(number),
            guid: None,
            lid: Some(Lid::new(9)),
            info: None,
            peer,
        };
        Found(vec![FoundNode {
            guid: Guid::new(1),
            kind: "Switch",
            is_switch: true,
            port_count: 3,
            description: NodeDescription::read_from_bytes(&bytes).ok(),
            route: "0".into(),
            ports: [Peer::None, to(2), to(1), Peer::Silent]
                .into_iter()
                .zip(0..)
                .map(port)
                .collect(),
        }])
    }

    #[test]
    fn the_table_has_each_link_once_and_a_description_as_plain_text() {
        let wanted = [
            "node                 type    ports  LID  route  description",
            &format!("0000:0000:0000:0001  Switch  3      9    0      {SHOWN}"),
            "",
            "node                 port  state  rate  leads to",
            "0000:0000:0000:0001  1     -      -     0000:0000:0000:0001 port 2",
            "0000:0000:0000:0001  3     -      -     no answer",
            "",
            "1 node, 1 link",
        ];
        assert_eq!(found().table(), wanted);
    }

    #[test]
    fn json_holds_the_same_plain_text() {
        let read: Value = serde_json::from_str(&found().json().to_string()).unwrap();
        assert_eq!(
            (&read[0]["description"], &read[0]["ports"][3]["gap"]),
            (&json!(SHOWN), &json!("no answer"))
        );
    }

    #[test]
    fn a_description_cannot_leave_its_label_or_use_an_escape_of_graphviz() {
        let label =
            r#"a\"];x[\\\\N&amp;lt;\\u{1b}[2J\\n\\xff\\u{202e}\\\\\n0000:0000:0000:0001\nLID 9"#;
        let lines = found().graphviz();
        assert_eq!(lines[1], format!("  \"0000:0000:0000:0001\" [shape=box, label=\"{label}\"];"));
        assert_eq!(lines.iter().filter(|line| line.contains(" -- ")).count(), 2);
    }
}
