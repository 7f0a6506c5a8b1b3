//! perftest, which times us as it does any other adapter.

use std::net::Ipv4Addr;

use anyhow::{Context, Result};

use crate::qemu::Output;

#[derive(Clone, Copy)]
pub(super) enum Test {
    /// The mean of half a round trip of 64-byte sends, in µs.
    Latency,
    /// Gb/s of 64 KiB writes.
    Bandwidth,
    /// Millions of 64-byte writes a second, posted in lists.
    Rate,
}

impl Test {
    /// A client of `server` on the second core, or else a server on the first.
    pub(super) fn line(self, count: u32, port: u16, server: Option<Ipv4Addr>) -> String {
        let tool = match self {
            Self::Latency => "ib_send_lat -s 64 -I 64",
            Self::Bandwidth => "ib_write_bw -s 65536 --noPeak --report_gbits",
            Self::Rate => "ib_write_bw -s 64 --noPeak --post_list 64 -Q 64 -t 512",
        };
        let (core, server) = server.map_or((0, String::new()), |ip| (1, ip.to_string()));
        format!("taskset --cpu-list {core} {tool} -F -x 1 -n {count} -p {port} {server}")
    }

    /// From a client's output.
    pub(super) fn figure(self, output: &Output) -> Result<f64> {
        let column = match self {
            Self::Latency => 5,
            Self::Bandwidth => 3,
            Self::Rate => 4,
        };
        figure_below(output, "#bytes", column)
    }
}

/// The number in a column of the line after the one that has `heading`.
pub(super) fn figure_below(output: &Output, heading: &str, column: usize) -> Result<f64> {
    output.expect_success()?;
    let row = output.text.lines().skip_while(|line| !line.contains(heading)).nth(1);
    let cell =
        row.and_then(|row| row.split([' ', '\t', ',']).filter(|it| !it.is_empty()).nth(column));
    cell.and_then(|cell| cell.parse().ok()).context("it printed no result")
}
