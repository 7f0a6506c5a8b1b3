//! The software adapter beside Soft-RoCE, both inside one emulated Linux machine with two cores.

use std::cell::{Cell, RefCell};

use anyhow::Result;

use super::perftest::Test;
use super::row::Goal;
use super::{Bench, Row};
use crate::checks::command::quoted;
use crate::dist::Dist;
use crate::qemu::{Cable, Guest, Mtu};
use crate::setup::Lab;

pub(super) fn rows(bench: &Bench<'_>) -> Result<Vec<Row>> {
    let (lab, dist) = (Lab::prepare(bench.project)?, Dist::release(bench.project)?);
    // All traffic stays inside the guest, so the cable and its capture stay empty.
    let (cable, pcap) = (Cable::new()?, tempfile::NamedTempFile::new()?);
    let cpu = ["-cpu", "max", "-smp", "2"];
    let mut guest = Guest::boot_on(&lab, &cable.guest_end(), Mtu::Jumbo, pcap.path(), &cpu)?;
    guest.run("mkdir -p /dev/shm && mount -t tmpfs tmpfs /dev/shm")?.expect_success()?;
    let (guest, last_port) = (RefCell::new(guest), Cell::new(18_515));
    let play = |runner: &str, test: Test, count| {
        let (mut guest, port) = (guest.borrow_mut(), last_port.replace(last_port.get() + 1));
        let server = guest.start(&format!("{runner} {}", test.line(count, port, None)))?;
        if let Err(error) = guest.wait_for_tcp_listener(port) {
            guest.stop(server)?.show();
            return Err(error);
        }
        let client =
            guest.run(&format!("{runner} {}", test.line(count, port, Some(Guest::ADDRESS))))?;
        let figure = test.figure(&client).inspect_err(|_| client.show())?;
        guest.wait(server)?.expect_success().map(|()| figure)
    };
    let ours = format!("{} run --", quoted(&dist.command().to_string_lossy()));
    let measure =
        |test, count| bench.medians([&|| play(&ours, test, count), &|| play("", test, count)]);
    let [bandwidth, rxe_bandwidth] = measure(Test::Bandwidth, 1000)?;
    let [latency, rxe_latency] = measure(Test::Latency, 5000)?;
    guest.into_inner().power_off()?;
    Ok(vec![
        Row::new("Emulated guest: 64 KiB", bandwidth, "Gb/s")
            .beside("Soft-RoCE", rxe_bandwidth)
            .aiming(Goal::RatioAtLeast(3.0)),
        Row::new("Emulated guest: 64 B latency", latency, "µs")
            .beside("Soft-RoCE", rxe_latency)
            .aiming(Goal::RatioAtMost(0.33)),
    ])
}
