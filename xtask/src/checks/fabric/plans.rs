//! The fabrics, as files for ibsim.

use std::collections::BTreeMap;

/// Every plan has these two adapters.
pub(super) const MANAGER: &str = "host0";
pub(super) const CLIENT: &str = "host1";
pub(super) const SMALL_NODES: usize = 6;
pub(super) const LARGE_NODES: usize = 200;

#[derive(Default)]
struct Plan {
    /// Each node's peers, from port 1 on.
    nodes: BTreeMap<String, Vec<(String, usize)>>,
    commands: Vec<String>,
}

impl Plan {
    /// Joins the next free ports of two different nodes.
    fn join(&mut self, one: &str, other: &str) {
        let [near, far] = [one, other].map(|node| self.nodes.get(node).map_or(0, Vec::len) + 1);
        self.nodes.entry(one.into()).or_default().push((other.into(), far));
        self.nodes.entry(other.into()).or_default().push((one.into(), near));
    }

    /// Each switch has two ports that lead nowhere.
    fn text(&self) -> String {
        let mut text = String::new();
        for (name, peers) in &self.nodes {
            let (kind, spare) = if name.starts_with("host") { ("Hca", 0) } else { ("Switch", 2) };
            text += &format!("{kind} {} \"{name}\"\n", peers.len() + spare);
            for ((peer, far), near) in peers.iter().zip(1..) {
                text += &format!("[{near}] \"{peer}\"[{far}]\n");
            }
            text.push('\n');
        }
        text + &String::from_iter(self.commands.iter().map(|command| format!("do {command}\n")))
    }

    /// Two switches with two cables between them, and four adapters, of which one is on both.
    fn small() -> Self {
        let mut plan = Self::default();
        for (one, other) in [
            (MANAGER, "left"),
            (CLIENT, "right"),
            ("host2", "left"),
            ("host3", "left"),
            ("host3", "right"),
            ("left", "right"),
            ("left", "right"),
        ] {
            plan.join(one, other);
        }
        plan
    }
}

/// One port's counters all differ, so that none can pass for another.
pub(super) fn small() -> String {
    let counters = super::queries::ERRORS.iter().map(|(_, name)| format!("PortCounters.{name}"));
    let wide = super::queries::CASTS.iter().map(|(_, name)| format!("PortCountersExtended.{name}"));
    let wide = wide.map(|name| name.replace("Multicast", "MultiCast"));
    let set = |(name, value)| format!("PerformanceSet \"host2\"[1] {name}={value}");
    Plan { commands: counters.chain(wide).zip(1..).map(set).collect(), ..Plan::small() }.text()
}

/// A ring of 24 switches with 16 chords, and 176 adapters, of which every eighth is on two switches.
pub(super) fn large() -> String {
    const SWITCHES: usize = 24;
    let (mut plan, switch) =
        (Plan::default(), |index: usize| format!("switch{}", index % SWITCHES));
    for index in 0..SWITCHES {
        plan.join(&switch(index), &switch(index + 1));
        if index % 3 != 0 {
            plan.join(&switch(index), &switch(index + 2 + index * index % 11));
        }
    }
    for index in 0..LARGE_NODES - SWITCHES {
        plan.join(&format!("host{index}"), &switch(index * 7));
        if index % 8 == 5 {
            plan.join(&format!("host{index}"), &switch(index * 7 + 11));
        }
    }
    plan.text()
}

/// The small fabric with a node that never answers, two more that share a GUID, and one whose name
/// would clear a terminal.
pub(super) fn faulty() -> String {
    let mut plan = Plan::small();
    for host in ["host-a", "host-b", "host\x1b[2J\\N&lt;"] {
        plan.join(host, "right");
    }
    let commands = ["Error \"host2\" 100", "Guid \"host-a\" 0xabc", "Guid \"host-b\" 0xabc"];
    Plan { commands: commands.map(String::from).into(), ..plan }.text()
}
