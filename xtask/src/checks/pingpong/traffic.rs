//! What the capture of one game must hold.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};

use super::network::{Host, Network};
use super::tool::Tool;
use crate::checks::capture::Capture;
use crate::ui;

/// Each side sent every one of the tool's opcodes and no other, and all from its address in
/// `network` with that network's tag.
pub(super) fn check(capture: &Capture<'_>, tool: &Tool, network: Network) -> Result<()> {
    capture.check_sound()?;
    let source = if network.is_ipv6 { "ipv6.src" } else { "ip.src" };
    let packets =
        capture.fields("udp.dstport == 4791", &[source, "vlan.id", "infiniband.bth.opcode"])?;
    let seen: BTreeSet<_> = packets.iter().cloned().collect();

    let vlan = &network.vlan.map(|id| id.to_string()).unwrap_or_default();
    let sent_by = |host| {
        let ip = network.ip(host);
        tool.opcodes.iter().map(move |opcode| format!("{ip},{vlan},{opcode}"))
    };
    let expected: BTreeSet<_> = sent_by(Host::Linux).chain(sent_by(Host::Board)).collect();
    ensure!(seen == expected, "the sources, VLANs and opcodes are {seen:?}, not {expected:?}");
    ui::note(&format!("{} packets over {network}, with opcodes {:?}", packets.len(), tool.opcodes));
    Ok(())
}
