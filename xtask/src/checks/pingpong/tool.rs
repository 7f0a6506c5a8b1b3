//! Debian's `ibv_*_pingpong` tools: how to call them, and how to tell whether they really worked.

use std::net::{IpAddr, Ipv6Addr};

use anyhow::{Result, ensure};

use crate::qemu::Output;

/// A tool, and what it is asked to do.
#[derive(Clone, Copy)]
pub(in crate::checks) struct Tool {
    pub(in crate::checks) name: &'static str,
    pub(in crate::checks) size: usize,
    pub(in crate::checks) count: usize,
    qps: usize,
    /// Those that each side must send, and the only ones that it may.
    pub(super) opcodes: &'static [u8],
}

impl Tool {
    /// SEND First, Middle and Last, and Acknowledge. The size ends in padding, and has several pages
    /// for `-c` to look at.
    pub(in crate::checks) const RC: Self =
        Self { name: "rc", size: 9001, count: 50, qps: 1, opcodes: &[0, 1, 2, 17] };
    /// SEND First, Middle and Last.
    pub(in crate::checks) const UC: Self = Self { name: "uc", opcodes: &[32, 33, 34], ..Self::RC };
    /// SEND Only, of a full packet.
    pub(in crate::checks) const UD: Self =
        Self { name: "ud", size: 1024, opcodes: &[100], ..Self::RC };
    /// Shorter, so that Linux does not run out of retries while 16 messages queue on a slow cable.
    pub(in crate::checks) const SRQ: Self =
        Self { name: "srq", size: 2049, count: 100, qps: 16, ..Self::RC };

    /// The guest's command for a client of `server`, or else a server.
    pub(in crate::checks) fn command(
        &self,
        gid_index: u32,
        port: u16,
        server: Option<IpAddr>,
    ) -> String {
        // Without `-e` the tool spins, and takes the guest's one CPU from Soft-RoCE.
        format!("stdbuf -oL {}", self.line("-e", gid_index, port, server))
    }

    /// The same with other `flags`, and not for the guest.
    pub(in crate::checks) fn line(
        &self,
        flags: &str,
        gid_index: u32,
        port: u16,
        server: Option<IpAddr>,
    ) -> String {
        let Self { name, size, count, .. } = self;
        let server = server.map(|ip| ip.to_string()).unwrap_or_default();
        format!(
            "ibv_{name}_pingpong -c {flags} -g {gid_index} -p {port} -s {size} -n {count} {server}"
        )
    }

    /// With `-c` a tool only prints what is wrong, and still exits with 0.
    pub(in crate::checks) fn check(&self, output: &Output, peer: Ipv6Addr) -> Result<()> {
        output.expect_success().map_err(|error| error.context("the tool failed"))?;
        let lines = || output.text.lines().map(str::trim_start);
        let of_peer = lines().filter(|line| {
            line.starts_with("remote address:") && line.ends_with(&format!("GID {peer}"))
        });
        let qps = of_peer.count();
        ensure!(qps == self.qps, "the tool saw {qps} of {} QPs at {peer}", self.qps);

        let totals = [
            format!("{} bytes in ", 2 * self.size * self.count),
            format!("{} iters in ", self.count),
        ];
        let is_address =
            |line: &&str| line.starts_with("local address:") || line.starts_with("remote address:");
        let rest: Vec<_> = lines().filter(|line| !is_address(line)).collect();
        let is_only_totals = rest.len() == totals.len()
            && rest.iter().zip(&totals).all(|(line, total)| line.starts_with(total));
        ensure!(is_only_totals, "the tool printed {rest:?} in place of its totals alone");
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PEER: &str =
        "  remote address: LID 0x0000, QPN 0x000011, PSN 0x5e21c4, GID ::ffff:192.0.2.2\n";
    const BYTES: &str = "102400 bytes in 0.04 seconds = 20.48 Mbit/sec\n";
    const ITERS: &str = "50 iters in 0.04 seconds = 800.00 usec/iter\n";

    fn passes(status: u8, lines: &[&str]) -> bool {
        let output = Output { status, text: lines.concat() };
        Tool::UD.check(&output, "::ffff:192.0.2.2".parse().unwrap()).is_ok()
    }

    #[test]
    fn a_whole_run_passes_only_with_a_status_of_zero() {
        assert!(passes(0, &[PEER, BYTES, ITERS]));
        assert!(!passes(1, &[PEER, BYTES, ITERS]));
    }

    #[test]
    fn a_status_of_zero_does_not_excuse_wrong_output() {
        assert!(!passes(0, &[PEER, BYTES, ITERS, "invalid data in page 0\n"]));
        assert!(!passes(0, &[PEER, BYTES]));
        assert!(!passes(0, &[PEER, BYTES, &ITERS.replace("50", "5")]));
        assert!(!passes(0, &[&PEER.replace("2.2", "2.3"), BYTES, ITERS]));
    }
}
