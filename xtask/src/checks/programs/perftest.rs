//! perftest: how to call its tools, and how to tell whether they really worked.

use std::net::Ipv4Addr;

use anyhow::{Result, ensure};

use crate::qemu::Output;

const ITERATIONS: usize = 40;

#[derive(Clone, Copy)]
pub(super) struct Perftest {
    operation: &'static str,
    measure: &'static str,
    uses_cm: bool,
}

impl Perftest {
    /// The eight tools.
    pub(super) fn all(uses_cm: bool) -> impl Iterator<Item = Self> {
        let both =
            move |operation| ["bw", "lat"].map(|measure| Self { operation, measure, uses_cm });
        ["send", "write", "read", "atomic"].into_iter().flat_map(both)
    }

    /// A client of `server`, or else a server.
    pub(super) fn command(&self, port: u16, server: Option<Ipv4Addr>) -> String {
        let Self { operation, measure, uses_cm } = *self;
        let set_up = if uses_cm { "-R" } else { "-x 1" };
        let size =
            if operation == "atomic" { String::new() } else { format!("-s {}", self.size()) };
        let server = server.map(|ip| ip.to_string()).unwrap_or_default();
        format!("ib_{operation}_{measure} -F {set_up} -p {port} -n {ITERATIONS} {size} {server}")
    }

    /// Several packets with padding, or few enough bytes to go inline.
    fn size(&self) -> usize {
        match (self.operation, self.measure) {
            ("atomic", _) => 8,
            (_, "bw") => 9001,
            _ => 64,
        }
    }

    pub(super) fn check(&self, output: &Output, is_client: bool) -> Result<()> {
        output.expect_success()?;
        let text = output.text.to_lowercase();
        let complaint = ["error", "fail", "couldn't"].into_iter().find(|word| text.contains(word));
        ensure!(complaint.is_none(), "the tool complained");
        // The target of these has nothing to measure.
        let is_passive = self.measure == "lat" && matches!(self.operation, "read" | "atomic");
        let wanted = [self.size(), ITERATIONS].map(|number| number.to_string());
        let has_result = text.lines().any(|line| line.split_whitespace().take(2).eq(&wanted));
        ensure!(has_result || (is_passive && !is_client), "the tool printed no result");
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_run_passes_only_with_its_result_and_no_complaint() {
        let tool = Perftest::all(false).next().unwrap();
        let passes =
            |status, text: &str| tool.check(&Output { status, text: text.into() }, true).is_ok();
        assert!(passes(0, " 9001  40  1.5  1.4  0.1\n"));
        assert!(!passes(1, " 9001  40  1.5  1.4  0.1\n"));
        assert!(!passes(0, " 9001  4  1.5  1.4  0.1\n"));
        assert!(!passes(0, " 9001  40  1.5  1.4  0.1\nFailed to destroy QP\n"));
    }
}
