//! Has tshark, which shares no code with either end, judge the traffic on the link.

use std::path::{Path, PathBuf};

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

const CHECKSUMMED: [&str; 5] = ["ip", "icmp", "icmpv6", "igmp", "tcp"];

pub(super) fn check(tshark: &Path, pcap: &Path, mtu: Mtu) -> Result<()> {
    ui::heading(&format!("Checking {} with tshark", pcap.display()));
    let capture = Capture::new(tshark, pcap.to_owned());
    capture.check_sound()?;

    // Without this, ends that had settled on a smaller MTU would pass.
    let full_size = format!("infiniband && udp.length > {}", mtu.rdma_payload());
    for (kind, filter) in EXPECTED.into_iter().chain([("full-size", &*full_size)]) {
        let count = capture.matching(filter, &[])?.lines().count();
        ensure!(count > 0, "the capture has no {kind} packet");
        ui::note(&format!("{count} {kind} packets"));
    }
    Ok(())
}

/// A pcap file that is complete.
pub(super) struct Capture<'a> {
    tshark: &'a Path,
    pcap: PathBuf,
}

impl<'a> Capture<'a> {
    pub(super) fn new(tshark: &'a Path, pcap: PathBuf) -> Self {
        Self { tshark, pcap }
    }

    pub(super) fn check_sound(&self) -> Result<()> {
        let bad = CHECKSUMMED.map(|protocol| format!(r#"{protocol}.checksum.status == "Bad""#));
        let faulty = self.matching(&format!("_ws.malformed || {}", bad.join(" || ")), &[])?;
        ensure!(faulty.is_empty(), "these packets are malformed or have a bad checksum:\n{faulty}");
        ui::note("nothing malformed, no bad checksum");
        Ok(())
    }

    pub(super) fn expect_exactly(&self, count: usize, filter: &str) -> Result<()> {
        let found = self.matching(filter, &[])?.lines().count();
        ensure!(found == count, "{found} packets match `{filter}`, not {count}");
        Ok(())
    }

    /// For each packet that matches, these fields with commas between them.
    pub(super) fn fields(&self, filter: &str, fields: &[&str]) -> Result<Vec<String>> {
        let mut options = vec!["-T", "fields", "-E", "separator=,"];
        options.extend(fields.iter().flat_map(|field| ["-e", field]));
        Ok(self.matching(filter, &options)?.lines().map(str::to_owned).collect())
    }

    fn matching(&self, filter: &str, options: &[&str]) -> Result<String> {
        let (sh, Self { tshark, pcap }) = (Shell::new()?, self);
        // The user's own preferences could turn a dissector off.
        let no_preferences = sh.create_temp_dir()?;
        sh.set_var("WIRESHARK_CONFIG_DIR", no_preferences.path());
        let read = cmd!(sh, "{tshark} -n -r {pcap} -Y {filter} {options...}").args([
            "-o",
            "ip.check_checksum:TRUE",
            "-o",
            "tcp.check_checksum:TRUE",
        ]);
        // It guesses that any SEND is RPC, and calls some that have a short last packet malformed.
        let read = read.args(["--disable-protocol", "rpcordma"]);
        let output = read.ignore_status().output()?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr).trim());
        Ok(String::from_utf8(output.stdout)?)
    }
}
