//! The rping firmware against Debian's rping on Soft-RoCE, in both roles.

use std::net::SocketAddrV4;
use std::path::Path;

use anyhow::{Context, Result};

use super::capture;
use super::rping::{Role, Rping};
use crate::image::Image;
use crate::qemu::{Cable, Firmware, Guest, Mtu};
use crate::setup::Lab;
use crate::ui;

const PINGS: usize = 3;

/// Each size has a port of its own, so that no server meets what an earlier one left behind.
const FIRST_PORT: u16 = 7174;

pub(crate) fn run(lab: &Lab, image: &Image, mtu: Mtu, pcap: &Path) -> Result<()> {
    let cable = Cable::new()?;
    let guest = Guest::boot(lab, &cable.guest_end(), mtu, pcap)?;
    let mut rig = Rig { lab, image, mtu, cable: &cable, guest };

    // rping's least and greatest, both sides of one full packet, and a length that needs padding.
    let sizes = [23, mtu.rdma_payload(), mtu.rdma_payload() + 1, 4099, 65535];
    for (size, port) in sizes.into_iter().zip(FIRST_PORT..) {
        rig.firmware_serves(size, port)
            .with_context(|| format!("firmware as server, {size} bytes"))?;
        rig.linux_serves(size, port)
            .with_context(|| format!("firmware as client, {size} bytes"))?;
    }

    // The capture is complete only once the guest's QEMU has stopped.
    rig.guest.power_off()?;
    capture::check(&lab.tshark, pcap, mtu)
}

struct Rig<'a> {
    lab: &'a Lab,
    image: &'a Image,
    mtu: Mtu,
    cable: &'a Cable,
    guest: Guest,
}

impl Rig<'_> {
    fn firmware_serves(&mut self, size: usize, port: u16) -> Result<()> {
        ui::heading(&format!("Linux pings the firmware with {size} bytes"));
        let server = SocketAddrV4::new(Firmware::ADDRESS, port);
        let mut firmware = self.boot_firmware(&format!("server {port}"))?;
        firmware.wait_for(&format!("listening on {server}"))?;
        if port == FIRST_PORT {
            self.icmp_ping()?;
        }

        let rping = Rping { role: Role::Client, server, size, count: PINGS };
        let output = self.guest.run(&rping.command())?;
        output.show();
        rping.check(&output)?;
        firmware.wait_for(&format!("served {PINGS} pings"))?;
        firmware.expect_success()
    }

    fn linux_serves(&mut self, size: usize, port: u16) -> Result<()> {
        ui::heading(&format!("The firmware pings Linux with {size} bytes"));
        let server = SocketAddrV4::new(Guest::ADDRESS, port);
        let rping = Rping { role: Role::Server, server, size, count: PINGS };
        let job = self.guest.start(&rping.command())?;
        self.guest.wait_until(&rping.is_listening())?;

        let mut firmware = self.boot_firmware(&format!("client {server} {size} {PINGS}"))?;
        let verdict = firmware
            .wait_for(&format!("{PINGS} pings of {size} bytes came back intact"))
            .and_then(|()| firmware.expect_success());
        rping.check(&self.guest.conclude(job, verdict)?)
    }

    fn icmp_ping(&mut self) -> Result<()> {
        let output = self.guest.run(&format!("busybox ping -c 1 -W 10 {}", Firmware::ADDRESS))?;
        output.show();
        output.expect_success().context("the board did not answer an ICMP echo")
    }

    fn boot_firmware(&self, args: &str) -> Result<Firmware> {
        let args = match self.mtu {
            Mtu::Standard => args.to_owned(),
            Mtu::Jumbo => format!("--mtu {} {args}", self.mtu.bytes()),
        };
        Firmware::boot(self.lab, self.image, &self.cable.board_end(), &args)
    }
}
