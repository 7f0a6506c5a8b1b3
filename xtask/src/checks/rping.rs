//! Debian's rping: how to call it, and how to tell whether it really worked.

use std::net::SocketAddrV4;

use anyhow::{Result, ensure};

use crate::qemu::Output;

#[derive(Clone, Copy)]
pub(super) enum Role {
    Client,
    Server,
}

pub(super) struct Rping {
    pub(super) role: Role,
    pub(super) server: SocketAddrV4,
    pub(super) size: usize,
    pub(super) count: usize,
}

impl Rping {
    pub(super) fn command(&self) -> String {
        let Self { role, server, size, count } = self;
        let role = match role {
            Role::Client => "-c",
            Role::Server => "-s",
        };
        let (address, port) = (server.ip(), server.port());
        // Line buffering keeps errors out of the middle of a line, and saves a killed run's output.
        format!("stdbuf -oL rping {role} -a {address} -p {port} -S {size} -C {count} -v -V")
    }

    /// A command that succeeds once the server can be connected to.
    pub(super) fn is_listening(&self) -> String {
        format!("rdma resource show cm_id | grep -q 'LISTEN.*{}'", self.server)
    }

    /// rping can exit with 0 after a run that was cut short, so this counts its rounds too.
    pub(super) fn check(&self, output: &Output) -> Result<()> {
        ensure!(!output.text.contains("data mismatch"), "rping found its data changed");
        output.expect_success().map_err(|error| error.context("rping failed"))?;

        let label = match self.role {
            Role::Client => "ping data: ",
            Role::Server => "server ping data: ",
        };
        let pings: Vec<_> =
            output.text.lines().filter_map(|line| line.strip_prefix(label)).collect();
        ensure!(pings.len() == self.count, "rping saw {} of {} pings", pings.len(), self.count);
        for (round, text) in pings.iter().enumerate() {
            let in_order = text.starts_with(&format!("rdma-ping-{round}: "));
            ensure!(in_order, "ping {round} does not carry its number");
            // The buffer ends with a NUL, which is not printed.
            let size = text.len() + 1;
            ensure!(size == self.size, "ping {round} has {size} bytes, not {}", self.size);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FIRST: &str = "ping data: rdma-ping-0: ABCDEFGHI\n";
    const SECOND: &str = "ping data: rdma-ping-1: BCDEFGHIJ\n";

    fn passes(status: u8, lines: &[&str]) -> bool {
        let server = "192.0.2.2:7174".parse().unwrap();
        let rping = Rping { role: Role::Client, server, size: 23, count: 2 };
        rping.check(&Output { status, text: lines.concat() }).is_ok()
    }

    #[test]
    fn a_whole_run_passes_only_with_a_status_of_zero() {
        assert!(passes(0, &[FIRST, SECOND, "client DISCONNECT EVENT...\n"]));
        assert!(!passes(255, &[FIRST, SECOND]));
    }

    #[test]
    fn a_status_of_zero_does_not_excuse_wrong_output() {
        assert!(!passes(0, &[FIRST]));
        assert!(!passes(0, &[FIRST, FIRST]));
        assert!(!passes(0, &[FIRST, "ping data: rdma-ping-1: BCD\n"]));
        assert!(!passes(0, &[FIRST, SECOND, "data mismatch!\n"]));
    }
}
