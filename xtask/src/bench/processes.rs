//! Two processes with a core each, over UDP and over shared memory.

use std::net::Ipv4Addr;
use std::process::Command;

use anyhow::Result;

use super::perftest::{Test, figure_below};
use super::row::Goal::{self, RatioAtLeast, RatioAtMost};
use super::{Bench, Row};
use crate::checks::programs::{self, Running, User, free_tcp_port, udp_ends};
use crate::dist::Dist;
use crate::qemu::Output;

const SERVER: Ipv4Addr = Ipv4Addr::LOCALHOST;
const OVER_TCP: &str = "UCX_TLS=tcp UCX_NET_DEVICES=lo";
const OVER_SHM: &str = "UCX_TLS=sm";

pub(super) fn udp_rows(bench: &Bench<'_>) -> Result<Vec<Row>> {
    let user = User::unpack(bench.project, &Dist::release(bench.project)?)?;
    let ((ends, _port), sockets) = (udp_ends()?, bench.program("sockets")?);
    programs::ping(&user, &ends)?;
    let ours = |test, count| perftest(&user, &ends, test, count);
    let bare = |test| bench.figures(&sockets, test).map(|[figure]| figure);

    let [bandwidth, ucx_bandwidth, bare_bandwidth] = bench.medians([
        &|| ours(Test::Bandwidth, 40_000),
        &|| ucx(OVER_TCP, Test::Bandwidth, 20_000),
        &|| bare("bandwidth"),
    ])?;
    let [latency, ucx_latency, bare_latency] = bench.medians([
        &|| ours(Test::Latency, 60_000),
        &|| ucx(OVER_TCP, Test::Latency, 60_000),
        &|| bare("latency"),
    ])?;
    let [rate, ucx_rate] =
        bench.medians([&|| ours(Test::Rate, 2_560_000), &|| ucx(OVER_TCP, Test::Rate, 150_000)])?;
    let bandwidth = || Row::new("UDP: 64 KiB", bandwidth, "Gb/s");
    let latency = || Row::new("UDP: 64 B latency", latency, "µs");
    Ok(vec![
        bandwidth().beside("UCX over TCP", ucx_bandwidth).aiming(RatioAtLeast(2.0)),
        bandwidth().beside("bare UDP", bare_bandwidth).aiming(RatioAtLeast(0.6)),
        latency().beside("UCX over TCP", ucx_latency).aiming(RatioAtMost(1.0)),
        latency().beside("bare UDP", bare_latency).aiming(RatioAtMost(1.25)),
        Row::new("UDP: 64 B in lists", rate, "M/s")
            .beside("UCX over TCP", ucx_rate)
            .aiming(RatioAtLeast(10.0)),
    ])
}

pub(super) fn shm_rows(bench: &Bench<'_>) -> Result<Vec<Row>> {
    let user = User::unpack(bench.project, &Dist::release(bench.project)?)?;
    let ends = [user.fabric(), user.fabric()];
    programs::ping(&user, &ends)?;
    let measure = |test, count| {
        bench.medians([
            &|| perftest(&user, &ends, test, count),
            &|| libfabric(test, count / 2),
            &|| ucx(OVER_SHM, test, count),
        ])
    };
    let [bandwidth, libfabric_bandwidth, ucx_bandwidth] = measure(Test::Bandwidth, 60_000)?;
    let [latency, libfabric_latency, ucx_latency] = measure(Test::Latency, 600_000)?;
    let bandwidth = || Row::new("Shared memory: 64 KiB", bandwidth, "Gb/s");
    let latency = || Row::new("Shared memory: 64 B latency", latency, "µs");
    Ok(vec![
        bandwidth().beside("libfabric", libfabric_bandwidth).aiming(RatioAtLeast(1.0)),
        bandwidth().beside("UCX", ucx_bandwidth).aiming(RatioAtLeast(1.0)),
        latency().beside("libfabric", libfabric_latency).aiming(RatioAtMost(1.0)),
        latency().beside("UCX", ucx_latency).aiming(Goal::None),
    ])
}

fn perftest(user: &User, ends: &[String; 2], test: Test, count: u32) -> Result<f64> {
    let start = |port, is_client: bool| {
        user.start(
            &ends[usize::from(is_client)],
            &test.line(count, port, is_client.then_some(SERVER)),
        )
    };
    play(start, |output| test.figure(output))
}

fn ucx(variables: &str, test: Test, count: u32) -> Result<f64> {
    let (name, size, column, scale) = match test {
        Test::Latency => ("tag_lat", 64, 3, 1.0),
        // From MiB a second.
        Test::Bandwidth => ("tag_bw", 65_536, 5, 1_048_576.0 * 8e-9),
        Test::Rate => ("tag_bw", 64, 7, 1e-6),
    };
    let start = |port, is_client: bool| {
        let client = format!("-t {name} -s {size} -n {count} -w 1000 -f -v {SERVER}");
        pinned(variables, &format!("ucx_perftest -p {port}"), is_client.then_some(&client))
    };
    play(start, |output| Ok(figure_below(output, "overall_lat", column)? * scale))
}

/// Its one tool plays ping-pong, also with long messages.
fn libfabric(test: Test, count: u32) -> Result<f64> {
    let (size, column, scale) =
        if let Test::Latency = test { (64, 6, 1.0) } else { (65_536, 5, 8e-3) };
    let start = |port, is_client: bool| {
        let role = if is_client { 'P' } else { 'B' };
        let line = format!("fi_pingpong -p shm -e rdm -S {size} -I {count} -{role} {port}");
        pinned("", &line, is_client.then_some(&SERVER.to_string()))
    };
    play(start, |output| Ok(figure_below(output, "usec/xfer", column)? * scale))
}

/// A server on the first core, or with more words a client on the second.
fn pinned(variables: &str, line: &str, client: Option<&String>) -> Result<Running> {
    let (core, more) = client.map_or((0, ""), |words| (1, words));
    Running::start(
        &mut Command::new("env"),
        &format!("{variables} taskset --cpu-list {core} {line} {more}"),
    )
}

/// `start` gets a TCP port, and whether to start the client.
fn play(
    start: impl Fn(u16, bool) -> Result<Running>,
    figure: impl FnOnce(&Output) -> Result<f64>,
) -> Result<f64> {
    let port = free_tcp_port()?;
    let mut server = start(port, false)?;
    server.wait_until_ready(port)?;
    server.conclude(start(port, true)?.finish(figure), Output::expect_success)
}
