//! Compares `bareverbs query` and `stat` with `smpquery`, `perfquery`, `saquery` and `ibstat`.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::simulator::Simulator;
use crate::ui;

/// Our name for each field, and theirs.
type Names = [(&'static str, &'static str)];

const NODE: &Names = &[
    ("node_guid", "Guid"),
    ("port_guid", "PortGuid"),
    ("system_image_guid", "SystemGuid"),
    ("node_type", "NodeType"),
    ("port_count", "NumPorts"),
    ("local_port", "LocalPort"),
    ("pkey_table_len", "PartCap"),
    ("vendor", "VendorId"),
    ("device_id", "DevId"),
    ("revision", "Revision"),
    ("base_version", "BaseVers"),
    ("class_version", "ClassVers"),
];
const PORT: &Names = &[
    ("state", "LinkState"),
    ("physical_state", "PhysLinkState"),
    ("width", "LinkWidthActive"),
    ("speed", "LinkSpeedActive"),
    ("lid", "Lid"),
    ("lmc", "LMC"),
    ("sm_lid", "SMLid"),
    ("sm_service_level", "SMSL"),
    ("gid_prefix", "GidPrefix"),
    ("capabilities", "CapMask"),
    ("local_port", "LocalPort"),
    ("active_mtu", "NeighborMTU"),
    ("max_mtu", "MtuCap"),
    ("guid_table_len", "GuidCap"),
    ("subnet_timeout", "SubnetTimeout"),
    ("response_time", "RespTimeVal"),
    ("bad_m_key_count", "MkeyViolations"),
    ("bad_pkey_count", "PkeyViolations"),
    ("bad_qkey_count", "QkeyViolations"),
];
pub(super) const ERRORS: &Names = &[
    ("symbol_errors", "SymbolErrorCounter"),
    ("link_recoveries", "LinkErrorRecoveryCounter"),
    ("link_downs", "LinkDownedCounter"),
    ("receive_errors", "PortRcvErrors"),
    ("remote_errors", "PortRcvRemotePhysicalErrors"),
    ("relay_errors", "PortRcvSwitchRelayErrors"),
    ("send_discards", "PortXmitDiscards"),
    ("send_constraint_errors", "PortXmitConstraintErrors"),
    ("receive_constraint_errors", "PortRcvConstraintErrors"),
    ("link_integrity_errors", "LocalLinkIntegrityErrors"),
    ("buffer_overruns", "ExcessiveBufferOverrunErrors"),
    ("dropped_smps", "VL15Dropped"),
    ("send_waits", "PortXmitWait"),
];
const TRAFFIC: &Names = &[
    ("sent_words", "PortXmitData"),
    ("received_words", "PortRcvData"),
    ("sent_packets", "PortXmitPkts"),
    ("received_packets", "PortRcvPkts"),
];
pub(super) const CASTS: &Names = &[
    ("sent_unicast", "PortUnicastXmitPkts"),
    ("received_unicast", "PortUnicastRcvPkts"),
    ("sent_multicast", "PortMulticastXmitPkts"),
    ("received_multicast", "PortMulticastRcvPkts"),
];
const PATH: &Names = &[
    ("source", "sgid"),
    ("destination", "dgid"),
    ("source_lid", "slid"),
    ("destination_lid", "dlid"),
    ("pkey", "pkey"),
    ("service_level", "sl"),
    ("qos_class", "qos_class"),
    ("traffic_class", "tclass"),
];

/// Their lines of `name:.....value`.
struct Listing(BTreeMap<String, String>);

impl Listing {
    fn read(simulator: &Simulator, line: &str) -> Result<Self> {
        let entry = |line: &str| {
            let (name, value) = line.trim().split_once('.')?;
            Some((name.trim_end_matches(':').into(), value.trim_start_matches('.').into()))
        };
        Ok(Self(simulator.read(line)?.lines().filter_map(entry).collect()))
    }

    fn get(&self, name: &str) -> Result<String> {
        self.0.get(name).map(|value| plain(value)).with_context(|| format!("they show no {name}"))
    }

    fn number(&self, name: &str) -> Result<u64> {
        Ok(self.get(name)?.parse()?)
    }

    /// Gives how many fields agree.
    fn agrees(&self, ours: &Value, names: &Names) -> Result<usize> {
        for (our_name, name) in names {
            let own = ours[our_name].as_str().map_or(ours[our_name].to_string(), plain);
            ensure!(
                own == self.get(name)?,
                "their {name} is {}, and we have {ours:#}",
                self.get(name)?
            );
        }
        Ok(names.len())
    }
}

/// A value in one spelling: numbers and GUIDs in decimal.
fn plain(value: &str) -> String {
    let guid =
        Some(value.replace(':', "")).filter(|digits| (value.len(), digits.len()) == (19, 16));
    let digits = guid.as_deref().or(value.strip_prefix("0x"));
    match (digits.and_then(|digits| u64::from_str_radix(digits, 16).ok()), value) {
        (Some(number), _) => number.to_string(),
        (_, "Channel Adapter") => "CA".into(),
        (_, "2.5 Gbps") => "SDR".into(),
        _ => value.into(),
    }
}

pub(super) fn compare(simulator: &Simulator, nodes: &[Value]) -> Result<()> {
    let (ours, theirs) =
        (simulator.read("bareverbs stat --device ibsim0")?, simulator.read("ibstat")?);
    // libibumad makes that name up, since ibsim has none.
    let is_same = ours == theirs.replace("layer: IB", "layer: InfiniBand");
    ensure!(is_same, "`stat` shows\n{ours}and ibstat shows\n{theirs}");
    let own_lid = &simulator.json("bareverbs stat --device ibsim0 --json")?[0]["ports"][0]["lid"];

    let mut fields = 0;
    for node in nodes {
        let route = node["route"].as_str().context("a node has no route")?;
        let lid =
            node["ports"].as_array().into_iter().flatten().find_map(|port| port["lid"].as_u64());
        let lid = lid.context("a node has no LID")?;
        fields += compare_smps(simulator, &format!("--lid {lid}"), &lid.to_string())?;
        fields +=
            compare_smps(simulator, &format!("--route {route}"), &format!("--Direct {route}"))?;
        fields += compare_counters(simulator, lid)?;
        fields += compare_path(simulator, own_lid, lid)?;
    }
    ui::note(&format!("`stat` is ibstat, and {fields} fields of {} nodes agree", nodes.len()));
    Ok(())
}

fn compare_smps(simulator: &Simulator, whom: &str, their_whom: &str) -> Result<usize> {
    let ask = |what| simulator.json(&format!("bareverbs query {what} {whom} --json"));
    let theirs =
        |what, port| Listing::read(simulator, &format!("smpquery {what} {their_whom} {port}"));
    let node = ask("node")?;
    Ok(theirs("nodeinfo", "")?.agrees(&node, NODE)?
        + theirs("nodedesc", "")?.agrees(&node, &[("description", "Node Description")])?
        + theirs("portinfo", "1")?.agrees(&ask("port --of-port 1")?, PORT)?)
}

/// Asking is traffic too, so ours must lie between two readings of theirs.
fn compare_counters(simulator: &Simulator, lid: u64) -> Result<usize> {
    let mut fields = 0;
    for (what, option, steady) in
        [("counters", "", ERRORS), ("extended-counters", "--extended", CASTS)]
    {
        let theirs = || Listing::read(simulator, &format!("perfquery {option} {lid} 1"));
        let before = theirs()?;
        let ours =
            simulator.json(&format!("bareverbs query {what} --lid {lid} --of-port 1 --json"))?;
        let after = theirs()?;
        for (our_name, name) in TRAFFIC {
            let range = before.number(name)?..=after.number(name)?;
            let is_within = ours[our_name].as_u64().is_some_and(|count| range.contains(&count));
            ensure!(is_within, "their {name} went through {range:?}, and we have {ours:#}");
        }
        fields += TRAFFIC.len() + after.agrees(&ours, steady)?;
    }
    Ok(fields)
}

fn compare_path(simulator: &Simulator, own_lid: &Value, lid: u64) -> Result<usize> {
    let ours = simulator.json(&format!("bareverbs query path --lid {lid} --json"))?;
    let theirs = Listing::read(simulator, &format!("saquery -p --src-to-dst {own_lid}:{lid}"))?;
    // They show a code together with its selector.
    let code = |name| theirs.number(name).map(|byte| byte & 0x3f);
    let codes =
        [("mtu", 128 << code("mtu")?), ("rate", code("rate")?), ("lifetime", code("pkt_life")?)];
    ensure!(
        codes.iter().all(|(name, value)| ours[name] == *value),
        "they have {codes:?}, we {ours:#}"
    );
    Ok(codes.len() + theirs.agrees(&ours, PATH)?)
}

pub(super) fn check_failures(simulator: &Simulator) -> Result<()> {
    for (arguments, wanted) in [
        ("query node --lid 999", "did not answer"),
        ("query node --route 0,1,6", "did not answer"),
        ("query port --route 0,1 --of-port 99", "a field or the modifier"),
        ("query path --lid 999", "cannot query LID 999"),
        ("query node --port 2 --device ibsim0", "has no port 2"),
        ("discover --device absent0", "there is no"),
    ] {
        let ended = simulator.run(&format!("bareverbs {arguments}"))?;
        let is_told = ended.code == Some(1) && ended.errors.contains(wanted);
        ensure!(is_told, "`{arguments}` ended with {:?}:\n{}", ended.code, ended.errors);
    }
    Ok(())
}
