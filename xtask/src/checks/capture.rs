//! Has tshark, which shares no code with either end, judge the traffic on the link.

use std::path::Path;

use anyhow::{Result, ensure};
use xshell::{Shell, cmd};

use crate::qemu::Mtu;
use crate::ui;

/// Display filters for what an rping session must contain.
const EXPECTED: [(&str, &str); 4] = [
    ("connection management", "infiniband.mad.mgmtclass == 7"),
    ("RDMA read request", "infiniband.bth.opcode == 12"),
    ("RDMA read response", "infiniband.bth.opcode in {13..16}"),
    ("RDMA write", "infiniband.bth.opcode in {6..11}"),
];

const FAULTY: &str =
    r#"_ws.malformed || ip.checksum.status == "Bad" || icmp.checksum.status == "Bad""#;

pub(super) fn check(tshark: &Path, pcap: &Path, mtu: Mtu) -> Result<()> {
    ui::heading(&format!("Checking {} with tshark", pcap.display()));
    let sh = Shell::new()?;
    // The user's own preferences could turn a dissector off.
    let no_preferences = sh.create_temp_dir()?;
    sh.set_var("WIRESHARK_CONFIG_DIR", no_preferences.path());
    let matching = |filter: &str| -> Result<String> {
        let read = cmd!(sh, "{tshark} -n -o ip.check_checksum:TRUE -r {pcap} -Y {filter}");
        let output = read.ignore_status().output()?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr).trim());
        Ok(String::from_utf8(output.stdout)?)
    };

    let faulty = matching(FAULTY)?;
    ensure!(faulty.is_empty(), "these packets are malformed or have a bad checksum:\n{faulty}");

    // Without this, ends that had settled on a smaller MTU would pass.
    let full_size = format!("infiniband && udp.length > {}", mtu.rdma_payload());
    for (kind, filter) in EXPECTED.into_iter().chain([("full-size", &*full_size)]) {
        let count = matching(filter)?.lines().count();
        ensure!(count > 0, "the capture has no {kind} packet");
        ui::note(&format!("{count} {kind} packets"));
    }
    ui::note("nothing malformed, no bad checksum");
    Ok(())
}
