//! Compares `bareverbs discover` with `ibnetdiscover`.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::simulator::Simulator;
use crate::ui;

/// Nodes, links, and the two ends of each link with their port GUIDs and LIDs, a line each.
type Facts = BTreeSet<String>;

/// Gives the nodes as `discover` has them.
pub(super) fn compare(simulator: &Simulator, name: &str, node_count: usize) -> Result<Vec<Value>> {
    let nodes: Vec<Value> =
        serde_json::from_value(simulator.json("bareverbs discover --format json")?)?;
    let ours = our_facts(&nodes).context("`discover` gave JSON of another shape")?;
    let mut theirs =
        topology_facts(&simulator.read("ibnetdiscover")?).context("ibnetdiscover's output")?;
    theirs.extend(simulator.read("ibnetdiscover --ports")?.lines().filter_map(port_fact));
    let (extra, missing) =
        (Vec::from_iter(ours.difference(&theirs)), Vec::from_iter(theirs.difference(&ours)));
    ensure!(ours == theirs, "on {name}, only we have {extra:#?} and only they have {missing:#?}");
    ensure!(nodes.len() == node_count, "{name} has {node_count} nodes, not {}", nodes.len());

    let links = ours.iter().filter(|fact| fact.starts_with("link")).count() / 2;
    let totals = format!("{node_count} nodes, {links} links");
    let table = simulator.read("bareverbs discover --window 8")?;
    ensure!(
        table.lines().last() == Some(&totals),
        "the table does not end with {totals}:\n{table}"
    );
    let graph = simulator.read("bareverbs discover --format graphviz --window 1")?;
    let counts = (graph.matches("shape=").count(), graph.matches(" -- ").count());
    ensure!(counts == (node_count, links), "the graph does not have {totals}:\n{graph}");
    ui::note(&format!("{name}: {totals}, as ibnetdiscover has them"));
    Ok(nodes)
}

fn our_facts(nodes: &[Value]) -> Option<Facts> {
    let guid = |value: &Value| value.as_str().map(|guid| guid.replace(':', ""));
    let end = |port: &Value| {
        Some(format!("{} {} 0x{}", port["lid"], port["port"], guid(&port["port_guid"])?))
    };
    let mut facts = Facts::new();
    for node in nodes {
        let (own, ports) = (guid(&node["node_guid"])?, node["ports"].as_array()?);
        let (kind, count) = (node["node_type"].as_str()?.to_lowercase(), &ports.last()?["port"]);
        facts.insert(format!("node {kind} {count} {own} {}", node["description"].as_str()?));
        for port in ports.iter().filter(|port| !port["peer"].is_null()) {
            let (peer, number) = (&port["peer"]["node_guid"], &port["peer"]["port"]);
            facts.insert(format!("link {own} {} {} {number}", port["port"], guid(peer)?));
            let far = nodes.iter().find(|node| node["node_guid"] == *peer)?;
            let far = far["ports"].as_array()?.iter().find(|port| port["port"] == *number)?;
            let (width, speed) = (port["width"].as_str()?.to_lowercase(), port["speed"].as_str()?);
            facts.insert(format!("ends {} {width} {speed} {}", end(port)?, end(far)?));
        }
    }
    Some(facts)
}

/// Reads `Ca 1 "H-GUID" # "name"`, and after it lines such as `[1] "S-GUID"[2]`.
fn topology_facts(text: &str) -> Option<Facts> {
    let (mut facts, mut own) = (Facts::new(), "");
    let port = |text: &str| Some(text.strip_prefix('[')?.split_once(']')?.0.to_owned());
    for line in text.lines() {
        match line.split('"').collect::<Vec<_>>()[..] {
            [near, peer, far, ..] if line.starts_with('[') => {
                facts.insert(format!(
                    "link {own} {} {} {}",
                    port(near)?,
                    peer.get(2..)?,
                    port(far)?
                ));
            }
            [kind, id, _, name, ..] => {
                own = id.get(2..)?;
                let kind = Vec::from_iter(kind.split_whitespace()).join(" ").to_lowercase();
                facts.insert(format!("node {kind} {own} {name}"));
            }
            _ => {}
        }
    }
    Some(facts)
}

/// Reads `CA LID PORT GUID 4x SDR - SW LID PORT GUID`. A port with no link has no second half.
fn port_fact(line: &str) -> Option<String> {
    let words = Vec::from_iter(line.split_whitespace());
    (*words.get(6)? == "-").then_some(())?;
    Some(format!("ends {} {}", words[1..6].join(" "), words.get(8..11)?.join(" ")))
}

pub(super) fn check_faults(simulator: &Simulator) -> Result<()> {
    for format in ["table", "json", "graphviz"] {
        let ended = simulator.run(&format!("bareverbs discover --format {format}"))?;
        let (output, errors) = (&ended.output, &ended.errors);
        let is_told = ended.code == Some(1) && errors.contains("stopped short at 2 ports");
        let has_gaps = output.contains("no answer") && output.contains("GUID 0000:0000:0000:0abc");
        ensure!(is_told && has_gaps, "the faults are not shown as {format}:\n{output}{errors}");
        ensure!(output.contains("u{1b}[2J") && !output.contains('\x1b'), "not plain: {output:?}");
    }
    ui::note("a silent node, a duplicate GUID and a hostile name show in every format");
    Ok(())
}
