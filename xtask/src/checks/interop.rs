//! The rping firmware against Debian's rping on Soft-RoCE, in both roles.

use std::net::SocketAddrV4;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::capture;
use super::rping::{Role, Rping};
use crate::image::Image;
use crate::project::Project;
use crate::qemu::{Cable, Card, Firmware, Guest, Mtu};
use crate::setup::Lab;
use crate::ui;

const PINGS: usize = 3;

/// Besides its interrupt, only a health check every 2 s wakes the driver. A firmware that missed the
/// one would take minutes over this many pings, and run into the time limit.
const MANY_PINGS: usize = 50;

/// Each case has a port of its own, so that no server meets what an earlier one left behind.
const FIRST_PORT: u16 = 7174;

/// The image that has no command line, and stays up for one client after another.
const SERVER: &str = "rping-server";
const SERVER_PORT: u16 = 7174;
/// For its client that stays: longer than the limits of all the others together.
const STEADY_LIMIT: Duration = Duration::from_secs(360);

/// The status of a job that was still running when it was stopped.
const TERMINATED: u8 = 128 + 15;

/// Runs images for the software adapter, one after another against one guest.
pub(crate) fn run(lab: &Lab, images: &[&Image], mtu: Mtu, pcap: &Path) -> Result<()> {
    let mut rig = Rig::boot(lab, None, mtu, pcap)?;
    for image in images {
        let verdict = if image.name == SERVER { rig.server(image) } else { rig.every_size(image) };
        verdict.with_context(|| format!("on {}", image.arch.name()))?;
    }
    rig.finish(pcap)
}

/// Runs the image for a ConnectX, with a new model of one at each boot.
pub(crate) fn run_on_card(project: &Project, lab: &Lab, image: &Image, pcap: &Path) -> Result<()> {
    let server = Card::build(project)?;
    let mut rig = Rig::boot(lab, Some(&server), Mtu::Standard, pcap)?;
    rig.every_size(image)?;
    rig.both_roles(image, 64, MANY_PINGS)?;
    rig.finish(pcap)
}

struct Rig<'a> {
    lab: &'a Lab,
    card_server: Option<&'a Path>,
    mtu: Mtu,
    guest: Guest,
    cable: Cable,
    next_port: u16,
}

impl<'a> Rig<'a> {
    fn boot(lab: &'a Lab, card_server: Option<&'a Path>, mtu: Mtu, pcap: &Path) -> Result<Self> {
        let cable = Cable::new()?;
        let guest = Guest::boot(lab, &cable.guest_end(), mtu, pcap)?;
        Ok(Self { lab, card_server, mtu, guest, cable, next_port: FIRST_PORT })
    }

    fn finish(self, pcap: &Path) -> Result<()> {
        // The capture is complete only once the guest's QEMU has stopped.
        self.guest.power_off()?;
        capture::check(&self.lab.tshark, pcap, self.mtu)
    }

    /// rping's least and greatest, both sides of one full packet, and a length that needs padding.
    fn sizes(&self) -> [usize; 5] {
        let full = self.mtu.rdma_payload();
        [23, full, full + 1, 4099, 65535]
    }

    fn every_size(&mut self, image: &Image) -> Result<()> {
        self.sizes().into_iter().try_for_each(|size| self.both_roles(image, size, PINGS))
    }

    /// One client stays connected while others come and go, so both QPs are in use.
    fn server(&mut self, image: &Image) -> Result<()> {
        let server = SocketAddrV4::new(Firmware::ADDRESS, SERVER_PORT);
        let rping = |size, count| Rping { role: Role::Client, server, size, count };
        let mut firmware = self.boot_firmware(image, "")?;
        firmware.wait_for(&format!("listening on port {SERVER_PORT}"))?;
        self.icmp_ping()?;

        // With no count it never ends, and says nothing unless it fails.
        let (address, port) = (server.ip(), server.port());
        let steady = self
            .guest
            .start_within(&format!("rping -c -a {address} -p {port} -V"), STEADY_LIMIT)?;
        let verdict = firmware.wait_for("connected").and_then(|()| {
            self.sizes().into_iter().try_for_each(|size| {
                self.client_pings(&mut firmware, &rping(size, PINGS))
                    .with_context(|| format!("{size} bytes"))
            })
        });
        let output = self.guest.stop(steady)?;
        output.show();
        verdict?;
        let has_lasted = output.status == TERMINATED && output.text.trim().is_empty();
        ensure!(
            has_lasted,
            "the client that was to stay has failed, with status {}",
            output.status
        );
        Ok(())
    }

    fn both_roles(&mut self, image: &Image, size: usize, count: usize) -> Result<()> {
        let port = self.next_port;
        self.next_port += 1;
        let rping =
            |role, server| Rping { role, server: SocketAddrV4::new(server, port), size, count };
        self.firmware_serves(image, &rping(Role::Client, Firmware::ADDRESS))
            .with_context(|| format!("firmware as server, {size} bytes"))?;
        self.linux_serves(image, &rping(Role::Server, Guest::ADDRESS))
            .with_context(|| format!("firmware as client, {size} bytes"))
    }

    fn firmware_serves(&mut self, image: &Image, rping: &Rping) -> Result<()> {
        let server = rping.server;
        let mut firmware = self.boot_firmware(image, &format!("server {}", server.port()))?;
        firmware.wait_for(&format!("listening on {server}"))?;
        if server.port() == FIRST_PORT {
            self.icmp_ping()?;
        }
        self.client_pings(&mut firmware, rping)?;
        firmware.expect_success()
    }

    fn client_pings(&mut self, firmware: &mut Firmware, rping: &Rping) -> Result<()> {
        ui::heading(&format!("Linux pings the firmware with {} bytes", rping.size));
        let output = self.guest.run(&rping.command())?;
        output.show();
        rping.check(&output)?;
        firmware.wait_for(&format!("served {} pings", rping.count))
    }

    fn linux_serves(&mut self, image: &Image, rping: &Rping) -> Result<()> {
        let Rping { server, size, count, .. } = rping;
        ui::heading(&format!("The firmware pings Linux with {size} bytes"));
        let job = self.guest.start(&rping.command())?;
        self.guest.wait_until(&rping.is_listening())?;

        let mut firmware = self.boot_firmware(image, &format!("client {server} {size} {count}"))?;
        let verdict = firmware
            .wait_for(&format!("{count} pings of {size} bytes came back intact"))
            .and_then(|()| firmware.expect_success());
        rping.check(&self.guest.conclude(job, verdict)?)
    }

    fn icmp_ping(&mut self) -> Result<()> {
        let output = self.guest.run(&format!("busybox ping -c 1 -W 10 {}", Firmware::ADDRESS))?;
        output.show();
        output.expect_success().context("the board did not answer an ICMP echo")
    }

    fn boot_firmware(&self, image: &Image, args: &str) -> Result<Firmware> {
        let args = match self.mtu {
            Mtu::Standard => args.to_owned(),
            Mtu::Jumbo => format!("--mtu {} {args}", self.mtu.bytes()),
        };
        let plug = self.cable.board_end();
        match self.card_server {
            Some(server) => Firmware::boot_with_card(
                self.lab,
                image,
                Card::start(server, &plug, self.mtu, None)?,
                &args,
            ),
            None => Firmware::boot(self.lab, image, &plug, &args),
        }
    }
}
